"""A model's occupancy field as an approximate signed distance on a coarse grid."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter

from pointfill.geometry.vector_math import transform_points
from pointfill.meshing.key_index import unravel_indices
from pointfill.ops.jit import clamp, inlined, kernel
from pointfill.structures import Field

INSIDE_LOGIT = 0.8
"""Above zero because most training queries lie near the surface, which dilates the inside."""
_LOGITS_PER_CELL = 4.0
"""The typical slope of the logits at the surface."""
_MAX_DISTANCE = 2.0
"""In cells. The logits saturate past this."""
_FAR_STRIDE = 4
"""Far from the surface, the field is probed once in this many of its cells along each axis."""
_MARGIN = 3
"""In cells: the empty border round the solid."""
_MIN_DENSITY = 0.1
"""A correction is halved where the points' density falls to this fraction of its mean."""


@dataclass(frozen=True)
class DistanceGrid:
    """A quadratic B-spline that is negative inside the solid.

    Attributes:
        values: (X, Y, Z) float32 coefficients, in the unit of `cell_size`.
        origin: (3,) float32 position of the first node.
    """

    values: np.ndarray
    origin: np.ndarray
    cell_size: float

    @classmethod
    def from_field(
        cls, field: Field | None, points: np.ndarray, cell_size: float
    ) -> "DistanceGrid":
        """Resample `field` in the box round its inside and the (N, 3) `points`.

        Without a field, the grid is outside everywhere.
        """
        columns = np.ascontiguousarray(points.T)
        low, high = columns.min(axis=1), columns.max(axis=1)
        if field is not None:
            # An uncertain part of the solid has no surface points, and may extend past them.
            is_inside, centers = field.inside > INSIDE_LOGIT, _get_centers(field, 1)
            spans = np.array([is_inside.any(axis=others) for others in ((1, 2), (0, 2), (0, 1))])
            low = np.minimum(low, centers.min(axis=1, where=spans, initial=np.inf))
            high = np.maximum(high, centers.max(axis=1, where=spans, initial=-np.inf))
        shape = ((high - low) / cell_size).astype(int) + 2 * _MARGIN + 2
        origin = ((low + high - (shape - 1) * cell_size) / 2).astype(np.float32)
        grid = cls(np.full(shape, _MAX_DISTANCE * cell_size, np.float32), origin, cell_size)
        if field is not None:
            inner = slice(_MARGIN - 1, 1 - _MARGIN)
            axes = [origin[axis] + cell_size * np.arange(shape[axis])[inner] for axis in range(3)]
            distances = (INSIDE_LOGIT - _resample_logits(field, axes)) / _LOGITS_PER_CELL
            distances = cell_size * distances.clip(-_MAX_DISTANCE, _MAX_DISTANCE)
            grid.values[inner, inner, inner] = distances
        return grid

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.origin, self.origin + self.cell_size * (np.array(self.values.shape) - 1)

    def get_node_positions(self, indices: np.ndarray) -> np.ndarray:
        """(N, 3) positions of the nodes with these flat indices."""
        coordinates = unravel_indices(indices, self.values.shape)
        return transform_points(coordinates, self.cell_size * np.eye(3), shift=self.origin)

    def compute_distances(self, positions: np.ndarray) -> np.ndarray:
        """(N,) values at (N, 3) positions."""
        return _sample_spline(self.values, self._to_coordinates(positions))

    def compute_gradients(self, positions: np.ndarray) -> np.ndarray:
        """(N, 3) gradients at (N, 3) positions."""
        slopes = _sample_spline_slopes(self.values, self._to_coordinates(positions))
        return slopes / np.float32(self.cell_size)

    def fit_points(
        self, points: np.ndarray, weights: np.ndarray, sigma: float = 0
    ) -> "DistanceGrid":
        """A copy whose zero set is nearer to the (N, 3) `points`.

        It subtracts a weighted mean of the values at the points, as in one level of Lee, Wolberg
        and Shin's multilevel B-splines. The correction fades out away from the points.

        Args:
            weights: (N,) from 0 to 1: how much of its residual each point corrects.
            sigma: In cells: the width of a Gaussian that spreads the correction further.
        """
        coordinates = self._to_coordinates(points)
        residuals = _sample_spline(self.values, coordinates) * weights.astype(np.float32)
        sums = np.zeros((2, *self.values.shape), np.float32)
        _splat_spline(coordinates, residuals, sums)
        min_density = np.float32(_MIN_DENSITY * len(points) / np.count_nonzero(sums[1] > 0))
        if sigma:
            sums = gaussian_filter(sums, sigma, truncate=2.5, axes=(1, 2, 3))
        return replace(self, values=self.values - sums[0] / (sums[1] + min_density))

    def smooth(self, sigma: float) -> "DistanceGrid":
        """A copy after a Gaussian filter of `sigma` cells."""
        return replace(self, values=gaussian_filter(self.values, sigma, truncate=2.5))

    def add_balls(self, centers: np.ndarray, radius: float) -> "DistanceGrid":
        """The union with balls round (N, 3) `centers`."""
        values = self.values / np.float32(self.cell_size)
        _draw_balls(self._to_coordinates(centers), radius / self.cell_size, values)
        return replace(self, values=values * np.float32(self.cell_size))

    def _to_coordinates(self, positions: np.ndarray) -> np.ndarray:
        return transform_points(positions, np.eye(3) / self.cell_size, origin=self.origin)


