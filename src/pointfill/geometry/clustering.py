"""Connected components of neighbor graphs."""

import numpy as np

from pointfill import ops
from pointfill.ops.jit import kernel

_MAX_EDGE_LENGTH = 2.5
"""In distances to the fourth neighbor."""


def label_components(neighbors: np.ndarray, is_linked: np.ndarray) -> np.ndarray:
    """(N,) the minimum index in each point's component. `is_linked` selects the (N, K) edges.

    This is union-find. Importing SciPy's would delay the start of every completion.
    """
    roots = np.arange(len(neighbors))
    _merge_components(neighbors, is_linked, roots)
    return roots


@kernel
def _merge_components(neighbors: np.ndarray, is_linked: np.ndarray, roots: np.ndarray) -> None:
    for i in range(len(neighbors)):
        for j in range(neighbors.shape[1]):
            if is_linked[i, j]:
                a, b = i, neighbors[i, j]
                while roots[a] != a:
                    roots[a] = roots[roots[a]]
                    a = roots[a]
                while roots[b] != b:
                    roots[b] = roots[roots[b]]
                    b = roots[b]
                roots[max(a, b)] = min(a, b)
    for i in range(len(roots)):
        roots[i] = roots[roots[i]]


def group_indices_by_label(labels: np.ndarray, min_size: int = 1) -> list[np.ndarray]:
    """Return the indices of each label that occurs `min_size` times, largest group first."""
    order = np.argsort(labels, kind="stable")
    bounds = np.flatnonzero(np.r_[True, labels[order][1:] != labels[order][:-1], True])
    sizes = np.diff(bounds)
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= min_size)]
    return [order[bounds[n] : bounds[n + 1]] for n in ranked]


def build_neighbor_graph(
    points: np.ndarray, k: int, min_spacing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's k nearest neighbors, and a mask of those on the same surface.

    Density falls with range, so an edge is compared with the point spacing at both of its ends.

    Args:
        min_spacing: (N,) the lower bound of each point's spacing.
    """
    squared, neighbors = ops.k_nearest(points, points, min(k, len(points)))
    spacing = np.maximum(squared[:, min(4, len(points) - 1)], min_spacing**2)
    return neighbors, squared < _MAX_EDGE_LENGTH**2 * np.minimum(
        spacing[:, None], spacing[neighbors]
    )


def extract_euclidean_clusters(
    points: np.ndarray, max_distance: float, min_size: int = 1
) -> list[np.ndarray]:
    """Return the indices of each cluster with edges up to `max_distance`, largest first."""
    if not len(points):
        return []
    squared, neighbors = ops.k_nearest(points, points, min(10, len(points)))
    return group_indices_by_label(label_components(neighbors, squared <= max_distance**2), min_size)


def label_masked_components(
    neighbors: np.ndarray, is_linked: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """As `label_components`, without the edges that have an end outside the (N,) `mask`."""
    return label_components(neighbors, is_linked & mask[:, None] & mask[neighbors])
