"""Primitives for procedural shapes. Each is (T, 3, 3) triangles, with Y up."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pointfill.data.generated.transforms import Mesh, rotate_mesh
from pointfill.geometry.axes import build_orthonormal_basis

type Polyline = np.ndarray | Sequence[Any]


def stack_xyz(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> np.ndarray:
    """(..., 3) points from coordinates that broadcast together."""
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1)


def loft_rings(rings: np.ndarray, capped: bool = True) -> Mesh:
    """Triangulate the surface through (R, S, 3) closed rings."""
    if capped:
        ends = np.broadcast_to(rings[[0, -1]].mean(axis=1, keepdims=True), (2, *rings.shape[1:]))
        rings = np.concatenate([ends[:1], rings, ends[1:]])
    rolled = np.roll(rings, 1, axis=1)
    first, second, third, fourth = rings[:-1], rolled[:-1], rolled[1:], rings[1:]
    return np.stack([first, second, third, first, third, fourth], axis=2).reshape(-1, 3, 3)


def make_superellipse(roundness: float, sides: int = 16) -> np.ndarray:
    """(S, 2) superellipse of radius 1: a square at roundness 0 and a circle at 1."""
    if roundness == 0:
        return np.array([[1.0, 1], [-1, 1], [-1, -1], [1, -1]])
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return np.sign(circle) * np.abs(circle) ** roundness


def revolve_profile(
    radii: ArrayLike, heights: ArrayLike, roundness: float = 1, depth: float = 1, sides: int = 24
) -> Mesh:
    """Revolve a profile about the Y axis; `depth` scales Z."""
    section = np.multiply.outer(radii, make_superellipse(roundness, sides))
    return loft_rings(
        stack_xyz(section[..., 0], np.asarray(heights)[:, None], section[..., 1] * depth)
    )


def make_superellipsoid(
    center: ArrayLike, sides: ArrayLike, softness: float = 0, plan_roundness: float | None = None
) -> Mesh:
    """Return a box that `softness` rounds toward an ellipsoid, and `plan_roundness` in XZ."""
    profile = np.array([[1.0, -1], [1, 1]])
    if softness:
        profile = np.roll(make_superellipse(softness), 4, axis=0)[:8]
    unit = revolve_profile(
        profile[:, 0],
        profile[:, 1],
        softness if plan_roundness is None else plan_roundness,
        sides=16 if softness else 32,
    )
    return unit * np.divide(sides, 2) + center


def sweep_tube(
    path: Polyline, radius: ArrayLike, roundness: float = 1, closed: bool = False
) -> Mesh:
    """Sweep a tube along (P, 3) points, with one radius or one for each point."""
    points = np.asarray(path, float)
    tangents = np.gradient(points, axis=0) + 1e-9
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
    across = (
        (1.0, 0.0, 0.0)
        if abs(tangents[0, 0]) < 0.7
        else tuple(build_orthonormal_basis(tangents[0])[0])
    )
    frames = []
    for tangent in tangents.tolist():
        other = _compute_unit_cross(tangent, across)
        across = _compute_unit_cross(other, tangent)
        frames.append((across, other))
    rings = points[:, None] + np.reshape(radius, (-1, 1, 1)) * (
        make_superellipse(roundness, 8) @ frames
    )
    return loft_rings(np.concatenate([rings, rings[:1]]) if closed else rings, capped=not closed)


def _compute_unit_cross(a: Sequence[float], b: Sequence[float]) -> tuple[float, ...]:
    # np.cross takes thirty times as long on one pair, and tubes dominate a generator's time.
    cross = [a[i] * b[j] - a[j] * b[i] + 1e-12 for i, j in ((1, 2), (2, 0), (0, 1))]
    length = math.hypot(*cross)
    return tuple(value / length for value in cross)


def smooth_polyline(corners: Polyline, passes: int = 2) -> np.ndarray:
    """Smooth a polyline by Chaikin's corner cutting."""
    points = np.asarray(corners, float)
    for _ in range(passes):
        cuts = np.stack(
            [0.85 * points[:-1] + 0.15 * points[1:], 0.15 * points[:-1] + 0.85 * points[1:]], 1
        )
        points = np.concatenate([points[:1], cuts.reshape(-1, points.shape[1]), points[-1:]])
    return points


def make_torus(radius: float, thickness: float, height: float = 0) -> Mesh:
    x, z = radius * make_superellipse(1, 24).T
    return sweep_tube(stack_xyz(x, height, z), thickness, closed=True)


def make_wheel(radius: float, width: float) -> Mesh:
    """A solid wheel whose axle is the X axis."""
    return rotate_mesh(
        make_superellipsoid([0, 0, 0], [2 * radius, width, 2 * radius], 0.3, 1), 2, np.pi / 2
    )
