"""Object segments, with the crop of each frame that a model reads around them."""

from collections.abc import Sequence

import numpy as np

from pointfill.cloud import Cloud
from pointfill.geometry.vector_math import compute_centroid, normalize_vectors
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.frames import get_point_image
from pointfill.segmentation.layout import Label, ObjectSegment
from pointfill.structures import View

_MAX_VIEW_POINTS = 100_000


def measure_extent(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the center and longest side of the principal-axes box, without the extreme 1%."""
    centroid = compute_centroid(points)
    offsets = points - centroid
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    rank = len(points) // 200
    low, high = np.sort(axes.T @ offsets.T, axis=1)[:, [rank, -1 - rank]].T
    return centroid + axes @ (low + high) / 2, float((high - low).max())


def split_by_frame(frames: Sequence[Cloud], indices: np.ndarray) -> list[np.ndarray]:
    """Convert ascending indices in the concatenated frames to each frame's own."""
    starts = np.cumsum([0, *map(len, frames[:-1])])
    parts = np.split(indices, np.searchsorted(indices, starts[1:]))
    return [part - start for part, start in zip(parts, starts, strict=True)]


def build_segment(
    frames: Sequence[Cloud], label: Label, indices: np.ndarray, points: np.ndarray | None = None
) -> ObjectSegment:
    """Return an object with a view from each frame that shows it, and no support yet.

    Args:
        points: Its points without mask bleed. By default they are those of `indices`.
    """
    frame_rows = list(zip(frames, split_by_frame(frames, indices), strict=True))
    if points is None:
        points = np.concatenate([frame.points.take(rows, axis=0) for frame, rows in frame_rows])
    center, size = measure_extent(points)
    views = [
        View(_crop_frame(frame, rows, center, size), frame.sensor)
        for frame, rows in frame_rows
        if len(rows) and frame.sensor is not None
    ]
    return ObjectSegment(indices, label, points, center, size, views)


def _crop_frame(frame: Cloud, rows: np.ndarray, center: np.ndarray, size: float) -> np.ndarray:
    """Return the finite points in a cone around an object, whose own points are `rows`."""
    image, axis = get_point_image(frame), center - frame.sensor
    distance = np.linalg.norm(axis)
    if image is None:
        min_cosine = distance / np.hypot(distance, CONFIG.context_radius * size)
        in_cone = np.flatnonzero(
            normalize_vectors(frame.points - frame.sensor) @ axis > min_cosine * distance
        )
        return frame.points.take(in_cone[:: len(in_cone) // _MAX_VIEW_POINTS + 1], axis=0)
    # A strided window, so that a larger image takes no longer.
    rows = rows[:: len(rows) // 256 + 1]
    pixels = np.stack(np.divmod(rows, image.shape[1]), axis=1)
    rays = normalize_vectors(frame.points[rows] - frame.sensor)
    ray_steps = np.linalg.lstsq(pixels - pixels.mean(axis=0), rays - rays.mean(axis=0))[0]
    pixel_size, window = np.linalg.norm(ray_steps, axis=1).max() * distance, []
    for coordinates, count in zip(pixels.T, image.shape[:2], strict=True):
        span = size / max(pixel_size, size / (2 * count), 1e-300)  # The object's size in pixels.
        middle, radius = (coordinates.min() + coordinates.max()) / 2, CONFIG.context_radius * span
        stride = max(round(CONFIG.context_ray_spacing * span), 1)
        window.append(slice(int(max(middle - radius, 0)), int(middle + radius + 1), stride))
    points = image[*window].reshape(-1, 3)
    return points.compress(np.isfinite(points @ np.ones(3)), axis=0)
