"""Smooth patches, by Liepa's method: triangulate each loop, refine, then fair as a thin plate.

All of a mesh's patches are refined and faired together. The mesh's size is 1.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import splu

from pointfill import ops
from pointfill.meshing.holes.boundaries import concatenate_loops
from pointfill.meshing.mesh import (
    Mesh,
    compute_edge_keys,
    compute_norms,
    dot_rows,
    find_twins,
    get_half_edges,
)
from pointfill.ops.jit import kernel

JITTER = 3e-6
"""The random offset of new vertices, which keeps them distinct in float32."""
_MAX_LOOP_VERTICES = 200
"""Triangulation takes cubic time, so a longer loop is split into arcs and their chords."""
_EDGES_ACROSS = 12
"""A patch's edges grow from the loop's edge length until about this many span it."""
_MAX_REFINEMENT_ROUNDS = 60


def fill_holes(mesh: Mesh, loops: list[np.ndarray]) -> Mesh:
    """The mesh, followed by the vertices and faces of a patch in each loop of vertices."""
    if not loops:
        return mesh
    # Each patch has its own copy of its loop, so that patches that touch stay separate.
    (boundary, successors), sizes = concatenate_loops(loops), np.array(list(map(len, loops)))
    points, offsets = mesh.vertices[boundary], np.cumsum(sizes) - sizes
    ranges = zip(offsets, sizes, strict=True)
    faces = np.concatenate([i + _triangulate_loop(points[i : i + size]) for i, size in ranges])

    patch_indices = np.repeat(np.arange(len(loops)), sizes)
    lengths = compute_norms(points[successors] - points)
    areas = compute_norms(Mesh(points, faces).area_vectors())
    widths = np.sqrt(np.bincount(patch_indices[faces[:, 0]], areas))
    mean_lengths = np.bincount(patch_indices, lengths) / sizes
    max_lengths = np.maximum(mean_lengths, widths / _EDGES_ACROSS)[patch_indices]
    target_lengths = np.clip(lengths, max_lengths / 4, max_lengths)
    table, faces = _refine_patches(np.c_[points, target_lengths, max_lengths, patch_indices], faces)

    added = table[len(boundary) :, :3]
    faces = np.concatenate([boundary, len(mesh.vertices) + np.arange(len(added))])[faces]
    vertices = np.concatenate([mesh.vertices, added])
    if len(added):
        displacements = _fair_patches(vertices, faces, mesh.around(boundary).faces, len(added))
        # On a twisted loop a thin plate can form a spike.
        limits = np.sqrt(ops.nearest(added, points)[0])
        displacements *= np.minimum(limits / (compute_norms(displacements) + 1e-300), 1)[:, None]
        # A chord's midpoint can coincide with another vertex, and a reader of STL would merge them.
        jitter = np.random.default_rng(0).normal(0, JITTER, added.shape)
        vertices[len(mesh.vertices) :] += displacements + jitter
    return Mesh(vertices, np.concatenate([mesh.faces, faces]))


def _triangulate_loop(points: np.ndarray) -> np.ndarray:
    """(N - 2, 3) the triangles of minimum area between a loop's (N, 3) points."""
    count = len(points)
    if count <= _MAX_LOOP_VERTICES:
        return _minimize_area(np.ascontiguousarray(points))
    corners = np.linspace(0, count, _MAX_LOOP_VERTICES + 1).astype(int)
    arcs = [np.arange(a, b + 1) % count for a, b in pairwise(corners)]
    loops = [corners[:-1], *(arc for arc in arcs if len(arc) > 2)]
    return np.concatenate([loop[_triangulate_loop(points[loop])] for loop in loops])


@kernel(fastmath=True)
def _minimize_area(loop: np.ndarray) -> np.ndarray:
    """Barequet and Sharir's dynamic program. Short chords break the ties of a planar loop."""
    count = len(loop)
    costs, apexes = np.zeros((count, count)), np.zeros((count, count), np.int64)
    for span in range(2, count):
        for i in range(count - span):
            j = i + span
            x, y, z = loop[j, 0] - loop[i, 0], loop[j, 1] - loop[i, 1], loop[j, 2] - loop[i, 2]
            for k in range(i + 1, j):
                u, v, w = loop[k, 0] - loop[i, 0], loop[k, 1] - loop[i, 1], loop[k, 2] - loop[i, 2]
                area = np.sqrt((y * w - z * v) ** 2 + (z * u - x * w) ** 2 + (x * v - y * u) ** 2)
                cost = costs[i, k] + costs[k, j] + area + 0.02 * (x * x + y * y + z * z)
                if k == i + 1 or cost < costs[i, j]:
                    costs[i, j], apexes[i, j] = cost, k
    # Each row holds a chord at first, and then the triangle on it.
    faces, face_count = np.zeros((count - 2, 3), np.int64), 1
    faces[0, 2] = count - 1
    for n in range(count - 2):
        faces[n, 1] = apexes[faces[n, 0], faces[n, 2]]
        for side in range(2):
            if faces[n, side + 1] - faces[n, side] > 1:
                faces[face_count, 0], faces[face_count, 2] = faces[n, side], faces[n, side + 1]
                face_count += 1
    return faces


