"""Seams, which look like holes but have surface on both sides. The mesh's size is 1."""

import numpy as np

from pointfill import ops
from pointfill.meshing.holes.boundaries import bridge_loops, compute_area_vector, sample_loops
from pointfill.meshing.mesh import (
    Mesh,
    compute_norms,
    dot_rows,
    find_twins,
    get_half_edges,
    label_components,
    normalize_rows,
)

_MAX_WELD_DISTANCE = 0.002
_MAX_WELD_EDGE_FRACTION = 0.1
"""Boundary vertices are welded within both: the second is a fraction of their shortest edges."""
_WELD_NEIGHBORS = 12
_MAX_SEAM_COSINE = 0.0
"""Of the directions from two welded vertices to their faces."""
_ROUNDING_ERROR = 2e-5
"""Vertices this close are welded in any direction."""
_MAX_SEAM_WIDTH, _MAX_SEAM_FRACTION = 0.01, 0.05
"""Two loops are a seam within both: the second is a fraction of their diameter."""
_MAX_BRIDGE_LENGTH = 0.1


def weld_vertices(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Merge boundary vertices that coincide or nearly do, as along a texture's seam.

    Returns:
        The faces, and a mask of those that neither duplicate another nor repeat a vertex.
    """
    is_unpaired = find_twins(mesh.faces) < 0
    if not is_unpaired.any():
        return mesh.faces, np.ones(len(mesh.faces), bool)
    boundary = np.unique(mesh.faces.ravel()[is_unpaired])
    _, first, group = np.unique(mesh.vertices[boundary], True, True, axis=0)
    representatives = np.arange(len(mesh.vertices))
    representatives[boundary] = boundary[first][group.ravel()]
    faces = _weld_near_vertices(Mesh(mesh.vertices, representatives[mesh.faces]))

    candidates = np.flatnonzero(is_unpaired.reshape(-1, 3).any(axis=1))
    is_kept = np.ones(len(faces), bool)
    is_kept[candidates] = False
    is_kept[candidates[np.unique(np.sort(faces[candidates]), return_index=True, axis=0)[1]]] = True
    return faces, is_kept & (faces != np.roll(faces, 1, axis=1)).all(axis=1)


def bridge_seams(mesh: Mesh, loops: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Join pairs of loops that run along each other but have different vertices.

    Returns:
        The narrow holes between such pairs, and the other loops.
    """
    if len(loops) < 2:
        return [], loops
    vectors = np.array([compute_area_vector(mesh.vertices[loop]) for loop in loops])
    centers = np.array([mesh.vertices[loop].min(0) + mesh.vertices[loop].max(0) for loop in loops])
    squared, nearest = ops.k_nearest(centers / 2, centers / 2, 2)
    widths = np.minimum(_MAX_SEAM_FRACTION * np.sqrt(compute_norms(vectors)), _MAX_SEAM_WIDTH)
    holes: list[np.ndarray] = []
    paired: set[int] = set()
    for index in np.flatnonzero(squared[:, 1] < widths**2):
        pair = set(nearest[index].tolist())
        a, b = nearest[index]
        if pair & paired or vectors[a] @ vectors[b] >= 0:
            continue
        samples = (sample_loops(mesh.vertices, [loops[i]], widths[index] / 2) for i in pair)
        if max(map(np.mean, ops.squared_both_ways(*samples))) < widths[index] ** 2:
            holes += bridge_loops(mesh, [loops[a]], [loops[b]], _MAX_BRIDGE_LENGTH)
            paired |= pair
    return holes, [loop for index, loop in enumerate(loops) if index not in paired]


def _weld_near_vertices(mesh: Mesh) -> np.ndarray:
    """The faces, with the first vertex of each cluster of boundary vertices for all of it."""
    is_unpaired = find_twins(mesh.faces) < 0
    starts, ends = (indices[is_unpaired] for indices in get_half_edges(mesh.faces))
    if not len(starts):
        return mesh.faces
    tolerances = np.full(len(mesh.vertices), _MAX_WELD_DISTANCE)
    lengths = compute_norms(mesh.vertices[starts] - mesh.vertices[ends])
    for indices in starts, ends:
        np.minimum.at(tolerances, indices, _MAX_WELD_EDGE_FRACTION * lengths)
    boundary = np.unique([starts, ends])
    points, tolerances = mesh.vertices[boundary], tolerances[boundary]
    squared, nearest = ops.k_nearest(points, points, min(_WELD_NEIGHBORS, len(points)))
    rows, ranks = np.nonzero(squared < np.minimum(tolerances[:, None], tolerances[nearest]) ** 2)
    first, second = boundary[rows], boundary[nearest[rows, ranks]]
    # A seam's faces lie on opposite sides of it. Those of a thin wall's cut lie on the same side.
    faces = mesh.faces[np.flatnonzero(is_unpaired) // 3]
    directions = np.zeros_like(mesh.vertices)
    for indices in starts, ends:
        np.add.at(directions, indices, mesh.vertices[faces].mean(axis=1) - mesh.vertices[indices])
    cosines = dot_rows(normalize_rows(directions[first]), normalize_rows(directions[second]))
    is_seam = (cosines < _MAX_SEAM_COSINE) | (squared[rows, ranks] < _ROUNDING_ERROR**2)
    # A seam continues along the boundary. An isolated pair is only a narrow part of a hole.
    pairs = np.c_[first, second][is_seam & (first != second)]
    has_partner = np.isin(np.arange(len(mesh.vertices)), pairs)
    interrupted = np.concatenate([starts[~has_partner[ends]], ends[~has_partner[starts]]])
    roots = label_components(len(mesh.vertices), pairs[~np.isin(pairs, interrupted).any(axis=1)])
    return roots[mesh.faces]
