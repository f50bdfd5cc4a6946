"""Transform, repeat and merge meshes. A mesh is a (T, 3, 3) array of triangles with Y up."""

from collections.abc import Iterable, Sequence

import numpy as np

type Mesh = np.ndarray


def merge_meshes(parts: Iterable[Mesh]) -> Mesh:
    return np.concatenate([np.empty((0, 3, 3)), *parts])


def rotate_mesh(mesh: Mesh, axis: int, angle: float) -> Mesh:
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[[i, i, j, j], [i, j, i, j]] = np.cos(angle), np.sin(angle), -np.sin(angle), np.cos(angle)
    return mesh @ matrix


def translate_mesh(mesh: Mesh, x: float = 0, y: float = 0, z: float = 0) -> Mesh:
    return mesh + np.array([x, y, z])


def mirror_mesh(mesh: Mesh, axes: Sequence[int] = (0,)) -> Mesh:
    """Return `mesh` merged with its reflections along each of `axes`."""
    for axis in axes:
        mesh = merge_meshes([mesh, mesh * np.where(np.arange(3) == axis, -1, 1)])
    return mesh


def repeat_radially(mesh: Mesh, count: int) -> Mesh:
    """Return `count` copies of `mesh`, evenly rotated about the Y axis."""
    return merge_meshes(rotate_mesh(mesh, 1, 2 * np.pi * n / count) for n in range(count))


def repeat_linearly(mesh: Mesh, axis: int, start: float, stop: float, count: int) -> Mesh:
    """Return `count` copies of `mesh`, offset from `start` to `stop` along `axis`."""
    return merge_meshes(
        mesh + np.eye(3)[axis] * offset for offset in np.linspace(start, stop, count)
    )
