"""Neighbor search, sampling and matching, for arrays or tensors of shape (N, 3) or (B, N, 3).

Each function returns the array type that it receives, and NumPy input never imports torch.
"""

from pointfill.ops.inputs import safe_sqrt
from pointfill.ops.matching import match
from pointfill.ops.neighbors import (
    Found,
    ball_query,
    first_within,
    k_nearest,
    nearest,
    nearest_all_pairs,
    nearest_both_ways,
    squared_both_ways,
)
from pointfill.ops.padded import Padded
from pointfill.ops.sampling import (
    farthest_points,
    stratified_sample,
    voxel_downsample,
    voxel_sample,
)

__all__ = [
    "Found",
    "Padded",
    "ball_query",
    "farthest_points",
    "first_within",
    "k_nearest",
    "match",
    "nearest",
    "nearest_all_pairs",
    "nearest_both_ways",
    "safe_sqrt",
    "squared_both_ways",
    "stratified_sample",
    "voxel_downsample",
    "voxel_sample",
]
