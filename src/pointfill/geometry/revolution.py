"""The axis of a surface of revolution, such as a pot, whose normals have no dominant axes."""

import numpy as np

_ITERATION_COUNT = 6
_MIN_INLIER_FRACTION, _MIN_COST_RATIO = 0.65, 8.0
"""The fraction of the surface that the motion preserves; the second motion's relative cost."""
_MAX_PITCH, _MAX_AXIS_DISTANCE = 0.03, 1.0
"""In radii: the translation along the axis per radian, and the axis's distance from the center."""


def estimate_revolution_axis(
    positions: np.ndarray, normals: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """Return the axis of revolution of a centered surface of about unit radius, or None.

    A rigid motion has the velocity `angular x p + linear`. The fitted one has no component along
    any normal (Pottmann and Randrup, 1998). The weights add up to 1.
    """
    along_normals = np.concatenate([np.cross(positions, normals), normals], axis=1)
    identity = np.broadcast_to(np.eye(3), (len(positions), 3, 3))
    velocities = np.concatenate([np.cross(positions[:, None], np.eye(3)), identity], axis=2)
    stacked, robust_weights = velocities.reshape(-1, 6), weights
    for _ in range(_ITERATION_COUNT):
        # Normalize by speed; otherwise noise would favor the slowest motion.
        speeds = stacked.T * robust_weights.repeat(3) @ stacked + 1e-9 * np.eye(6)
        whitening = np.linalg.inv(np.linalg.cholesky(speeds))
        errors = along_normals.T * robust_weights @ along_normals
        costs, motions = np.linalg.eigh(whitening @ errors @ whitening.T)
        motion = whitening.T @ motions[:, 0]
        residuals = (
            along_normals @ motion / np.hypot(np.linalg.norm(velocities @ motion, axis=1), 0.2)
        )
        robust_weights = weights / (1 + (residuals / 0.06) ** 2) ** 2
        robust_weights /= robust_weights.sum()
    angular, linear = motion[:3], motion[3:]
    squared = angular @ angular + 1e-12
    axis_point = np.cross(angular, linear) / squared
    is_rotation = (
        abs(angular @ linear) < _MAX_PITCH * squared
        and np.linalg.norm(axis_point) < _MAX_AXIS_DISTANCE
    )
    # A sphere or an open cylinder is invariant under more than one motion.
    is_unique = costs[1] > _MIN_COST_RATIO * costs[0]
    has_inliers = weights @ (np.abs(residuals) < 0.1) > _MIN_INLIER_FRACTION
    return angular / squared**0.5 if is_rotation and is_unique and has_inliers else None
