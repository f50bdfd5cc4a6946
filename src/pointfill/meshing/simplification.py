"""Mesh simplification by Garland and Heckbert's quadric edge collapses.

Each collapse must pass the link condition, so a watertight mesh stays watertight.
fast-simplification does not check it, and leaves a third of the solids open at 500 faces.
"""

import numpy as np

from pointfill.meshing.mesh import Mesh, compute_triangle_normal, find_twins
from pointfill.ops.jit import inlined, kernel

_CANDIDATE_FRACTION = 0.3
"""The fraction of the edges, cheapest first, that one pass tries to collapse."""
_REGULARIZATION = 1e-3
"""The cost of a merged vertex's distance from the edge's midpoint, relative to its planes'."""
_STRICT_COSINE, _RELAXED_COSINE = 0.9, 0.2
"""Limits on how far a collapse rotates a face. The first, which makes no folds, holds until half
the faces are removed or the collapses stall."""


def simplify_mesh(mesh: Mesh, max_faces: int) -> Mesh:
    """A closed manifold mesh with at most `max_faces`, or as few as its topology allows."""
    if len(mesh.faces) <= max_faces:
        return mesh
    center = mesh.vertices[0].astype(np.float64)
    vertices, starts = mesh.vertices - center, mesh.faces.astype(np.int64).ravel()
    quadrics, twins = _compute_quadrics(vertices, starts), find_twins(mesh.faces)
    fraction = _CANDIDATE_FRACTION
    while (excess := len(starts) // 3 - max_faces) > 0:
        edges = np.flatnonzero(twins > np.arange(len(twins)))
        positions, costs = _plan_collapses(vertices, quadrics, starts[edges], starts[twins[edges]])
        count = min(int(fraction * min(len(edges), 16 * excess)) + 1, len(edges))
        order = np.argpartition(costs, count - 1)[:count]
        order = order[np.argsort(costs[order])]
        is_strict = fraction == _CANDIDATE_FRACTION and 2 * len(starts) > mesh.faces.size
        limits = (excess + 1) // 2, _STRICT_COSINE if is_strict else _RELAXED_COSINE
        collapsed_count = _collapse_edges(
            vertices, quadrics, starts, twins, edges[order], positions[order], *limits
        )
        if not collapsed_count and count == len(edges) and not is_strict:
            break
        if collapsed_count < 0.05 * count:
            fraction *= 2
        is_alive = twins >= 0
        starts, twins = starts[is_alive], (np.cumsum(is_alive) - 1)[twins[is_alive]]
    return Mesh(vertices + center, starts.reshape(-1, 3)).remove_unreferenced_vertices()


@kernel(fastmath=True)
def _compute_quadrics(vertices: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(V, 10) upper triangles of the 4 x 4 sums of squared distances to each vertex's planes."""
    quadrics, plane = np.zeros((len(vertices), 10)), np.empty(4)
    for first in range(0, len(starts), 3):
        apex = vertices[starts[first]]
        x, y, z = compute_triangle_normal(
            apex, vertices[starts[first + 1]], vertices[starts[first + 2]]
        )
        plane[0], plane[1], plane[2] = x, y, z
        plane[3] = -(x * apex[0] + y * apex[1] + z * apex[2])
        scale, entry = 1 / (np.sqrt(x * x + y * y + z * z) + 1e-30), 0
        for i in range(4):
            for j in range(i, 4):
                for corner in range(3):
                    quadrics[starts[first + corner], entry] += scale * plane[i] * plane[j]
                entry += 1
    return quadrics


@kernel(fastmath=True)
def _plan_collapses(
    vertices: np.ndarray, quadrics: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best position for each edge's merged vertex, and its quadric error there."""
    positions, costs, q = np.empty((len(starts), 3)), np.empty(len(starts)), np.empty(10)
    for n in range(len(starts)):
        a, b = starts[n], ends[n]
        for k in range(10):
            q[k] = quadrics[a, k] + quadrics[b, k]
        ridge = _REGULARIZATION * (q[0] + q[4] + q[7]) + 1e-60
        xx, xy, xz, yy, yz, zz = q[0] + ridge, q[1], q[2], q[4] + ridge, q[5], q[7] + ridge
        u = ridge * (vertices[a, 0] + vertices[b, 0]) / 2 - q[3]
        v = ridge * (vertices[a, 1] + vertices[b, 1]) / 2 - q[6]
        w = ridge * (vertices[a, 2] + vertices[b, 2]) / 2 - q[8]
        cx, cy, cz = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        cross, scale = xy * xz - xx * yz, 1 / (xx * cx + xy * cy + xz * cz)
        x = (cx * u + cy * v + cz * w) * scale
        y = (cy * u + (xx * zz - xz * xz) * v + cross * w) * scale
        z = (cz * u + cross * v + (xx * yy - xy * xy) * w) * scale
        error = q[0] * x * x + q[4] * y * y + q[7] * z * z + q[9]
        error += 2 * (x * (xy * y + xz * z + q[3]) + y * (yz * z + q[6]) + z * q[8])
        # Among edges of one plane, the short ones are collapsed first.
        for k in range(3):
            error += 0.01 * ridge * (vertices[a, k] - vertices[b, k]) ** 2
        positions[n, 0], positions[n, 1], positions[n, 2], costs[n] = x, y, z, error
    return positions, costs


@kernel
def _collapse_edges(
    vertices: np.ndarray,
    quadrics: np.ndarray,
    starts: np.ndarray,
    twins: np.ndarray,
    edges: np.ndarray,
    positions: np.ndarray,
    max_count: int,
    min_cosine: float,
) -> int:
    """Collapse up to `max_count` of the half-edges in place, and at most one at each vertex.

    The half-edges of removed faces get a twin of -1.
    """
    is_moved, last_visit = np.zeros(len(vertices), np.bool_), np.full(len(vertices), -1)
    count = 0
    for n in range(len(edges)):
        edge, twin = edges[n], twins[edges[n]]
        a, b = starts[edge], starts[twin]
        if twin < 0 or is_moved[a] or is_moved[b]:
            continue
        common_count, spoke_count, is_valid = 0, 0, True
        for first in edge, twin:
            spoke = twins[_get_previous(first)]
            while spoke != first:
                p, q = starts[_get_next(spoke)], starts[_get_previous(spoke)]
                common_count += last_visit[p] == n
                spoke_count, last_visit[p] = spoke_count + 1, n
                if is_valid and q != a and q != b:
                    old, new = vertices[starts[first]], positions[n]
                    is_valid = _is_valid_move(old, new, vertices[p], vertices[q], min_cosine)
                spoke = twins[_get_previous(spoke)]
        # The ends may have only the two neighbors beside the edge in common. A tetrahedron stays.
        if not is_valid or common_count != 2 or spoke_count == 4:
            continue
        spoke = twins[_get_previous(twin)]
        while spoke != twin:
            starts[spoke], spoke = a, twins[_get_previous(spoke)]
        for first in edge, twin:
            left, right = twins[_get_next(first)], twins[_get_previous(first)]
            twins[left], twins[right] = right, left
            twins[first] = twins[_get_next(first)] = twins[_get_previous(first)] = -1
        for k in range(3):
            vertices[a, k] = positions[n, k]
        for k in range(10):
            quadrics[a, k] += quadrics[b, k]
        is_moved[a], count = True, count + 1
        if count == max_count:
            break
    return count


@inlined
def _get_next(half_edge: int) -> int:
    return half_edge - 2 if half_edge % 3 == 2 else half_edge + 1


@inlined
def _get_previous(half_edge: int) -> int:
    return half_edge + 2 if half_edge % 3 == 0 else half_edge - 1


@inlined
def _is_valid_move(
    old: np.ndarray, new: np.ndarray, p: np.ndarray, q: np.ndarray, min_cosine: float
) -> bool:
    """Whether moving a triangle's apex neither rotates it too far nor makes it degenerate."""
    (a, b, c), (x, y, z) = compute_triangle_normal(old, p, q), compute_triangle_normal(new, p, q)
    before, after = a * a + b * b + c * c, x * x + y * y + z * z
    return a * x + b * y + c * z >= min_cosine * np.sqrt(before * after) and after >= 1e-6 * before
