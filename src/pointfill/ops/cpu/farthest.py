"""Exact farthest-point sampling that updates only the leaves that a new sample can affect."""

import numpy as np

from pointfill.ops.cpu.simd import (
    WIDTH,
    allocate_stack,
    find_first_set,
    get_pointer,
    load,
    mask_lane,
    minimum,
    reduce_max,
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
from pointfill.ops.jit import kernel

_MIN_SAMPLES_PER_THREAD = 1024
_SELECTED = -1.0  # The distance stored for a selected point or a padding lane.


def sample_farthest(tree: Tree, count: int, starts: np.ndarray | None = None) -> np.ndarray:
    """A cloud that is not finite gives its first points."""
    samples = np.where(np.arange(count) < tree.sizes[:, None], np.arange(count), -1)

    def sample_clouds(start: int, stop: int) -> None:
        for cloud in range(start, stop):
            if not (tree.finite[cloud] and (size := tree.sizes[cloud])):
                continue
            leaves, indices, boxes = tree.leaves[cloud], tree.indices[cloud], tree.boxes[cloud]
            min_distances = np.full(len(indices), _SELECTED, leaves.dtype)
            min_distances[:size] = np.inf
            node_maxima = np.where(boxes[:, 0] < np.inf, np.inf, _SELECTED).astype(leaves.dtype)
            first = int((indices[:size] == (0 if starts is None else starts[cloud])).argmax())
            _sample_cloud(
                leaves,
                indices,
                boxes,
                tree.levels,
                min_distances,
                node_maxima,
                first,
                samples[cloud, :size],
            )

    run_parallel(sample_clouds, len(samples), _MIN_SAMPLES_PER_THREAD // max(count, 1))
    return samples


@kernel
def _sample_cloud(
    leaf_array: np.ndarray,
    indices: np.ndarray,
    box_array: np.ndarray,
    level_starts: np.ndarray,
    min_distance_array: np.ndarray,
    node_maximum_array: np.ndarray,
    position: int,
    samples: np.ndarray,
) -> None:
    """Track each point's squared distance to the sample, and the maximum of those in each box."""
    leaves, boxes, levels = (
        get_pointer(leaf_array, 0),
        get_pointer(box_array, 0),
        get_pointer(level_starts, 0),
    )
    min_distances, node_maxima = (
        get_pointer(min_distance_array, 0),
        get_pointer(node_maximum_array, 0),
    )
    top, masks = level_starts.shape[0] - 1, allocate_stack(levels, 1)
    for step in range(samples.shape[0]):
        samples[step] = indices[position]
        min_distances[position] = _SELECTED
        lane = get_pointer(leaves, LEAF_STRIDE * (position >> 4) + (position & WIDTH - 1))
        point = lane[0], lane[WIDTH], lane[2 * WIDTH]

        level, node, entering, pending = top, 0, True, 0
        while True:
            node_index = levels[level] + node
            if entering:
                box_distances = measure_box_distances(
                    get_pointer(boxes, NODE_STRIDE * node_index), point, point
                )
                pending, entering = (
                    to_bitmask(load(node_maxima, node_index) < box_distances) ^ 0xFFFF,
                    False,
                )
            if pending:
                child = WIDTH * node + find_first_set(pending)
                pending &= pending - 1
                if level:
                    masks[level] = pending
                    level, node, entering = level - 1, child, True
                    continue
                distances = measure_point_distances(
                    get_pointer(leaves, LEAF_STRIDE * child), point[0], point[1], point[2]
                )
                child_values = minimum(distances, load(min_distances, child))
                store(min_distances, child, child_values)
            elif level < top:
                child_values, child = load(node_maxima, node_index), node
                level, node = level + 1, node >> 4
                node_index, pending = levels[level] + node, masks[level]
            else:
                break
            store(
                node_maxima,
                node_index,
                where(
                    mask_lane(child & WIDTH - 1),
                    reduce_max(child_values),
                    load(node_maxima, node_index),
                ),
            )

        farthest, position = reduce_max(load(node_maxima, levels[top])), 0
        for level in range(top, -1, -1):
            position = WIDTH * position + find_first_set(
                to_bitmask(load(node_maxima, levels[level] + position) == farthest)
            )
        position = WIDTH * position + find_first_set(
            to_bitmask(load(min_distances, position) == farthest)
        )
