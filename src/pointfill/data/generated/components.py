"""Boxes, beams, bent tubes and shells, built from the primitives."""

import numpy as np
from numpy.typing import ArrayLike

from pointfill.data.generated.primitives import (
    Polyline,
    loft_rings,
    make_superellipse,
    revolve_profile,
    smooth_polyline,
    stack_xyz,
    sweep_tube,
)
from pointfill.data.generated.transforms import Mesh, merge_meshes, rotate_mesh

type Span = float | tuple[float, float]
"""An interval (start, stop), or a number h for the interval (-h, h)."""

_FACE = np.insert(make_superellipse(0), 0, 1, axis=1)[[[0, 1, 2], [0, 2, 3]]]
_CUBE = merge_meshes(np.roll(_FACE, axis, axis=2) * side for axis in range(3) for side in (-1, 1))


def _to_center_and_half_sides(*spans: Span) -> tuple[np.ndarray, np.ndarray]:
    ends = np.array([span if isinstance(span, tuple) else (-span, span) for span in spans])
    return (ends[:, 0] + ends[:, 1]) / 2, np.abs(ends[:, 1] - ends[:, 0]) / 2


def make_box(x: Span, y: Span, z: Span) -> Mesh:
    center, half = _to_center_and_half_sides(x, y, z)
    return _CUBE * half + center


def make_rounded_rectangle(x: float, z: float, radius: float) -> np.ndarray:
    """(16, 2) outline of a rectangle of half-sides `x` and `z` with round corners."""
    radius, corner = min(radius, x, z), np.arange(16) // 4
    angles = (corner + np.arange(16) % 4 / 3) * np.pi / 2
    signs = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])[corner]
    return signs * [x - radius, z - radius] + radius * np.stack([np.cos(angles), np.sin(angles)], 1)


def loft_rectangles(levels: Polyline, radius: float) -> Mesh:
    """Loft a rounded rectangle through `levels` of (height, half X, half Z)."""
    rings = [np.insert(make_rounded_rectangle(x, z, radius), 1, y, axis=1) for y, x, z in levels]
    return loft_rings(np.array(rings))


def make_rounded_box(x: Span, y: Span, z: Span, radius: float) -> Mesh:
    """Return a box whose edges are rounded with `radius`."""
    center, half = _to_center_and_half_sides(x, y, z)
    radius = min(radius, 0.98 * half.min())
    rings = [
        np.insert(
            make_rounded_rectangle(half[0] - inset, half[2] - inset, radius - inset),
            1,
            side * (half[1] - drop),
            1,
        )
        for side in (-1, 1)
        for inset, drop in radius * np.array([[0, 1], [0.3, 0.3], [0.95, 0]])[::side]
    ]
    return loft_rings(np.array(rings)) + center


def make_beam(start: ArrayLike, stop: ArrayLike, width: float, depth: float) -> Mesh:
    """Return a box from `start` to `stop`. `width` is along X, or along Z for a beam along X."""
    ends = np.array([start, stop], float)
    along = (ends[1] - ends[0]) / np.linalg.norm(ends[1] - ends[0])
    hint = np.eye(3)[0 if abs(along[0]) < 0.8 else 2]
    across = hint - along * (hint @ along)
    across /= np.linalg.norm(across)
    other = across[[1, 2, 0]] * along[[2, 0, 1]] - across[[2, 0, 1]] * along[[1, 2, 0]]
    axes = np.stack([across * width, ends[1] - ends[0], other * depth]) / 2
    return _CUBE @ axes + ends.mean(axis=0)


def fillet_polyline(corners: Polyline, radius: float) -> np.ndarray:
    """Replace each corner of a polyline with an arc of about `radius`."""
    points = np.asarray(corners, float)
    path, t = [points[:1]], np.linspace(0, 1, 4)[:, None]
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        a, b = (
            (end - corner) * min(radius / (np.linalg.norm(end - corner) + 1e-9), 0.45)
            for end in (before, after)
        )
        path.append(corner + (1 - t) ** 2 * a + t**2 * b)
    return np.concatenate([*path, points[-1:]])


