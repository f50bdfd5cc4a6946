"""The head that evaluates the field at query points, from the planes and the volume."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointfill.models.base import Batch
from pointfill.models.pocketfield import surroundings
from pointfill.models.pocketfield.backbone import DecoderFeatures
from pointfill.models.pocketfield.blocks import ZeroLinear
from pointfill.models.pocketfield.grids import select_column_axis, select_row_axis
from pointfill.models.pocketfield.scan_grid import VISIBILITY_CHANNELS
from pointfill.ops.cpu import triplane

DISTANCE_THRESHOLDS = (1.0, 2.0, 4.0)
"""The surface distances for which the field predicts probabilities."""


class FieldValues(NamedTuple):
    """Lengths are in percent of the box's longest side.

    Attributes:
        inside: (B, Q) logits of being inside.
        within: (B, Q, 3) logits of being within each of the `DISTANCE_THRESHOLDS` of the surface.
        vector: (B, Q, 3) to the surface, along the grid's axes.
    """

    inside: Tensor
    within: Tensor
    vector: Tensor


class FieldHead(nn.Module):
    def __init__(self, feature_width: int, width: int) -> None:
        super().__init__()
        self.from_planes = nn.Linear(3 * feature_width, width)
        self.from_volume = nn.Linear(feature_width, width, bias=False)
        self.from_query = nn.Linear(3 + VISIBILITY_CHANNELS + 1, width, bias=False)
        self.from_surroundings = ZeroLinear(surroundings.CHANNELS, width)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        # The eighth output is unused: a GPU's tensor cores need multiples of eight.
        self.proj = nn.Linear(width, 8)
        for weight in self.hidden.parameters():
            if weight.ndim == 2:
                nn.init.kaiming_normal_(weight)

    def forward(self, features: DecoderFeatures, queries: Batch) -> FieldValues:
        """The field at a batch of `ScanGrid.make_queries`."""
        points = queries["query_points"]
        query = torch.cat([points, queries["query_visibility"].mT, points[..., :1] * 0 + 1], dim=-1)
        hidden = self._project_features(features.planes, features.volume, points)
        if "query_surroundings" in queries:
            hidden = hidden.add_(self.from_surroundings(queries["query_surroundings"].mT))
        hidden = hidden.add_(self.from_query(query)).relu_()
        for layer in self.hidden:
            hidden = layer(hidden).relu_()
        values = self.proj(hidden).float()
        return FieldValues(values[..., 0], values[..., 1:4], values[..., 4:7])

    def _project_features(self, planes: Tensor, volume: Tensor, points: Tensor) -> Tensor:
        is_cpu_inference = points.is_cpu and len(points) == 1 and not torch.is_grad_enabled()
        if is_cpu_inference and triplane.can_sample(planes, volume):
            arrays = (tensor[0].float().numpy(force=True) for tensor in (planes, volume, points))
            sampled = torch.from_numpy(triplane.sample_triplane(*arrays))[None]
            weight = torch.cat([self.from_planes.weight, self.from_volume.weight], dim=1)
            return F.linear(sampled, weight, self.from_planes.bias)
        hidden = self.from_planes(sample_planes(planes, points))
        return hidden.add_(self.from_volume(sample_volume(volume, points)))


def sample_planes(planes: Tensor, grid: Tensor) -> Tensor:
    """(B, Q, 3C) bilinear features at (B, Q, 3) grid coordinates."""
    batch, _, side = planes.shape[:3]
    cell, fraction = _locate_cells(grid, side)
    plane = torch.arange(3 * batch, device=grid.device).view(batch, 1, 3)
    first = (plane * side + select_row_axis(cell)) * side + select_column_axis(cell)
    return _interpolate_cells(
        planes, first, [select_row_axis(fraction), select_column_axis(fraction)]
    ).flatten(2)


def sample_volume(volume: Tensor, grid: Tensor) -> Tensor:
    """(B, Q, C) trilinear features at (B, Q, 3) grid coordinates."""
    batch, side = volume.shape[:2]
    cell, fraction = _locate_cells(grid, side)
    first = torch.arange(batch, device=grid.device)[:, None]
    for axis in range(3):
        first = first * side + cell[..., axis]
    return _interpolate_cells(volume, first, list(fraction.unbind(-1)))


def _locate_cells(grid: Tensor, side: int) -> tuple[Tensor, Tensor]:
    position = ((grid + 1) * (side / 2) - 0.5).clamp(0, side - 1.001)
    return position.int(), position.frac()


def _interpolate_cells(cells: Tensor, first: Tensor, fractions: list[Tensor]) -> Tensor:
    """Interpolate from the `first` cell towards the next along each of the last axes.

    This equals `grid_sample`, but reads whole rows of channels, which is faster.
    """
    table, side = cells.flatten(0, -2).float(), cells.shape[-2]
    offsets, weights = [0], [torch.ones_like(fractions[0])]
    for fraction in fractions:
        offsets = [side * offset + step for offset in offsets for step in (0, 1)]
        weights = [
            part for weight in weights for part in (weight - weight * fraction, weight * fraction)
        ]
    rows = torch.stack([first + offset for offset in offsets], dim=-1).flatten(0, -2)
    stacked = torch.stack(weights, dim=-1).view(rows.shape)
    if table.device.type == "cpu":
        blended = F.embedding_bag(rows, table, per_sample_weights=stacked, mode="sum")
    else:  # A compiler fuses this, where the bags' gradient would sort.
        corners = table.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        blended = (corners * stacked[..., None]).sum(dim=1)
    return blended.view(*first.shape, -1)
