"""Merge the registered views of one object into one cloud."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pointfill.cloud import Cloud, concatenate_clouds
from pointfill.errors import PointfillError
from pointfill.geometry.filtering import MIN_POINTS, find_outliers, sample_distinct_points
from pointfill.inference.view_consistency import reconcile_views
from pointfill.io import as_cloud
from pointfill.structures import View

_HULL_POINT_COUNT = 8192
_MIN_ELEVATION_SINE, _MAX_ELEVATION_SINE = np.sin(np.radians([3, 42]))
"""Lower views see the underside. Higher ones are all on one side, or miss the object's base."""
_MIN_TILT_COSINE = np.cos(np.radians(25))
_RIM_HEIGHT, _MIN_RIM_FRACTION = 0.025, 0.006
"""A fraction of the size, and the fraction of the points that near the plane. Legs have fewer."""


def is_view_list(scan: Any) -> bool:
    """Whether a scan is a list of views, and not a list of points."""
    return (
        isinstance(scan, list | tuple)
        and len(scan) > 0
        and (isinstance(scan[0], Cloud | str | os.PathLike) or getattr(scan[0], "ndim", 1) == 2)
    )


def merge_views(scans: Sequence[Any], align: bool = False) -> tuple[Cloud, list[View]]:
    """Return all finite points in order, and a `View` for each scan whose sensor is known.

    Views that state their units are converted to the first one's. Views that disagree are refused.

    Args:
        align: Refine the poses of all views but the first by ICP.
    """
    clouds = [as_cloud(scan).finite() for scan in scans]
    if len(clouds) == 1:
        return clouds[0], []
    if (system_count := len({cloud.crs for cloud in clouds} - {None})) > 1:
        raise PointfillError(f"the views must share a crs, got {system_count} reference systems")
    if unit := next((cloud.unit for cloud in clouds if cloud.unit), None):
        clouds = [cloud.convert_unit(unit) if cloud.unit else cloud for cloud in clouds]
    sensors = [cloud.sensor for cloud in clouds if cloud.sensor is not None]
    if len(sensors) > 1 and all(np.array_equal(sensor, sensors[0]) for sensor in sensors):
        # Registration moves the points, and often leaves each file's sensor at the origin.
        clouds = [replace(cloud, sensor=None) for cloud in clouds]
    clouds = reconcile_views(clouds, align)
    views = [View(cloud.points, cloud.sensor) for cloud in clouds if cloud.sensor is not None]
    return concatenate_clouds(clouds), views


def estimate_support_plane(views: Sequence[View]) -> np.ndarray | None:
    """Return the plane under an object, if the views surround it from above as on a turntable.

    It is the face of the points' convex hull, on the side away from the sensors, that is nearest
    to the centroid. The views have measured the object's silhouette down to it.
    """
    from scipy.spatial import ConvexHull

    points = np.concatenate([view.points for view in views])
    points = sample_distinct_points(points, _HULL_POINT_COUNT)
    if len(points) < MIN_POINTS:
        return None
    points = points[~find_outliers(points)]
    center = points.mean(axis=0)
    directions = np.array([view.sensor - center for view in views])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
    up = directions.sum(axis=0) / (np.linalg.norm(directions.sum(axis=0)) + 1e-300)
    elevation_sines = directions @ up
    if (
        elevation_sines.min() < _MIN_ELEVATION_SINE
        or np.median(elevation_sines) > _MAX_ELEVATION_SINE
    ):
        return None
    planes = -ConvexHull(points - center, qhull_options="QJ").equations
    planes = planes[planes[:, :3] @ up > _MIN_TILT_COSINE]
    if not len(planes):
        return None
    normal, offset = np.split(planes[planes[:, 3].argmin()], [3])
    heights = (points - center) @ normal + offset
    is_on_rim = heights < _RIM_HEIGHT * np.ptp(points, axis=0).max()
    if is_on_rim.mean() <= _MIN_RIM_FRACTION:
        return None
    return np.append(normal, offset - normal @ center)
