"""Exact nearest neighbors by packet traversal: the 16 queries of a leaf traverse the tree together.

At a node, the packet first visits the children that are nearest to one of its queries, and then
those within the current bound. It starts at the leaf where the previous packet found its
neighbors and ascends, so a tight bound prunes most of the tree.
"""

from typing import Any

import numpy as np

from pointfill.ops.cpu.simd import (
    WIDTH,
    allocate_stack,
    broadcast,
    find_first_set,
    get_aligned_pointer,
    get_pointer,
    load,
    maximum,
    minimum,
    minimum_nonnegative,
    reduce_max,
    reduce_min,
    reduce_or,
    squared_length,
    store,
    to_bitmask,
    where,
)
from pointfill.ops.cpu.threads import run_parallel
from pointfill.ops.cpu.tree import (
    LEAF_STRIDE,
    NODE_STRIDE,
    Tree,
    measure_box_distances,
    measure_point_distances,
)
from pointfill.ops.jit import inlined, kernel

# Threads take complete runs of packets, so ties resolve identically for any thread count.
_PACKETS_PER_RUN = 16
_MIN_RUNS_PER_THREAD = 16
_STACK_ROWS = 7 * WIDTH  # Seven levels hold any cloud with int32 indices.


def search(
    queries: Tree,
    points: Tree,
    k: int = 1,
    squared_radius: float = np.inf,
    with_indices: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    finite = queries.finite & points.finite
    squared = np.empty((len(finite), queries.size, k), points.leaves.dtype)
    indices = np.empty((len(finite), queries.size, k if with_indices or k > 1 else 0), np.int64)

    def search_runs(start: int, stop: int) -> None:
        lists = np.empty((k + 1, WIDTH), squared.dtype), np.empty((k + 1, WIDTH), np.int32)
        query_arrays = queries.leaves, queries.indices, queries.sizes
        tree = points.leaves, points.indices, points.boxes, points.levels, points.sizes
        _traverse_tree(*query_arrays, *tree, squared_radius, squared, indices, *lists, start, stop)

    runs, costs = -(-queries.leaves.shape[1] // _PACKETS_PER_RUN), None
    if queries.ragged:
        counts = np.broadcast_to(queries.sizes, finite.shape)
        costs = (_PACKETS_PER_RUN * WIDTH * np.arange(runs) < counts[:, None]).ravel()
    run_parallel(search_runs, len(finite) * runs, _MIN_RUNS_PER_THREAD // k, costs)
    if False in finite.tolist():  # Faster than `all` for a small batch.
        squared[~finite] = np.nan
    if queries.ragged or points.ragged or k > points.size:
        for pair, (count, size) in enumerate(np.broadcast(queries.sizes, points.sizes)):
            squared[pair, count:] = squared[pair, :, size:] = 0
            indices[pair, count:] = indices[pair, :, size:] = -1
    return squared, indices


@inlined
def _insert_neighbor(best: Any, best_indices: Any, k: int, distances: Any, index: int) -> None:
    """Insert one point into 16 sorted lists at once, dropping the last entry of each."""
    current, current_indices = load(best, k - 1), load(best_indices, k - 1)
    for rank in range(k - 1, 0, -1):
        previous, previous_indices = load(best, rank - 1), load(best_indices, rank - 1)
        store(best, rank, maximum(previous, minimum(distances, current)))
        kept_indices = where(distances < current, index, current_indices)
        store(best_indices, rank, where(distances < previous, previous_indices, kept_indices))
        current, current_indices = previous, previous_indices
    store(best, 0, minimum(distances, current))
    store(best_indices, 0, where(distances < current, index, current_indices))


@kernel
def _traverse_tree(
    query_leaves: np.ndarray,
    query_indices: np.ndarray,
    query_sizes: np.ndarray,
    all_leaves: np.ndarray,
    all_indices: np.ndarray,
    all_boxes: np.ndarray,
    level_starts: np.ndarray,
    sizes: np.ndarray,
    squared_radius: float,
    out_squared: np.ndarray,
    out_indices: np.ndarray,
    best_buffer: np.ndarray,
    best_index_buffer: np.ndarray,
    start: int,
    stop: int,
) -> None:
    k, top, packets = out_squared.shape[2], level_starts.shape[0] - 1, query_leaves.shape[1]
    runs = (packets + _PACKETS_PER_RUN - 1) // _PACKETS_PER_RUN
    levels = get_pointer(level_starts, 0)
    best, best_indices = get_aligned_pointer(best_buffer), get_aligned_pointer(best_index_buffer)
    # Per level: every query's distance to every child, and two masks of children.
    distance_stack, masks = allocate_stack(best, _STACK_ROWS), allocate_stack(levels, 1)
    zeros, hint = broadcast(np.int32(0)), 0
    for job in range(_PACKETS_PER_RUN * start, _PACKETS_PER_RUN * stop):
        pair = job // (_PACKETS_PER_RUN * runs)
        packet = job - pair * _PACKETS_PER_RUN * runs
        query_cloud, cloud = pair * (query_leaves.shape[0] > 1), pair * (all_leaves.shape[0] > 1)
        size = sizes[cloud]
        if WIDTH * packet >= query_sizes[query_cloud] or not size:
            continue
        leaves, boxes = get_pointer(all_leaves, cloud), get_pointer(all_boxes, cloud)
        indices = get_pointer(all_indices, cloud)
        queries = get_pointer(get_pointer(query_leaves, query_cloud), LEAF_STRIDE * packet)
        x, y, z = load(queries, 0), load(queries, 1), load(queries, 2)
        low, high = (
            (reduce_min(x), reduce_min(y), reduce_min(z)),
            (reduce_max(x), reduce_max(y), reduce_max(z)),
        )
        for rank in range(k):
            store(best, rank, np.inf)
            store(best_indices, rank, 0)
        bound = load(best, 0)  # Each query's pruning distance.

        level, node = (0, hint >> 4) if packet & _PACKETS_PER_RUN - 1 else (top, 0)
        hint = 0
        highest, entering, visited, chosen, pending = level, True, 0, 0, 0
        while level <= top:
            box_distances = get_pointer(distance_stack, WIDTH * WIDTH * level)
            if entering:
                box = get_pointer(boxes, NODE_STRIDE * (levels[level] + node))
                remaining = pending = (
                    to_bitmask(measure_box_distances(box, low, high) < reduce_max(bound)) & ~visited
                )
                closest, choices = bound, zeros
                while remaining:
                    slot = find_first_set(remaining)
                    side = get_pointer(box, slot)
                    distances = squared_length(
                        x - minimum(maximum(x, side[0]), side[3 * WIDTH]),
                        y - minimum(maximum(y, side[WIDTH]), side[4 * WIDTH]),
                        z - minimum(maximum(z, side[2 * WIDTH]), side[5 * WIDTH]),
                    )
                    store(box_distances, slot, distances)
                    choices = where(distances < closest, remaining & -remaining, choices)
                    closest = minimum_nonnegative(distances, closest)
                    remaining &= remaining - 1
                chosen = int(reduce_or(choices))
                pending = pending & ~chosen if chosen else 0
                entering, visited = False, 0
            elif pending and not chosen:
                choices = zeros
                for slot in range(WIDTH):
                    choices = choices | where(load(box_distances, slot) < bound, 1 << slot, zeros)
                chosen, pending = pending & reduce_or(choices), 0

            while chosen:
                slot = find_first_set(chosen)
                chosen &= chosen - 1
                child = WIDTH * node + slot
                if level:
                    if to_bitmask(load(box_distances, slot) < bound):
                        masks[2 * level], masks[2 * level + 1] = chosen, pending
                        level, node, entering = level - 1, child, True
                        break
                    continue
                leaf = get_pointer(leaves, LEAF_STRIDE * child)
                if k == 1:  # Record only the leaf, and locate the point in it at the end.
                    closest = bound
                    for i in range(WIDTH):
                        point = get_pointer(leaf, i)
                        distances = squared_length(
                            x - point[0], y - point[WIDTH], z - point[2 * WIDTH]
                        )
                        closest = minimum_nonnegative(distances, closest)
                    store(best_indices, 0, where(closest < bound, child, load(best_indices, 0)))
                    bound = closest
                elif to_bitmask(load(box_distances, slot) < bound):
                    if box_distances[WIDTH * slot + WIDTH - 1] < best[WIDTH - 1]:
                        hint = child
                    for i in range(WIDTH if WIDTH * (child + 1) <= size else size & WIDTH - 1):
                        point = get_pointer(leaf, i)
                        distances = squared_length(
                            x - point[0], y - point[WIDTH], z - point[2 * WIDTH]
                        )
                        improved = to_bitmask(distances < bound)
                        if improved:
                            # Beyond the radius, a point can only replace the nearest.
                            ranks = k if improved & to_bitmask(distances < squared_radius) else 1
                            _insert_neighbor(
                                best, best_indices, ranks, distances, indices[WIDTH * child + i]
                            )
                            bound = minimum(
                                load(best, k - 1), maximum(load(best, 0), squared_radius)
                            )

            if not (entering or pending):
                if level == highest:
                    highest, entering, visited = level + 1, True, 1 << (node & WIDTH - 1)
                level, node = level + 1, node >> 4
                chosen, pending = masks[2 * level], masks[2 * level + 1]

        squared, neighbor_indices = get_pointer(out_squared, pair), get_pointer(out_indices, pair)
        output_rows = get_pointer(get_pointer(query_indices, query_cloud), WIDTH * packet)
        if k == 1:
            store(best, 0, bound)
            for lane in range(WIDTH):
                squared[output_rows[lane]], hint = best[lane], best_indices[lane]
                if out_indices.shape[2]:
                    query, leaf = (
                        get_pointer(queries, lane),
                        get_pointer(leaves, LEAF_STRIDE * hint),
                    )
                    distances = measure_point_distances(
                        leaf, query[0], query[WIDTH], query[2 * WIDTH]
                    )
                    slot = find_first_set(to_bitmask(distances == best[lane])) & WIDTH - 1
                    neighbor_indices[output_rows[lane]] = indices[WIDTH * hint + slot]
        else:
            for lane in range(WIDTH):
                offset = k * output_rows[lane]
                for rank in range(k):
                    source = lane + WIDTH * rank * (best[WIDTH * rank + lane] < squared_radius)
                    squared[offset + rank], neighbor_indices[offset + rank] = (
                        best[source],
                        best_indices[source],
                    )
