"""Brute-force nearest neighbors, which for small clouds is faster than building trees."""

import numpy as np

from pointfill.ops.cpu.simd import (
    WIDTH,
    allocate_stack,
    broadcast,
    get_pointer,
    load,
    minimum_nonnegative,
    squared_length,
    store,
    where,
)
from pointfill.ops.jit import kernel

_MAX_PAIRS = 1 << 19


def find_nearest_brute_force(
    queries: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """As `search` with k = 1, for (B, N, 3) clouds. None if they are large, empty or not finite."""
    batch, count, _ = queries.shape
    if not (count and 0 < batch * (count + WIDTH) * points.shape[1] <= _MAX_PAIRS):
        return None
    squared = np.empty((batch, count, 1), queries.dtype)
    indices = np.empty((batch, count, 1), np.int64)
    return (squared, indices) if _scan_all_pairs(queries, points, squared, indices) else None


@kernel
def _scan_all_pairs(
    all_queries: np.ndarray,
    all_points: np.ndarray,
    out_squared: np.ndarray,
    out_indices: np.ndarray,
) -> bool:
    """Write the nearest neighbors, and return whether all points are finite."""
    count, size = all_queries.shape[1], all_points.shape[1]
    packet, packet_indices = (
        allocate_stack(all_queries, 3),
        allocate_stack(broadcast(np.int32(0)), 1),
    )
    finite = True
    for cloud in range(all_queries.shape[0]):
        queries, points = get_pointer(all_queries, cloud), get_pointer(all_points, cloud)
        squared, indices = get_pointer(out_squared, cloud), get_pointer(out_indices, cloud)
        for i in range(3 * size):
            finite &= points[i] - points[i] == 0
        for start in range(0, count, WIDTH):
            lanes = WIDTH if start + WIDTH <= count else count - start
            store(packet, 0, np.inf)
            best, best_indices = load(packet, 0), broadcast(np.int32(0))
            for axis in range(3):
                store(packet, axis, 0)
                for lane in range(lanes):
                    value = packet[WIDTH * axis + lane] = queries[3 * (start + lane) + axis]
                    finite &= value - value == 0
            x, y, z = load(packet, 0), load(packet, 1), load(packet, 2)
            for index in range(size):
                point = get_pointer(points, 3 * index)
                distances = squared_length(x - point[0], y - point[1], z - point[2])
                best_indices = where(distances < best, index, best_indices)
                best = minimum_nonnegative(distances, best)
            store(packet, 0, best)
            store(packet_indices, 0, best_indices)
            for lane in range(lanes):
                squared[start + lane], indices[start + lane] = packet[lane], packet_indices[lane]
    return finite
