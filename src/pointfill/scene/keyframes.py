"""Reduce a sequence of any length to a bounded number of well-spread keyframes."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.geometry.boxes import Box
from pointfill.geometry.registration import register_views
from pointfill.scene.change_detection import FrameSample, has_patch
from pointfill.scene.frames import Frame
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.options import parse_workspace

MAX_KEYFRAMES = 12
_MIN_KEYFRAMES = 3
_MAX_KEYFRAME_POINTS = MAX_KEYFRAMES * 640 * 480
"""Larger images get fewer keyframes, so that a long sequence stays under 1 GB."""
_CHANGE_TOLERANCE = 0.04
"""As a fraction of the range. It is well above noise, since a false alarm discards frames."""
_MAX_RANGE_TO_MEDIAN = 1.5
"""Changes are not searched for in the background, which is noisier and holds no objects."""
_MIN_CHANGED_FRACTION = 0.002
"""Of a frame's points: an object 4 cm wide, at 1 m from a VGA camera."""


def select_keyframes(frames: Iterable[Frame], workspace: Any = None) -> list[Frame]:
    """Return all frames if they are few, and otherwise keyframes of the scene's final state."""
    box = None if workspace is None else parse_workspace(workspace)
    keyframes: list[Frame] = []
    viewpoints: list[np.ndarray] = []
    frame_count = 0
    for frame_count, frame in enumerate(frames, 1):
        keyframes.append(frame)
        viewpoints.append(_describe_viewpoint(frame.cloud))
        while frame_count > MAX_KEYFRAMES and _exceeds_limits(keyframes):
            # The first frame names the objects, so it stays.
            index = find_redundant_view(viewpoints, first_candidate=1)
            del keyframes[index], viewpoints[index]
    if frame_count <= MAX_KEYFRAMES:
        return keyframes
    current = _drop_outdated_frames(keyframes, box)
    reason = ": the scene changed before the last of them" * (len(current) < len(keyframes))
    logging.getLogger(__name__).warning(
        "using %d of %d frames%s", len(current), frame_count, reason
    )
    return current


def find_redundant_view(viewpoints: Sequence[np.ndarray], first_candidate: int = 0) -> int:
    """Return the index of the viewpoint nearest to two others. The last one is never chosen.

    Removing it after each new view keeps the rest evenly spread along a camera's path.
    """
    vectors = np.array(viewpoints)
    distances = np.sort(np.linalg.norm(vectors[:, None] - vectors, axis=-1), axis=1)
    return first_candidate + int(distances[first_candidate:-1, 1:3].sum(axis=1).argmin())


def _describe_viewpoint(cloud: Cloud) -> np.ndarray:
    """Return (6,) the sensor's position and the median of what it measured."""
    points = cloud.points[:: len(cloud) // 1009 + 1]
    points = points[np.isfinite(points).all(axis=1)]
    target = np.median(points, axis=0) if len(points) else cloud.sensor
    target = np.zeros(3) if target is None else target
    return np.concatenate([target if cloud.sensor is None else cloud.sensor, target])


def _exceeds_limits(keyframes: Sequence[Frame]) -> bool:
    point_count = sum(len(frame.cloud) for frame in keyframes)
    max_count = _MIN_KEYFRAMES if point_count > _MAX_KEYFRAME_POINTS else MAX_KEYFRAMES
    return len(keyframes) > max_count


def _drop_outdated_frames(keyframes: list[Frame], workspace: Box | None) -> list[Frame]:
    """Drop each frame that disagrees with a later one, since an object moved between them."""
    if any(frame.cloud.sensor is None for frame in keyframes):
        return keyframes
    kept: list[Frame] = []
    samples: list[FrameSample] = []
    for frame, sample in zip(keyframes[::-1], _register_samples(keyframes)[::-1], strict=True):
        if not any(
            _sees_through(sample, later, workspace) or _sees_through(later, sample, workspace)
            for later in samples
        ):
            kept.insert(0, frame)
            samples.append(sample)
    return kept


def _register_samples(frames: Sequence[Frame]) -> list[FrameSample]:
    """Subsample frames and correct their poses, whose errors would look like changes."""
    samples = [FrameSample.from_cloud(frame.cloud, _CHANGE_TOLERANCE) for frame in frames]
    ranges = np.concatenate([sample.ranges for sample in samples])
    if not len(ranges):
        return samples
    scene_range = float(np.median(ranges))
    views = [(s.points[s.ranges < _MAX_RANGE_TO_MEDIAN * scene_range], s.sensor) for s in samples]
    matrices = register_views(views, CONFIG.max_pose_error * scene_range)
    return list(map(FrameSample.transform, samples, matrices))


def _sees_through(viewer: FrameSample, other: FrameSample, workspace: Box | None) -> bool:
    if viewer.is_empty or other.is_empty:
        return False
    is_free = viewer.classify_points(other.points)[0]
    is_free &= other.ranges < _MAX_RANGE_TO_MEDIAN * np.median(other.ranges)
    is_free &= workspace is None or workspace.contains(other.points)
    return is_free.mean() > _MIN_CHANGED_FRACTION and has_patch(other.points, is_free)
