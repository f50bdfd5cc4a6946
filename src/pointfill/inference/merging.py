"""Build output clouds by merging a model's predictions into the scanned points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud, concatenate_clouds
from pointfill.geometry.filtering import sample_distinct_points
from pointfill.geometry.neighborhoods import estimate_point_spacing, estimate_surface_area
from pointfill.geometry.normals import estimate_outward_normals
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.resampling import resample_prediction
from pointfill.geometry.unobserved_points import find_unobserved_points
from pointfill.inference.object_scan import MAX_ADDED_POINTS, ObjectScan
from pointfill.io.attributes import infer_added_attributes
from pointfill.structures import Prediction, take_rows

_DENSITY_SAMPLE_COUNT = 32_768
_FREE_SPACE_TOLERANCE = 0.005
"""As a fraction of the scan's size."""


def get_confidence_name(cloud: Cloud) -> str:
    """Return the attribute that holds the model's probabilities, in a result or in one to be made.

    It is `confidence`, unless a sensor's own values have that name.
    """
    attributes = cloud.attributes
    existing = attributes.get("confidence")
    is_available = existing is None or (
        "observed" in attributes and existing.ndim == 1 and existing.dtype.kind == "f"
    )
    if is_available and "completion_confidence" not in attributes:
        return "confidence"
    return "completion_confidence"


def build_raw_cloud(scan: ObjectScan, prediction: Prediction, count: int, seed: int = 0) -> Cloud:
    """Return `count` points of a prediction without the scan, in the scan's coordinates."""
    prediction = resample_prediction(prediction, count, np.random.default_rng(seed))
    attributes = {"observed": np.zeros(len(prediction.points), bool)}
    if prediction.confidence is not None:
        attributes["confidence"] = prediction.confidence
    points = scan.frame.to_world(prediction.points)
    return replace(scan.cloud, points=points, attributes=attributes, grid=None)


def merge_prediction(
    scan: ObjectScan, prediction: Prediction, count: int | None = None, seed: int = 0
) -> Cloud:
    """Return the scanned points followed by the unobserved part of a prediction.

    Args:
        count: The number of points to add. By default they match the scan's density.
    """
    cloud, prediction = scan.cloud, scan.constrain_prediction(prediction)
    added = _sample_unobserved_surface(scan, prediction, count, np.random.default_rng(seed))
    inherited = _inherit_attributes(scan, added.points, prediction.points)
    attributes = {
        name: np.concatenate([values, inherited[name].astype(values.dtype)])
        for name, values in cloud.attributes.items()
    }
    points = np.concatenate([cloud.points, scan.frame.to_world(added.points)])
    attributes.setdefault("observed", np.arange(len(points)) < len(cloud))
    if added.confidence is not None:
        name = get_confidence_name(cloud)
        scanned_confidence = cloud.attributes.get(name, np.ones(len(cloud), np.float32))
        attributes[name] = np.concatenate([scanned_confidence, added.confidence])
    return replace(cloud, points=points, attributes=attributes, grid=None)


def merge_objects(scan: Cloud, objects: Sequence[Cloud], indices: Sequence[np.ndarray]) -> Cloud:
    """Return a scene's scanned points followed by each completed object's added points.

    The attribute `object` is the object's index, and -1 elsewhere.

    Args:
        scan: The scene's finite points.
        indices: For each object, the rows of `scan` that its cloud starts with.
    """
    added = [
        cloud.select(np.arange(len(rows), len(cloud)))
        for cloud, rows in zip(objects, indices, strict=True)
    ]
    scanned = {"observed": np.ones(len(scan), bool)} | scan.attributes
    if added and (name := get_confidence_name(scan)) in added[0].attributes:
        scanned.setdefault(name, np.ones(len(scan), np.float32))
    merged = concatenate_clouds([replace(scan, attributes=scanned), *added])
    counts = [len(scan), *map(len, added)]
    object_ids = np.repeat(np.arange(-1, len(added), dtype=np.int32), counts)
    for object_id, rows in enumerate(indices):
        object_ids[rows] = object_id
    merged.attributes.setdefault("object", object_ids)  # The user's own is not overwritten.
    return replace(scan, points=merged.points, attributes=merged.attributes, grid=None)


def _inherit_attributes(
    scan: ObjectScan, added_points: np.ndarray, surface: np.ndarray
) -> dict[str, np.ndarray]:
    """Give added points the attributes of their nearest scanned points, and their own normals."""
    cloud = scan.cloud
    if not cloud.attributes or not len(added_points):
        return infer_added_attributes(cloud, np.empty(0, int))
    nearest = ops.nearest(added_points, scan.frame.to_local(cloud.points))[1]
    attributes = infer_added_attributes(cloud, nearest)
    if "normal" in attributes and attributes["normal"].dtype.kind == "f":
        surface = np.concatenate([surface, scan.observation.points])
        attributes["normal"] = estimate_outward_normals(added_points, surface) @ scan.frame.axes
    return attributes


def _sample_unobserved_surface(
    scan: ObjectScan, prediction: Prediction, requested_count: int | None, rng: np.random.Generator
) -> Prediction:
    points, observation = prediction.points, scan.observation
    distances = np.sqrt(ops.nearest(points, observation.points)[0])
    is_unobserved = find_unobserved_points(points, distances, observation, scan.point_spacing)
    if requested_count is None:
        area = estimate_surface_area(points[is_unobserved], points)
        count = min(round(area / _estimate_cloud_spacing(scan) ** 2), MAX_ADDED_POINTS)
    else:
        # A requested count is exact, so a scan without holes gets points in its widest gaps.
        count = requested_count
        is_unobserved |= distances >= np.quantile(distances, 0.98)
    unobserved, image = prediction.select(np.flatnonzero(is_unobserved)), scan.range_image
    if image is None or not len(unobserved.points):
        return resample_prediction(unobserved, count, rng)

    feasible = _remove_free_space_points(unobserved, image)
    if requested_count is None:
        count = round(count * len(feasible.points) / len(unobserved.points))
    if not 0 < len(feasible.points) < count:
        return resample_prediction(feasible, count, rng)
    # Interpolated points can also fall in free space, so oversample and filter again.
    dense = _remove_free_space_points(resample_prediction(feasible, count + count // 4, rng), image)
    return dense.select(take_rows(np.arange(len(dense.points)), count))


def _remove_free_space_points(prediction: Prediction, image: RangeImage) -> Prediction:
    is_free = image.is_free_space(prediction.points, _FREE_SPACE_TOLERANCE)
    is_free |= image.is_on_free_ray(prediction.points, 3 * _FREE_SPACE_TOLERANCE)
    return prediction.select(~is_free)


def _estimate_cloud_spacing(scan: ObjectScan) -> float:
    """Return the cloud's point spacing in the local frame, before downsampling for the model."""
    points = sample_distinct_points(scan.cloud.points, _DENSITY_SAMPLE_COUNT)
    fraction = len(points) / len(scan.cloud) if len(points) == _DENSITY_SAMPLE_COUNT else 1
    return max(estimate_point_spacing(scan.frame.to_local(points)) * fraction**0.5, 1e-6)
