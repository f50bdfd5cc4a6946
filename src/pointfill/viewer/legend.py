"""The points' colors, and the legend that explains them."""

from collections.abc import Sequence
from html import escape

import numpy as np

from pointfill.drawing import colors
from pointfill.viewer.completion import DisplayedCompletion

type Legend = list[tuple[str, Sequence[float] | np.ndarray]]
"""Captions, each with one RGB color or with the (K, 3) stops of a gradient."""


def compute_point_colors(displayed: DisplayedCompletion, color_mode: str) -> np.ndarray:
    """(N, 3) RGB from 0 to 1. A mode that does not apply gives the colors by origin."""
    if color_mode == "object":
        return colors.get_object_colors(displayed.object_indices)
    if color_mode == "scan colors":
        scan_colors = colors.get_cloud_colors(displayed.cloud)
        if scan_colors is not None:
            return scan_colors
    if color_mode == "confidence" and displayed.confidence is not None:
        confidence_colors = colors.apply_colormap(displayed.confidence, colors.VIRIDIS)
        return np.where(displayed.added[:, None], confidence_colors, colors.BACKGROUND)
    origin_colors = colors.color_by_origin(displayed.added)
    return np.where(displayed.object_indices[:, None] < 0, colors.BACKGROUND, origin_colors)


def build_legend(color_mode: str, labels: Sequence[str]) -> Legend:
    """The entries for `color_mode`. `labels` is empty unless the file is a scene."""
    environment: Legend = [("environment", colors.BACKGROUND)] if labels else []
    if color_mode == "scan colors":
        return []
    if color_mode == "confidence":
        return [("scanned", colors.BACKGROUND), ("confidence, 0 to 1", colors.VIRIDIS / 255)]
    if color_mode == "object":
        names = labels or ["object"]
        return [(name, colors.get_object_colors(i)) for i, name in enumerate(names)] + environment
    return [("scanned", colors.OBSERVED), ("added", colors.ADDED), *environment]


def format_legend(legend: Legend) -> str:
    """HTML with a swatch before each caption."""
    items = []
    for caption, color in legend:
        stops = [f"rgb({r:.0f},{g:.0f},{b:.0f})" for r, g, b in 255 * np.atleast_2d(color)]
        fill = stops[0] if len(stops) == 1 else f"linear-gradient(to right,{','.join(stops)})"
        style = (
            f"display:inline-block;width:{0.9 * len(stops):.1f}em;height:0.9em;background:{fill}"
        )
        swatch = f'<span style="{style}"></span>'
        items.append(f'<span style="white-space:nowrap">{swatch} {escape(caption)}</span>')
    return " &nbsp; ".join(items)
