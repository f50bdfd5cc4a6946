"""Exact neighbor searches. Distances between tensors carry gradients.

Each also takes a list of clouds, or a `Padded` batch, and then pads its results.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np

from pointfill.errors import PointfillError
from pointfill.ops import cpu
from pointfill.ops.cpu.brute_force import find_nearest_brute_force
from pointfill.ops.cpu.threads import get_thread_count, is_balanced, run_parallel
from pointfill.ops.cpu.tree import get_lengths
from pointfill.ops.inputs import Inputs, wrap_operator
from pointfill.ops.padded import Array, get_namespace

Found = tuple[Array, Array]

_CHUNK_POINTS, _MIN_POINTS_PER_THREAD = 1 << 18, 4096


def _to_output(
    inputs: Inputs, result: Found, queries: Array, points: Array, norm: int = 2
) -> Found:
    if inputs.device is None:
        return result if inputs.batched else (result[0][0], result[1][0])
    squared, indices = map(inputs.from_backend, result)
    if inputs.requires_grad:
        from pointfill.ops.autograd import NeighborDistances

        squared = NeighborDistances.apply(queries, points, (squared, indices), norm)
    return inputs.to_output(squared), inputs.to_output(indices)


def _build_empty_result(inputs: Inputs, k: int) -> Found | None:
    """Return an all-padding result if there are no queries, no points or `k` is 0; else None."""
    queries, points = inputs.clouds
    if k and queries.shape[1] and 0 not in points.shape:
        return None
    xp = get_namespace(queries)
    zeros = xp.zeros((*queries.shape[:2], k), dtype=queries.dtype, device=queries.device)
    return zeros, xp.full_like(zeros, -1, dtype=xp.int64)


def _search_brute_force(inputs: Inputs, queries: Array, points: Array) -> Found | None:
    is_unpadded_cpu = inputs.backend is cpu and inputs.lengths[0] is inputs.lengths[1] is None
    return (
        find_nearest_brute_force(queries, points)
        if is_unpadded_cpu and points.shape[2] == 3
        else None
    )


def _check_neighbor_count(k: int, inputs: Inputs, max_count: float) -> int:
    """Validate `k`. Padded batches accept any count, since they pad their results."""
    size = inputs.clouds[1].shape[1]
    if not (k >= 0 if inputs.padded else size and 1 <= k <= max_count):
        raise PointfillError(f"k is out of range: cannot find {k} neighbors among {size} points")
    return operator.index(k)


def _cast_to_input_dtype(inputs: Inputs, value: float) -> np.floating:
    return (np.float32 if inputs.clouds[1].itemsize == 4 else np.float64)(value)


def _search_neighbors(
    inputs: Inputs, k: int, squared_radius: float = np.inf, norm: int = 2
) -> Found:
    if k == 1 and norm == 2 and (result := _search_brute_force(inputs, *inputs.clouds)):
        return result
    if result := _build_empty_result(inputs, k):
        return result
    if norm == 1 or inputs.clouds[1].shape[2] > 3:
        return inputs.backend.search_exhaustively(*inputs.to_padded(), k, norm)
    return inputs.backend.search(*inputs.build_indexes(), k, squared_radius)


def _search_both_directions(inputs: Inputs, with_indices: bool) -> tuple[Found, Found]:
    """Find the nearest points from the first batch to the second, and in reverse."""
    forward = _search_brute_force(inputs, *inputs.clouds)
    if forward and (backward := _search_brute_force(inputs, *inputs.clouds[::-1])):
        return forward, backward

    def search(batch_slice: slice = slice(None)) -> tuple[Found, Found]:
        a, b = inputs.build_indexes(batch_slice)
        search_one_direction = partial(inputs.backend.search, with_indices=with_indices)
        return search_one_direction(a, b), search_one_direction(b, a)

    batch, threads = len(inputs.clouds[0]), get_thread_count()
    if inputs.backend is not cpu or not batch >= threads > 1:
        return search()
    # Splitting by pair needs one synchronization in place of four, and keeps the trees in cache.
    costs = sum(map(get_lengths, inputs.clouds, inputs.lengths), np.ones(batch, np.int64))
    if not is_balanced(costs):
        return search()
    forward, backward = (
        (
            np.empty((*clouds.shape[:2], 1), clouds.dtype),
            np.empty((*clouds.shape[:2], int(with_indices)), np.int64),
        )
        for clouds in inputs.clouds
    )

    def search_slice(start: int, stop: int) -> None:
        for output, part in zip(
            (*forward, *backward), chain(*search(slice(start, stop))), strict=True
        ):
            output[start:stop] = part

    min_chunk_size = -(-_MIN_POINTS_PER_THREAD // int(costs.mean()))
    run_parallel(
        search_slice,
        batch,
        max(int(costs.sum() / costs.max()) // (2 * threads), min_chunk_size),
        costs,
    )
    return forward, backward


def _squeeze_neighbor_axis(result: Found) -> Found:
    return result[0].squeeze(-1), result[1].squeeze(-1)


@wrap_operator
def k_nearest(queries: Array, points: Array, k: int, norm: int = 2) -> Found:
    """Each query's squared distances to its k nearest points, ascending, and their indices.

    Args:
        queries: (N, 3) or (B, N, 3).
        points: (M, 3) or (B, M, 3), where M is at least k.
        norm: 1 gives Manhattan distances instead, by brute force.

    Returns:
        Squared distances and int64 indices, each (N, k) or (B, N, k).
    """
    if norm not in (1, 2):
        raise PointfillError(f"norm must be 1 or 2, got {norm}")
    inputs = Inputs(queries, points, ragged=True)
    (queries, points), k = (
        inputs.originals,
        _check_neighbor_count(k, inputs, max_count=inputs.clouds[1].shape[1]),
    )
    return _to_output(inputs, _search_neighbors(inputs, k, norm=norm), queries, points, norm)


def nearest(queries: Array, points: Array) -> Found:
    """Each query's squared distance to its nearest point, and that point's index: (N) or (B, N)."""
    return _squeeze_neighbor_axis(k_nearest(queries, points, 1))


@wrap_operator
def nearest_both_ways(a: Array, b: Array) -> tuple[Found, Found]:
    """`nearest(a, b)` and `nearest(b, a)`, indexing each cloud once."""
    inputs = Inputs(a, b, ragged=True)
    (a, b), (forward, backward) = (
        inputs.originals,
        _search_both_directions(inputs, with_indices=True),
    )
    return _squeeze_neighbor_axis(_to_output(inputs, forward, a, b)), _squeeze_neighbor_axis(
        _to_output(inputs, backward, b, a)
    )


@wrap_operator
def squared_both_ways(a: Array, b: Array) -> tuple[Array, Array]:
    """The squared distances of `nearest_both_ways` only, which is faster without gradients."""
    inputs = Inputs(a, b, ragged=True)
    (a, b), (forward, backward) = (
        inputs.originals,
        _search_both_directions(inputs, with_indices=inputs.requires_grad),
    )
    return _to_output(inputs, forward, a, b)[0].squeeze(-1), _to_output(inputs, backward, b, a)[
        0
    ].squeeze(-1)


@wrap_operator
def ball_query(queries: Array, points: Array, radius: float, k: int) -> Array:
    """The indices of the k nearest points within the radius, nearest first: (N, k) or (B, N, k).

    Unused slots repeat the nearest point, even if it is outside the radius. Unlike
    PointNet++'s first k, the result does not depend on the order of the points.
    """
    if not radius >= 0:
        raise PointfillError(f"radius must not be negative, got {radius}")
    inputs = Inputs(queries, points, ragged=True)
    squared_radius = float(np.nextafter(_cast_to_input_dtype(inputs, float(radius) ** 2), np.inf))
    _, indices = _search_neighbors(
        inputs, _check_neighbor_count(k, inputs, max_count=np.inf), squared_radius
    )
    if inputs.padded or k > inputs.clouds[1].shape[1]:
        indices = get_namespace(indices).where(indices < 0, indices[..., :1], indices)
    return inputs.to_output(indices)


@wrap_operator
def first_within(queries: Array, points: Array, radius: float, k: int) -> Found:
    """PointNet++'s ball query: the first k points, in index order, that are nearer than `radius`.

    Returns:
        Squared distances and indices, each (N, k) or (B, N, k), padded with 0 and -1.
    """
    if (k := operator.index(k)) < 0:
        raise PointfillError(f"k must not be negative, got {k}")
    inputs = Inputs(queries, points, ragged=True)
    # Rounded like the coordinates, so that a point exactly `radius` along an axis is excluded.
    squared_radius = float(_cast_to_input_dtype(inputs, radius) ** 2)
    result = _build_empty_result(inputs, k) or inputs.backend.find_first_within(
        *inputs.to_padded(), k, squared_radius
    )
    return _to_output(inputs, result, *inputs.originals)


@wrap_operator
def nearest_all_pairs(a: Array, b: Array, reduce: Callable[[Array, Array], Array]) -> Array:
    """One number for each pair of clouds from two sets, indexing each cloud once. No gradients.

    Args:
        a: (S, N, 3).
        b: (T, M, 3).
        reduce: Maps the (C, N) and (C, M) squared distances of C pairs to (C,) values.

    Returns:
        (S, T).
    """
    inputs = Inputs(a, b, paired=False, ragged=True)
    (a, b), (a_index, b_index) = inputs.clouds, inputs.build_indexes()
    search = partial(inputs.backend.search, with_indices=False)
    step = 1 if inputs.padded else max(_CHUNK_POINTS // max(a.shape[1], b.shape[1]), 1)
    counts, sizes = (
        [clouds.shape[1]] * len(clouds) if lengths is None else lengths.tolist()
        for clouds, lengths in zip(inputs.clouds, inputs.lengths, strict=True)
    )
    matrix = get_namespace(a).empty((len(a), len(b)), dtype=a.dtype, device=a.device)
    for start in range(0, len(b), step):
        b_chunk = b_index[start : start + step]
        for row in range(len(a)):
            a_row = a_index[row : row + 1]
            forward = search(a_row, b_chunk)[0][:, : counts[row], 0]
            backward = search(b_chunk, a_row)[0][:, : sizes[start], 0]
            matrix[row, start : start + step] = reduce(forward, backward)
    return inputs.from_backend(matrix)
