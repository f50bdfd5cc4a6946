"""Brute-force searches for more than three dimensions, Manhattan distance, or index order."""

import numpy as np

from pointfill.ops.cpu.simd import (
    WIDTH,
    allocate_stack,
    find_first_set,
    get_pointer,
    load,
    maximum,
    store,
    to_bitmask,
)
from pointfill.ops.cpu.threads import run_parallel
from pointfill.ops.cpu.tree import get_lengths
from pointfill.ops.jit import kernel
from pointfill.ops.padded import Padded

_MIN_PAIRS_PER_THREAD = 1 << 19


def search_exhaustively(
    queries: Padded, points: Padded, k: int, norm: int
) -> tuple[np.ndarray, np.ndarray]:
    return _search_blocks(queries, points, k, np.inf, manhattan=norm == 1, in_order=False)


def find_first_within(
    queries: Padded, points: Padded, k: int, squared_radius: float
) -> tuple[np.ndarray, np.ndarray]:
    return _search_blocks(queries, points, k, squared_radius, manhattan=False, in_order=True)


def _search_blocks(
    queries: Padded, points: Padded, k: int, squared_radius: float, manhattan: bool, in_order: bool
) -> tuple[np.ndarray, np.ndarray]:
    (batch, count, dimension), size = queries.points.shape, points.points.shape[1]
    counts, sizes = (
        get_lengths(batch_input.points, batch_input.lengths) for batch_input in (queries, points)
    )
    blocks = np.pad(points.points, ((0, 0), (0, -size % WIDTH), (0, 0)))
    blocks = np.ascontiguousarray(blocks.reshape(batch, -1, WIDTH, dimension).swapaxes(2, 3))
    outputs = (
        np.zeros((batch, count, k), blocks.dtype),
        np.full((batch, count, k), -1, np.int64),
    )
    settings = blocks.dtype.type(squared_radius), manhattan, in_order

    def search_slice(start: int, stop: int) -> None:
        _scan_all_pairs(queries.points, counts, blocks, sizes, *settings, *outputs, start, stop)

    costs = ((np.arange(count) < counts[:, None]) * sizes[:, None]).ravel()
    run_parallel(search_slice, batch * count, _MIN_PAIRS_PER_THREAD // size, costs)
    return outputs


@kernel
def _scan_all_pairs(
    queries: np.ndarray,
    counts: np.ndarray,
    blocks: np.ndarray,
    sizes: np.ndarray,
    squared_radius: float,
    manhattan: bool,
    in_order: bool,
    out_distances: np.ndarray,
    out_indices: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """One query against sixteen points at a time. Of equally distant points, the first wins."""
    count, dimension, k = queries.shape[1], queries.shape[2], out_distances.shape[2]
    lanes = allocate_stack(queries, 2)
    store(lanes, 1, 0)
    for job in range(start, stop):
        cloud, query_index = job // count, job % count
        if query_index >= counts[cloud]:
            continue
        query, size = (
            get_pointer(get_pointer(queries, cloud), dimension * query_index),
            sizes[cloud],
        )
        distances = get_pointer(get_pointer(out_distances, cloud), k * query_index)
        indices = get_pointer(get_pointer(out_indices, cloud), k * query_index)
        neighbor_count, bound = 0, squared_radius
        for first in range(0, size, WIDTH):
            block, total = (
                get_pointer(get_pointer(blocks, cloud), dimension * first),
                load(lanes, 1),
            )
            for axis in range(dimension):
                difference = load(block, axis) - query[axis]
                total = total + (
                    maximum(difference, 0 - difference) if manhattan else difference * difference
                )
            candidates = to_bitmask(total < bound)
            store(lanes, 0, total)
            while candidates:
                lane = find_first_set(candidates)
                candidates &= candidates - 1
                if first + lane >= size or not lanes[lane] < bound:
                    continue
                neighbor_count += neighbor_count < k
                rank = neighbor_count - 1
                while rank and not in_order and distances[rank - 1] > lanes[lane]:
                    distances[rank], indices[rank] = distances[rank - 1], indices[rank - 1]
                    rank -= 1
                distances[rank], indices[rank] = lanes[lane], first + lane
                if neighbor_count == k:
                    bound = lanes[WIDTH] if in_order else distances[k - 1]
            if bound == 0:
                break
        # A slot is left unfilled only if some points are non-finite.
        while not in_order and neighbor_count < k and neighbor_count < size:
            distances[neighbor_count], indices[neighbor_count], neighbor_count = (
                np.nan,
                0,
                neighbor_count + 1,
            )
