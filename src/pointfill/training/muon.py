"""Muon: momentum whose update to each matrix is made nearly orthogonal."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# Jordan et al.'s quintic, which pushes every singular value to about 1 in few iterations.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315


def orthogonalize(matrices: Tensor, iterations: int) -> Tensor:
    """Newton-Schulz iterations on (B, rows, columns) float32 matrices.

    Each iteration multiplies X by a polynomial of X Xᵀ, so they all run on that small square
    and touch the wide matrix once. In float32 this is stable for five iterations.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT, iterations).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    gram = matrices @ matrices.mT
    for iteration in range(iterations):
        factor = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        factor.diagonal(dim1=1, dim2=2).add_(_LINEAR)
        product: Tensor = factor @ product if iteration else factor  # noqa: F821
        if iteration < iterations - 1:
            gram = factor @ gram @ factor
    return product @ matrices


class Muon(torch.optim.Optimizer):
    """Unlike `torch.optim.Muon`, it accepts convolutions, batches equal shapes and uses float32."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        momentum: float,
        iterations: int,
        weight_decay: float,
    ) -> None:
        super().__init__(parameters, {"lr": lr})
        self.momentum, self.iterations, self.weight_decay = momentum, iterations, weight_decay

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                by_shape[len(weight), weight[0].numel()].append(weight)
        for (rows, columns), weights in by_shape.items():
            gradients = [weight.grad for weight in weights]
            momenta = [self.state[weight]["momentum"] for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - self.momentum)
            nesterov = torch._foreach_lerp(gradients, momenta, self.momentum)
            stacked = torch.stack([update.reshape(rows, columns) for update in nesterov])
            rate = group["lr"] * max(1, rows / columns) ** 0.5
            updates = orthogonalize(stacked, self.iterations) * rate
            if self.weight_decay:
                torch._foreach_mul_(weights, 1 - group["lr"] * self.weight_decay)
            torch._foreach_sub_(
                weights,
                [
                    update_matrix.reshape(w.shape)
                    for w, update_matrix in zip(weights, updates, strict=True)
                ],
            )
