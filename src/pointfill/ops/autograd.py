"""Gradients of the squared distances that a neighbor search has computed."""

from typing import Any

import torch
from torch import Tensor

from pointfill.ops import torch_backend
from pointfill.ops.inputs import Inputs


class NeighborDistances(torch.autograd.Function):
    """Connect (B, N, k) distances to `queries` and `points` in the autograd graph."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, points: Tensor, neighbors: tuple[Tensor, Tensor], norm: int
    ) -> Tensor:
        distances, indices = neighbors
        # The caller may edit `indices` in place, and the backward kernel does not check bounds.
        ctx.save_for_backward(queries, points, indices.clone())
        ctx.norm = norm
        return distances

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        queries, points, indices = ctx.saved_tensors
        if not (indices.numel() and points.numel()):
            return torch.zeros_like(queries), torch.zeros_like(points), None, None
        # The kernels have no second derivative, and the GPU kernel is not deterministic.
        needs_torch = torch.is_grad_enabled() or torch.are_deterministic_algorithms_enabled()
        if needs_torch or ctx.norm != 2 or points.shape[2] != 3:
            gradients = torch_backend.compute_distance_gradients(
                queries, points, indices, weights, ctx.norm
            )
            return *gradients, None, None
        inputs = Inputs(queries, points)
        gradients = inputs.backend.compute_distance_gradients(
            *inputs.clouds, inputs.to_backend(indices), inputs.to_backend(weights)
        )
        return *map(inputs.from_backend, gradients), None, None
