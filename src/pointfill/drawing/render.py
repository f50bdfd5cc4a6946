"""An orthographic renderer: discs for points, Gouraud shading for triangles, eye-dome lighting.

Coordinates point right, up and at the viewer. They are in widths of the image, from its center.
"""

import math

import numpy as np

from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.rasterization import rasterize_triangles
from pointfill.ops.jit import kernel

_EYE_DOME_OFFSETS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (2, 0)])
"""The neighbors whose depths shade a pixel, in disc diameters."""
_EMPTY_DEPTH = -9.0
_LIGHT_DIRECTION = np.array([-0.38, 0.6, 0.7])
_MIN_SMOOTH_COSINE = np.cos(np.radians(35))
"""A corner whose vertex normal leaves its face's by more than this lies on a sharp edge."""


class Canvas:
    """A depth buffer that keeps the nearest color at each pixel."""

    def __init__(self, width: int, height: int) -> None:
        self._depth_buffer = np.full((height, width), _EMPTY_DEPTH, np.float32)
        self._colors = np.ones((height, width, 3), np.float32)
        self._radius = 1

    def add_points(self, points: np.ndarray, colors: np.ndarray) -> None:
        """Draw (N, 3) points as discs that are just wide enough to leave no gaps."""
        width = self._depth_buffer.shape[1]
        self._radius = int(
            np.clip(np.ceil(0.9 * estimate_point_spacing(points) * width), 1, width / 130 + 1)
        )
        pixels = self.to_pixels(points)
        margin = self._radius + 1
        inside = (pixels[:, :2] > margin) & (
            pixels[:, :2] < np.add(self._depth_buffer.shape, -margin)
        )
        visible = np.flatnonzero(inside.all(axis=1))
        steps = np.arange(-self._radius, self._radius + 1)
        widths = np.sqrt((self._radius + 0.3) ** 2 - steps**2).astype(int)
        _splat_points(pixels[visible], colors[visible], widths, self._depth_buffer, self._colors)

    def add_mesh(self, vertices: np.ndarray, faces: np.ndarray, colors: np.ndarray) -> None:
        """Draw (F, 3) faces, lit from the upper left, with a color for each vertex."""
        triangles = self.to_pixels(vertices)[faces]
        depth_buffer, face = rasterize_triangles(triangles, *self._depth_buffer.shape)
        face[depth_buffer <= self._depth_buffer] = -1
        np.maximum(self._depth_buffer, depth_buffer, out=self._depth_buffer)
        shaded_colors = colors[faces] * (
            0.6 + 0.5 * np.maximum(_compute_corner_normals(vertices, faces) @ _LIGHT_DIRECTION, 0)
        )
        _interpolate_colors(face, triangles, shaded_colors, self._colors)

    def render_image(self) -> np.ndarray:
        """(H, W, 3) bytes, darkened where something nearby is in front."""
        image = np.full(self._colors.shape, 255, np.uint8)
        _apply_eye_dome_lighting(
            self._depth_buffer, self._colors, 2 * self._radius * _EYE_DOME_OFFSETS, image
        )
        return image

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) row, column and depth, which grows toward the viewer."""
        height, width = self._depth_buffer.shape
        return points[:, [1, 0, 2]] * [-width, width, 1] + [height / 2, width / 2, 0]


def _compute_corner_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(F, 3, 1, 3) unit normals towards the viewer: smooth over a surface, and flat at a crease."""

    def normalize_rows(vectors: np.ndarray) -> np.ndarray:
        return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)

    a, b, c = vertices[faces.T]
    areas = np.cross(b - a, c - a)
    sums = [np.bincount(faces.ravel(), np.repeat(axis, 3), len(vertices)) for axis in areas.T]
    smooth, flat = normalize_rows(np.stack(sums, axis=1))[faces], normalize_rows(areas)[:, None]
    normals = np.where(
        (smooth * flat).sum(axis=2, keepdims=True) > _MIN_SMOOTH_COSINE, smooth, flat
    )
    return (normals * np.sign(flat[..., 2:]))[:, :, None]


@kernel
def _splat_points(
    pixels: np.ndarray,
    colors: np.ndarray,
    widths: np.ndarray,
    depth_buffer: np.ndarray,
    image: np.ndarray,
) -> None:
    for n in range(len(pixels)):
        for step in range(len(widths)):
            row, center_column = int(pixels[n, 0]) + step - len(widths) // 2, int(pixels[n, 1])
            for column in range(center_column - widths[step], center_column + widths[step] + 1):
                if pixels[n, 2] > depth_buffer[row, column]:
                    depth_buffer[row, column] = pixels[n, 2]
                    for channel in range(3):
                        image[row, column, channel] = colors[n, channel]


@kernel
def _interpolate_colors(
    face: np.ndarray, triangles: np.ndarray, colors: np.ndarray, image: np.ndarray
) -> None:
    """Blend the (F, 3, 3) colors of each pixel's triangle by its barycentric coordinates."""
    for row in range(face.shape[0]):
        for column in range(face.shape[1]):
            f = face[row, column]
            if f < 0:
                continue
            r0, r1, r2 = (
                triangles[f, 0, 0] - row,
                triangles[f, 1, 0] - row,
                triangles[f, 2, 0] - row,
            )
            c0, c1 = triangles[f, 0, 1] - column, triangles[f, 1, 1] - column
            c2 = triangles[f, 2, 1] - column
            a, b, c = abs(r1 * c2 - r2 * c1), abs(r2 * c0 - r0 * c2), abs(r0 * c1 - r1 * c0)
            for channel in range(3):
                blend = (
                    a * colors[f, 0, channel]
                    + b * colors[f, 1, channel]
                    + c * colors[f, 2, channel]
                )
                image[row, column, channel] = blend / (a + b + c + 1e-30)


@kernel(fastmath=True)
def _apply_eye_dome_lighting(
    depth_buffer: np.ndarray, colors: np.ndarray, offsets: np.ndarray, image: np.ndarray
) -> None:
    height, width = depth_buffer.shape
    for row in range(height):
        for column in range(width):
            depth, shadow = np.float64(depth_buffer[row, column]), 0.0
            if depth <= _EMPTY_DEPTH:
                continue
            for n in range(len(offsets)):
                r, c = row - offsets[n, 0], column - offsets[n, 1]
                if 0 <= r < height and 0 <= c < width:
                    shadow += min(max(depth_buffer[r, c] - depth, 0.0), 0.05)
            light = math.exp(-4.5 * shadow) * min(max(0.97 + 0.3 * depth, 0.6), 1.1)
            for channel in range(3):
                image[row, column, channel] = 255 * min(
                    max(colors[row, column, channel] * light, 0), 1
                )
