"""The operators in plain PyTorch, for any device, in chunks of bounded memory.

This module defines the backend interface: `build_index`, `search`, `search_exhaustively`,
`find_first_within`, `compute_distance_gradients`, `sample_farthest` and `match`. Clouds are
contiguous batches of one floating dtype. A result without a query or a point has distance 0 and
index -1.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from pointfill.ops.auction import run_auction
from pointfill.ops.padded import Padded

_CHUNK_PAIRS = 1 << 24

BiddingRound = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def build_index(clouds: Tensor, lengths: Tensor | None = None) -> Padded:
    """Return the input of `search` and `sample_farthest`, which can be sliced by cloud."""
    if lengths is not None:
        clouds = clouds.where(build_length_mask(lengths, clouds.shape[1])[..., None], 0)
    return Padded(clouds, lengths)


def build_length_mask(lengths: Tensor, count: int) -> Tensor:
    """Return the (B, count) mask of the indices below each length."""
    return torch.arange(count, device=lengths.device) < lengths[:, None]


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """The (B, ..., D) values at (B, ...) indices."""
    width = values.shape[2]
    flat = indices.flatten(1)[..., None].expand(-1, -1, width)
    return values.gather(1, flat).view(*indices.shape, width)


def _iterate_distances(queries: Tensor, cloud: Padded, norm: int = 2) -> Iterator[Tensor]:
    """Yield the distance matrix in chunks of queries. `cdist` is inaccurate for near pairs."""
    points, (_, size, width) = cloud.points, cloud.points.shape
    for chunk in queries.split(max(_CHUNK_PAIRS // max(len(queries), len(points)) // size, 1), 1):
        differences = (chunk[:, :, None, axis] - points[:, None, :, axis] for axis in range(width))
        total = next(differences).square_() if norm == 2 else next(differences).abs_()
        for difference in differences:
            total = (
                total.addcmul_(difference, difference)
                if norm == 2
                else total.add_(difference.abs_())
            )
        if cloud.lengths is not None:
            total.masked_fill_(~build_length_mask(cloud.lengths, size)[:, None], torch.inf)
        yield total


def _concatenate_chunks(chunks: Iterable[Sequence[Tensor]]) -> tuple[Tensor, Tensor]:
    distances, indices = (torch.cat(chunk, 1) for chunk in zip(*chunks, strict=True))
    return distances, indices


def search(
    queries: Padded,
    points: Padded,
    k: int = 1,
    squared_radius: float = torch.inf,
    with_indices: bool = True,
) -> tuple[Tensor, Tensor]:
    """Return the (B, N, k) ascending squared distances to each query's neighbors, and indices.

    The nearest neighbor replaces any whose squared distance is not below `squared_radius`. A
    single cloud on either side is broadcast. If either cloud is non-finite, the distances are NaN.
    The indices may be empty if `with_indices` is False.
    """
    return finish_search(queries, points, *_find_nearest(queries, points, k), k, squared_radius)


def _find_nearest(queries: Padded, points: Padded, k: int, norm: int = 2) -> tuple[Tensor, Tensor]:
    count = min(k, points.points.shape[1])
    return _concatenate_chunks(
        chunk.topk(count, largest=False) if count > 1 else chunk.min(-1, keepdim=True)
        for chunk in _iterate_distances(queries.points, points, norm)
    )


def finish_search(
    queries: Padded, points: Padded, squared: Tensor, indices: Tensor, k: int, squared_radius: float
) -> tuple[Tensor, Tensor]:
    """Apply `squared_radius` to sorted neighbors, set non-finite clouds to NaN, and pad to `k`."""
    if squared_radius < torch.inf:
        within = squared < squared_radius
        squared = squared.where(within, squared[..., :1])
        indices = indices.where(within, indices[..., :1])
    squared = squared + 0 * (queries.points.sum((1, 2)) + points.points.sum((1, 2)))[:, None, None]
    if padding := k - indices.shape[2]:
        squared, indices = pad(squared, (0, padding)), pad(indices, (0, padding), value=-1)
    if points.lengths is not None:
        squared, indices = _mask_results(
            build_length_mask(points.lengths, k)[:, None], squared, indices
        )
    return _mask_padded_queries(queries, squared, indices)


def _mask_results(valid: Tensor, distances: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    return distances.where(valid, 0), indices.where(valid, -1)


def _mask_padded_queries(
    queries: Padded, distances: Tensor, indices: Tensor
) -> tuple[Tensor, Tensor]:
    if queries.lengths is None:
        return distances, indices
    return _mask_results(
        build_length_mask(queries.lengths, indices.shape[1])[..., None], distances, indices
    )


def search_exhaustively(
    queries: Padded, points: Padded, k: int, norm: int
) -> tuple[Tensor, Tensor]:
    """Search by brute force in any dimension. A `norm` of 1 gives Manhattan distances."""
    queries, points = (build_index(batch.points, batch.lengths) for batch in (queries, points))
    return finish_search(queries, points, *_find_nearest(queries, points, k, norm), k, torch.inf)


def find_first_within(
    queries: Padded, points: Padded, k: int, squared_radius: float
) -> tuple[Tensor, Tensor]:
    """Return the first `k` points, in index order, with squared distance below `squared_radius`."""

    def select_first(squared: Tensor) -> tuple[Tensor, Tensor]:
        inside, shape = squared < squared_radius, (*squared.shape[:2], k + 1)
        # All other points are scattered into slot k, which is dropped.
        slots = (inside.cumsum(-1) - 1).where(inside, k).clamp_(max=k)
        point_indices = torch.arange(squared.shape[2], device=squared.device).expand_as(slots)
        return (
            squared.new_zeros(shape).scatter_(2, slots, squared)[..., :k],
            slots.new_full(shape, -1).scatter_(2, slots, point_indices)[..., :k],
        )

    return _mask_padded_queries(
        queries, *_concatenate_chunks(map(select_first, _iterate_distances(queries.points, points)))
    )


def compute_distance_gradients(
    queries: Tensor, points: Tensor, indices: Tensor, weights: Tensor, norm: int = 2
) -> tuple[Tensor, Tensor]:
    """Return the gradients of the weighted (B, N, k) distances for `queries` and `points`."""
    valid, indices = indices >= 0, indices.clamp(min=0)
    differences = queries[:, :, None] - gather_rows(points, indices)
    gradients = (weights[..., None] * (2 * differences if norm == 2 else differences.sign())).where(
        valid[..., None], 0
    )
    targets = indices.flatten(1)[..., None].expand(-1, -1, points.shape[2])
    return gradients.sum(2), torch.zeros_like(points).scatter_add(
        1, targets, -gradients.flatten(1, 2)
    )


def sample_farthest(cloud: Padded, count: int, starts: Tensor | None = None) -> Tensor:
    """(B, count) distinct indices, from the (B,) `starts` or from 0. `count` is at most N."""
    points, min_distances = cloud.points, initialize_min_distances(cloud)
    indices = torch.zeros(len(points), count, dtype=torch.int64, device=points.device)
    if starts is not None:
        indices[:, :1] = starts[:, None]
    for step in range(1, count):
        last = indices[:, step - 1 : step]
        squared = (points - gather_rows(points, last)).square().sum(-1)
        min_distances = squared.where(squared < min_distances, min_distances).scatter_(1, last, -1)
        indices[:, step] = min_distances.argmax(1)
    return mask_padded_samples(cloud, indices)


def initialize_min_distances(cloud: Padded) -> Tensor:
    """Return (B, N) initial distances to the sample: infinite, and -1 for padding."""
    distances = torch.full_like(cloud.points[..., 0], torch.inf)
    return (
        distances
        if cloud.lengths is None
        else distances.where(build_length_mask(cloud.lengths, distances.shape[1]), -1)
    )


def mask_padded_samples(cloud: Padded, indices: Tensor) -> Tensor:
    return (
        indices
        if cloud.lengths is None
        else indices.where(build_length_mask(cloud.lengths, indices.shape[1]), -1)
    )


def match(sources: Tensor, targets: Tensor, tolerance: float) -> Tensor:
    """Return the index of a distinct point of `targets` for each point of `sources`."""
    return match_by_auction(_bid_in_parallel, sources, targets, tolerance)


def match_by_auction(
    bid: BiddingRound, sources: Tensor, targets: Tensor, tolerance: float
) -> Tensor:
    """Match by rounds of `bid(sources, targets, prices, steps)`, which updates `prices`."""
    batch, count, _ = targets.shape
    matches = torch.arange(count, device=targets.device).repeat(batch, 1)
    union = torch.cat([sources, targets], 1)
    diameter = (union.amax(1) - union.amin(1)).square().sum(1).sqrt()
    is_solvable = (diameter > 0) & diameter.isfinite()
    if count == 1 or not is_solvable.any():
        return matches
    sources, targets, assignment = sources[is_solvable], targets[is_solvable], matches[is_solvable]
    prices = torch.zeros_like(targets[..., 0])

    def run_round(steps: Tensor) -> Tensor:
        prices.sub_(prices.amin(1, keepdim=True))
        assignment.copy_(bid(sources, targets, prices, steps))
        return (gather_rows(sources, assignment) - targets).norm(dim=-1).mean(1)

    run_auction(run_round, diameter[is_solvable], torch.finfo(targets.dtype).eps, tolerance)
    matches[is_solvable] = assignment.argsort(1)
    return matches


def _bid_in_parallel(sources: Tensor, targets: Tensor, prices: Tensor, steps: Tensor) -> Tensor:
    """Run a Jacobi auction round: all unassigned sources bid at once, and the highest bid wins."""
    batch, count = prices.shape
    assignment = torch.full((batch, count), count, device=prices.device)  # `count` is unassigned.
    while bidder_count := int((assignment == count).sum(1).max()):
        unassigned = prices.new_ones(batch, count + 1).scatter_(1, assignment, 0)[:, :count]
        bidding, bidder_indices = unassigned.topk(bidder_count)
        costs, indices = _concatenate_chunks(
            (squared.sqrt_() + prices[:, None]).topk(2, largest=False)
            for squared in _iterate_distances(gather_rows(sources, bidder_indices), Padded(targets))
        )
        preferred = indices[..., 0]
        increments = (costs[..., 1] - costs[..., 0] + steps[:, None]) * bidding
        highest = torch.zeros_like(prices).scatter_reduce_(1, preferred, increments, "amax")
        # Of equal bids the lowest index wins. Apple's devices reduce floats but not int64.
        winning = bidder_indices.where(increments == highest.gather(1, preferred), count).float()
        winners = torch.full_like(assignment, count, dtype=torch.float32)
        winners.scatter_reduce_(1, preferred, winning, "amin")
        assignment = winners.long().where(highest > 0, assignment)
        prices += highest
    return assignment