def _refine_patches(table: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split long edges and flip edges toward a Delaunay mesh, many at a time.

    No interior edge is left between two boundary vertices, since the mesh may already have it.

    Args:
        table: (V, 6) each vertex's position, its target edge length, the maximum for that, and
            its patch's index.
    """
    boundary_count, round_count, finished = len(table), 0, []
    while len(faces):
        twins = find_twins(faces)
        edges = np.flatnonzero(twins > np.arange(len(twins)))
        left, right, starts = edges // 3, twins[edges] // 3, faces.ravel()
        a, b = starts[edges], starts[twins[edges]]
        c, d = faces[left, (edges + 2) % 3], faces[right, (twins[edges] + 2) % 3]
        points = table[:, :3]
        lengths = compute_norms(points[a] - points[b])
        is_split, is_flipped = np.maximum(a, b) < boundary_count, np.zeros(len(edges), bool)
        if round_count < _MAX_REFINEMENT_ROUNDS:
            weights = _compute_cotangents(points, c, a, b) + _compute_cotangents(points, d, a, b)
            is_flipped = (weights < -0.05) & (np.maximum(c, d) >= boundary_count)
            new_keys = compute_edge_keys(c[is_flipped], d[is_flipped])
            is_flipped[is_flipped] = ~np.isin(new_keys, compute_edge_keys(a, b))
            is_split = ~is_flipped & (is_split | (lengths > 0.8 * (table[a, 3] + table[b, 3])))
        # An edge is changed in this round if it is the longest pending one in both its faces.
        pending = np.flatnonzero(is_split | is_flipped)
        pending = pending[np.argsort(lengths[pending])]
        ranks, max_ranks = np.arange(len(pending)), np.full(len(faces), -1)
        np.maximum.at(max_ranks, np.concatenate([left[pending], right[pending]]), np.tile(ranks, 2))
        chosen = pending[(max_ranks[left[pending]] == ranks) & (max_ranks[right[pending]] == ranks)]
        f, s = chosen[is_flipped[chosen]], chosen[is_split[chosen]]
        f = f[np.unique(compute_edge_keys(c[f], d[f]), return_index=True)[1]]
        faces[left[f]], faces[right[f]] = np.c_[c[f], a[f], d[f]], np.c_[d[f], b[f], c[f]]
        midpoints, m = (table[a[s]] + table[b[s]]) / 2, len(table) + np.arange(len(s))
        midpoints[:, 3] = np.minimum(midpoints[:, 3] + lengths[s] / 4, midpoints[:, 4])
        faces[left[s]], faces[right[s]] = np.c_[a[s], m, c[s]], np.c_[b[s], m, d[s]]
        faces = np.concatenate([faces, np.c_[m, b[s], c[s]], np.c_[m, a[s], d[s]]])
        table, round_count = np.concatenate([table, midpoints]), round_count + 1
        is_active = np.isin(table[faces[:, 0], 5].astype(int), table[a[chosen], 5].astype(int))
        finished.append(faces[~is_active])
        faces = faces[is_active]
    return table, np.concatenate(finished)


def _compute_cotangents(
    points: np.ndarray, apexes: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    u, v = points[a] - points[apexes], points[b] - points[apexes]
    return (dot_rows(u, v) / (compute_norms(np.cross(u, v)) + 1e-300)).clip(-50, 50)


def _fair_patches(
    vertices: np.ndarray, patch_faces: np.ndarray, adjacent_faces: np.ndarray, free_count: int
) -> np.ndarray:
    """Displacements of the last `free_count` vertices that minimize the squared Laplacian.

    The sum includes the boundary, so that a patch continues the `adjacent_faces` smoothly, except
    where they meet at a crease.
    """
    mesh = Mesh(vertices, np.concatenate([patch_faces, adjacent_faces]))
    points, faces = mesh.remove_unreferenced_vertices()
    count, (starts, ends) = len(points), get_half_edges(faces)
    weights = _compute_cotangents(points, np.roll(faces, 1, axis=1).ravel(), starts, ends)
    adjacency = coo_array((weights, (starts, ends)), shape=(count, count))
    adjacency = (adjacency + adjacency.T).tocsr()
    laplacian = (adjacency - diags_array(adjacency.sum(axis=1))).tocsr()

    inner, outer = (Mesh(points, f).vertex_normals() for f in np.split(faces, [len(patch_faces)]))
    stiffness = (3 * dot_rows(inner, outer) - 1).clip(0, 1) ** 2
    stiffness[-free_count:] = 1
    masses = np.bincount(starts, compute_norms(Mesh(points, faces).area_vectors()).repeat(3))
    stiffness /= masses + 1e-6 * masses.mean() + 1e-300

    free_columns = laplacian[:, count - free_count :]
    weighted = free_columns.T @ diags_array(stiffness)
    system = weighted @ free_columns
    system = system + diags_array(1e-9 * system.diagonal() + 1e-30)
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0}
    return splu(system.tocsc(), **options).solve(-(weighted @ (laplacian @ points)))
