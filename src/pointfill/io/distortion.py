"""Lens distortion, with OpenCV's conventions: the ray along which each pixel looks."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

_MAX_ANGLE = np.radians(88)  # From the optical axis. A depth along z says nothing beyond it.
_TABLE_SIZE = 8192
_MAX_ITERATIONS = 20
_TOLERANCE = 1e-6  # In focal lengths: a thousandth of a pixel.
# A rational fit often has a pole that a zero nearly cancels. The table skips that interval.
_MIN_DENOMINATOR = 0.02


@dataclass(frozen=True)
class Distortion:
    """A lens model.

    Attributes:
        coefficients: Brown-Conrady's k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4, or a fisheye's k1 to k4.
        is_fisheye: Whether the model is the equidistant one (Kannala-Brandt).
    """

    coefficients: tuple[float, ...]
    is_fisheye: bool = False

    def undistort_rays(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map normalized image coordinates to rays (x, y, 1), or to NaN where there is no ray.

        The radial term is inverted by a table, which converges for any lens. The small
        tangential and thin-prism terms are then removed by fixed-point iteration.
        """
        radii, distorted_radii = self._tabulate_radii()
        offset_x = offset_y = np.zeros(())
        for _ in range(_MAX_ITERATIONS):
            radial_x, radial_y = x - offset_x, y - offset_y
            distorted_radius = np.maximum(np.hypot(radial_x, radial_y), 1e-12)
            radius = np.interp(distorted_radius, distorted_radii, radii, right=np.nan)
            ray_x, ray_y = (part * (radius / distorted_radius) for part in (radial_x, radial_y))
            previous_x, previous_y = offset_x, offset_y
            offset_x, offset_y = self._compute_offsets(ray_x, ray_y)
            is_moving = np.hypot(offset_x - previous_x, offset_y - previous_y) > _TOLERANCE
            if not is_moving.any():
                return ray_x, ray_y
        return np.where(is_moving, np.nan, ray_x), np.where(is_moving, np.nan, ray_y)

    def _tabulate_radii(self) -> tuple[np.ndarray, np.ndarray]:
        """Return undistorted and distorted radii, up to where the model stops increasing."""
        angles = np.linspace(0, _MAX_ANGLE, _TABLE_SIZE)
        radii = np.tan(angles)
        if self.is_fisheye:
            distorted = angles * polyval(angles**2, (1, *self.coefficients))
        else:
            k1, k2, _, _, k3, k4, k5, k6 = self.coefficients[:8]
            denominators = polyval(radii**2, (1, k4, k5, k6))
            is_regular = np.abs(denominators) > _MIN_DENOMINATOR
            radii, denominators = radii[is_regular], denominators[is_regular]
            distorted = radii * polyval(radii**2, (1, k1, k2, k3)) / denominators
        count = 1 + np.argmin(np.append(np.diff(distorted) > 0, False))
        return radii[:count], distorted[:count]

    def _compute_offsets(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the tangential and thin-prism displacement of rays."""
        if self.is_fisheye:
            return np.zeros(()), np.zeros(())
        (p1, p2), (s1, s2, s3, s4) = self.coefficients[2:4], self.coefficients[8:]
        r2 = x * x + y * y
        return (
            2 * p1 * x * y + 2 * p2 * x * x + r2 * (p2 + s1 + s2 * r2),
            2 * p2 * x * y + 2 * p1 * y * y + r2 * (p1 + s3 + s4 * r2),
        )
