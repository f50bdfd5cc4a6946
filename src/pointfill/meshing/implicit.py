"""One signed distance function for a completed object, in its scan's local frame.

It has three terms:

- the model's field, shifted so that its zero set passes through the surface points;
- balls round the predicted points, which give a thickness to parts that the field misses;
- implicit moving least squares (IMLS) on the scan, which replaces both where it is more accurate.

The first two are stored in one coarse grid. The third is evaluated at each query.

IMLS needs normals, which an undersampled scan does not give. Its points go into the first two terms
instead, where they replace the predicted points.
"""

from dataclasses import dataclass

import numpy as np

from pointfill import ops
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.inference.object_scan import ObjectScan, find_free_space_points
from pointfill.inference.pipeline import ObjectCompletion
from pointfill.meshing.distance_grid import DistanceGrid
from pointfill.meshing.imls import SPACING_RANGE, compute_scan_distances
from pointfill.meshing.mesh import normalize_rows
from pointfill.meshing.noise import MeasuredSurface
from pointfill.meshing.surfels import Surfels, build_surfels
from pointfill.structures import Prediction

_CLEAN_DEPTH_ERROR, _NOISY_DEPTH_ERROR = 0.005, 0.02
"""The error of a depth image's depths and silhouettes, as a fraction of the scan's size."""
_VOXEL_CELLS, _VOXEL_SIGMAS = 0.8, 3.0
"""A surfel's minimum width, in the mesh's cells and in standard deviations of the noise."""
_FIELD_SIGMA = 0.7
"""In the grid's cells: the smoothing of the field, whose ripples a fine mesh would show."""
_SEAM_SIGMAS = 1.5, 0.0
"""In the grid's cells: the widths over which the field is shifted toward the scan, in turn."""
_UNDERSAMPLED_SIGMAS = 1.5, 0.7
"""The same for an undersampled scan. A narrower last shift would perforate its thin walls."""
_SCANNED_DISTANCE = 0.012
"""A predicted point this near a trusted surfel needs no ball."""
_MIN_BALL_SPACINGS = 0.8
"""A ball's radius is one grid cell, or this many point spacings. Smaller balls leave holes."""
_SETTLE_HEIGHT = 0.015
"""A predicted underside this near the support is extended down to it."""


@dataclass(frozen=True)
class ImplicitSolid:
    """A completed object as a signed distance that is negative inside.

    Attributes:
        grid: The model's term.
        prediction: The model's surface points, without those in observed free space.
        surfels: The scan's term, or None if the scan is noisy or undersampled.
        support: (a, b, c, d) the plane on which the solid stands.
        cell_size: The spacing at which it will be extracted.
    """

    grid: DistanceGrid
    prediction: Prediction
    surfels: Surfels | None
    support: np.ndarray | None
    cell_size: float

    def compute_distances(self, positions: np.ndarray) -> np.ndarray:
        """(N,) signed distances at (N, 3) float32 positions. The support does not cut them."""
        distances = self.grid.compute_distances(positions)
        if (plane := self.support) is not None:
            near = np.flatnonzero(positions @ plane[:3] + plane[3] < _SETTLE_HEIGHT)
            raised = _raise_points(positions.take(near, axis=0), plane, _SETTLE_HEIGHT)
            distances[near] = np.minimum(distances[near], self.grid.compute_distances(raised))
        if self.surfels is None:
            return distances
        scan_distances, weights = compute_scan_distances(positions, self.surfels, self.cell_size)
        return distances + weights * (scan_distances - distances)

    def compute_confidence(self, positions: np.ndarray) -> np.ndarray:
        """(N,) probabilities that (N, 3) float32 points of the surface are correct.

        It is 1 where the scan is followed. Elsewhere it is the nearest predicted point's, and
        falls to 0 from three to four grid cells away from that.
        """
        assert self.prediction.confidence is not None
        squared, nearest = ops.nearest(positions, self.prediction.points)
        proximity = (4 - np.sqrt(squared) / np.float32(self.grid.cell_size)).clip(0, 1)
        confidence = proximity * self.prediction.confidence[nearest]
        if self.surfels is not None:
            weights = compute_scan_distances(positions, self.surfels, self.cell_size)[1]
            confidence += weights * (1 - confidence)
        return confidence

    def find_seed_points(self) -> np.ndarray:
        """(N, 3) points near every part of the surface."""
        near = np.flatnonzero(np.abs(self.grid.values) < 0.2 * self.grid.cell_size)
        seeds = [self.prediction.points[::4], self.grid.get_node_positions(near[::2])]
        return np.concatenate(seeds if self.surfels is None else [*seeds, self.surfels.points])


