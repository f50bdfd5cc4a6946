"""A scene before and after its completion."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.drawing.colors import ADDED, BACKGROUND, get_cloud_colors, get_object_colors
from pointfill.drawing.image_grid import (
    Cell,
    Panel,
    draw_image_grid,
    make_level_view_rotation,
    make_view_rotation,
    save_png,
)
from pointfill.drawing.overlays import Label, Overlay, Polyline, Silhouette
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.vertical import estimate_upright_axes, infer_sensor_position

if TYPE_CHECKING:
    from trimesh import Trimesh

_MAX_DRAWN_POINTS = 400_000
_RING_COUNT, _SPOKE_COUNT = 64, 160
_NOISE_MARGIN = 0.05
"""In stage radii. Beside the solids, points this close to the floor or an object are omitted."""
_GRIPPER_COLOR = (0.1, 0.1, 0.1)


class _Stage(NamedTuple):
    """The upright cylinder around the objects, which the close-ups show.

    Attributes:
        axes: (3, 3) rows that point right, up and toward the sensor.
        origin: (3,) the center of its base.
        height: In radii.
    """

    axes: np.ndarray
    origin: np.ndarray
    radius: float
    height: float

    def to_local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes.T / self.radius


def draw_scene(
    path: str | Path | None,
    scan: Cloud,
    objects: Sequence[Cloud],
    indices: Sequence[np.ndarray],
    floor: np.ndarray | None = None,
    meshes: "Sequence[Trimesh] | None" = None,
    size: int = 480,
    *,
    labels: Sequence[object] = (),
    sensor: np.ndarray | None = None,
    envelopes: "Sequence[Trimesh]" = (),
    gripper_outlines: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Draw close-ups of the scan and of its completion from two sides, and all measured points.

    Args:
        scan: The finite scanned points. They are drawn in their own colors, if they have any.
        objects: Each object's scanned points, then its added ones.
        indices: Each object's indices in `scan`.
        floor: (a, b, c, d) with its unit normal up, if one is known.
        meshes: Each object's solid, to be drawn instead of its points.
        labels: The text to write on each object.
        sensor: (3,) a position on the scanned side. By default it is the scan's sensor.
        gripper_outlines: (N, 3) polylines.
    """
    object_indices = np.full(len(scan), -1, np.int16)
    for index, point_indices in enumerate(indices):
        object_indices[point_indices] = index
    if len(scan) > _MAX_DRAWN_POINTS:
        sample = np.random.default_rng(0).integers(len(scan), size=_MAX_DRAWN_POINTS)
        sample = np.union1d(sample, [point_indices[0] for point_indices in indices])
        scan, object_indices = scan.select(sample), object_indices[sample]
    is_object, label_colors = object_indices >= 0, get_object_colors(object_indices)
    sensor = infer_sensor_position(scan) if sensor is None else sensor
    if not objects:
        return _draw_empty_scene(path, scan, floor, size)
    stage = _fit_stage(scan, objects, is_object, floor, sensor)
    points, scan_colors = stage.to_local(scan.points), get_cloud_colors(scan)
    # Pure white would be invisible on the background.
    colors = label_colors if scan_colors is None else 0.05 + 0.85 * scan_colors
    completed = [stage.to_local(cloud.points) for cloud in objects]

    if meshes is None:
        added = [cloud[len(scanned) :] for cloud, scanned in zip(completed, indices, strict=True)]
        panels = [Panel(points[is_object], label_colors[is_object]), Panel(np.vstack(added), ADDED)]
    else:
        panels = [
            Panel(stage.to_local(mesh.vertices), get_object_colors(index), mesh.faces)
            for index, mesh in enumerate(meshes)
        ]
    texts = [
        Label(np.median(cloud, axis=0), str(label), 0.5 + 0.5 * get_object_colors(index))
        for index, (cloud, label) in enumerate(zip(completed, labels, strict=False))
    ]
    overlays: list[Overlay] = [
        Silhouette(stage.to_local(mesh.vertices), mesh.faces, 0.7 * get_object_colors(index))
        for index, mesh in enumerate(envelopes)
    ]
    overlays += [Polyline(stage.to_local(line), _GRIPPER_COLOR) for line in gripper_outlines]

    heights, all_completed = points[:, 1], np.vstack(completed)
    on_stage = (np.hypot(*points.T[::2]) < 1) & (heights > -0.15) & (heights < 1.2 * stage.height)
    is_obstacle = on_stage & ~is_object
    if floor is not None:
        panels.append(_make_floor_disc(all_completed))
        is_obstacle &= heights > _NOISE_MARGIN
    if is_obstacle.any():
        squared_distances = ops.nearest(points[is_obstacle], all_completed)[0]
        is_obstacle[is_obstacle] = squared_distances > _NOISE_MARGIN**2

    elevation = 40 if stage.height < 0.5 else 25
    views = np.stack([make_view_rotation(azimuth, elevation) for azimuth in (20, 170)])
    rows: list[list[Cell]] = []
    for view in views:
        visible = is_object | on_stage
        candidates = np.flatnonzero(on_stage & ~is_object & (heights > _NOISE_MARGIN))
        visible[candidates] = ~_find_occluders(points[candidates] @ view.T, all_completed @ view.T)
        obstacles = Panel(points[visible & is_obstacle], BACKGROUND)
        scanned = Panel(points[visible], colors[visible])
        rows.append([[scanned, *texts], [*panels, obstacles, *overlays, *texts]])
    aspect = float(np.clip(0.55 + 0.25 * stage.height, 0.7, 1.2))
    draw_rows = partial(draw_image_grid, None, size=size, aspect=aspect)
    close_ups = draw_rows(rows, ["scanned", "completed"], view=views)

    views = np.stack([views[0], make_view_rotation(0, 90)])
    rows = [[[_make_overview(points, label_colors, is_object, view), *texts]] for view in views]
    titles = ["all measured points: from the front, from above"]
    overviews = draw_rows(rows, titles, view=views)
    return save_png(path, np.hstack([close_ups, overviews]))


