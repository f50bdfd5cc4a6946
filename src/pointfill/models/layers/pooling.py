"""PointNet's max-pool, with a sparse backward pass.

One point determines each channel. On a CPU those points are found without autograd, and only
they are evaluated again with it. The gradients equal those of the dense computation.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from pointfill.models.layers.mlp import get_chunk_size


class MaxPoolOutput(NamedTuple):
    """The (B, C) maxima, and the (B, C) indices of their points."""

    values: Tensor
    argmax_indices: Tensor


def _compute_argmax(values: Tensor) -> Tensor:
    # NumPy's is vectorized and torch's is not: a factor of ten.
    exact = values.float() if values.dtype == torch.bfloat16 else values
    return torch.from_numpy(exact.numpy().argmax(-1))


def _project_channels_first(last: nn.Linear, hidden: Tensor, scores: Tensor | None) -> Tensor:
    """(B, C, N) outputs for (B, N, K) inputs. Without `scores`, the bias is left out."""
    weight = last.weight.expand(len(hidden), -1, -1)
    if scores is None:
        return torch.bmm(weight, hidden.mT)
    outputs = torch.baddbmm(last.bias[:, None], weight, hidden.mT)
    return outputs.mul_(scores[:, None].to(outputs.dtype))


@torch.no_grad()
def _find_maxima(
    hidden: Callable[..., Tensor],
    last: nn.Linear,
    points: Tensor,
    global_features: tuple[Tensor, ...],
    scores: Tensor | None,
) -> MaxPoolOutput:
    """Return the maxima of `_project_channels_first`, computed in chunks."""
    batch, count = points.shape[:2]
    clouds_per_chunk, points_per_chunk = (
        get_chunk_size(count * last.out_features),
        get_chunk_size(last.out_features),
    )
    values = last.weight.new_empty(batch, last.out_features, -(-count // points_per_chunk))
    rows = torch.empty(values.shape, dtype=torch.int64)
    for first, chunk_index in product(range(0, batch, clouds_per_chunk), range(values.shape[2])):
        cloud_slice, point_slice = (
            slice(first, first + clouds_per_chunk),
            slice(chunk_index * points_per_chunk, (chunk_index + 1) * points_per_chunk),
        )
        inputs = hidden(
            points[cloud_slice, point_slice],
            *(feature[cloud_slice, None] for feature in global_features),
        )
        outputs = _project_channels_first(
            last, inputs, None if scores is None else scores[cloud_slice, point_slice]
        )
        best = _compute_argmax(outputs)
        values[cloud_slice, :, chunk_index] = outputs.gather(2, best[..., None])[..., 0]
        rows[cloud_slice, :, chunk_index] = best + point_slice.start
    values, best_chunks = values.max(2)
    return MaxPoolOutput(values, rows.gather(2, best_chunks[..., None])[..., 0])


class _SparseLinear(torch.autograd.Function):
    """`(hidden[slots] * weight).sum(-1)`, already known as `values`, with sparse gradients."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, slots: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(hidden, weight, slots)
        return values.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, slots = ctx.saved_tensors
        grad = grads[0].to(weight.dtype)
        weight_grad = embedding_bag(
            slots.T.contiguous(), hidden, mode="sum", per_sample_weights=grad.T.contiguous()
        )
        ordered, order = slots.flatten().sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(len(hidden), device=slots.device))
        hidden_grad = embedding_bag(
            order % len(weight),
            weight,
            starts,
            mode="sum",
            per_sample_weights=grad.flatten()[order],
        )
        return hidden_grad, weight_grad, None, None


def _max_pool_dense(
    hidden: Callable[..., Tensor],
    last: nn.Linear,
    points: Tensor,
    *global_features: Tensor,
    scores: Tensor | None,
) -> MaxPoolOutput:
    """The GPU path: counting the distinct maxima would synchronize with the host."""
    outputs = last(hidden(points, *(feature[:, None] for feature in global_features)))
    values, argmax_indices = (outputs if scores is None else outputs * scores[..., None]).max(1)
    return MaxPoolOutput(values.to(last.weight.dtype), argmax_indices)


def max_pool(
    hidden: Callable[..., Tensor],
    last: nn.Linear,
    points: Tensor,
    *global_features: Tensor,
    scores: Tensor | None = None,
) -> MaxPoolOutput:
    """The maximum over the points of `scores * last(hidden(points, *global_features))`.

    Args:
        hidden: A pointwise function that broadcasts `global_features` against the points.
        last: The layer whose outputs are pooled.
        points: (B, N, P) features of the points.
        global_features: (B, S) tensors with one row per cloud.
        scores: (B, N) positive weights of the points.
    """
    if not points.is_cpu:
        return _max_pool_dense(hidden, last, points, *global_features, scores=scores)
    batch, count = points.shape[:2]
    values, argmax_indices = _find_maxima(hidden, last, points, global_features, scores)
    if not torch.is_grad_enabled():
        return MaxPoolOutput(values + last.bias if scores is None else values, argmax_indices)

    cloud_offsets = count * torch.arange(batch, device=points.device)[:, None]
    rows, slots = (cloud_offsets + argmax_indices).unique(return_inverse=True)
    inputs = hidden(
        points.flatten(0, 1).index_select(0, rows),
        *(feature.index_select(0, rows // count) for feature in global_features),
    ).to(last.weight.dtype)
    if scores is None:
        return MaxPoolOutput(
            _SparseLinear.apply(inputs, last.weight, slots, values) + last.bias, argmax_indices
        )
    selected_scores = scores.gather(1, argmax_indices)
    unscaled = (values / selected_scores - last.bias).detach()
    outputs = _SparseLinear.apply(inputs, last.weight, slots, unscaled)
    return MaxPoolOutput(selected_scores * (outputs + last.bias), argmax_indices)
