"""The gradient of squared distances to neighbors, in one pass."""

import numpy as np

from pointfill.ops.cpu.simd import get_pointer
from pointfill.ops.jit import kernel


def compute_distance_gradients(
    queries: np.ndarray, points: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of the weighted (B, N, k) distances for `queries` and `points`."""
    # Unlike `zeros_like`, this leaves the memory under the padding untouched.
    query_gradients, point_gradients = (
        np.zeros(array.shape, array.dtype) for array in (queries, points)
    )
    _accumulate_gradients(queries, points, indices, weights, query_gradients, point_gradients)
    return query_gradients, point_gradients


@kernel
def _accumulate_gradients(
    all_queries: np.ndarray,
    all_points: np.ndarray,
    all_indices: np.ndarray,
    all_weights: np.ndarray,
    query_gradients: np.ndarray,
    point_gradients: np.ndarray,
) -> None:
    batch, count, k = all_indices.shape
    for cloud in range(batch):
        queries, query_gradient = (
            get_pointer(all_queries, cloud),
            get_pointer(query_gradients, cloud),
        )
        points, point_gradient = get_pointer(all_points, cloud), get_pointer(point_gradients, cloud)
        indices, weights = get_pointer(all_indices, cloud), get_pointer(all_weights, cloud)
        for i in range(count):
            for pair in range(k * i, k * i + k):
                j, scale = indices[pair], weights[pair] + weights[pair]
                if j < 0:
                    continue
                for axis in range(3):
                    gradient = scale * (queries[3 * i + axis] - points[3 * j + axis])
                    query_gradient[3 * i + axis] += gradient
                    point_gradient[3 * j + axis] -= gradient
