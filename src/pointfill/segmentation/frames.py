"""Validation of the input frames, and what their pixel grids reveal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.geometry.boxes import Box
from pointfill.geometry.planes import parse_vector
from pointfill.geometry.vector_math import normalize_vectors
from pointfill.io.depth import apply_images
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.options import SegmentationOptions
from pointfill.segmentation.planes.detection import select_off_plane_points
from pointfill.segmentation.sampling import SceneSample, find_finite_indices, sample_scene
from pointfill.segmentation.sensor import is_visible_from

MAX_SCENE_POINTS = 20_000_000
_BORDER_CELLS = 20


def prepare_frames(frames: Sequence[Cloud], options: SegmentationOptions) -> list[Cloud]:
    """Check `frames` against `options`, and apply its sensor and its depth limit."""
    if not frames:
        raise PointfillError("frames must hold at least one cloud, got none")
    if (count := sum(map(len, frames))) > MAX_SCENE_POINTS and not options.allow_single_object:
        raise PointfillError(f"a scene may hold {MAX_SCENE_POINTS:,} points, got {count:,}")
    if options.masks is not None and options.labels is not None:
        raise PointfillError("masks and labels both identify the objects; give one of them")
    for name, entries in ("masks", options.masks), ("labels", options.labels):
        if entries is not None and not isinstance(entries, str) and len(entries) != len(frames):
            raise PointfillError(
                f"{name} must have one entry per frame: expected {len(frames)}, got {len(entries)}"
            )
    if options.sensor is not None:
        if len(frames) > 1:
            raise PointfillError(f"sensor must be None for several frames, got {options.sensor}")
        frames = [replace(frames[0], sensor=parse_vector(options.sensor, "sensor"))]
    return [apply_images(frame, None, None, options.max_depth) for frame in frames]


def sample_frames(
    frames: list[Cloud], count: int, region: Box | None = None
) -> tuple[list[Cloud], SceneSample | None]:
    """As `sample_scene`. A single frame without a sensor gets the origin if it is seen from there.

    Files often keep a sensor's coordinates without saying so.
    """
    sample = sample_scene(frames, count, region)
    if sample is None or len(frames) > 1 or frames[0].sensor is not None:
        return frames, sample
    origin = sample.frame.to_local(np.zeros(3))
    distance = np.linalg.norm(origin)
    if sample.viewpoints is not None:
        is_sensor = np.linalg.norm(
            sample.viewpoints[0] - origin
        ) < CONFIG.max_viewpoint_error * max(distance, 0.5)
        return [replace(frames[0], sensor=np.zeros(3))] if is_sensor else frames, sample
    if distance < CONFIG.max_origin_distance and len(sample) >= CONFIG.min_scene_points:
        foreground = select_off_plane_points(sample, 3).points
        if len(foreground) >= CONFIG.min_object_points and is_visible_from(
            origin, sample.points, foreground
        ):
            return sample_frames([replace(frames[0], sensor=np.zeros(3))], count, region)
    return frames, sample


def get_point_image(frame: Cloud) -> np.ndarray | None:
    """Return (rows, columns, 3) points, if the frame is a depth image with a known sensor."""
    if frame.grid is None or min(frame.grid) < 2 or frame.sensor is None:
        return None
    return frame.points.reshape(*frame.grid, 3)


def estimate_image_up(frames: Sequence[Cloud]) -> np.ndarray | None:
    """Return the mean direction in which the rows of the depth images ascend, if there are any."""
    total = np.zeros(3)
    for frame in frames:
        if (image := get_point_image(frame)) is not None:
            coarse = image[:: len(image) // 48 + 1, :: len(image) // 24 + 1]
            steps = np.diff(normalize_vectors(coarse - frame.sensor), axis=0)
            total -= normalize_vectors(np.nansum(steps, axis=(0, 1)))
    return normalize_vectors(total) if total.any() else None


def is_full_frame(frame: Cloud) -> bool:
    """Whether it is a camera's unmasked image: measured along most of three of its borders."""
    indices = find_finite_indices(frame, 10_000)
    if frame.grid is not None and min(frame.grid) >= 2 * _BORDER_CELLS:
        rows, columns = np.divmod(indices, frame.grid[1])
        limits = [(0, count) for count in frame.grid]
    else:  # Files often keep a camera's coordinates and drop its grid.
        x, y, z = frame.points.take(indices[:: len(indices) // 4000 + 1], axis=0).T
        min_slope, max_slope = CONFIG.border_slope_range
        if not len(z) or not (np.maximum(np.abs(x), np.abs(y)) < max_slope * z).all():
            return False
        rows, columns, limits = y / z, x / z, None
        if min(-rows.min(), rows.max(), -columns.min(), columns.max()) < min_slope:
            return False
    cells = np.histogram2d(rows, columns, _BORDER_CELLS, limits)[0] > 0
    borders = np.array([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    return bool(np.count_nonzero(borders.mean(axis=1) > 0.5) >= 3)
