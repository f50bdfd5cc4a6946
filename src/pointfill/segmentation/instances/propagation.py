"""Transfer of object labels from a scene's sample to all points of its frames."""

from collections.abc import Sequence

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.geometry.morphology import dilate_mask_with_corners
from pointfill.geometry.vector_math import transform_points
from pointfill.segmentation.planes.detection import PlanarPatch
from pointfill.segmentation.sampling import SceneSample

_GRID_SIZE = 48
"""Cells per side of the occupancy grid that limits the nearest-neighbor search to the objects."""


def propagate_labels(
    frames: Sequence[Cloud],
    objects: Sequence[SceneSample],
    background: SceneSample,
    floor: PlanarPatch | None,
) -> list[np.ndarray]:
    """Return each object's indices in the concatenated frames, by nearest sampled neighbor.

    Args:
        background: Sampled points that belong to no object.
        floor: Points within its band belong to no object either.
    """
    samples = [*objects, background]
    points = np.concatenate([each.points for each in samples])
    resolutions = np.concatenate([each.resolutions for each in samples])
    labels = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    indices, queries = _select_nearby_points(frames, objects)
    heights = (
        np.full(len(queries), np.inf)
        if floor is None
        else floor.compute_heights(queries) / floor.band
    )
    rows = np.flatnonzero(heights > resolutions.min())
    nearest = ops.nearest(queries.take(rows, axis=0), points)[1]
    indices, labels = (
        indices[rows],
        np.where(heights[rows] > resolutions[nearest], labels[nearest], -1),
    )
    return [indices[labels == label] for label in range(len(objects))]


def _select_nearby_points(
    frames: Sequence[Cloud], objects: Sequence[SceneSample]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and local coordinates of the points within a grid cell of an object."""
    local_frame, seeds = objects[0].frame, np.concatenate([each.points for each in objects])
    min_cell_size = max(each.resolutions.max() for each in objects)
    cell_size = max(np.ptp(seeds, axis=0).max() / (_GRID_SIZE - 6), min_cell_size)
    corner = seeds.min(axis=0) / cell_size - 3
    grid = np.zeros((_GRID_SIZE,) * 3, bool)
    grid[*(seeds / cell_size - corner).astype(int).T] = True
    grid, to_grid = (
        dilate_mask_with_corners(grid),
        local_frame.axes.T / (local_frame.size * cell_size),
    )
    indices, queries, start = [], [], 0
    for frame in frames:
        cells = transform_points(frame.points, to_grid, origin=local_frame.origin, shift=-corner)
        # `fmax` sends missing measurements to the grid's border, which is empty.
        x, y, z = np.minimum(np.fmax(cells, 0), _GRID_SIZE - 1).astype(np.int32).T
        rows = np.flatnonzero(grid.take((x * _GRID_SIZE + y) * _GRID_SIZE + z))
        queries.append(local_frame.to_local(frame.points.take(rows, axis=0)))
        indices.append(start + rows)
        start += len(frame)
    return np.concatenate(indices), np.concatenate(queries)
