"""The operators on NVIDIA GPUs, in Triton. `torch_backend` defines the interface."""

from typing import Any

import torch
import triton
from torch import Tensor

from pointfill.ops import torch_backend
from pointfill.ops.gpu import kernels
from pointfill.ops.padded import Padded
from pointfill.ops.torch_backend import build_index, search_exhaustively

__all__ = [
    "build_index",
    "compute_distance_gradients",
    "find_first_within",
    "match",
    "sample_farthest",
    "search",
    "search_exhaustively",
]

# Limited by the registers of one Triton program. Larger inputs use the torch backend.
_MAX_NEIGHBORS = 128
_MAX_AUCTION_POINTS = 16384
_TARGET_PROGRAM_COUNT = 512


def _launch_kernel(kernel: Any, programs: int, *arguments: Any, **constants: int) -> None:
    with torch.cuda.device_of(arguments[0]):
        kernel[(programs,)](*arguments, **constants)


def _choose_warp_count(points: int) -> int:
    return min(max(points // 256, 1), 16)


def _expand_batch(batch: int, *tensors: Tensor | None) -> list[Tensor | None]:
    return [
        None if tensor is None else tensor.expand(batch, *tensor.shape[1:]).contiguous()
        for tensor in tensors
    ]


def search(
    queries: Padded,
    points: Padded,
    k: int = 1,
    squared_radius: float = torch.inf,
    with_indices: bool = True,
) -> tuple[Tensor, Tensor]:
    if k > _MAX_NEIGHBORS:
        return torch_backend.search(queries, points, k, squared_radius)
    (query_batch, count, _), (point_batch, size, _) = queries.points.shape, points.points.shape
    batch, requested_k, k = max(query_batch, point_batch), k, min(k, size)
    arrays = _expand_batch(batch, queries.points, points.points, queries.lengths, points.lengths)
    squared = queries.points.new_empty(batch, count, k)
    indices = torch.empty_like(squared, dtype=torch.int64)
    arguments = *arrays, squared, indices, count, size
    if k == 1:
        # Once the GPU is saturated, each thread takes several queries to amortize its loads.
        block = min(max(triton.next_power_of_2(batch * count // _TARGET_PROGRAM_COUNT), 128), 1024)
        tile = {"QUERIES": block, "POINTS": 16 if size >= 16 else 1}
        _launch_kernel(kernels.find_nearest, batch * triton.cdiv(count, block), *arguments, **tile)
    else:
        # As a tensor, since Triton would pass a Python float in single precision.
        radius_tensor = squared.new_full((1,), squared_radius)
        # With one warp, the insertion loop ends without synchronization between warps.
        slots = triton.next_power_of_2(k)
        block = min(32, 1024 // slots)
        tile = {"QUERIES": block, "POINTS": 16, "SLOTS": slots, "num_warps": 1}
        _launch_kernel(
            kernels.find_k_nearest,
            batch * triton.cdiv(count, block),
            *arguments,
            k,
            radius_tensor,
            **tile,
        )
        squared, order = squared.view(batch, k, count).mT.contiguous().sort(-1)
        indices = indices.view(batch, k, count).mT.gather(-1, order)
    return torch_backend.finish_search(
        queries, points, squared, indices, requested_k, squared_radius
    )


def find_first_within(
    queries: Padded, points: Padded, k: int, squared_radius: float
) -> tuple[Tensor, Tensor]:
    (batch, count, width), size = queries.points.shape, points.points.shape[1]
    if width != 3:
        return torch_backend.find_first_within(queries, points, k, squared_radius)
    squared = queries.points.new_zeros(batch, count, k)
    indices = torch.full_like(squared, -1, dtype=torch.int64)
    arrays = queries.points, points.points, queries.lengths, points.lengths
    arguments = *arrays, squared, indices, count, size, k, squared.new_full((1,), squared_radius)
    tile = {"QUERIES": 32, "POINTS": 16, "num_warps": 1}
    _launch_kernel(kernels.find_first_within, batch * triton.cdiv(count, 32), *arguments, **tile)
    return squared, indices


def compute_distance_gradients(
    queries: Tensor, points: Tensor, indices: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    batch, count, k = indices.shape
    gradients = torch.empty_like(queries), torch.zeros_like(points)
    arguments = queries, points, indices, weights, *gradients, count, points.shape[1], k
    _launch_kernel(
        kernels.compute_distance_gradients, batch * triton.cdiv(count, 128), *arguments, QUERIES=128
    )
    return gradients


def sample_farthest(cloud: Padded, count: int, starts: Tensor | None = None) -> Tensor:
    batch, size, _ = cloud.points.shape
    indices = cloud.points.new_empty((batch, count), dtype=torch.int64)
    tile = min(triton.next_power_of_2(size), 4096)
    arguments = (
        cloud.points,
        starts,
        torch_backend.initialize_min_distances(cloud),
        indices,
        size,
        count,
    )
    _launch_kernel(
        kernels.sample_farthest, batch, *arguments, POINTS=tile, num_warps=_choose_warp_count(tile)
    )
    return torch_backend.mask_padded_samples(cloud, indices)


def match(sources: Tensor, targets: Tensor, tolerance: float) -> Tensor:
    if targets.shape[1] > _MAX_AUCTION_POINTS:
        return torch_backend.match(sources, targets, tolerance)
    return torch_backend.match_by_auction(_run_bidding_round, sources, targets, tolerance)


def _run_bidding_round(sources: Tensor, targets: Tensor, prices: Tensor, steps: Tensor) -> Tensor:
    batch, size = prices.shape
    assignment = torch.empty_like(prices, dtype=torch.int64)
    tile = triton.next_power_of_2(size)
    arguments = sources, targets, prices, steps, assignment, size
    _launch_kernel(
        kernels.run_bidding_round,
        batch,
        *arguments,
        POINTS=tile,
        num_warps=_choose_warp_count(tile),
    )
    return assignment
