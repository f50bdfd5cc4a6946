"""Check that the views of one object share a coordinate system, and refine their poses."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.geometry.filtering import find_outliers, sample_distinct_points
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.registration import apply_transform, register_views
from pointfill.geometry.vector_math import transform_points
from pointfill.geometry.viewpoint import compute_occluded_fractions, estimate_sensor_positions
from pointfill.inference.object_scan import find_free_space_points
from pointfill.structures import take_rows

_SAMPLE_COUNT, _QUERY_COUNT, _MIN_POINT_COUNT = 8000, 1000, 100
# Lengths are fractions of a view's size.
_FREE_SPACE_TOLERANCE = 0.012
"""It exceeds a depth camera's noise."""
_MAX_GAP = 0.4
"""Between a view and its nearest neighbor. Views from opposite sides need not touch."""
_MAX_SIZE_RATIO = 5.0
"""A view that is this much smaller than another must lie on it, as a close-up does."""
_ICP_DISTANCES = (0.14, 0.07, 0.25)
"""Tried in turn until the views agree. The first suits errors of 10 degrees and 5% of the size."""
_MAX_DISPLACEMENT = 0.17
"""Between two views that are each off by that much. A larger correction is suspect."""
_HIGH_OVERLAP = 0.8
"""Two views with this much in common were taken from the same side."""
_MAX_CONFLICT = 0.07
"""The fractions of two views that lie in each other's free space, summed. Registered views have
under 0.01, and views that are off by 10 degrees and 5% have a median of 0.25."""
_MAX_SELF_OCCLUSION = 0.05
"""An estimated sensor position is wrong if more of the view's points hide each other from it."""
_OPPOSITE_SENSOR_PENALTY = 4.0
"""A surface looks similar from behind. That side is chosen if it divides the conflicts by this."""


class _ViewSample(NamedTuple):
    """A view's subsample without outliers.

    Attributes:
        view_index: The view's index among all views.
        sensors: (K, 3) its sensor's position if known, else up to two estimates, best first.
        size: The diagonal of its bounding box along its principal axes.
    """

    view_index: int
    points: np.ndarray
    sensors: np.ndarray
    center: np.ndarray
    size: float

    def to_local(self, points: np.ndarray) -> np.ndarray:
        return transform_points(points, np.eye(3) / self.size, origin=self.center)

    def transform(self, matrix: np.ndarray) -> "_ViewSample":
        return self._replace(
            points=apply_transform(self.points, matrix),
            sensors=apply_transform(self.sensors, matrix),
            center=apply_transform(self.center, matrix),
        )


def reconcile_views(clouds: Sequence[Cloud], align: bool = False) -> list[Cloud]:
    """Return finite views, registered to the first if `align`, or raise if one disagrees."""
    samples = [sample for i, cloud in enumerate(clouds) if (sample := _sample_view(i, cloud))]
    if len(samples) < 2:
        return list(clouds)
    _check_proximity(samples, clouds)
    layer_matrices, transforms = _register_duplicate_layer(samples), {}
    if layer_matrices is not None and not align:
        name, other_name = (_name_view(clouds, each.view_index) for each in samples[::-1])
        raise PointfillError(
            f"{name} is not registered with {other_name}: it shows the same surface at an offset; "
            "give --align, or if they are the two sides of a flat object, each view's sensor"
        )
    if align:
        matrices, conflicts = (
            _align_samples(samples) if layer_matrices is None else (layer_matrices, np.zeros(1))
        )
        transforms = {s.view_index: m for s, m in zip(samples[1:], matrices[1:], strict=True)}
    else:
        conflicts = _compute_conflicts(samples)[1]
    if conflicts.max() > _MAX_CONFLICT:
        # Of two views that only disagree with each other, the later one is named.
        worst = len(samples) - 1 - int(conflicts.sum(axis=1)[::-1].argmax())
        other = int(conflicts[worst].argmax())
        name, other_name = (_name_view(clouds, samples[i].view_index) for i in (worst, other))
        advice = "ICP did not fix that" if align else "if its pose is roughly right, give --align"
        raise PointfillError(
            f"{name} is not registered with {other_name}: {conflicts[worst, other] / 2:.0%} of "
            f"their points lie in space that the other saw to be empty; {advice}"
        )
    return [
        _transform_view(cloud, transforms[index]) if index in transforms else cloud
        for index, cloud in enumerate(clouds)
    ]


def _sample_view(index: int, cloud: Cloud) -> _ViewSample | None:
    points = sample_distinct_points(cloud.points, _SAMPLE_COUNT) if len(cloud) else cloud.points
    if len(points) < _MIN_POINT_COUNT:
        return None
    points = points[~find_outliers(points)]
    offsets = points - (center := points.mean(axis=0))
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    size = float(np.linalg.norm(np.ptp(offsets @ axes, axis=0)))
    if cloud.sensor is not None:
        return _ViewSample(index, points, cloud.sensor[None], center, size)
    local = (offsets / size).astype(np.float32)
    estimates = estimate_sensor_positions(local)
    occluded = compute_occluded_fractions(local, estimates, estimate_point_spacing(local) / 2)
    sensors = center + size * estimates[occluded < _MAX_SELF_OCCLUSION].astype(np.float64)
    return _ViewSample(index, points, sensors, center, size)


