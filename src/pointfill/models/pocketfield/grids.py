"""Rasterization of points into planes and volumes, and conversions between the two.

Planes are (B, 3, rows, columns, channels): plane k looks along axis k, its rows follow axis k + 1
and its columns axis k + 2. Volumes are (B, X, Y, Z, channels).
"""

import torch
from torch import Tensor

DEPTH_BINS = 12
PLANE_CHANNELS, VOXEL_CHANNELS = 8 + DEPTH_BINS, 4


def select_row_axis(values: Tensor) -> Tensor:
    """From a value for each axis, last in the shape, to that of each plane's rows."""
    return values.roll(-1, -1)


def select_column_axis(values: Tensor) -> Tensor:
    return values.roll(1, -1)


def _locate_cells(grid: Tensor, resolution: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's cell, its offset from the cell's center, and 1 if it is within the grid."""
    position = (grid + 1) * (resolution / 2)
    cell = position.long().clamp(0, resolution - 1)
    return cell, position - cell - 0.5, (grid.abs() < 1).all(dim=-1, keepdim=True).to(grid.dtype)


def _compute_pixel_indices(cell: Tensor, resolution: int) -> Tensor:
    planes = torch.arange(3, device=cell.device)
    return (planes * resolution + select_row_axis(cell)) * resolution + select_column_axis(cell)


def _scatter_reduce(values: list[Tensor], slots: Tensor, count: int, reduction: str) -> Tensor:
    """(B, len(values), count) sums or maxima, starting from 0, of each slot's values."""
    stacked = torch.stack([value.expand_as(slots).flatten(1) for value in values], dim=1)
    slots = slots.flatten(1)[:, None].expand_as(stacked)
    return stacked.new_zeros(*stacked.shape[:2], count).scatter_reduce_(
        2, slots, stacked, reduction
    )


def rasterize_outlines(grid: Tensor, resolution: int) -> Tensor:
    """Planes of (B, N, 3) points with three channels: a mask, the minimum and maximum depth."""
    cell, _, within = _locate_cells(grid, resolution)
    ends = [(2 - grid) * within, (2 + grid) * within]
    low, high = _scatter_reduce(
        ends, _compute_pixel_indices(cell, resolution), 3 * resolution**2, "amax"
    ).unbind(1)
    mask = low.sign()
    outlines = torch.stack([mask, (2 - low) * mask, (high - 2) * mask], dim=-1)
    return outlines.unflatten(1, (3, resolution, resolution))


def rasterize_planes(grid: Tensor, edge_scores: Tensor, resolution: int) -> Tensor:
    """Planes of (B, N, 3) points that lie within the grid.

    After the outlines come the thickness, the points' log count, their mean offset within the
    pixel (2), the maximum of their (B, N) `edge_scores`, and soft depth bins.
    """
    cell, offset, within = _locate_cells(grid, resolution)
    pixels, count = _compute_pixel_indices(cell, resolution), 3 * resolution**2
    outlines = rasterize_outlines(grid, resolution).flatten(1, 3)
    sums = _scatter_reduce(
        [within, select_row_axis(offset), select_column_axis(offset)], pixels, count, "sum"
    )
    points = sums[:, 0].clamp(min=1)
    depth = (grid.clamp(-1, 0.999) + 1) * ((DEPTH_BINS - 1) / 2)
    slots, fraction = pixels * DEPTH_BINS + depth.long(), depth.frac()
    fractions, slots = (
        torch.cat([1 - fraction, fraction], dim=1),
        torch.cat([slots, slots + 1], dim=1),
    )
    bins = _scatter_reduce([fractions], slots, count * DEPTH_BINS, "amax").view(
        -1, count, DEPTH_BINS
    )
    statistics = [
        (outlines[..., 2] - outlines[..., 1]).clamp(min=0).sqrt(),
        0.3 * points.log(),
        3 * sums[:, 1] / points,
        3 * sums[:, 2] / points,
        _scatter_reduce([edge_scores[..., None]], pixels, count, "amax")[:, 0],
    ]
    planes = torch.cat([outlines, torch.stack(statistics, dim=-1), bins], dim=-1)
    return planes.unflatten(1, (3, resolution, resolution))


def voxelize_points(grid: Tensor, resolution: int) -> Tensor:
    """A volume of (B, N, 3) points: a mask, and their mean offset within the cell (3)."""
    cell, offset, within = _locate_cells(grid, resolution)
    slots = (cell[..., 0] * resolution + cell[..., 1]) * resolution + cell[..., 2]
    values = [within[..., 0], *(3 * offset * within).unbind(-1)]
    sums = _scatter_reduce(values, slots, resolution**3, "sum")
    return (sums / sums[:, :1].clamp(min=1)).mT.unflatten(1, (resolution,) * 3)


def broadcast_planes(planes: Tensor) -> Tensor:
    """The volume in which each cell is the sum of its three pixels."""
    yz, zx, xy = planes.unbind(1)
    return yz[:, None] + zx.transpose(1, 2)[:, :, None] + xy[:, :, :, None]


def project_volume(volume: Tensor, slabs: int) -> Tensor:
    """Planes whose channels are the volume's means over each of `slabs` ranges of depth."""
    x, y, z = (volume.unflatten(axis, (slabs, -1)).mean(axis + 1) for axis in (1, 2, 3))
    return torch.stack([x.permute(0, 2, 3, 1, 4), y.permute(0, 3, 1, 2, 4), z], dim=1).flatten(4)


def unshuffle_pixels(planes: Tensor) -> Tensor:
    """Fold each 2 x 2 patch into the channels."""
    return planes.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).transpose(3, 4).flatten(4)


def shuffle_pixels(planes: Tensor) -> Tensor:
    return planes.unflatten(4, (2, 2, -1)).transpose(3, 4).flatten(4, 5).flatten(2, 3)


def unshuffle_voxels(volume: Tensor) -> Tensor:
    """Fold each 2 x 2 x 2 block into the channels."""
    batch, side = len(volume), volume.shape[1] // 2
    blocks = volume.reshape(batch, side, 2, side, 2, side, 2, -1)
    return blocks.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4)


def shuffle_voxels(volume: Tensor) -> Tensor:
    batch, side = len(volume), 2 * volume.shape[1]
    blocks = volume.unflatten(4, (2, 2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
    return blocks.reshape(batch, side, side, side, -1)
