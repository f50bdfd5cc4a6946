"""The decoder D, which predicts a target network's weights, and the target network T."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pointfill.models.layers.mlp import Mlp, apply_in_chunks
from pointfill.models.layers.precision import full_precision
from pointfill.ops.cpu import streaming

OUTPUT_INIT_SCALE = 0.25
"""Scales the target network's last layer, so that its initial output is small."""
HEAD_INIT_SCALE = 0.2
"""The initial scale of the code-dependent weights, relative to the hypernetwork's bias."""


class TargetNetwork:
    """T_theta: an MLP from 3D to 3D with no parameters of its own."""

    def __init__(self, hidden: tuple[int, ...]) -> None:
        self.shapes = list(pairwise((3, *hidden, 3)))
        self.sizes = [size for i, o in self.shapes for size in (i * o, o)]
        self.width = max(hidden)

    def split_layers(self, weights: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each layer's (K, inputs, outputs) matrices and (K, 1, outputs) biases."""
        parts = weights.split(self.sizes, dim=1)
        return [
            (matrix.unflatten(1, shape), bias[:, None])
            for shape, matrix, bias in zip(self.shapes, parts[::2], parts[1::2], strict=True)
        ]

    def scale_outputs(self, weights: Tensor, factors: Tensor) -> Tensor:
        """The (K, W) weights of networks whose outputs are multiplied by (K, 3) factors."""
        last = sum(self.sizes[-2:])
        return torch.cat([weights[:, :-last], weights[:, -last:] * factors.repeat(1, last // 3)], 1)

    def compute_init_stds(self) -> Tensor:
        """Return each weight's (W,) standard deviation under He initialization."""
        stds = [s for inputs, _ in self.shapes for s in ((2 / inputs) ** 0.5, 0.1)]
        stds[-2:] = [OUTPUT_INIT_SCALE * std for std in stds[-2:]]
        return torch.tensor(stds).repeat_interleave(torch.tensor(self.sizes))

    def __call__(self, weights: Tensor, points: Tensor) -> Tensor:
        """Map (K, N, 3) points by the K networks with (K, W) weights."""

        def apply_layers(values: Tensor, weights: Tensor) -> Tensor:
            *hidden, (last_matrix, last_bias) = self.split_layers(weights)
            for matrix, bias in hidden:
                values = torch.baddbmm(bias, values, matrix).relu_()
            # BLAS is far quicker at three long rows than at many rows of three.
            return torch.baddbmm(last_bias.mT, last_matrix.mT, values.mT).mT

        with full_precision(points.device):
            return apply_in_chunks(apply_layers, self.width, points, weights).contiguous()


class Hypernetwork(nn.Module):
    """D: (K, code) codes give the (K, W) weights of target networks.

    The heads of all the target's layers are the columns of one matrix. Their bias is a working
    target network for all shapes, to which the code adds an offset.
    """

    scale: Tensor

    def __init__(self, code_size: int, widths: tuple[int, ...], target: TargetNetwork) -> None:
        super().__init__()
        stds = target.compute_init_stds()
        self.trunk = Mlp([code_size, *widths])
        self.heads = nn.Parameter(HEAD_INIT_SCALE * torch.randn(widths[-1], len(stds)))
        self.bias = nn.Parameter(stds * torch.randn(len(stds)))
        # With this, a step of the optimizer moves every target layer by the same relative amount.
        self.register_buffer("scale", stds / widths[-1] ** 0.5, persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        features = self.trunk(codes).to(self.heads.dtype)
        with full_precision(codes.device):
            offsets = streaming.multiply_matrices(features, self.heads)
        return torch.addcmul(self.bias, self.scale, offsets)
