"""What a stacked object, the load, implies about the object that carries it.

A depth image does not say to which of the two the space hidden by the load belongs.
"""

from collections.abc import Sequence

import numpy as np

from pointfill import ops
from pointfill.geometry.boxes import Box
from pointfill.geometry.planes import compute_plane_distances
from pointfill.geometry.vector_math import transform_points
from pointfill.segmentation import ObjectSegment
from pointfill.structures import View

_SURFACE_TOLERANCE, _TOP_POINT_SPACING = 0.03, 0.015
"""As fractions of the load's size."""
_MAX_RAY_STRETCH = 20.0
"""For rays that are nearly parallel to the load's support."""
_MIN_FLUSH_FRACTION = 0.9
"""Of the carrier's points, on the outline of the load's footprint."""


def find_loads(segments: Sequence[ObjectSegment]) -> list[list[ObjectSegment]]:
    """Return, for each segment, the segments that are stacked on it."""
    return [[load for load in segments if load.supported_by == each.label] for each in segments]


def remove_load(view: View, load: ObjectSegment) -> View:
    """Extend the rays that end on a load to its support plane, so that its volume is free space."""
    assert load.support is not None
    heights = compute_plane_distances(load.support, view.points)
    sensor_height = float(compute_plane_distances(load.support, view.sensor))
    offsets, surface = (transform_points(p, origin=load.center) for p in (view.points, load.points))
    is_on_load = ops.nearest(offsets, surface)[0] < (_SURFACE_TOLERANCE * load.size) ** 2
    is_on_load &= (heights > 0) & (heights < sensor_height)
    stretch = np.ones(len(heights))
    stretch[is_on_load] = sensor_height / (sensor_height - heights[is_on_load])
    rays = (view.points - view.sensor) * np.minimum(stretch, _MAX_RAY_STRETCH)[:, None]
    return View(view.sensor + rays, view.sensor)


def infer_top_points(carrier: ObjectSegment, load: ObjectSegment) -> np.ndarray:
    """Return (N, 3) points on a carrier's top face if its sides are flush with its load's.

    In such a stack, as of equal cartons, only the load shows how deep the carrier is. In any
    other, N is 0.
    """
    assert load.support is not None
    up = load.support[:3]
    distances = Box.fit_upright(load.points, up).excess(carrier.input_points)
    is_flush = np.abs(distances[:, :2].max(axis=1)) < _SURFACE_TOLERANCE * load.size
    if is_flush.mean() < _MIN_FLUSH_FRACTION:
        return np.empty((0, 3))
    footprint = load.points - np.outer(compute_plane_distances(load.support, load.points), up)
    offsets = transform_points(footprint, origin=load.center)
    return np.asarray(footprint[ops.voxel_downsample(offsets, _TOP_POINT_SPACING * load.size)])
