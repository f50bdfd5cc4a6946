"""A Gauss-Seidel auction in which each bidder visits only leaves that may hold its best two."""

from typing import Any

import numpy as np

from pointfill.ops.auction import run_auction
from pointfill.ops.cpu.simd import (
    WIDTH,
    broadcast,
    find_first_set,
    get_pointer,
    load,
    mask_lane,
    maximum,
    minimum,
    reduce_min,
    reduce_or,
    sqrt,
    store,
    to_bitmask,
    where,
)
from pointfill.ops.cpu.threads import run_parallel
from pointfill.ops.cpu.tree import (
    LEAF_STRIDE,
    NODE_STRIDE,
    Tree,
    build_tree,
    measure_box_distances,
    measure_point_distances,
)
from pointfill.ops.jit import inlined, kernel


def match(sources: np.ndarray, targets: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the index of a distinct point of `targets` for each of the (B, N, 3) `sources`."""
    order, tree = build_tree(sources).indices, build_tree(targets)
    count = tree.size
    matches = np.tile(np.arange(count), (len(targets), 1))

    def solve_pairs(start: int, stop: int) -> None:
        for pair in range(start, stop):
            source_indices, indices = order[pair, :count], tree.indices[pair, :count]
            assignment = _solve_assignment(
                sources[pair, source_indices],
                targets[pair, indices],
                tree[pair : pair + 1],
                tolerance,
            )
            if assignment is not None:
                matches[pair, source_indices[assignment]] = indices

    run_parallel(solve_pairs, len(targets))
    return matches


def _solve_assignment(
    sources: np.ndarray, targets: np.ndarray, tree: Tree, tolerance: float
) -> np.ndarray | None:
    """Return each target's source, both in tree order, or None if all assignments are equal."""
    count = len(targets)
    with np.errstate(all="ignore"):
        diameter = np.linalg.norm(np.ptp(np.concatenate([sources, targets]), axis=0))
    if count == 1 or not 0 < diameter < np.inf:
        return None
    # Padding lanes have an infinite price.
    prices = np.full((-(-count // WIDTH**2), WIDTH, WIDTH), np.inf, targets.dtype)
    prices.flat[:count] = 0
    assignment, best_leaves = np.empty(count, np.int64), np.arange(count) // WIDTH

    def run_round(step: Any) -> Any:
        prices[:] -= prices.min()
        assignment[:] = -1
        target_arrays = tree.leaves[0], tree.boxes[0], prices, prices.min(-1)
        _run_bidding_round(sources, *target_arrays, float(step), assignment, best_leaves)
        return np.linalg.norm(sources[assignment] - targets, axis=1).mean()

    run_auction(run_round, diameter, np.finfo(targets.dtype).eps, tolerance)
    return assignment


@inlined
def _find_second_min(first: Any, second: Any) -> float:
    return reduce_min(
        where(mask_lane(find_first_set(to_bitmask(first == reduce_min(first)))), second, first)
    )


@kernel
def _run_bidding_round(
    sources: np.ndarray,
    leaf_array: np.ndarray,
    box_array: np.ndarray,
    price_array: np.ndarray,
    min_price_array: np.ndarray,
    step: float,
    assignment: np.ndarray,
    best_leaves: np.ndarray,
) -> None:
    """Add one bidder at a time. An outbid source bids again immediately."""
    leaves, boxes = get_pointer(leaf_array, 0), get_pointer(box_array, 0)
    prices, min_prices = get_pointer(price_array, 0), get_pointer(min_price_array, 0)
    nodes = min_price_array.shape[0]
    for source_index in range(sources.shape[0]):
        bidder = source_index
        while bidder >= 0:
            point = get_pointer(sources, bidder)
            x, y, z = point[0], point[1], point[2]
            # Each lane keeps its two lowest costs, and the leaf of the lowest.
            previous_leaf = best_leaves[bidder]
            first = sqrt(
                measure_point_distances(get_pointer(leaves, LEAF_STRIDE * previous_leaf), x, y, z)
            ) + load(prices, previous_leaf)
            second, first_leaves = first + np.inf, broadcast(np.int32(previous_leaf))
            for offset in range(previous_leaf >> 4, nodes + (previous_leaf >> 4)):
                node = offset - nodes * (offset >= nodes)
                box_distances = measure_box_distances(
                    get_pointer(boxes, NODE_STRIDE * node), (x, y, z), (x, y, z)
                )
                pending = to_bitmask(
                    sqrt(box_distances) + load(min_prices, node) < _find_second_min(first, second)
                )
                pending &= ~((node == previous_leaf >> 4) << (previous_leaf & WIDTH - 1))
                while pending:
                    leaf = WIDTH * node + find_first_set(pending)
                    pending &= pending - 1
                    cost = sqrt(
                        measure_point_distances(get_pointer(leaves, LEAF_STRIDE * leaf), x, y, z)
                    )
                    cost = cost + load(prices, leaf)
                    first_leaves = where(cost < first, leaf, first_leaves)
                    first, second = minimum(cost, first), minimum(maximum(cost, first), second)
            best = reduce_min(first)
            lane = find_first_set(to_bitmask(first == best))
            leaf = reduce_or(where(mask_lane(lane), first_leaves, 0))
            raised = load(prices, leaf) + (_find_second_min(first, second) - best + step)
            raised = where(mask_lane(lane), raised, load(prices, leaf))
            store(prices, leaf, raised)
            min_prices[leaf], best_leaves[bidder] = reduce_min(raised), leaf
            assignment[WIDTH * leaf + lane], bidder = bidder, assignment[WIDTH * leaf + lane]
