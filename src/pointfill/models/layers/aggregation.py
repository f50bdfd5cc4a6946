"""Local feature aggregation over each point's neighbors."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from pointfill import ops
from pointfill.models.layers.mlp import initialize_linear
from pointfill.models.layers.precision import CoordinateLinear


class LocalAggregation(nn.Module):
    """PointNet++'s grouping: a layer over `[neighbor's features, offset / radius]`, max-pooled.

    The layer is linear in both ends of the offset, so each point is projected once and
    not once for every ball that holds it.
    """

    def __init__(self, input_size: int, width: int, radius: float, neighbor_count: int) -> None:
        super().__init__()
        self.radius, self.neighbor_count = radius, neighbor_count
        self.feature_projection = initialize_linear(nn.Linear(input_size, width), 0.1)
        self.offset_projection = initialize_linear(CoordinateLinear(3, width, bias=False), 4.0)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        """(B, N, 3) points with (B, N, F) features give (B, N, width)."""
        batch, count = points.shape[:2]
        indices = ops.ball_query(points, points, self.radius, self.neighbor_count)
        indices = indices + count * torch.arange(batch, device=points.device)[:, None, None]
        position_terms = self.offset_projection(points / self.radius)
        projected = (self.feature_projection(features) + position_terms).flatten(0, 1)
        pooled = embedding_bag(indices.flatten(0, 1), projected, mode="max")
        return (pooled.view_as(position_terms) - position_terms).relu_()