def _check_proximity(samples: Sequence[_ViewSample], clouds: Sequence[Cloud]) -> None:
    """Raise unless a chain of adjacent views joins every view to the largest group of them."""
    remaining, groups = list(samples), []
    while remaining:
        groups.append(group := [remaining.pop(0)])
        for member in group:  # A breadth-first search: the group grows during the loop.
            adjacent = [_are_adjacent(member, other) for other in remaining]
            group += compress(remaining, adjacent)
            remaining = list(compress(remaining, np.logical_not(adjacent)))
    if len(groups) == 1:
        return
    groups.sort(key=len, reverse=True)
    reference, outlier = groups[0][0], groups[1][0]
    name, other_name = (_name_view(clouds, each.view_index) for each in (outlier, reference))
    ratio = outlier.size / reference.size
    if max(ratio, 1 / ratio) > _MAX_SIZE_RATIO:
        raise PointfillError(
            f"{name} is {outlier.size:.3g} across and {other_name} is {reference.size:.3g}: "
            "their units differ; convert the views to one unit"
        )
    raise PointfillError(
        f"{name} is not registered with {other_name}: their centers are "
        f"{np.linalg.norm(outlier.center - reference.center):.3g} apart, and the views are "
        f"{reference.size:.3g} across; transform them to one coordinate system"
    )


def _are_adjacent(first: _ViewSample, second: _ViewSample) -> bool:
    small, large = sorted((first, second), key=lambda sample: sample.size)
    surface = small.to_local(large.points)
    distances = np.sqrt(ops.nearest(small.to_local(small.points[:_QUERY_COUNT]), surface)[0])
    if large.size > _MAX_SIZE_RATIO * small.size:
        return bool(np.median(distances) < min(estimate_point_spacing(surface), _MAX_GAP))
    return bool(distances.min() < _MAX_GAP)


def _compute_conflicts(samples: Sequence[_ViewSample]) -> tuple[list[int], np.ndarray]:
    """Return the index of each view's chosen sensor, and the symmetric (V, V) conflicts."""
    queries = np.concatenate([take_rows(sample.points, _QUERY_COUNT) for sample in samples])
    choices, conflicts = [0] * len(samples), np.zeros((len(samples), len(samples)))
    for index, viewer in enumerate(samples):
        points, local_queries = viewer.to_local(viewer.points), viewer.to_local(queries)
        spacing = estimate_point_spacing(points)
        for rank, sensor in enumerate(viewer.to_local(viewer.sensors)):
            image = RangeImage(points, sensor, spacing)
            is_free = find_free_space_points([image], local_queries, _FREE_SPACE_TOLERANCE)
            fractions = is_free.reshape(len(samples), -1).mean(axis=1)
            if not rank or _OPPOSITE_SENSOR_PENALTY * fractions.sum() < conflicts[index].sum():
                choices[index], conflicts[index] = rank, fractions
    np.fill_diagonal(conflicts, 0)
    return choices, conflicts + conflicts.T


def _align_samples(samples: Sequence[_ViewSample]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (V, 4, 4) transforms that leave the fewest conflicts, and those conflicts."""
    size, results = max(sample.size for sample in samples), []
    choices = _compute_conflicts(samples)[0]
    for distance in _ICP_DISTANCES:
        views = [
            (sample.points, sample.sensors[choice] if len(sample.sensors) else None)
            for sample, choice in zip(samples, choices, strict=True)
        ]
        matrices = register_views(views, distance * size)
        choices, conflicts = _compute_conflicts(list(map(_ViewSample.transform, samples, matrices)))
        # Views that hardly overlap can drift apart, which leaves no conflicts either.
        has_drifted = _measure_displacement(samples, matrices) > _MAX_DISPLACEMENT * size
        results.append(((has_drifted, conflicts.max()), matrices, conflicts))
        if not has_drifted and conflicts.max() < _MAX_CONFLICT / 4:
            break
    return min(results, key=lambda result: result[0])[1:]


def _register_duplicate_layer(samples: Sequence[_ViewSample]) -> np.ndarray | None:
    """Return the transforms that join two views without sensors, if they are one offset surface.

    Such layers have no conflicts if their estimated sensors are put on opposite sides.
    """
    if len(samples) != 2 or all(len(sample.sensors) < 2 for sample in samples):
        return None
    if _measure_overlap(samples, np.tile(np.eye(4), (2, 1, 1))) > _HIGH_OVERLAP:
        return None
    size = samples[0].size
    matrices = register_views([(each.points, None) for each in samples], _ICP_DISTANCES[0] * size)
    has_moved = _measure_displacement(samples, matrices) > _FREE_SPACE_TOLERANCE * size
    return matrices if has_moved and _measure_overlap(samples, matrices) > _HIGH_OVERLAP else None


def _measure_overlap(samples: Sequence[_ViewSample], matrices: np.ndarray) -> float:
    """Return the fraction of the second view that coincides with the first after the transforms."""
    first, second = map(_ViewSample.transform, samples[:2], matrices)
    surface, queries = first.to_local(first.points), first.to_local(second.points[:_QUERY_COUNT])
    return float(np.mean(ops.nearest(queries, surface)[0] < estimate_point_spacing(surface) ** 2))


def _measure_displacement(samples: Sequence[_ViewSample], matrices: np.ndarray) -> float:
    """Return the largest mean distance by which a view's points move."""
    return max(
        float(np.linalg.norm(apply_transform(sample.points, matrix) - sample.points, axis=1).mean())
        for sample, matrix in zip(samples, matrices, strict=True)
    )


def _transform_view(cloud: Cloud, matrix: np.ndarray) -> Cloud:
    moved = cloud.apply_pose(matrix)
    return replace(moved, sensor=None if cloud.sensor is None else moved.sensor, crs=cloud.crs)


def _name_view(clouds: Sequence[Cloud], index: int) -> str:
    paths = clouds[index].source_paths
    return f"view {index + 1}" + (f" ({paths[0]})" if paths else "")
