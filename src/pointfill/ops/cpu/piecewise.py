"""CPU inference of a wide folding unit, using the few ReLUs that switch between nearby points.

The unit's first layer reads three coordinates, so each of its ReLUs switches across a plane. While
none switches, the first two layers form one affine map. The kernel visits the cloud in leaves of
sixteen points, updates the affine map at each leaf's center, and corrects each point for the
channels whose state differs. The result equals the dense one within rounding, for any weights.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pointfill.ops.cpu.simd import (
    WIDTH,
    find_first_set,
    get_pointer,
    load,
    maximum,
    multiply_add,
    reduce_sum,
    store,
    to_bitmask,
)
from pointfill.ops.cpu.threads import run_parallel
from pointfill.ops.cpu.tree import LEAF_STRIDE, build_tree
from pointfill.ops.jit import inlined, kernel

MIN_WIDTH = 256
_ZERO = np.float32(0)
_BAND = 4 * WIDTH  # The second layer's outputs that are summed in registers at one time.
_LEAVES_PER_RUN = 64  # The affine map is then rebuilt, to bound the rounding error.


def can_fold_piecewise(points: Tensor, width: int) -> bool:
    """Whether `fold_piecewise`, which has no gradients, supports and speeds up these inputs."""
    is_supported = points.is_cpu and points.dtype == torch.float32 and not torch.is_grad_enabled()
    return is_supported and width >= MIN_WIDTH and not width % _BAND


def fold_piecewise(
    points: Tensor, slopes: Tensor, biases: Tensor, second: nn.Linear, last: nn.Linear
) -> Tensor:
    """`last(relu(second(relu(points @ slopes + bias))))` for each point and each of its biases.

    Args:
        points: (B, N, 3).
        slopes: (3, W).
        biases: (B, R, W), one for each cloud and grid node.

    Returns:
        (B, N, R, 3).
    """
    (batch, count, _), nodes = points.shape, biases.shape[1]
    tree = build_tree(_to_numpy(points))
    first = _to_numpy(torch.cat([slopes.expand(batch, nodes, -1, -1), biases[:, :, None]], 2))
    bands = _to_numpy(second.weight.unflatten(0, (-1, _BAND)).mT)
    layers = first, bands, _to_numpy(second.bias), _to_numpy(last.weight)
    outputs = np.empty((batch, count, nodes, 3), np.float32)

    def fold_slice(start: int, stop: int) -> None:
        _fold_leaves(tree.leaves, tree.indices, *layers, outputs, start, stop)

    run_parallel(fold_slice, batch * nodes * -(-tree.leaves.shape[1] // _LEAVES_PER_RUN))
    return torch.from_numpy(outputs) + last.bias


def _to_numpy(values: Tensor) -> np.ndarray:
    return values.detach().float().contiguous().numpy()


@inlined
def _apply_affine(rows: Any, stride: int, block: int, x: float, y: float, z: float) -> Any:
    """Sixteen outputs of a map whose slopes in x, y and z and whose bias lie `stride` apart."""
    value = multiply_add(load(rows, block), x, load(rows, block + 3 * stride))
    value = multiply_add(load(rows, block + stride), y, value)
    return multiply_add(load(rows, block + 2 * stride), z, value)


@inlined
def _list_switches(first: Any, active: np.ndarray, leaf: Any, channels: Any, weights: Any) -> int:
    """Update `active` at the leaf's center, and list the switched channels with their weights."""
    blocks, count, scale = len(active), 0, np.float32(1 / WIDTH)
    x, y, z = (
        scale * reduce_sum(load(leaf, 0)),
        scale * reduce_sum(load(leaf, 1)),
        scale * reduce_sum(load(leaf, 2)),
    )
    for block in range(blocks):
        is_active = to_bitmask(_apply_affine(first, blocks, block, x, y, z) > _ZERO)
        switched, active[block] = is_active ^ active[block], is_active
        while switched:
            lane = find_first_set(switched)
            channels[count] = channel = WIDTH * block + lane
            sign = np.float32(2 * (is_active >> lane & 1) - 1)
            for row in range(0, 4 * WIDTH * blocks, WIDTH * blocks):
                weights[row + count] = sign * first[row + channel]
            switched, count = switched & switched - 1, count + 1
    return count


@inlined
def _list_corrections(
    first: Any, active: np.ndarray, point: Any, preactivations: Any, channels: Any, weights: Any
) -> int:
    """List the channels that differ from `active` at one of a leaf's points."""
    x, y, z, count = point[0], point[WIDTH], point[2 * WIDTH], 0
    for group in range(0, len(active), 4):
        differing = 0
        for block in range(group, group + 4):
            values = _apply_affine(first, len(active), block, x, y, z)
            store(preactivations, block, values)
            differing |= (to_bitmask(values > _ZERO) ^ active[block]) << WIDTH * (block & 3)
        while differing:
            # In either direction, the ReLU exceeds the affine map by its input's magnitude.
            channels[count] = channel = WIDTH * group + find_first_set(differing)
            weights[count] = abs(preactivations[channel])
            differing, count = differing & differing - 1, count + 1
    return count


