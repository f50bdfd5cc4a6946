"""Features of three planes and a volume at many query points, in one pass and without gradients."""

from typing import Any

import numpy as np

from pointfill.ops.cpu.simd import WIDTH, get_pointer, load, multiply_add, store
from pointfill.ops.cpu.threads import run_parallel
from pointfill.ops.jit import clamp, inlined, kernel

_MIN_QUERIES_PER_THREAD = 8192


def can_sample(planes: Any, volume: Any) -> bool:
    """Whether the channel count is a multiple of `WIDTH`, and every cell has a neighbor."""
    width = planes.shape[-1]
    return (
        volume.shape[-1] == width
        and not width % WIDTH
        and min(planes.shape[-2], volume.shape[-2]) > 1
    )


def sample_triplane(planes: np.ndarray, volume: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """(Q, 4C): each plane's bilinear features, and then the volume's trilinear ones.

    Args:
        planes: (3, S, S, C) such that `can_sample` holds. Plane `p` has its rows along axis
            `p + 1`, and its columns along axis `p + 2`.
        volume: (V, V, V, C).
        queries: (Q, 3) from -1 to 1. Past the outer cells' centers, the features stay the same.
    """
    arrays = [np.ascontiguousarray(array, np.float32) for array in (planes, volume, queries)]
    features = np.empty((len(queries), 4 * planes.shape[3]), np.float32)
    run_parallel(
        lambda *span: _sample_features(*arrays, features, *span),
        len(queries),
        _MIN_QUERIES_PER_THREAD,
    )
    return features


@inlined
def _locate_cell(query: float, side: int) -> tuple[Any, Any]:
    """Return the cell whose center precedes a coordinate, and the interpolation weight."""
    offset = (query + np.float32(1)) * np.float32(side / 2) - np.float32(0.5)
    offset = clamp(offset, np.float32(0), np.float32(side - 1.001))
    return np.int64(offset), offset - np.float32(np.int64(offset))


@inlined
def _lerp(a: Any, b: Any, fraction: float) -> Any:
    return multiply_add(b - a, fraction, a)


@inlined
def _interpolate_bilinear(
    cells: Any, offset: int, down: int, across: int, u: float, v: float
) -> Any:
    upper = _lerp(load(cells, offset), load(cells, offset + across), v)
    return _lerp(
        upper, _lerp(load(cells, offset + down), load(cells, offset + down + across), v), u
    )


@kernel
def _sample_features(
    planes: np.ndarray,
    volume: np.ndarray,
    queries: np.ndarray,
    features: np.ndarray,
    start: int,
    stop: int,
) -> None:
    side, depth, blocks = planes.shape[1], volume.shape[0], planes.shape[3] // WIDTH
    for i in range(start, stop):
        query, out = get_pointer(queries, i), get_pointer(features, i)
        for plane in range(3):
            row, u = _locate_cell(query[(plane + 1) % 3], side)
            column, v = _locate_cell(query[(plane + 2) % 3], side)
            cells, first = get_pointer(planes, plane), blocks * (side * row + column)
            for block in range(blocks):
                blend = _interpolate_bilinear(cells, first + block, blocks * side, blocks, u, v)
                store(out, blocks * plane + block, blend)
        x, w = _locate_cell(query[0], depth)
        y, u = _locate_cell(query[1], depth)
        z, v = _locate_cell(query[2], depth)
        for block in range(blocks):
            offset = blocks * (depth * y + z) + block
            near = _interpolate_bilinear(
                get_pointer(volume, x), offset, blocks * depth, blocks, u, v
            )
            far = _interpolate_bilinear(
                get_pointer(volume, x + 1), offset, blocks * depth, blocks, u, v
            )
            store(out, 3 * blocks + block, _lerp(near, far, w))
