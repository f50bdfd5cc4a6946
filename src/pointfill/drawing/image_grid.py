"""A grid of clouds and meshes as a PNG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pointfill.drawing.colors import GROUND_TRUTH
from pointfill.drawing.overlays import Overlay, Silhouette
from pointfill.drawing.render import Canvas
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.io.atomic import atomic_path

_TITLE_HEIGHT = 22
_MAX_POINTS = 200_000


@dataclass(frozen=True)
class Panel:
    """(N, 3) points, or a mesh's vertices if it has (F, 3) faces, in one RGB color or one each."""

    points: np.ndarray
    color: Sequence[float] | np.ndarray = GROUND_TRUTH
    faces: np.ndarray | None = None


type Cell = Panel | Sequence[Panel | Overlay]


def make_view_rotation(azimuth: float = 35, elevation: float = 22) -> np.ndarray:
    """(3, 3) rows that point right, up and at the viewer, for Y up. Angles are in degrees."""
    a, e = np.radians([azimuth, elevation])
    right = np.array([np.cos(a), 0, -np.sin(a)])
    toward = np.array([np.sin(a) * np.cos(e), np.sin(e), np.cos(a) * np.cos(e)])
    return np.stack([right, np.cross(toward, right), toward])


def make_level_view_rotation(up: np.ndarray, toward: np.ndarray) -> np.ndarray:
    """(3, 3) rows that point right, along the unit vector `up`, and level towards `toward`."""
    x, y, _ = build_orthonormal_basis(up)
    angle = np.arctan2(toward @ y, toward @ x)
    front = np.cos(angle) * x + np.sin(angle) * y
    return np.stack([np.cross(up, front), up, front])


def draw_image_grid(
    path: str | Path | None,
    rows: Sequence[Sequence[Cell]],
    titles: Sequence[str] | None = None,
    *,
    view: np.ndarray | None = None,
    size: int = 280,
    aspect: float = 1.0,
) -> np.ndarray:
    """Draw a grid of cells, save it as a PNG if `path` is given, and return it as RGB bytes.

    Args:
        rows: The cells of each row, which share one scale.
        titles: Text above each column.
        view: (3, 3) as from `make_view_rotation`, or (rows, 3, 3) for one view a row.
        size: A cell's width in pixels.
        aspect: Its height over its width.
    """
    views = np.broadcast_to(make_view_rotation() if view is None else view, (len(rows), 3, 3))
    top, height = _TITLE_HEIGHT if titles else 0, round(aspect * size)
    image_grid = Image.new("RGB", (size * max(map(len, rows)), top + height * len(rows)), "white")
    for r, (row, axes) in enumerate(zip(rows, views, strict=True)):
        cells = [[cell] if isinstance(cell, Panel) else cell for cell in row]
        panels = [_merge_points([p for p in cell if isinstance(p, Panel)]) for cell in cells]
        if not any(panels):
            continue
        silhouettes = [s for cell in cells for s in cell if isinstance(s, Silhouette)]
        framed = [*chain(*panels), *(Panel(s.vertices, faces=s.faces) for s in silhouettes)]
        center, extent = _fit_viewport(framed, axes, aspect)
        transform = partial(_transform_to_viewport, axes=axes, center=center, extent=extent)
        for c, cell in enumerate(cells):
            overlays = [item for item in cell if not isinstance(item, Panel)]
            image = _render_cell(panels[c], overlays, transform, size, height)
            image_grid.paste(image, (c * size, top + r * height))
    for c, title in enumerate(titles or ()):
        position = ((c + 0.5) * size, top / 2)
        ImageDraw.Draw(image_grid).text(position, title, "black", ImageFont.load_default(14), "mm")
    return save_png(path, np.array(image_grid))


def save_png(path: str | Path | None, pixels: np.ndarray) -> np.ndarray:
    """Write (H, W, 3) bytes to `path`, if it is given, and return them."""
    if path is not None:
        with atomic_path(Path(path)) as temporary:
            Image.fromarray(pixels).save(temporary, "PNG")
    return pixels


def _transform_to_viewport(
    points: np.ndarray, axes: np.ndarray, center: np.ndarray, extent: float
) -> np.ndarray:
    return (points @ axes.T - center) / extent


def _render_cell(
    panels: Sequence[Panel],
    overlays: Sequence[Overlay],
    transform: Callable[[np.ndarray], np.ndarray],
    width: int,
    height: int,
) -> Image.Image:
    canvas = Canvas(2 * width, 2 * height)  # Supersampled, to smooth the edges.
    for panel in panels:
        points = transform(panel.points)
        colors = np.broadcast_to(np.asarray(panel.color, np.float64), points.shape)
        if panel.faces is None:
            canvas.add_points(points, colors)
        else:
            canvas.add_mesh(points, np.asarray(panel.faces), colors)
    image = Image.fromarray(canvas.render_image())
    for overlay in overlays:
        overlay.draw(image, lambda points: canvas.to_pixels(transform(points)))
    return image.reduce(2)


def _merge_points(panels: Sequence[Panel]) -> list[Panel]:
    """The meshes, and a sample of all the finite points as one panel, with one disc size."""
    meshes = [panel for panel in panels if panel.faces is not None and len(panel.faces)]
    clouds = [panel for panel in panels if panel.faces is None]
    if not clouds:
        return meshes
    points = np.concatenate([panel.points for panel in clouds], dtype=np.float64)
    colors = np.concatenate([np.broadcast_to(p.color, (len(p.points), 3)) for p in clouds])
    finite = np.flatnonzero(np.isfinite(points).all(axis=1))
    kept = np.random.default_rng(0).permutation(finite)[:_MAX_POINTS]
    return [*meshes, Panel(points[kept], colors[kept])] if len(kept) else meshes


def _fit_viewport(panels: list[Panel], axes: np.ndarray, aspect: float) -> tuple[np.ndarray, float]:
    """The center and the width, in the view's axes, of a cell that holds all the panels."""
    # Quantiles, so that a distant outlier does not shrink the object to a dot.
    corners = [
        np.quantile(p.points @ axes.T, [0.002, 0.998] if p.faces is None else [0, 1], axis=0)
        for p in panels
    ]
    low, high = np.min(corners, axis=(0, 1)), np.max(corners, axis=(0, 1))
    return (low + high) / 2, 1.1 * ((high - low)[:2] / [1, aspect]).max() or 1.0
