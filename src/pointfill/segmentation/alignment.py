"""Refinement of the frames' poses, so that their errors double no surface."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointfill.cloud import Cloud
from pointfill.geometry.neighborhoods import compute_neighborhood_pca
from pointfill.geometry.registration import apply_transform, register_views
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.planes.detection import select_off_plane_points
from pointfill.segmentation.sampling import sample_scene

_FOREGROUND_POINTS, _UNFILTERED_POINTS, _QUERY_POINTS = 2500, 1000, 3000


def refine_poses(frames: list[Cloud]) -> list[Cloud]:
    """Align the later frames with the first by ICP. Frames that agree already are unchanged."""
    selections = [_select_points(frame) for frame in frames] if len(frames) > 1 else []
    ranges = [scene_range for _, scene_range in selections if scene_range]
    if len(ranges) < 2:
        return frames
    views = [points for points, _ in selections]
    max_distance = CONFIG.max_pose_error * float(np.median(ranges))
    sensors = [frame.sensor for frame in frames]
    transforms = register_views(list(zip(views, sensors, strict=True)), max_distance)
    gain = _measure_entropy(views) - _measure_entropy(list(map(apply_transform, views, transforms)))
    if gain < CONFIG.min_entropy_gain:
        return frames
    return [frames[0], *map(_move_frame, frames[1:], transforms[1:])]


def _select_points(frame: Cloud) -> tuple[np.ndarray, float]:
    """Return a frame's near points, of which few are on its main plane, and its typical range.

    A table would outweigh its objects, and leave the frame free to slide.
    """
    sample = sample_scene([frame], CONFIG.registration_sample_size)
    if sample is None or len(sample) < CONFIG.min_scene_points:
        return np.empty((0, 3)), 0.0
    resolution = float(np.median(sample.resolutions))
    sample = sample.select(sample.resolutions < CONFIG.max_registration_range * resolution)
    foreground = select_off_plane_points(sample, 1).indices[:_FOREGROUND_POINTS]
    is_kept = np.isin(sample.indices, foreground) | (np.arange(len(sample)) < _UNFILTERED_POINTS)
    scene_range = resolution / CONFIG.angular_resolution * sample.frame.size
    return sample.frame.to_world(sample.points[is_kept]), scene_range


def _measure_entropy(views: Sequence[np.ndarray]) -> float:
    """Return the mean map entropy, which falls as surfaces coincide."""
    points = np.concatenate(views)
    points = points - points[0]
    queries = points[:: len(points) // _QUERY_POINTS + 1]
    variances = compute_neighborhood_pca(queries, points, CONFIG.normal_neighbor_count).variances
    return float(np.log(variances + 1e-4 * variances[:, 2:] + 1e-30).sum(axis=1).mean() / 2)


def _move_frame(frame: Cloud, transform: np.ndarray) -> Cloud:
    moved = frame.apply_pose(transform)
    sensor = None if frame.sensor is None else moved.sensor
    return replace(
        moved, sensor=sensor, pose=None if frame.pose is None else moved.pose, crs=frame.crs
    )
