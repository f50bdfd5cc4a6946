"""Extraction of surface points from a field."""

import numpy as np

from pointfill import ops
from pointfill.geometry.morphology import dilate_mask_with_corners
from pointfill.geometry.neighborhoods import compute_neighborhood_pca
from pointfill.models.pocketfield.probing import ProbedField
from pointfill.models.pocketfield.scan_grid import ScanGrid
from pointfill.models.pocketfield.tiles import find_tiles
from pointfill.structures import Prediction

_MIN_SHEET_PROBABILITY, _MIN_BOUNDARY_PROBABILITY = 0.8, 0.4
"""Minimum probabilities of lying within 2% of the surface: for sheets, and for solids."""
_SMOOTHING_PROBABILITY = 0.9
"""Points less likely than this to lie within 1% of the surface are smoothed."""
_TARGET_POINT_COUNT, _MIN_SPACING = 10_000, 0.008
_SMOOTHING_NEIGHBORS = 12


def extract_surface_points(
    field: ProbedField, calibration: tuple[float, float], seed: int
) -> Prediction:
    """Sample points on the surface's tiles, and project them onto the surface."""
    grid, resolution = field.grid, field.resolution
    tiles = find_tiles(field.nodes, resolution)
    if not len(tiles.is_boundary):
        return _make_fallback_prediction(grid)

    rng = np.random.default_rng(seed)
    side = int(np.clip(np.sqrt(_TARGET_POINT_COUNT / len(tiles.is_boundary)), 2, 4))
    points = grid.from_cells(tiles.sample_points(side, rng).reshape(-1, 3), resolution)
    order = rng.permutation(len(points))
    order = order[ops.voxel_downsample(points[order], _MIN_SPACING * grid.size)]
    _, within, vectors = field.probe(points[order])
    points = points[order] + vectors

    # A solid needs a closed boundary, so its threshold is lower.
    thresholds = np.where(
        tiles.is_boundary[order // side**2], _MIN_BOUNDARY_PROBABILITY, _MIN_SHEET_PROBABILITY
    )
    kept = np.flatnonzero(within[:, 1] > thresholds)
    kept = kept[_find_connected_points(points[kept], grid, resolution)]
    if len(kept) < _SMOOTHING_NEIGHBORS:
        return _make_fallback_prediction(grid)
    uncertain = kept[within[kept, 0] < _SMOOTHING_PROBABILITY]
    if len(uncertain):
        points[uncertain] = _smooth_points(points[uncertain], points[kept])
    return Prediction(points[kept], _calibrate_probability(within[kept, 1], *calibration), field)


def _calibrate_probability(probability: np.ndarray, scale: float, power: float) -> np.ndarray:
    """Platt scaling."""
    positive, negative = scale * probability**power, (1 - probability) ** power
    return positive / (positive + negative)


def _make_fallback_prediction(grid: ScanGrid) -> Prediction:
    return Prediction(grid.points, np.zeros(len(grid.points), np.float32))


def _smooth_points(points: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """Project points onto the plane of their neighbors in `surface`, except on rods and corners."""
    centers, variances, axes = compute_neighborhood_pca(points, surface, _SMOOTHING_NEIGHBORS)
    flat = np.clip(4 * (0.65 - variances[:, 0] / (variances[:, 1] + 1e-12)), 0, 1)
    heights = np.einsum("ij,ij->i", centers - points, axes[:, 0]) * flat
    return (points + heights[:, None] * axes[:, 0]).astype(np.float32)


def _find_connected_points(points: np.ndarray, grid: ScanGrid, resolution: int) -> np.ndarray:
    """(N,) mask of the points whose cells are connected to the scan."""
    cells = grid.to_cells(points, resolution)
    filled, reached = np.zeros((2, resolution, resolution, resolution), bool)
    filled[cells] = reached[grid.to_cells(grid.points, resolution)] = True
    while not np.array_equal(
        dilated := reached | (dilate_mask_with_corners(reached) & filled), reached
    ):
        reached = dilated
    return reached[cells]