def _get_centers(field: Field, stride: int) -> np.ndarray:
    """(3, R / stride) the centers of equal cells across the field's box, along each axis."""
    count = len(field.inside) // stride
    return field.low[:, None] + np.outer(field.high - field.low, np.arange(count) + 0.5) / count


def _resample_logits(field: Field, axes: list[np.ndarray]) -> np.ndarray:
    """The field's logits on the grid with these three axes."""
    fine, coarse = _get_centers(field, 1), _get_centers(field, _FAR_STRIDE)
    positions = np.stack(np.meshgrid(*coarse, indexing="ij"), axis=-1).astype(np.float32)
    far_logits = field.probe(positions.reshape(-1, 3))[0].reshape(positions.shape[:3])
    far_logits = _interpolate_grid(far_logits, list(coarse), list(fine))
    logits = np.where(np.isnan(field.inside), far_logits, field.inside)
    return _interpolate_grid(logits, list(fine), axes)


def _interpolate_grid(
    values: np.ndarray, source_axes: list[np.ndarray], target_axes: list[np.ndarray]
) -> np.ndarray:
    """Trilinear interpolation from one regular grid to another."""
    for source, target in zip(source_axes, target_axes, strict=True):
        distances = np.abs(target.clip(source[0], source[-1]) - source[:, None])
        weights = np.maximum(1 - distances / (source[1] - source[0]), 0)
        values = np.tensordot(values, weights.astype(np.float32), (0, 0))
    return values


@inlined
def _compute_basis(coordinate: float, size: int) -> tuple[int, tuple, tuple]:
    """The first of three nodes along one axis, their weights and the weights' derivatives."""
    coordinate = clamp(coordinate, 0.5, size - 1.501)
    first = int(coordinate - 0.5)
    t = coordinate - 0.5 - first
    return first, (0.5 * (1 - t) ** 2, 0.5 + t - t * t, 0.5 * t * t), (t - 1, 1 - 2 * t, t)


@inlined
def _sum_nodes(values: np.ndarray, first: tuple, wx: tuple, wy: tuple, wz: tuple) -> float:
    """The weighted sum of the 3 x 3 x 3 nodes that start at `first`."""
    x, y, z = np.uint64(first[0]), np.uint64(first[1]), np.uint64(first[2])
    total = 0.0
    for i in range(3):
        for j in range(3):
            for k in range(3):
                value = values[x + np.uint64(i), y + np.uint64(j), z + np.uint64(k)]
                total += wx[i] * wy[j] * wz[k] * value
    return total


@kernel(fastmath=True)
def _sample_spline(values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    samples = np.empty(len(coordinates), np.float32)
    for n in range(len(coordinates)):
        x, wx, _ = _compute_basis(coordinates[n, 0], values.shape[0])
        y, wy, _ = _compute_basis(coordinates[n, 1], values.shape[1])
        z, wz, _ = _compute_basis(coordinates[n, 2], values.shape[2])
        samples[n] = _sum_nodes(values, (x, y, z), wx, wy, wz)
    return samples


@kernel(fastmath=True)
def _sample_spline_slopes(values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    slopes = np.empty((len(coordinates), 3), np.float32)
    for n in range(len(coordinates)):
        x, wx, dx = _compute_basis(coordinates[n, 0], values.shape[0])
        y, wy, dy = _compute_basis(coordinates[n, 1], values.shape[1])
        z, wz, dz = _compute_basis(coordinates[n, 2], values.shape[2])
        slopes[n, 0] = _sum_nodes(values, (x, y, z), dx, wy, wz)
        slopes[n, 1] = _sum_nodes(values, (x, y, z), wx, dy, wz)
        slopes[n, 2] = _sum_nodes(values, (x, y, z), wx, wy, dz)
    return slopes


@kernel(fastmath=True)
def _splat_spline(coordinates: np.ndarray, amounts: np.ndarray, sums: np.ndarray) -> None:
    """Add each point's amount to `sums[0]` and 1 to `sums[1]`, times the nodes' weights."""
    for n in range(len(coordinates)):
        x, wx, _ = _compute_basis(coordinates[n, 0], sums.shape[1])
        y, wy, _ = _compute_basis(coordinates[n, 1], sums.shape[2])
        z, wz, _ = _compute_basis(coordinates[n, 2], sums.shape[3])
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    weight = wx[i] * wy[j] * wz[k]
                    sums[0, x + i, y + j, z + k] += weight * amounts[n]
                    sums[1, x + i, y + j, z + k] += weight


@kernel(fastmath=True)
def _draw_balls(centers: np.ndarray, radius: float, values: np.ndarray) -> None:
    """Lower each node's value to its distance from the nearest ball. All lengths are in cells."""
    extent = radius + 1.2
    for x, y, z in centers:
        for i in range(max(int(x - extent) + 1, 0), min(int(x + extent) + 1, values.shape[0])):
            for j in range(max(int(y - extent) + 1, 0), min(int(y + extent) + 1, values.shape[1])):
                squared = (i - x) ** 2 + (j - y) ** 2
                start, stop = max(int(z - extent) + 1, 0), min(int(z + extent) + 1, values.shape[2])
                for k in range(start, stop):
                    values[i, j, k] = min(values[i, j, k], np.sqrt(squared + (k - z) ** 2) - radius)
