"""PyTorch3D's operators on point clouds, with its signatures, results, padding and messages.

A batch is an (N, P, D) tensor, of which each cloud's first `lengths` points count. The work is
done by `pointfill.ops`, so nothing needs building.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.ops.torch_backend import build_length_mask, gather_rows

__all__ = [
    "ball_query",
    "chamfer_distance",
    "knn_gather",
    "knn_points",
    "masked_gather",
    "sample_farthest_points",
]


class KNN(NamedTuple):
    """(N, P1, K) distances and indices, and the (N, P1, K, D) neighbors if requested."""

    dists: Tensor
    idx: Tensor
    knn: Tensor | None


def knn_points(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    norm: int = 2,
    K: int = 1,
    version: int = -1,
    return_nn: bool = False,
    return_sorted: bool = True,
) -> KNN:
    """For each point of `p1`, its K nearest in `p2`, ascending, and padded with zeros.

    Distances are squared for a `norm` of 2, and Manhattan for 1. `version` and `return_sorted`
    change nothing.
    """
    _check_pair(p1, p2)
    _check_norm(norm)
    dists, idx = ops.k_nearest(ops.Padded(p1, lengths1), ops.Padded(p2, lengths2), K, norm)
    idx.clamp_(min=0)
    return KNN(dists, idx, knn_gather(p2, idx, lengths2) if return_nn else None)


def knn_gather(x: Tensor, idx: Tensor, lengths: Tensor | None = None) -> Tensor:
    """The (N, L, K, U) rows of (N, M, U) features at the (N, L, K) indices of `knn_points`.

    Neighbors past a cloud's length are zeros.
    """
    _require(len(x) == len(idx), "x and idx must have same batch dimension.")
    if lengths is None and x.shape[1] >= idx.shape[2]:
        return gather_rows(x, idx)
    valid = build_length_mask(_get_lengths(x, lengths), idx.shape[2])
    return masked_gather(x, idx.where(valid[:, None], -1))


def masked_gather(points: Tensor, idx: Tensor) -> Tensor:
    """The rows of (N, P, D) points at (N, K) or (N, L, K) indices, and zeros where those are -1."""
    _require(len(points) == len(idx), "points and idx must have the same batch dimension")
    if not points.shape[1]:  # One row of zeros to gather from, which stays in the autograd graph.
        points = points.sum(1, keepdim=True)
    return gather_rows(points, idx.clamp(min=0)).masked_fill((idx < 0)[..., None], 0)


def ball_query(
    p1: Tensor,
    p2: Tensor,
    lengths1: Tensor | None = None,
    lengths2: Tensor | None = None,
    K: int = 500,
    radius: float = 0.2,
    return_nn: bool = True,
    skip_points_outside_cube: bool = False,
) -> KNN:
    """For each point of `p1`, the first K points of `p2` that are nearer than the radius.

    Indices are padded with -1, and squared distances and neighbors with zeros.
    `skip_points_outside_cube` changes nothing.
    """
    _check_pair(p1, p2)
    dists, idx = ops.first_within(ops.Padded(p1, lengths1), ops.Padded(p2, lengths2), radius, K)
    return KNN(dists, idx, masked_gather(p2, idx) if return_nn else None)


def sample_farthest_points(
    points: Tensor,
    lengths: Tensor | None = None,
    K: int | list[int] | Tensor = 50,
    random_start_point: bool = False,
) -> tuple[Tensor, Tensor]:
    """Farthest-point sampling of K points, for all clouds or for each.

    Returns:
        (N, max K, D) float32 points, padded with zeros, and their indices, padded with -1.
    """
    batch, size, _ = points.shape
    if lengths is not None:
        _require(lengths.shape == (batch,), "points and lengths must have same batch dimension.")
        _require(not (lengths > size).any(), "A value in lengths was too large.")
    counts = None
    if isinstance(K, list | tuple) or (isinstance(K, Tensor) and K.ndim):
        counts = torch.as_tensor(K, device=points.device).long()
        _require(len(counts) == batch, "K and points must have the same batch dimension")
        K = max(counts.tolist(), default=0)
    start = None
    if random_start_point:
        random_values = torch.randint(1 << 62, (batch,), device=points.device)
        start = random_values % _get_lengths(points, lengths).long().clamp(min=1)
    points = points.float()
    idx = ops.farthest_points(ops.Padded(points, lengths), int(K), start)
    if counts is not None:
        idx = idx.where(build_length_mask(counts, idx.shape[1]), -1)
    return masked_gather(points, idx), idx


def chamfer_distance(
    x: Any,
    y: Any,
    x_lengths: Tensor | None = None,
    y_lengths: Tensor | None = None,
    x_normals: Tensor | None = None,
    y_normals: Tensor | None = None,
    weights: Tensor | None = None,
    batch_reduction: str | None = "mean",
    point_reduction: str | None = "mean",
    norm: int = 2,
    single_directional: bool = False,
    abs_cosine: bool = True,
) -> tuple[Any, Any]:
    """The Chamfer distance between two batches, and one minus the cosine between their normals.

    Args:
        x, y: (N, P, D) tensors, or PyTorch3D's `Pointclouds` with their lengths and normals.
        weights: (N,) for the clouds, none negative.
        batch_reduction: "mean", "sum" or None.
        point_reduction: "mean" or "sum", which add the two directions; "max", which takes their
            maximum; or None, which gives them as a pair of (N, P) tensors.
        norm: 2 for squared distances, or 1 for Manhattan ones.
        single_directional: Measure only from `x` to `y`.
        abs_cosine: Count opposite normals as equal.

    Returns:
        The distance and the normals' term, which is None unless both batches have normals.
    """
    _check_reductions(batch_reduction, point_reduction)
    _check_norm(norm)
    _require(
        point_reduction != "max" or x_normals is y_normals is None,
        'Normals must be None if point_reduction is "max"',
    )
    x, x_normals = _as_batch(x, x_lengths, x_normals)
    y, y_normals = _as_batch(y, y_lengths, y_normals)
    _require(x.points.shape[::2] == y.points.shape[::2], "y does not have the correct shape.")
    if weights is not None:
        _require(len(weights) == len(x.points), "weights must be of shape (N,).")
        _require((weights >= 0).all(), "weights cannot be negative.")
    sides = [(x, x_normals, y_normals), (y, y_normals, x_normals)][: 2 - single_directional]

    if weights is not None and not weights.any():
        # PyTorch3D's tests expect (N, N) zeros with a gradient, for both results.
        distances = cosines = [0 * c.points.sum((1, 2)) * weights.view(-1, 1) for c, *_ in sides]
        cosines = [] if point_reduction == "max" and not single_directional else cosines
        weights = None
    else:
        with_normals = not (x_normals is None or y_normals is None or point_reduction == "max")
        results = _find_nearest(x, y, norm, len(sides), with_indices=with_normals)
        distances, cosines = [], []
        for (cloud, normals, other_normals), (dists, idx) in zip(sides, results, strict=True):
            distances.append(_reduce_points(dists, cloud, weights, point_reduction))
            if with_normals:
                terms = _compute_normal_terms(
                    normals, masked_gather(other_normals, idx), cloud, abs_cosine
                )
                cosines.append(_reduce_points(terms, cloud, weights, point_reduction))
    return (
        _reduce_batch(distances, weights, batch_reduction, point_reduction),
        _reduce_batch(cosines, weights, batch_reduction, point_reduction) if cosines else None,
    )


def _find_nearest(
    x: ops.Padded, y: ops.Padded, norm: int, direction_count: int, with_indices: bool
) -> list[Any]:
    """(N, P) distances and indices for each direction. Two directions share their trees."""
    if (
        direction_count == 2
        and norm == 2
        and x.points.shape[2] <= 3
        and x.points.numel() * y.points.numel()
    ):
        if with_indices:
            return list(ops.nearest_both_ways(x, y))
        return [(squared, None) for squared in ops.squared_both_ways(x, y)]
    results = (ops.k_nearest(*pair, 1, norm) for pair in [(x, y), (y, x)][:direction_count])
    return [(dists[..., 0], idx[..., 0]) for dists, idx in results]


def _compute_normal_terms(
    normals: Tensor, nearest: Tensor, cloud: ops.Padded, abs_cosine: bool
) -> Tensor:
    valid = build_length_mask(_get_lengths(cloud.points, cloud.lengths), normals.shape[1])
    cosines = cosine_similarity(normals.where(valid[..., None], 0), nearest, dim=2, eps=1e-6)
    return (1 - (cosines.abs() if abs_cosine else cosines)).where(valid, 0)


def _reduce_points(
    terms: Tensor, cloud: ops.Padded, weights: Tensor | None, reduction: str | None
) -> Tensor:
    if weights is not None:
        terms = terms * weights.view(-1, 1).to(terms.dtype)
    if reduction is None:
        return terms
    if reduction == "max":
        return terms.max(1).values
    counts = _get_lengths(cloud.points, cloud.lengths).clamp(min=1)
    return terms.sum(1) / counts if reduction == "mean" else terms.sum(1)


def _reduce_batch(
    directions: list[Tensor],
    weights: Tensor | None,
    reduction: str | None,
    point_reduction: str | None,
) -> Any:
    """Reduce over the directions, and then over the batch."""
    if len(directions) == 1:
        (terms,) = directions
    elif point_reduction is None:
        return tuple(directions)
    else:
        terms = (
            torch.maximum(*directions)
            if point_reduction == "max"
            else directions[0] + directions[1]
        )
    if reduction == "mean":
        return terms.sum() / (max(len(terms), 1) if weights is None else weights.sum().to(terms))
    return terms.sum() if reduction else terms


def _as_batch(
    points: Any, lengths: Tensor | None, normals: Tensor | None
) -> tuple[ops.Padded, Any]:
    if hasattr(points, "points_padded"):
        batch = ops.Padded(points.points_padded(), points.num_points_per_cloud())
        return batch, points.normals_padded()
    _require(
        torch.is_tensor(points),
        "The input pointclouds should be either Pointclouds objects or torch.Tensor of shape "
        "(minibatch, num_points, 3).",
    )
    _require(points.ndim == 3, "Expected points to be of shape (N, P, D)")
    if lengths is not None:
        _require(lengths.shape == points.shape[:1], "Expected lengths to be of shape (N,)")
        _require(not (lengths > points.shape[1]).any(), "A length value was too long")
    _require(normals is None or normals.ndim == 3, "Expected normals to be of shape (N, P, 3)")
    return ops.Padded(points, lengths), normals


def _get_lengths(points: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is None:
        return torch.full(points.shape[:1], points.shape[1], device=points.device)
    return lengths.to(points.device)


def _check_reductions(batch: str | None, point: str | None) -> None:
    _require(
        batch in ("mean", "sum", None), 'batch_reduction must be one of ["mean", "sum"] or None'
    )
    _require(
        point in ("mean", "sum", "max", None),
        'point_reduction must be one of ["mean", "sum", "max"] or None',
    )
    _require(point or not batch, "Batch reduction must be None if point_reduction is None")


def _check_pair(p1: Tensor, p2: Tensor) -> None:
    _require(len(p1) == len(p2), "pts1 and pts2 must have the same batch dimension.")
    _require(p1.shape[2] == p2.shape[2], "pts1 and pts2 must have the same point dimension.")


def _check_norm(norm: int) -> None:
    _require(norm in (1, 2), "Support for 1 or 2 norm.")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise PointfillError(message)
