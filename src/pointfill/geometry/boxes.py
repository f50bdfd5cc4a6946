"""Oriented bounding boxes."""

from dataclasses import dataclass

import numpy as np

from pointfill.geometry.axes import build_orthonormal_basis

_ANGLES = np.radians(np.arange(0, 90, 1.5))


@dataclass(frozen=True)
class Box:
    """An oriented box.

    Attributes:
        centre: (3,).
        axes: (3, 3) orthonormal rows.
        sides: (3,) its full length along each.
    """

    centre: np.ndarray
    axes: np.ndarray
    sides: np.ndarray

    @classmethod
    def fit_upright(cls, points: np.ndarray, up: np.ndarray) -> "Box":
        """Fit the upright box of minimum footprint. Its axes are long side, short side, `up`."""
        basis, offsets = build_orthonormal_basis(up), points - points[0]
        cos, sin = np.cos(_ANGLES)[:, None], np.sin(_ANGLES)[:, None]
        rotations = np.stack([cos * basis[0] + sin * basis[1], cos * basis[1] - sin * basis[0]], 1)
        extents = np.ptp(rotations @ offsets[:: len(points) // 1000 + 1].T, axis=2)
        best = (extents + 0.01 * extents.max()).prod(axis=1).argmin()
        long_axis = rotations[best, extents[best].argmax()]
        axes = np.stack([long_axis, np.cross(basis[2], long_axis), basis[2]])
        return cls.fit_to_axes(points, axes)

    @classmethod
    def fit_to_axes(cls, points: np.ndarray, axes: np.ndarray) -> "Box":
        """Fit the bounding box that has the given (3, 3) orthonormal rows as its axes."""
        projected = axes @ (points - points[0]).T
        low, high = projected.min(axis=1), projected.max(axis=1)
        return cls(points[0] + (low + high) / 2 @ axes, axes, high - low)

    @property
    def size(self) -> float:
        return float(self.sides.max())

    def excess(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) signed distances outside the box along each axis; negative inside."""
        return np.abs((points - self.centre) @ self.axes.T) - self.sides / 2

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return the (N,) mask of the points inside the box."""
        x, y, z = (self.excess(points) <= 0).T
        return np.asarray(x & y & z)

    def expand(self, margin: float) -> "Box":
        """Return the box with each face moved outward by `margin` times its longest side."""
        return Box(self.centre, self.axes, self.sides + 2 * margin * self.size)
