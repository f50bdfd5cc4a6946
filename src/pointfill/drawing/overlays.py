"""Labels, lines and silhouettes that are drawn over a rendered cell, without a depth test."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from pointfill.geometry.rasterization import rasterize_triangles

type Projection = Callable[[np.ndarray], np.ndarray]
"""From (N, 3) points to (N, 3) rows, columns and depths."""

_SILHOUETTE_OPACITY = 0.15


class Label(NamedTuple):
    """Text that is centered on the (3,) `position`, with a halo of `color`."""

    position: np.ndarray
    text: str
    color: Sequence[float] | np.ndarray

    def draw(self, image: Image.Image, project: Projection) -> None:
        ((row, column, _),) = project(self.position[None])
        font = ImageFont.load_default(max(image.width // 32, 20))
        ImageDraw.Draw(image).text(
            (column, row),
            self.text,
            "black",
            font,
            "mm",
            stroke_width=5,
            stroke_fill=_to_bytes(self.color),
        )


class Polyline(NamedTuple):
    """A line through (N, 3) points."""

    points: np.ndarray
    color: Sequence[float] | np.ndarray

    def draw(self, image: Image.Image, project: Projection) -> None:
        pixels = project(self.points)[:, 1::-1].ravel().tolist()
        ImageDraw.Draw(image).line(pixels, _to_bytes(self.color), image.width // 250 + 1, "curve")


class Silhouette(NamedTuple):
    """A mesh as a translucent area with an outline."""

    vertices: np.ndarray
    faces: np.ndarray
    color: Sequence[float] | np.ndarray

    def draw(self, image: Image.Image, project: Projection) -> None:
        triangles = project(self.vertices)[self.faces]
        inside = rasterize_triangles(triangles, image.height, image.width)[1] >= 0
        mask = Image.fromarray(inside).convert("L")
        outline = np.array(mask.filter(ImageFilter.FIND_EDGES))
        opacity = np.maximum(outline, np.uint8(255 * _SILHOUETTE_OPACITY) * inside)
        image.paste(_to_bytes(self.color), mask=Image.fromarray(opacity))


type Overlay = Label | Polyline | Silhouette


def _to_bytes(color: Sequence[float] | np.ndarray) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in color)
