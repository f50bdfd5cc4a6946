"""The bounding volume hierarchy of all searches: 16 points per leaf and 16 boxes per node."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pointfill.ops.cpu.hilbert import sort_along_curve
from pointfill.ops.cpu.simd import (
    WIDTH,
    get_pointer,
    interval_distance,
    load,
    reduce_max,
    reduce_min,
    squared_length,
    store,
)
from pointfill.ops.cpu.threads import run_parallel
from pointfill.ops.jit import inlined, kernel

LEAF_STRIDE = 3 * WIDTH  # In array elements.
NODE_STRIDE = 6 * WIDTH

_MIN_POINTS_PER_THREAD = 8192


@dataclass(slots=True)
class Tree:
    """The trees of B clouds. Child `c` of node `n` is number `16 n + c` a level down.

    Attributes:
        leaves: (B, L, 3, 16) coordinates. The last leaf is filled by repeating the last point.
        indices: (B, 16 L) each point's index in its cloud.
        boxes: (B, nodes, 6, 16) the minimum and maximum x, y, z of each node's children.
            A missing child's box is inverted, so its distance to any point is infinite.
        levels: Where each level's nodes start in `boxes`, from the leaves' parents to the root.
        size: The padded number of points in a cloud.
        sizes: (B,) the valid points in each cloud. Nothing is written past them.
        ragged: Whether those may differ from `size`.
        finite: (B,) whether a cloud is free of NaN and infinity. Searching it is safe either way.
    """

    leaves: np.ndarray
    indices: np.ndarray
    boxes: np.ndarray
    levels: np.ndarray
    size: int
    sizes: np.ndarray
    ragged: bool
    finite: np.ndarray

    def __getitem__(self, clouds: slice) -> "Tree":
        """The trees of some of the clouds, without a copy."""
        leaves, indices, boxes = self.leaves[clouds], self.indices[clouds], self.boxes[clouds]
        sizes = self.size, self.sizes[clouds], self.ragged
        return Tree(leaves, indices, boxes, self.levels, *sizes, self.finite[clouds])


@lru_cache(256)
def _compute_level_offsets(leaves: int) -> np.ndarray:
    starts, nodes = [0], -(-leaves // WIDTH)
    while nodes > 1:
        starts.append(starts[-1] + nodes)
        nodes = -(-nodes // WIDTH)
    return np.array(starts, np.int64)


def get_lengths(clouds: np.ndarray, lengths: np.ndarray | None) -> np.ndarray:
    return np.array([clouds.shape[1]] * len(clouds), np.int64) if lengths is None else lengths


def build_tree(clouds: np.ndarray, lengths: np.ndarray | None = None) -> Tree:
    """Index C-contiguous (B, N, 3) clouds, or their first `lengths` points. N is at least 1."""
    batch, size, _ = clouds.shape
    leaves = -(-size // WIDTH)
    levels = _compute_level_offsets(leaves)
    tree = Tree(
        np.empty((batch, leaves, 3, WIDTH), clouds.dtype),
        np.empty((batch, leaves * WIDTH), np.int32),
        np.empty((batch, levels.item(-1) + 1, 6, WIDTH), clouds.dtype),
        levels,
        size,
        get_lengths(clouds, lengths),
        lengths is not None,
        np.empty(batch, np.bool_),
    )

    def build_slice(start: int, stop: int) -> None:
        cloud_slice, tree_slice = (
            (clouds, tree) if stop - start == batch else (clouds[start:stop], tree[start:stop])
        )
        sort_along_curve(cloud_slice, tree_slice.sizes, tree_slice.indices, tree_slice.finite)
        _fill_tree(
            cloud_slice,
            tree_slice.sizes,
            tree_slice.leaves,
            tree_slice.indices,
            tree_slice.boxes,
            levels,
        )

    run_parallel(build_slice, batch, _MIN_POINTS_PER_THREAD // size, lengths)
    return tree


@inlined
def measure_point_distances(leaf: Any, x: float, y: float, z: float) -> Any:
    """The squared distances from one position to the sixteen points of a leaf."""
    return squared_length(x - load(leaf, 0), y - load(leaf, 1), z - load(leaf, 2))


@inlined
def measure_box_distances(node: Any, low: tuple[float, ...], high: tuple[float, ...]) -> Any:
    """The squared distances from one box to the sixteen boxes of a node."""
    return squared_length(
        interval_distance(load(node, 0) - high[0], low[0] - load(node, 3)),
        interval_distance(load(node, 1) - high[1], low[1] - load(node, 4)),
        interval_distance(load(node, 2) - high[2], low[2] - load(node, 5)),
    )


@kernel
def _fill_tree(
    clouds: np.ndarray,
    sizes: np.ndarray,
    all_leaves: np.ndarray,
    all_indices: np.ndarray,
    all_boxes: np.ndarray,
    level_starts: np.ndarray,
) -> None:
    levels = get_pointer(level_starts, 0)
    for cloud in range(clouds.shape[0]):
        points, indices = get_pointer(clouds, cloud), get_pointer(all_indices, cloud)
        leaves, boxes = get_pointer(all_leaves, cloud), get_pointer(all_boxes, cloud)
        size = sizes[cloud]
        count = (size + WIDTH - 1) // WIDTH
        for i in range(WIDTH * count):
            if i >= size:
                indices[i] = indices[size - 1]
            point = get_pointer(points, 3 * indices[i])
            lane = get_pointer(leaves, 3 * (i & -WIDTH) + (i & WIDTH - 1))
            lane[0], lane[WIDTH], lane[2 * WIDTH] = point[0], point[1], point[2]

        # A leaf is a node whose minimum and maximum corners are the same three rows.
        children, height = leaves, 3
        for level in range(level_starts.shape[0]):
            nodes = get_pointer(boxes, NODE_STRIDE * levels[level])
            for child in range(count):
                node, slot = get_pointer(nodes, 6 * (child & -WIDTH)), child & WIDTH - 1
                for axis in range(3):
                    if slot == 0:
                        store(node, axis, np.inf)
                        store(node, axis + 3, -np.inf)
                    low = height * child + axis
                    node[WIDTH * axis + slot] = reduce_min(load(children, low))
                    node[WIDTH * (axis + 3) + slot] = reduce_max(load(children, low + height - 3))
            children, count, height = nodes, (count + WIDTH - 1) // WIDTH, 6
