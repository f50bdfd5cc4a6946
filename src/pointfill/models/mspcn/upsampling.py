"""The upsampling units: each point of a stage becomes `ratio` points of the next."""

import torch
from torch import Tensor, nn

from pointfill import ops
from pointfill.models.layers.aggregation import LocalAggregation
from pointfill.models.layers.grid import make_folding_grid
from pointfill.models.layers.mlp import (
    ConditionedMlp,
    Mlp,
    apply_in_chunks,
    encode_fourier_features,
    get_fourier_size,
    initialize_linear,
)
from pointfill.models.layers.precision import CoordinateLinear
from pointfill.ops.cpu import piecewise

PUNET_RADII = (0.05, 0.1, 0.2, 0.3)
PUNET_NEIGHBORS = 16
REPULSION_NEIGHBORS = 4
REPULSION_RADIUS = 0.03


class FoldingUnit(nn.Module):
    """Y' = U(Y, C_grid, F_global): folds a small grid around each point (MSPCN, Eq. 1)."""

    grid: Tensor

    def __init__(
        self, feature_size: int, width: int, ratio: int, span: float, octaves: int
    ) -> None:
        super().__init__()
        self.octaves, self.span = octaves, span
        self.fold = ConditionedMlp(get_fourier_size(octaves), feature_size, [width, width])
        # The grid is read, and the offsets are written, in units of the span.
        self.grid_projection = initialize_linear(
            CoordinateLinear(2, width, bias=False), (width / 16) ** 0.5
        )
        self.offset = initialize_linear(nn.Linear(width, 3), 0.3)
        self.register_buffer("grid", make_folding_grid(ratio, 1.0), persistent=False)

    def forward(self, points: Tensor, feature: Tensor) -> Tensor:
        """(B, N, 3) points and (B, C) global features give (B, N * ratio, 3)."""
        fold = self.fold
        # The first layer is three projections: of each cloud, each point and each grid node.
        shifts = fold.global_projection(feature)
        nodes = self.grid_projection(self.grid).to(shifts.dtype)

        def fold_chunk(parents: Tensor, shifts: Tensor) -> Tensor:
            parent_terms = fold.point_projection(parents).add_(shifts[:, None]).to(shifts.dtype)
            return self.offset(fold.mlp((parent_terms[:, :, None] + nodes).relu_()).relu_())

        if not self.octaves and piecewise.can_fold_piecewise(points, nodes.shape[1]):
            first = fold.point_projection.weight.T, shifts[:, None] + nodes
            offsets = piecewise.fold_piecewise(points, *first, fold.mlp.last, self.offset)
        else:
            offsets = apply_in_chunks(
                fold_chunk, nodes.numel(), encode_fourier_features(points, self.octaves), shifts
            )
        return (points[:, :, None] + self.span * offsets.to(points.dtype)).flatten(1, 2)


class PuNetUnit(nn.Module):
    """PU-Net (Yu et al., 2018): local features at several radii, then a branch for each copy."""

    def __init__(
        self, feature_size: int, width: int, ratio: int, span: float, octaves: int
    ) -> None:
        super().__init__()
        self.octaves, self.span = octaves, span
        input_size, local_width = get_fourier_size(octaves), max(1, width // 8)
        self.scales = nn.ModuleList(
            LocalAggregation(input_size, local_width, radius, PUNET_NEIGHBORS)
            for radius in PUNET_RADII
        )
        self.embed = ConditionedMlp(
            input_size + local_width * len(PUNET_RADII), feature_size, [width, width]
        )
        self.branches = nn.ModuleList(
            Mlp([width, 4 * local_width, 2 * local_width]) for _ in range(ratio)
        )
        self.offset = Mlp([2 * local_width, local_width, 3], coordinate_output=True)

    def forward(self, points: Tensor, feature: Tensor) -> Tensor:
        inputs = encode_fourier_features(points, self.octaves)
        local = torch.cat([inputs, *(scale(points, inputs) for scale in self.scales)], -1)
        embedded = self.embed(local, feature).relu()
        expanded = torch.stack([branch(embedded) for branch in self.branches], 2).relu()
        return (points[:, :, None] + self.span * self.offset(expanded)).flatten(1, 2)


def repulsion_loss(points: Tensor) -> Tensor:
    """PU-Net's mean of `-r exp(-r² / h²)` over near neighbors, which penalizes clustering."""
    neighbor_count = min(REPULSION_NEIGHBORS, points.shape[1] - 1)
    distances = ops.safe_sqrt(ops.k_nearest(points, points, neighbor_count + 1)[0][..., 1:])
    return (-distances * (-(distances / REPULSION_RADIUS).square()).exp()).mean()
