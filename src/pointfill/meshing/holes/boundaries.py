"""A mesh's boundary loops, and edges that divide the gap between two of them."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from pointfill import ops
from pointfill.meshing.mesh import (
    Mesh,
    compute_edge_keys,
    compute_norms,
    find_twins,
    get_half_edges,
)


def find_boundary_loops(faces: np.ndarray) -> list[np.ndarray]:
    """Each hole as a loop of vertex indices, in the direction that its patch's faces need."""
    is_unpaired = find_twins(faces) < 0
    starts, ends = (indices[is_unpaired] for indices in get_half_edges(faces))
    # Where more than two faces meet, half-edges of opposite directions cancel.
    keys, edge_indices = np.unique(compute_edge_keys(starts, ends), return_inverse=True)
    excess = np.bincount(edge_indices, np.sign(ends - starts), len(keys)).astype(int)
    pairs = np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)
    pairs = np.where(excess[:, None] > 0, pairs[:, ::-1], pairs).repeat(np.abs(excess), axis=0)
    successors = defaultdict(list)
    for start, end in pairs.tolist():
        successors[start].append(end)
    loops = []
    for vertex in list(successors):
        walk = [vertex]
        while successors[walk[-1]]:
            walk.append(successors[walk[-1]].pop())
        loops += _split_into_simple_loops(walk)
    return loops


def concatenate_loops(loops: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The loops' vertices in one array, and for each the index of its successor in that array."""
    sizes = np.array([len(loop) for loop in loops])
    successors = np.arange(1, sizes.sum() + 1)
    successors[np.cumsum(sizes) - 1] -= sizes
    return np.concatenate(loops), successors


def compute_area_vector(points: np.ndarray) -> np.ndarray:
    """The normal of a loop of (N, 3) points times the area within it, by Newell's method."""
    offsets = points - points[0]
    return np.cross(offsets[:-1], offsets[1:]).sum(axis=0) / 2


def sample_loops(vertices: np.ndarray, loops: list[np.ndarray], max_spacing: float) -> np.ndarray:
    """(N, 3) points along the loops' edges."""
    indices, successors = concatenate_loops(loops)
    starts = vertices[indices]
    vectors = starts[successors] - starts
    ends = np.cumsum(compute_norms(vectors) // max_spacing + 1)
    parameters = np.interp(np.arange(ends[-1]), [0, *ends], range(len(ends) + 1))
    edges = parameters.astype(int)
    return starts[edges] + (parameters - edges)[:, None] * vectors[edges]


def bridge_loops(
    mesh: Mesh, first: list[np.ndarray], second: list[np.ndarray], max_length: float
) -> list[np.ndarray]:
    """Divide the gaps between two sets of loops into small holes, by edges up to `max_length`.

    The edges join mutual nearest neighbors. One loop may face several, as round an island.
    """
    vertices, successors = concatenate_loops(first + second)
    # An offset along the normals keeps the two sides of a thin wall apart.
    normals = mesh.around(vertices).vertex_normals()[vertices]
    positions = mesh.vertices[vertices] + 0.3 * max_length * normals
    count = sum(map(len, first))
    # Bridges to every third vertex do not cross, even from a jagged loop.
    targets = np.arange(count, len(vertices), 3)
    (squared, forward), (_, backward) = ops.nearest_both_ways(positions[:count], positions[targets])
    sources = np.flatnonzero((backward[forward] == np.arange(count)) & (squared < max_length**2))
    ends = np.concatenate([sources, targets[forward[sources]]])
    # Each end is now visited twice: to enter the bridge, and as a new node to leave it.
    exits = len(vertices) + np.roll(np.arange(len(ends)), len(sources))
    vertices = np.append(vertices, vertices[ends])
    successors = np.append(successors, successors[ends])
    successors[ends] = exits
    loops, unvisited = [], dict(enumerate(successors.tolist()))
    for node in range(len(vertices)):
        walk = [node]
        while walk[-1] in unvisited:
            walk.append(unvisited.pop(walk[-1]))
        loops += _split_into_simple_loops(vertices[walk].tolist())
    return loops


def _split_into_simple_loops(walk: Iterable[int]) -> list[np.ndarray]:
    """Split a closed walk into loops that visit no vertex twice."""
    loops: list[np.ndarray] = []
    path: dict[int, None] = {}
    for vertex in walk:
        if vertex in path:
            loop = [path.popitem()[0]]
            while loop[-1] != vertex:
                loop.append(path.popitem()[0])
            if len(loop) > 2:
                loops.append(np.array(loop[::-1]))
        path[vertex] = None
    return loops