def make_bent_tube(
    corners: Polyline, radius: float, bend: float = 0.06, roundness: float = 1
) -> Mesh:
    path = fillet_polyline(corners, bend)
    # `sweep_tube` orients each ring by its neighbors, so long segments need points near their ends.
    steps = np.diff(path, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    points = [path[0]]
    for start, step, length in zip(path, steps, lengths, strict=False):
        if length > 2 * bend and len(path) > 2:
            points += [start + step * 0.3 * bend / length, start + step * (1 - 0.3 * bend / length)]
        points.append(start + step)
    return sweep_tube(points, radius, roundness)


def thicken_surface(grid: np.ndarray, thickness: float) -> Mesh:
    """Offset an (R, C, 3) grid of points along its normals into a closed shell."""
    normals = np.cross(np.gradient(grid, axis=0), np.gradient(grid, axis=1))
    normals *= thickness / 2 / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12)
    rings = np.concatenate([grid + normals, (grid - normals)[:, ::-1]], axis=1)
    # A curved end cannot be closed by a fan, so it is collapsed to a line.
    ends = np.concatenate([grid, grid[:, ::-1]], axis=1)
    return loft_rings(np.concatenate([ends[:1], rings, ends[-1:]]), capped=False)


def extrude_profile(profile: Polyline, x: Span, thickness: float) -> Mesh:
    """Extrude a profile of (y, z) points over the interval `x` into a thick sheet."""
    center, half = _to_center_and_half_sides(x)
    sides = [np.insert(np.asarray(profile, float), 0, center + s * half, axis=1) for s in (-1, 1)]
    return thicken_surface(np.stack(sides, axis=1), thickness)


def make_slats(profile: Polyline, x: float, pitch: float, fill: float, thickness: float) -> Mesh:
    """Place boards along a profile of (y, z) points, covering the fraction `fill` of it."""
    points = np.insert(np.asarray(profile, float), 0, 0, axis=1)
    along = np.cumsum([0, *np.linalg.norm(np.diff(points, axis=0), axis=1)])
    count = max(round(along[-1] / pitch), 1)
    arc_lengths = (np.arange(count)[:, None] + 0.5 + [-fill / 2, fill / 2]) * along[-1] / count
    ends = np.stack([np.interp(arc_lengths, along, column) for column in points.T], axis=-1)
    return merge_meshes(make_beam(start, stop, 2 * x, thickness) for start, stop in ends)


def revolve_about_z(radii: ArrayLike, stations: ArrayLike, sides: int = 12) -> Mesh:
    """Revolve a profile about the Z axis."""
    return rotate_mesh(revolve_profile(radii, stations, sides=sides), 0, np.pi / 2)


def make_open_vessel(
    profile: Polyline, wall: float, roundness: float = 1, depth: float = 1
) -> Mesh:
    """An open vessel whose outside follows a profile of (radius, height) points."""
    outside = np.asarray(profile, float)
    inside = np.maximum(outside[::-1] - [wall, 0], [1e-4, outside[0, 1] + wall])
    radii, heights = np.concatenate([outside, inside]).T
    return revolve_profile(radii, heights, roundness, depth)


def loft_sections(
    stations: ArrayLike, x: ArrayLike, low: ArrayLike, high: ArrayLike, roundness: float
) -> Mesh:
    """Loft superellipses of half-width `x` through the Z coordinates `stations`."""
    z, width, bottom, top = smooth_polyline(np.stack([stations, x, low, high], axis=1), 1).T[
        ..., None
    ]
    across, up = make_superellipse(roundness).T
    return loft_rings(stack_xyz(width * across, (top + bottom) / 2 + (top - bottom) / 2 * up, z))
