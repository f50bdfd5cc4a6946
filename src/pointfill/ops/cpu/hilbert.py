"""Order points along a Hilbert curve, so that any run of them is compact."""

import numpy as np

from pointfill.ops.cpu.simd import get_pointer, maximum, minimum
from pointfill.ops.jit import kernel

_RADIX = 512  # One digit of a key selects a cell of an 8 x 8 x 8 grid.
_MAX_CELL_POINTS = 24  # A cell with many more points than this is sorted again, within its own box.
_INDEX_MASK = 0xFFFFFFFF


def _build_hilbert_table() -> np.ndarray:
    """From `512 * orientation + cell` to `512 * the orientation inside + curve position`.

    An orientation is a corner of entry and a direction; each of three halvings updates it.
    """
    entries = np.array([0, 0, 0, 3, 3, 6, 6, 5])
    directions = np.array([0, 1, 1, 2, 2, 1, 1, 0])
    from_gray = np.array([0, 1, 3, 2, 7, 6, 4, 5])
    direction, entry, x, y, z = np.indices((3, 8, 8, 8, 8))
    position = 0
    for bit in (2, 1, 0):
        octant = ((x >> bit & 1) << 2 | (y >> bit & 1) << 1 | z >> bit & 1) ^ entry
        rotation = (direction + 1) % 3
        step = from_gray[(octant >> rotation | octant << 3 - rotation) & 7]
        entry = entry ^ (entries[step] << rotation | entries[step] >> 3 - rotation) & 7
        direction = (rotation + directions[step]) % 3
        position = position << 3 | step
    return ((direction * 8 + entry) * _RADIX + position).astype(np.int16).ravel()


_TABLE = _build_hilbert_table()
# A coordinate's three groups of three bits, each moved into its own digit.
_SPREAD_BITS = np.dot([1 << 18, 1 << 9, 1], np.indices((8, 8, 8)).reshape(3, -1)).astype(np.int32)


def sort_along_curve(
    clouds: np.ndarray, sizes: np.ndarray, order: np.ndarray, finite: np.ndarray
) -> None:
    """Write each cloud's indices in the curve's order, and whether all its points are finite.

    Args:
        clouds: (B, N, 3).
        sizes: (B,) the number of valid points in each cloud.
        order: (B, N or more) int32 output.
        finite: (B,) bool output.
    """
    count = clouds.shape[1]
    keys = np.empty((2, count), np.int64)
    histogram = np.empty(3 * _RADIX, np.int32)
    runs = np.empty(2 * (count // _MAX_CELL_POINTS + 1), np.int64)
    _radix_sort(clouds, sizes, order, finite, _TABLE, _SPREAD_BITS, keys, histogram, runs)


@kernel
def _radix_sort(
    clouds: np.ndarray,
    sizes: np.ndarray,
    orders: np.ndarray,
    finite: np.ndarray,
    hilbert: np.ndarray,
    spread_bits: np.ndarray,
    key_buffer: np.ndarray,
    histogram_buffer: np.ndarray,
    run_buffer: np.ndarray,
) -> None:
    table, spread = get_pointer(hilbert, 0), get_pointer(spread_bits, 0)
    histogram, runs = get_pointer(histogram_buffer, 0), get_pointer(run_buffer, 0)
    for cloud in range(clouds.shape[0]):
        points, order = get_pointer(clouds, cloud), get_pointer(orders, cloud)
        for i in range(sizes[cloud]):
            order[i] = i
        finite[cloud] = True
        runs[0], runs[1], stack_size = 0, sizes[cloud], 2 * (sizes[cloud] > 0)
        while stack_size:
            stack_size -= 2
            start, count = runs[stack_size], runs[stack_size + 1]
            indices = get_pointer(order, start)

            point = get_pointer(points, 3 * indices[0])
            x0 = x1 = point[0]
            y0 = y1 = point[1]
            z0 = z1 = point[2]
            nan_flag = x0 - x0
            for i in range(count):
                point = get_pointer(points, 3 * indices[i])
                x, y, z = point[0], point[1], point[2]
                x0, x1 = minimum(x, x0), maximum(x, x1)
                y0, y1 = minimum(y, y0), maximum(y, y1)
                z0, z1 = minimum(z, z0), maximum(z, z1)
                total = x + y + z
                nan_flag += total - total
            if nan_flag != 0:
                finite[cloud] = False
                break
            side = maximum(maximum(x1 - x0, y1 - y0), z1 - z0)
            digits = 1 + (count > 256) + (count > 32768)
            scale = ((1 << 3 * digits) - 0.01) / side
            if not 0 < scale < np.inf:
                continue

            # A key holds the curve position above the index, and is radix-sorted.
            keys, sorted_keys = get_pointer(key_buffer, 0), get_pointer(key_buffer, 1)
            for i in range(digits * _RADIX):
                histogram[i] = 0
            for i in range(count):
                point = get_pointer(points, 3 * indices[i])
                cell = (
                    spread[np.int64((point[0] - x0) * scale)] << 6
                    | spread[np.int64((point[1] - y0) * scale)] << 3
                    | spread[np.int64((point[2] - z0) * scale)]
                )
                key = step = 0
                for digit in range(2, -1, -1):
                    if digit < digits:
                        step = table[step & -_RADIX | cell >> 9 * digit & 511]
                        histogram[digit * _RADIX + (step & 511)] += 1
                        key = key << 9 | step & 511
                keys[i] = key << 32 | indices[i]
            for digit in range(digits):
                offsets, prefix_sum = get_pointer(histogram, digit * _RADIX), 0
                for i in range(_RADIX):
                    offsets[i], prefix_sum = prefix_sum, prefix_sum + offsets[i]
                for i in range(count):
                    key = keys[i]
                    position = get_pointer(offsets, key >> 32 + 9 * digit & 511)
                    sorted_keys[position[0]] = key
                    position[0] += 1
                keys, sorted_keys = sorted_keys, keys

            for i in range(count):
                indices[i] = keys[i] & _INDEX_MASK
            stop = 0
            for i in range(0, count - _MAX_CELL_POINTS, _MAX_CELL_POINTS // 4):
                cell = keys[i] >> 32
                if i >= stop and keys[i + _MAX_CELL_POINTS] >> 32 == cell:
                    first = stop = i
                    while first and keys[first - 1] >> 32 == cell:
                        first -= 1
                    while stop < count and keys[stop] >> 32 == cell:
                        stop += 1
                    runs[stack_size], runs[stack_size + 1] = start + first, stop - first
                    stack_size += 2
