"""Completions beside their ground truth, and two clouds colored by their distances."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.drawing.colors import (
    BLUE_TO_RED,
    GROUND_TRUTH,
    OBSERVED,
    apply_colormap,
    color_by_origin,
)
from pointfill.drawing.image_grid import Panel, draw_image_grid, make_view_rotation, save_png

_MAX_ERROR_RATIO = 5
"""The distance that is drawn in full red, in F-score thresholds."""


class ComparisonRow(NamedTuple):
    """The (N, 3) points of a scan, its completions and its ground truth, with column titles."""

    scan: np.ndarray
    completions: Sequence[np.ndarray]
    ground_truth: np.ndarray | None
    titles: Sequence[str] = ("scan", "prediction", "truth")


def draw_comparison(path: str | Path | None, rows: Sequence[ComparisonRow]) -> np.ndarray:
    """Draw the rows one under another. Scanned points in a completion stay blue."""
    images = []
    for scan, completions, ground_truth, titles in rows:
        cells = [
            Panel(scan, OBSERVED),
            *(_make_origin_panel(points, scan) for points in completions),
        ]
        cells += [] if ground_truth is None else [Panel(ground_truth, GROUND_TRUTH)]
        images.append(draw_image_grid(None, [cells], titles[: len(cells)]))
    return save_png(path, np.concatenate(images))


def color_by_error(errors: np.ndarray, threshold: float) -> np.ndarray:
    """(N, 3) RGB bytes, from blue at no distance to red."""
    values = errors / (_MAX_ERROR_RATIO * threshold or 1)
    return (255 * apply_colormap(values, BLUE_TO_RED)).round().astype(np.uint8)


def draw_errors(
    path: str | Path,
    a: np.ndarray,
    a_errors: np.ndarray,
    b: np.ndarray,
    b_errors: np.ndarray,
    threshold: float,
) -> None:
    """Draw two clouds from two sides, each colored by its distance to the other."""
    row = [Panel(p, color_by_error(e, threshold) / 255) for p, e in ((a, a_errors), (b, b_errors))]
    scale = f"blue 0, red {_MAX_ERROR_RATIO * threshold:.3g} and over"
    titles = [f"A, by distance to B: {scale}", "B, by distance to A"]
    draw_image_grid(
        path,
        [row, row],
        titles,
        view=np.stack([make_view_rotation(35), make_view_rotation(215)]),
        size=420,
    )


def _make_origin_panel(points: np.ndarray, scan: np.ndarray) -> Panel:
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return Panel(points)
    distances = np.sqrt(ops.nearest(points - scan[0], scan - scan[0])[0])
    return Panel(points, color_by_origin(distances > 1e-4 * np.ptp(scan, axis=0).max()))
