"""A small point renderer for `Cloud._repr_png_`. It depends only on NumPy and Pillow."""

from io import BytesIO

import numpy as np

_SIZE = 320  # Width and height of each view, in pixels.
_MIN_POINT_COUNT, _MAX_POINT_COUNT = 4, 60_000
_OBSERVED_COLOR, _ADDED_COLOR = (64, 120, 217), (250, 153, 51)
_AZIMUTHS, _ELEVATION = np.radians([35, 200]), np.radians(22)
_SHADOW_STRENGTH = 9.0  # Eye-dome darkening per view width of depth difference.


def render_thumbnail(points: np.ndarray, is_added: np.ndarray, up: np.ndarray) -> bytes | None:
    """Render a front and a back view as a PNG, or return None if too few points are finite.

    Args:
        points: (N, 3) positions, which may be NaN.
        is_added: (N,) True for the points to draw in orange and not in blue.
        up: (3,) unit vector that points up in the image.
    """
    from PIL import Image

    indices = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(indices) < _MIN_POINT_COUNT:
        return None
    indices = np.random.default_rng(0).permutation(indices)[:_MAX_POINT_COUNT]
    colors = np.where(is_added[indices, None], _ADDED_COLOR, _OBSERVED_COLOR)
    right = np.roll(np.abs(up), -1)
    front = np.cross(right, up)
    views = []
    for azimuth in _AZIMUTHS:
        heading = np.cos(azimuth) * front + np.sin(azimuth) * right
        toward = np.cos(_ELEVATION) * heading + np.sin(_ELEVATION) * up
        across = np.cross(up, heading)
        axes = np.stack([np.cross(across, toward), across, toward])
        views.append(_render_view(points[indices] @ axes.T, colors))
    file = BytesIO()
    Image.fromarray(np.hstack(views)).save(file, "PNG")
    return file.getvalue()


def _render_view(points: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Splat (N, 3) points, whose axes point down, right and at the viewer, into an RGB image."""
    low, high = np.quantile(points, [0.002, 0.998], axis=0)  # Outliers do not shrink the view.
    points = (points - (low + high) / 2) / (1.15 * (high - low)[:2].max() or 1.0)
    radius = int(np.clip(_SIZE / len(points) ** 0.5 / 2, 1, 3))
    visible = np.flatnonzero((np.abs(points[:, :2]) < 0.5 - (radius + 1) / _SIZE).all(axis=1))
    back_to_front = visible[np.argsort(points[visible, 2])]
    pixels = ((points[back_to_front, :2] + 0.5) * _SIZE).astype(int)
    offsets = np.argwhere(np.ones((2 * radius + 1,) * 2)) - radius
    rows, columns = np.moveaxis(pixels[:, None] + offsets, -1, 0)
    point_index = np.full((_SIZE, _SIZE), -1)
    point_index[rows, columns] = back_to_front[:, None]
    depth = np.where(point_index < 0, -1, points[point_index, 2])
    occlusion = sum(
        (np.roll(depth, 2 * radius * sign, axis) - depth).clip(0, 0.04)
        for axis in (0, 1)
        for sign in (-1, 1)
    )
    light = (1 + 0.6 * depth).clip(0.6, 1.2) * np.exp(-_SHADOW_STRENGTH * occlusion)
    shaded = (colors[point_index] * light[..., None]).clip(0, 255)
    return np.where(point_index[..., None] < 0, 255, shaded).astype(np.uint8)
