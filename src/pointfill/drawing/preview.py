"""The picture of a scan beside its completions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointfill.cloud import Cloud, get_added_mask
from pointfill.drawing.colors import ADDED, OBSERVED, color_by_origin
from pointfill.drawing.image_grid import Cell, Panel, draw_image_grid, make_view_rotation
from pointfill.geometry.vertical import estimate_upright_axes

if TYPE_CHECKING:
    from trimesh import Trimesh

_MAX_VARIANTS, _MAX_POINTS = 10, 60_000


def build_preview_rows(
    scan: Cloud, results: Sequence[Cloud], meshes: "Sequence[Trimesh] | None" = None
) -> list[list[Cell]]:
    """The scan and its results, or else their meshes, upright from the scanned side and behind."""
    scan = scan.finite()
    axes, origin = estimate_upright_axes(scan), scan.points[0]
    panels = [Panel(_subsample_cloud(scan).points, OBSERVED)]
    if meshes is None:
        for cloud in map(_subsample_cloud, results[:_MAX_VARIANTS]):
            panels.append(Panel(cloud.points, color_by_origin(get_added_mask(cloud))))
    else:
        panels += [Panel(mesh.vertices, ADDED, mesh.faces) for mesh in meshes[:_MAX_VARIANTS]]
    across = (panels[0].points - origin) @ axes[0]
    front = 35 if across.mean() > (across.min() + across.max()) / 2 else -35
    return [
        [Panel((p.points - origin) @ view.T, p.color, p.faces) for p in panels]
        for view in (make_view_rotation(front) @ axes, make_view_rotation(front + 165) @ axes)
    ]


def draw_previews(path: Path, previews: list[list[list[Cell]]]) -> None:
    """One row for each scan's two sides, or for each side where there are variants."""
    count = len(previews[0][0]) - 1
    if count == 1:
        rows = [front + back for front, back in previews]
        titles = ["scan", "completed", "scan, from behind", "completed, from behind"]
    else:
        rows = [row for preview in previews for row in preview]
        titles = ["scan", *(f"variant {n}" for n in range(count))]
    draw_image_grid(path, rows, titles, view=np.eye(3), size=360 if count == 1 else 220)


def _subsample_cloud(cloud: Cloud) -> Cloud:
    return cloud.select(np.random.default_rng(0).permutation(len(cloud))[:_MAX_POINTS])