def _draw_empty_scene(
    path: str | Path | None, scan: Cloud, floor: np.ndarray | None, size: int
) -> np.ndarray:
    """All measured points from above, or along Z if there is no floor."""
    view = np.eye(3) if floor is None else build_orthonormal_basis(floor[:3])
    rows = [[Panel(scan.points, BACKGROUND)]]
    return draw_image_grid(path, rows, ["all measured points; no objects"], view=view, size=size)


def _find_occluders(points: np.ndarray, object_points: np.ndarray) -> np.ndarray:
    """(N,) mask of the `points` that lie in front of an object. Both are in the view's axes."""
    if not len(points):
        return np.zeros(0, bool)
    squared_distances, nearest = ops.nearest(points * [1, 1, 0], object_points * [1, 1, 0])
    is_in_front = points[:, 2] > object_points[nearest, 2] + _NOISE_MARGIN
    return is_in_front & (squared_distances < _NOISE_MARGIN**2)


def _make_overview(
    points: np.ndarray, colors: np.ndarray, is_object: np.ndarray, view: np.ndarray
) -> Panel:
    """All points, with the objects moved toward the viewer, so that nothing occludes them."""
    depths = points @ view[2]
    shift = max(np.quantile(depths, 0.998) - depths[is_object].min(), 0)
    return Panel(points + np.outer(shift * is_object, view[2]), colors)


def _fit_stage(
    scan: Cloud,
    objects: Sequence[Cloud],
    is_object: np.ndarray,
    floor: np.ndarray | None,
    sensor: np.ndarray | None,
) -> _Stage:
    points = np.vstack([cloud.points for cloud in objects])
    basis = build_orthonormal_basis(estimate_upright_axes(scan)[1] if floor is None else floor[:3])
    up = basis[2]
    footprint, heights = (points - points[0]) @ basis[:2].T, points @ up
    center = (footprint.min(axis=0) + footprint.max(axis=0)) / 2
    lowest_median = min(np.median(cloud.points @ up) for cloud in objects)
    # An object on a lower shelf lies under the floor plane.
    base = heights.min() if floor is None or lowest_median < -floor[3] else -floor[3]
    origin = points[0] + center @ basis[:2] + (base - heights[0]) * up
    radius = 1.15 * np.linalg.norm(footprint - center, axis=1).max() or 1.0
    if sensor is None:  # The objects' scanned side faces it.
        toward = scan.points[is_object].mean(axis=0) - points.mean(axis=0)
    else:
        toward = sensor - origin
    axes = make_level_view_rotation(up, toward)
    return _Stage(axes, origin, radius, (heights.max() - base) / radius)


def _make_floor_disc(object_points: np.ndarray) -> Panel:
    """The unit disc at height 0, with a contact shadow near the (N, 3) `object_points`."""
    directions = np.exp(2j * np.pi * np.arange(_SPOKE_COUNT) / _SPOKE_COUNT)
    positions = np.outer(np.linspace(0, 1, _RING_COUNT), directions).ravel()
    vertices = np.stack([positions.real, np.zeros(len(positions)), positions.imag], axis=1)
    inner = np.arange((_RING_COUNT - 1) * _SPOKE_COUNT).reshape(-1, _SPOKE_COUNT)
    a, b = inner.ravel(), np.roll(inner, -1, axis=1).ravel()
    c, d = b + _SPOKE_COUNT, a + _SPOKE_COUNT
    faces = np.column_stack([a, b, c, a, c, d]).reshape(-1, 3)
    distances = np.sqrt(ops.nearest(vertices, object_points)[0])
    return Panel(vertices, np.outer(1.04 - 0.3 * np.exp(-distances / 0.06), BACKGROUND), faces)