@inlined
def _add_rows(sums: Any, band: Any, channels: Any, weights: Any, count: int) -> Any:
    """Four vectors, plus the weighted rows of the listed channels."""
    a, b, c, d = sums
    for i in range(count):
        row, weight = get_pointer(band, _BAND * channels[i]), weights[i]
        a, b = multiply_add(load(row, 0), weight, a), multiply_add(load(row, 1), weight, b)
        c, d = multiply_add(load(row, 2), weight, c), multiply_add(load(row, 3), weight, d)
    return a, b, c, d


@inlined
def _map_point(rows: Any, point: Any) -> Any:
    x, y, z = point[0], point[WIDTH], point[2 * WIDTH]
    a, b = _apply_affine(rows, 4, 0, x, y, z), _apply_affine(rows, 4, 1, x, y, z)
    return a, b, _apply_affine(rows, 4, 2, x, y, z), _apply_affine(rows, 4, 3, x, y, z)


@inlined
def _add_outputs(hidden: Any, last: Any, width: int, sums: Any) -> None:
    """Add one band's contribution to the last layer, lane by lane."""
    a, b = maximum(_ZERO, hidden[0]), maximum(_ZERO, hidden[1])
    c, d = maximum(_ZERO, hidden[2]), maximum(_ZERO, hidden[3])
    for axis in range(3):
        row = get_pointer(last, width * axis)
        value = multiply_add(b, load(row, 1), multiply_add(a, load(row, 0), load(sums, axis)))
        store(sums, axis, multiply_add(d, load(row, 3), multiply_add(c, load(row, 2), value)))


@kernel
def _fold_leaves(
    all_leaves: np.ndarray,
    all_indices: np.ndarray,
    all_first: np.ndarray,
    bands: np.ndarray,
    bias: np.ndarray,
    last: np.ndarray,
    outputs: np.ndarray,
    start: int,
    stop: int,
) -> None:
    leaves, nodes, width = all_leaves.shape[1], all_first.shape[1], all_first.shape[3]
    runs = (leaves + _LEAVES_PER_RUN - 1) // _LEAVES_PER_RUN
    active, maps = np.empty(width // WIDTH, np.int64), np.empty((len(bands), 4, _BAND), np.float32)
    # A list for each of a leaf's points, then the switches.
    channels, counts = np.empty((WIDTH + 1, width), np.int32), np.empty(WIDTH, np.int64)
    weights, preactivations = np.empty((WIDTH + 4, width), np.float32), np.empty(width, np.float32)
    sums = np.empty((WIDTH, 3, WIDTH), np.float32)
    for job in range(start, stop):
        cloud, run, node = job // (runs * nodes), job // nodes % runs, job % nodes
        first, switched = get_pointer(all_first[cloud], node), get_pointer(channels, WIDTH)
        active[:], maps[:, :3], maps[:, 3] = 0, 0, bias.reshape(-1, _BAND)
        for leaf_index in range(_LEAVES_PER_RUN * run, min(_LEAVES_PER_RUN * (run + 1), leaves)):
            leaf = get_pointer(get_pointer(all_leaves, cloud), LEAF_STRIDE * leaf_index)
            switches = _list_switches(first, active, leaf, switched, get_pointer(weights, WIDTH))
            for i in range(WIDTH):
                lists = (
                    get_pointer(preactivations, 0),
                    get_pointer(channels, i),
                    get_pointer(weights, i),
                )
                counts[i] = _list_corrections(first, active, get_pointer(leaf, i), *lists)
            sums[:] = 0
            for part in range(len(bands)):
                band, affine_map = get_pointer(bands, part), get_pointer(maps, part)
                for k in range(4):
                    row, updates = (
                        get_pointer(affine_map, k * _BAND),
                        get_pointer(weights, WIDTH + k),
                    )
                    before = load(row, 0), load(row, 1), load(row, 2), load(row, 3)
                    a, b, c, d = _add_rows(before, band, switched, updates, switches)
                    store(row, 0, a), store(row, 1, b), store(row, 2, c), store(row, 3, d)
                for i in range(WIDTH):
                    corrections = get_pointer(channels, i), get_pointer(weights, i), counts[i]
                    hidden = _add_rows(
                        _map_point(affine_map, get_pointer(leaf, i)), band, *corrections
                    )
                    output_weights = get_pointer(get_pointer(last, 0), _BAND * part)
                    _add_outputs(hidden, output_weights, last.shape[1], get_pointer(sums, i))
            for i in range(WIDTH):
                for axis in range(3):
                    point_index = all_indices[cloud, WIDTH * leaf_index + i]
                    outputs[cloud, point_index, node, axis] = reduce_sum(
                        load(get_pointer(sums, i), axis)
                    )
