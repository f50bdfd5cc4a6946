"""Triton kernels. Clouds are contiguous (B, N, 3), and no matrix of distances is ever stored.

Queries lie along a tile's last axis, which Triton distributes over threads, so each thread reduces
its distances without communication. `counts` and `sizes` are the lengths of the
clouds of queries and of points, or None where all are full.
"""

import triton
import triton.language as tl

_INFINITY = tl.constexpr(float("inf"))
# Triton would compile again for sizes of 1 and for multiples of 16, and gain nothing here.
_kernel = triton.jit(do_not_specialize=["count", "size", "k"])


@triton.jit
def _load_points(cloud: tl.tensor, indices: tl.tensor, valid: tl.tensor) -> tuple:
    start = cloud + 3 * indices
    return (
        tl.load(start, valid, 0.0),
        tl.load(start + 1, valid, 0.0),
        tl.load(start + 2, valid, 0.0),
    )


@triton.jit
def _compute_squared_norm(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    return x * x + y * y + z * z


@triton.jit
def _compute_squared_distance(
    x: tl.tensor, y: tl.tensor, z: tl.tensor, point: tl.tensor
) -> tl.tensor:
    return _compute_squared_norm(x - tl.load(point), y - tl.load(point + 1), z - tl.load(point + 2))


@triton.jit
def _get_program_indices(count: tl.tensor, BLOCK: tl.constexpr) -> tuple:
    """Return this program's cloud and query indices. Only grid axis 0 is large enough for both."""
    blocks = tl.cdiv(count, BLOCK)
    program = tl.program_id(0)
    return (program // blocks).to(tl.int64), program % blocks * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _count_searched_points(
    counts: tl.tensor, sizes: tl.tensor, cloud: tl.tensor, query_indices: tl.tensor, size: tl.tensor
) -> tl.tensor:
    """Return the number of points that this program scans: 0 if all its queries are padding."""
    if sizes is not None:
        size = tl.load(sizes + cloud).to(tl.int32)
    if counts is not None:
        size = tl.where(tl.min(query_indices, 0) < tl.load(counts + cloud), size, 0)
    return size


@_kernel
def find_nearest(
    queries: tl.tensor,
    points: tl.tensor,
    counts: tl.tensor,
    sizes: tl.tensor,
    out_squared: tl.tensor,
    out_indices: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    QUERIES: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    """Finds the run of points that holds each query's nearest, and then the index in that run.

    `POINTS` is at most `size`. The last run overlaps the one before, so that none needs a mask.
    """
    cloud, query_indices = _get_program_indices(count, QUERIES)
    x, y, z = _load_points(queries + 3 * cloud * count, query_indices, query_indices < count)
    points += 3 * cloud * size
    best, best_start = tl.full((QUERIES,), _INFINITY, x.dtype), tl.zeros((QUERIES,), tl.int32)
    length = _count_searched_points(counts, sizes, cloud, query_indices, size)
    for scanned in range(0, length, POINTS):
        start = tl.maximum(tl.minimum(scanned, length - POINTS), 0)
        offsets = tl.arange(0, POINTS)[:, None]
        if sizes is not None:  # A cloud may be shorter than one run.
            offsets = tl.minimum(offsets, length - 1)
        run = points + 3 * start + 3 * offsets
        distances = tl.min(_compute_squared_distance(x[None, :], y[None, :], z[None, :], run), 0)
        best_start = tl.where(distances < best, start, best_start)
        best = tl.minimum(distances, best)
    best, best_indices = tl.full((QUERIES,), _INFINITY, x.dtype), best_start
    for offset in range(POINTS):
        indices = tl.minimum(best_start + offset, tl.maximum(length - 1, 0))
        distances = _compute_squared_distance(x, y, z, points + 3 * indices)
        best_indices = tl.where(distances < best, indices, best_indices)
        best = tl.minimum(distances, best)
    tl.store(out_squared + cloud * count + query_indices, best, query_indices < count)
    tl.store(out_indices + cloud * count + query_indices, best_indices, query_indices < count)


@_kernel
def find_k_nearest(
    queries: tl.tensor,
    points: tl.tensor,
    counts: tl.tensor,
    sizes: tl.tensor,
    out_squared: tl.tensor,
    out_indices: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    k: tl.tensor,
    squared_radius: tl.tensor,
    QUERIES: tl.constexpr,
    POINTS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """The k nearest, unsorted. Beyond `squared_radius`, only the nearest is guaranteed.

    The outputs are (B, k, N), since Triton lays a tile out over threads as it will be stored.
    """
    cloud, query_indices = _get_program_indices(count, QUERIES)
    x, y, z = _load_points(queries + 3 * cloud * count, query_indices, query_indices < count)
    slots, offsets = tl.arange(0, SLOTS)[:, None], tl.arange(0, POINTS)[:, None]
    points += 3 * cloud * size
    # Slots past k hold a negative distance, and so are never the worst.
    best = tl.where(slots < k, tl.full((SLOTS, QUERIES), _INFINITY, x.dtype), -1.0)
    best_indices = tl.zeros((SLOTS, QUERIES), tl.int32)
    radius = tl.load(squared_radius)
    closest = tl.full((QUERIES,), _INFINITY, x.dtype)
    bound = tl.where(query_indices < count, closest, -1.0)
    length = _count_searched_points(counts, sizes, cloud, query_indices, size)
    for start in range(0, length, POINTS):
        run = points + 3 * tl.minimum(start + offsets, length - 1)
        distances = _compute_squared_distance(x[None, :], y[None, :], z[None, :], run)
        distances = tl.where(
            (distances < bound[None, :]) & (start + offsets < length), distances, _INFINITY
        )
        candidate = tl.min(distances, 0)
        while tl.max((candidate < bound).to(tl.int32), 0) > 0:
            offset = tl.min(tl.where(distances == candidate[None, :], offsets, POINTS), 0)
            worst = tl.min(tl.where(best == tl.max(best, 0)[None, :], slots, SLOTS), 0)
            replaced = (candidate < bound)[None, :] & (slots == worst[None, :])
            best = tl.where(replaced, candidate[None, :], best)
            best_indices = tl.where(replaced, (start + offset)[None, :], best_indices)
            closest = tl.minimum(closest, candidate)
            bound = tl.minimum(bound, tl.minimum(tl.max(best, 0), tl.maximum(closest, radius)))
            distances = tl.where(offsets == offset[None, :], _INFINITY, distances)
            candidate = tl.min(distances, 0)
    outputs = (cloud * k + slots) * count + query_indices[None, :]
    valid = (query_indices < count)[None, :] & (slots < k)
    tl.store(out_squared + outputs, best, valid)
    tl.store(out_indices + outputs, best_indices, valid)


@_kernel
def find_first_within(
    queries: tl.tensor,
    points: tl.tensor,
    counts: tl.tensor,
    sizes: tl.tensor,
    out_squared: tl.tensor,
    out_indices: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    k: tl.tensor,
    squared_radius: tl.tensor,
    QUERIES: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    """Append each point within `squared_radius` to its query's row, until all rows have `k`."""
    cloud, query_indices = _get_program_indices(count, QUERIES)
    valid = query_indices < count
    if counts is not None:
        valid = query_indices < tl.load(counts + cloud)
    x, y, z = _load_points(queries + 3 * cloud * count, query_indices, valid)
    points += 3 * cloud * size
    length, radius = (
        _count_searched_points(counts, sizes, cloud, query_indices, size),
        tl.load(squared_radius),
    )
    outputs = (cloud * count + query_indices)[None, :] * k
    found, start = tl.where(valid, 0, k), tl.zeros((), tl.int32)
    while (start < length) & (tl.min(found, 0) < k):
        offsets = start + tl.arange(0, POINTS)[:, None]
        run = points + 3 * tl.minimum(offsets, length - 1)
        distances = _compute_squared_distance(x[None, :], y[None, :], z[None, :], run)
        inside = (distances < radius) & (offsets < length)
        slots = found[None, :] + tl.cumsum(inside.to(tl.int32), 0) - 1
        tl.store(out_squared + outputs + slots, distances, inside & (slots < k))
        tl.store(out_indices + outputs + slots, offsets, inside & (slots < k))
        found += tl.sum(inside.to(tl.int32), 0)
        start += POINTS


@_kernel
def compute_distance_gradients(
    queries: tl.tensor,
    points: tl.tensor,
    indices: tl.tensor,
    weights: tl.tensor,
    query_gradients: tl.tensor,
    point_gradients: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    k: tl.tensor,
    QUERIES: tl.constexpr,
) -> None:
    cloud, query_indices = _get_program_indices(count, QUERIES)
    axes = tl.arange(0, 4)[None, :]
    query = (cloud * count + query_indices)[:, None]
    valid = (query_indices < count)[:, None]
    used = valid & (axes < 3)
    coordinates = tl.load(queries + 3 * query + axes, used, 0.0)
    total = tl.zeros((QUERIES, 4), coordinates.dtype)
    for rank in range(k):
        index = tl.load(indices + query * k + rank, valid, -1)
        point, paired = 3 * (cloud * size + index) + axes, used & (index >= 0)
        weight = tl.load(weights + query * k + rank, valid, 0.0)
        gradient = tl.where(
            paired, 2 * weight * (coordinates - tl.load(points + point, paired, 0.0)), 0.0
        )
        tl.atomic_add(point_gradients + point, -gradient, paired, sem="relaxed")
        total += gradient
    tl.store(query_gradients + 3 * query + axes, total, used)


@_kernel
def sample_farthest(
    points: tl.tensor,
    starts: tl.tensor,
    min_distances: tl.tensor,
    out_indices: tl.tensor,
    size: tl.tensor,
    count: tl.tensor,
    POINTS: tl.constexpr,
) -> None:
    """Sample one cloud per program. `min_distances` starts infinite, and is -1 once selected."""
    cloud = tl.program_id(0).to(tl.int64)
    points, min_distances = points + 3 * cloud * size, min_distances + cloud * size
    last = tl.zeros((), tl.int32)
    if starts is not None:
        last = tl.load(starts + cloud).to(tl.int32)
    for step in range(count):
        tl.store(out_indices + cloud * count + step, last)
        x, y, z = _load_points(points, last, last < size)
        farthest, farthest_indices = (
            tl.full((POINTS,), -1.0, x.dtype),
            tl.zeros((POINTS,), tl.int32),
        )
        for start in range(0, size, POINTS):
            indices = start + tl.arange(0, POINTS)
            px, py, pz = _load_points(points, indices, indices < size)
            distances, min_distance = (
                _compute_squared_norm(x - px, y - py, z - pz),
                tl.load(min_distances + indices, indices < size, -1.0),
            )
            min_distance = tl.where(
                indices == last, -1.0, tl.where(distances < min_distance, distances, min_distance)
            )
            tl.store(min_distances + indices, min_distance, indices < size)
            farthest_indices = tl.where(min_distance > farthest, indices, farthest_indices)
            farthest = tl.maximum(min_distance, farthest)
        last = tl.min(tl.where(farthest == tl.max(farthest, 0), farthest_indices, size - 1), 0)
        tl.debug_barrier()


@_kernel
def run_bidding_round(
    sources: tl.tensor,
    targets: tl.tensor,
    all_prices: tl.tensor,
    steps: tl.tensor,
    out_assignment: tl.tensor,
    size: tl.tensor,
    POINTS: tl.constexpr,
) -> None:
    """Run one auction round for one pair per program, with all targets in registers."""
    cloud = tl.program_id(0).to(tl.int64)
    indices = tl.arange(0, POINTS)
    px, py, pz = _load_points(targets + 3 * cloud * size, indices, indices < size)
    prices = tl.load(all_prices + cloud * size + indices, indices < size, _INFINITY)
    step = tl.load(steps + cloud)
    assignment = tl.full((POINTS,), -1, tl.int32)
    for source_index in range(size):
        bidder = source_index + tl.zeros((), tl.int32)
        while bidder >= 0:
            x, y, z = _load_points(sources + 3 * cloud * size, bidder, bidder < size)
            costs = tl.sqrt(_compute_squared_norm(x - px, y - py, z - pz)) + prices
            best, index = tl.min(costs, 0, return_indices=True)
            is_preferred = indices == index
            second = tl.min(tl.where(is_preferred, _INFINITY, costs), 0)
            prices = tl.where(is_preferred, prices + (second - best + step), prices)
            outbid = tl.max(tl.where(is_preferred, assignment, -1), 0)
            assignment = tl.where(is_preferred, bidder, assignment)
            bidder = outbid
    tl.store(all_prices + cloud * size + indices, prices, indices < size)
    tl.store(out_assignment + cloud * size + indices, assignment, indices < size)
