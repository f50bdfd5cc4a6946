"""A flat base under a mesh's open underside. The mesh's size is 1."""

import numpy as np

from pointfill.errors import PointfillError
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.meshing.holes.boundaries import compute_area_vector, concatenate_loops
from pointfill.meshing.holes.smooth_patches import JITTER
from pointfill.meshing.mesh import Mesh, compute_norms, normalize_rows

_MAX_OVERHANG = 0.03
"""A hole is in the underside if the mesh extends at most this far below its loop."""
_MIN_WALL_HEIGHT = 1e-3
_CANDIDATE_COUNT = 32


def find_open_underside(
    mesh: Mesh, loops: list[np.ndarray], up: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The vertical, and a mask of the `loops` in the underside.

    Without `up`, the underside is the extreme side of the mesh that has the most open area.
    """
    vectors = np.array([compute_area_vector(mesh.vertices[loop]) for loop in loops]).reshape(-1, 3)
    largest = normalize_rows(vectors[np.argsort(-compute_norms(vectors))[:_CANDIDATE_COUNT]])
    used = mesh.remove_unreferenced_vertices().vertices
    max_area, is_underside = 0.0, np.zeros(len(loops), bool)
    for down in largest if up is None else [-up]:
        depths = np.array([(mesh.vertices[loop] @ down).max() for loop in loops])
        is_low = depths > (used @ down).max() - _MAX_OVERHANG
        is_low &= np.abs(vectors @ down) > 0.7 * compute_norms(vectors)
        if (area := (vectors[is_low] @ down).sum()) > max_area:
            max_area, is_underside = area, is_low
    if not is_underside.any():
        raise PointfillError("flat_base needs an opening in the underside, and the mesh has none")
    total = vectors[is_underside].sum(axis=0)
    return -total / np.linalg.norm(total) if up is None else up, is_underside


def add_flat_base(mesh: Mesh, loops: list[np.ndarray], up: np.ndarray) -> Mesh:
    """Extend walls from `loops` straight down to a plane below the mesh, and close them there."""
    from manifold3d import triangulate

    axes = build_orthonormal_basis(-up)
    tops, successors = concatenate_loops(loops)
    # Two loops may share a vertex, and a reader of STL would merge its two copies in the base.
    jitter = np.random.default_rng(0).normal(0, JITTER, (len(tops), 2))
    outline = mesh.vertices[tops] @ axes[:2].T + jitter
    depth = (mesh.remove_unreferenced_vertices().vertices @ axes[2]).max() + _MIN_WALL_HEIGHT
    bottoms = len(mesh.vertices) + np.arange(len(tops))
    walls = np.c_[tops, tops[successors], bottoms[successors], tops, bottoms[successors], bottoms]
    polygons = np.split(outline, np.cumsum([len(loop) for loop in loops])[:-1])
    faces = np.concatenate([mesh.faces, walls.reshape(-1, 3), bottoms[triangulate(polygons)]])
    return Mesh(np.concatenate([mesh.vertices, outline @ axes[:2] + depth * axes[2]]), faces)