def build_implicit_solid(
    completion: ObjectCompletion,
    measured: MeasuredSurface | None,
    cell_size: float,
    grid_cell_size: float,
) -> ImplicitSolid:
    """The implicit solid of a completion.

    Args:
        cell_size: The spacing at which it will be extracted.
        grid_cell_size: The spacing of the model's term. A predicted wall is 1.5 times as thick.
    """
    scan, support = completion.object_scan, completion.object_scan.observation.support
    prediction = scan.constrain_prediction(completion.prediction)
    all_points = np.concatenate([prediction.points, scan.observation.points])
    grid = DistanceGrid.from_field(completion.prediction.field, all_points, grid_cell_size)
    _carve_free_space(grid, scan, _NOISY_DEPTH_ERROR if measured is None else _CLEAN_DEPTH_ERROR)
    # A point over a cell outside the field's solid lies on a thin part, which gets balls instead.
    weights = (2 - 2 * grid.compute_distances(prediction.points) / grid_cell_size).clip(0, 1)
    grid = grid.fit_points(prediction.points, weights)

    surfels, ball_points = None, prediction.points
    if measured is not None:
        voxel_size = max(_VOXEL_CELLS * cell_size, _VOXEL_SIGMAS * measured.noise)
        surfels = build_surfels(scan, measured, voxel_size, grid.compute_gradients)
        if support is not None:
            # A sheet that lies on the support must be above the first layer of nodes.
            top = surfels.normals @ support[:3] > 0.7
            surfels.points[top] = _raise_points(surfels.points[top], support, 0.5 * cell_size)
        grid = grid.smooth(_FIELD_SIGMA)
        for sigma in _UNDERSAMPLED_SIGMAS if measured.is_undersampled else _SEAM_SIGMAS:
            grid = grid.fit_points(surfels.points, surfels.weights, sigma)
        squared, nearest = ops.nearest(prediction.points, surfels.points)
        is_scanned = squared <= _SCANNED_DISTANCE**2
        if measured.is_undersampled:
            ball_points = np.concatenate([surfels.points, prediction.points[~is_scanned]])
            surfels = None
        else:
            # A wire needs denser points than a plane, or it breaks between them.
            max_spacings = SPACING_RANGE[0] / (1 + surfels.nonplanarity)
            is_trusted = (surfels.weights > 0.9) & (surfels.spacings < max_spacings)
            ball_points = prediction.points[~(is_scanned & is_trusted[nearest])]

    radius = max(grid_cell_size, _MIN_BALL_SPACINGS * estimate_point_spacing(prediction.points))
    centers = _raise_points(_find_ball_centers(grid, ball_points, radius), support, 0.5 * radius)
    return ImplicitSolid(grid.add_balls(centers, radius), prediction, surfels, support, cell_size)


def _carve_free_space(grid: DistanceGrid, scan: ObjectScan, error: float) -> None:
    """Empty the nodes that lie well below the support, or over `error` into observed free space."""
    inside = np.flatnonzero(grid.values < 0)
    positions = grid.get_node_positions(inside)
    images = scan.observation.images or tuple(filter(None, [scan.range_image]))
    is_free = find_free_space_points(images, positions, error)
    if (plane := scan.observation.support) is not None:
        is_free |= positions @ plane[:3] + plane[3] < -2 * grid.cell_size
    grid.values.put(inside[is_free], 0.5 * grid.cell_size)


def _find_ball_centers(grid: DistanceGrid, points: np.ndarray, radius: float) -> np.ndarray:
    """(M, 3) a center for each surface point that has less than a ball's depth of solid behind it.

    It lies behind the point, so that no wall is dilated, but not past the middle of a thin part.
    """
    steps = -np.float32(radius) * normalize_rows(grid.compute_gradients(points))
    is_thin = grid.compute_distances(points + 2 * steps) > 0
    candidates = points[is_thin] + np.multiply.outer([0, 0.4, 0.8, 1.2], steps[is_thin])
    distances = grid.compute_distances(candidates.reshape(-1, 3)).reshape(candidates.shape[:2])
    return candidates[distances.argmin(axis=0), np.arange(candidates.shape[1])]


def _raise_points(points: np.ndarray, plane: np.ndarray | None, min_height: float) -> np.ndarray:
    """The points, with those under `min_height` above `plane` moved up to that height."""
    if plane is None:
        return points
    normal = plane[:3].astype(np.float32)
    return points + (np.float32(min_height - plane[3]) - points @ normal).clip(0)[:, None] * normal
