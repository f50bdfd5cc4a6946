"""Objects that the user identifies, by masks or by labels on the points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pointfill import io
from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.geometry.clustering import group_indices_by_label
from pointfill.geometry.filtering import MIN_POINTS, sample_distinct_points
from pointfill.segmentation.association import Detection
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.frames import get_point_image
from pointfill.segmentation.instances.masks import find_duplicate_masks, remove_mask_bleed
from pointfill.segmentation.layout import Label, SkippedObject
from pointfill.segmentation.options import SegmentationOptions

_NO_PIXELS = "its mask has no pixel that another mask does not cover"
_TOO_FEW_POINTS = f"it has fewer than {MIN_POINTS} measured points"


class FrameLabels(NamedTuple):
    """The user's labels for one frame.

    Attributes:
        values: (N,) each point's label.
        is_object: (N,) False on the background.
        is_mask: Whether they come from a segmenter, whose outlines are inexact.
        attribute: The name under which outputs carry them, unless the frame has them already.
        declared: The labels that the masks name, some of which may have no pixel left.
    """

    values: np.ndarray
    is_object: np.ndarray
    is_mask: bool
    attribute: str | None
    declared: Sequence[int] = ()


def read_labels(frames: Sequence[Cloud], options: SegmentationOptions) -> list[FrameLabels] | None:
    """Return each frame's labels, or None if the objects must be found from geometry."""
    if options.masks is not None:
        allow_empty = options.allow_empty or len(frames) > 1
        return [_read_masks(f, m, allow_empty) for f, m in zip(frames, options.masks, strict=True)]
    if isinstance(options.labels, str):
        return [_read_point_labels(frame, options.labels) for frame in frames]
    if options.labels is not None:
        return list(map(_read_point_labels, frames, options.labels))
    # `from_depth(mask=...)` stores a mask with several labels in the cloud.
    stored = [frame.attributes.get(frame.metadata.get("labels", "")) for frame in frames]
    if all(values is not None for values in stored):
        return [FrameLabels(v, v != 0, True, None) for v in stored if v is not None]
    return None


def _read_masks(frame: Cloud, masks: Any, allow_empty: bool) -> FrameLabels:
    if frame.grid is None:
        raise PointfillError("masks need a depth image or an organized cloud; use labels")
    image, declared = io.read_mask_labels(masks, frame.grid, allow_empty=allow_empty)
    values = image.ravel().astype(np.int32)
    return FrameLabels(values, values != 0, True, _choose_attribute_name(frame), list(declared))


def _read_point_labels(frame: Cloud, labels: str | np.ndarray) -> FrameLabels:
    if isinstance(labels, str) and labels not in frame.attributes:
        names = ", ".join(frame.attributes) or "none"
        raise PointfillError(f"labels: the cloud has no attribute {labels!r}; it has {names}")
    values = np.asarray(frame.attributes[labels] if isinstance(labels, str) else labels)
    values = values.reshape(-1) if values.shape == frame.grid else values
    if values.shape != (len(frame),) or values.dtype.kind not in "biuf":
        raise PointfillError(
            f"labels must be one number for each of the {len(frame):,} points, "
            f"got shape {values.shape} and dtype {values.dtype}"
        )
    attribute = None if isinstance(labels, str) else _choose_attribute_name(frame)
    return FrameLabels(values, values >= 0, False, attribute)


def _choose_attribute_name(frame: Cloud) -> str:
    return "mask_label" if "label" in frame.attributes else "label"


def attach_labels(frame: Cloud, labels: FrameLabels) -> Cloud:
    """Return the frame with the user's labels as an attribute, which every output then carries."""
    if labels.attribute is None:
        return frame
    return replace(frame, attributes=frame.attributes | {labels.attribute: labels.values})


def extract_detections(
    frame: Cloud, labels: FrameLabels, start: int, target_count: int
) -> tuple[list[Detection], list[SkippedObject]]:
    """Return a frame's objects in the order of their labels, and the labels that give none.

    Args:
        start: The frame's first index in the concatenated frames.
        target_count: About the number of points that are kept of a large mask.
    """
    groups = _group_by_label(labels)
    skipped = [SkippedObject(int(n), _NO_PIXELS) for n in labels.declared if n not in groups]
    image = get_point_image(frame) if labels.is_mask else None
    if image is not None and groups:
        for label, original in find_duplicate_masks(groups, image.shape[1]).items():
            groups[original] = np.union1d(groups[original], groups.pop(label))
            skipped.append(SkippedObject(label, f"its mask nearly coincides with label {original}"))
    detections = []
    for label, rows in groups.items():
        rows = rows[np.isfinite(frame.points.take(rows, axis=0) @ np.ones(3))]
        points = frame.points.take(rows, axis=0)
        if not has_enough_points(points):
            skipped.append(SkippedObject(label, _TOO_FEW_POINTS))
            continue
        if image is not None and frame.sensor is not None:
            trimmed = remove_mask_bleed(image, rows, frame.sensor, target_count)
            points = trimmed if len(trimmed) >= MIN_POINTS else points
        detections.append(Detection(label, start + rows, points, frame.sensor))
    return detections, skipped


def _group_by_label(labels: FrameLabels) -> dict[Label, np.ndarray]:
    indices = np.flatnonzero(labels.is_object)
    values = labels.values[indices]
    if (count := len(np.unique(values))) > CONFIG.max_label_count:
        raise PointfillError(
            f"labels name {count:,} objects; the limit is {CONFIG.max_object_count}"
        )
    groups = group_indices_by_label(values) if count else []
    return dict(sorted((values[rows[0]].item(), indices[rows]) for rows in groups))


def has_enough_points(points: np.ndarray) -> bool:
    """Whether (N, 3) finite points include the distinct ones that a completion needs."""
    points = points[:: len(points) // 256 + 1]
    return (
        len(points) >= MIN_POINTS and len(sample_distinct_points(points, MIN_POINTS)) == MIN_POINTS
    )
