"""Estimation of the vertical in a scan without a floor."""

import numpy as np

from pointfill.cloud import Cloud, get_added_mask
from pointfill.geometry.local_frame import normalize_scan

_TYPICAL_PITCH = np.radians(30)
"""A camera's downward pitch. Any pitch within 45 degrees of it gives the same vertical."""


def estimate_upright_axes(scan: Cloud) -> np.ndarray:
    """(3, 3) right-handed rows that point right, up and to the scanned side, along its faces.

    Of the scan's own axes, the one nearest to its file's vertical stands upright: Z, or in a
    camera's coordinates the top of the image.
    """
    scan = scan.finite()
    is_added = get_added_mask(scan)
    axes = normalize_scan(scan.points if is_added.all() else scan.points[~is_added])[0].axes
    forward_sign = _detect_camera_direction(scan)
    vertical = -forward_sign * np.array([0, np.cos(_TYPICAL_PITCH), np.sin(_TYPICAL_PITCH)])
    cosines = axes @ (vertical if forward_sign else [0, 0, 1.0])
    upright = np.abs(cosines).argmax()
    up, front = axes[upright] * np.sign(cosines[upright]), np.delete(axes, upright, axis=0)[1]
    return np.stack([np.cross(up, front), up, front])


def infer_sensor_position(scan: Cloud) -> np.ndarray | None:
    """(3,) the scan's sensor, or the origin if it is in camera coordinates, or None."""
    if scan.sensor is None and _detect_camera_direction(scan.finite()):
        return np.zeros(3)
    return scan.sensor


def _detect_camera_direction(scan: Cloud) -> int:
    """1 where a camera at the origin looks along Z (Y down), -1 along -Z (Y up), or else 0."""
    if scan.pose is not None:  # It is in a world frame.
        return 0
    subsample, sensor = scan.points[:: len(scan) // 2048 + 1], scan.sensor
    sign = int(np.sign(np.median(subsample[:, 2])))
    depths = sign * subsample[:, 2]
    median_depth = np.median(depths)
    # A camera has a minimum range, and sees at most 50 degrees to each side.
    in_view = (depths > 0.2 * median_depth) & (np.abs(subsample[:, :2]).max(axis=1) < 1.2 * depths)
    at_origin = sensor is None or np.linalg.norm(sensor) < 0.1 * median_depth
    return sign if at_origin and in_view.mean() > 0.98 else 0
