"""Local smoothing of the edges at which a closed mesh folds."""

import numpy as np

from pointfill.meshing.mesh import Mesh, compute_triangle_normal, find_twins
from pointfill.ops.jit import inlined, kernel

_MIN_COSINE = np.cos(np.radians(52))
"""An edge folds if its faces' normals differ by more. A right angle then spans two edges."""
_MAX_ITERATIONS = 30


def smooth_folds(mesh: Mesh, max_displacement: float) -> Mesh:
    """Apply Laplacian smoothing to the vertices of the folded edges' faces, and to no others.

    Args:
        max_displacement: How far a vertex may move, which keeps a thin part from collapsing.
    """
    starts, twins = mesh.faces.ravel(), find_twins(mesh.faces)
    edges = np.flatnonzero(twins > np.arange(len(twins)))
    apexes = np.roll(mesh.faces, 1, axis=1).ravel()
    hinges = np.c_[starts[edges], starts[twins[edges]], apexes[edges], apexes[twins[edges]]]
    vertices, is_moved = mesh.vertices.copy(), np.ones(len(mesh.vertices), bool)
    for _ in range(_MAX_ITERATIONS):
        is_moved, offsets = _compute_fold_laplacians(vertices, hinges, is_moved)
        if not len(moved := np.flatnonzero(is_moved)):
            break
        offsets = vertices[moved] + offsets[moved, :3] / (2 * offsets[moved, 3:])
        offsets -= mesh.vertices[moved]
        offsets /= np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True) / max_displacement, 1)
        vertices[moved] = mesh.vertices[moved] + offsets
    return Mesh(vertices, mesh.faces)


@inlined
def _is_folded(vertices: np.ndarray, hinge: np.ndarray) -> bool:
    start, end = vertices[hinge[0]], vertices[hinge[1]]
    a, b, c = compute_triangle_normal(start, end, vertices[hinge[2]])
    x, y, z = compute_triangle_normal(end, start, vertices[hinge[3]])
    norms = np.sqrt((a * a + b * b + c * c) * (x * x + y * y + z * z))
    return a * x + b * y + c * z < _MIN_COSINE * norms


@kernel(fastmath=True)
def _compute_fold_laplacians(
    vertices: np.ndarray, hinges: np.ndarray, is_changed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the folds' vertices, and (V, 4) sums of their edge vectors with their counts.

    Args:
        hinges: (E, 4) each edge's two ends and its two opposite vertices.
        is_changed: (V,) mask. Edges without such a vertex are known not to fold.
    """
    is_folded, sums = np.zeros(len(vertices), np.bool_), np.zeros((len(vertices), 4))
    for n in range(len(hinges)):
        a, b, c, d = hinges[n, 0], hinges[n, 1], hinges[n, 2], hinges[n, 3]
        is_candidate = is_changed[a] | is_changed[b] | is_changed[c] | is_changed[d]
        if is_candidate and _is_folded(vertices, hinges[n]):
            is_folded[a] = is_folded[b] = is_folded[c] = is_folded[d] = True
    for n in range(len(hinges)):
        a, b = hinges[n, 0], hinges[n, 1]
        if is_folded[a] | is_folded[b]:
            for axis in range(3):
                sums[a, axis] += vertices[b, axis] - vertices[a, axis]
                sums[b, axis] += vertices[a, axis] - vertices[b, axis]
            sums[a, 3], sums[b, 3] = sums[a, 3] + 1, sums[b, 3] + 1
    return is_folded, sums
