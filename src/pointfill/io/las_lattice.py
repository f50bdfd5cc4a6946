"""The scale and offset with which LAS stores coordinates as 32-bit integers."""

from typing import NamedTuple

import numpy as np

from pointfill.cloud import Cloud
from pointfill.io.precision import (
    compute_robust_extent,
    compute_rounded_center,
    get_added_mask,
    is_rounding_acceptable,
)

MAX_INTEGER = 2**31 - 2
# The step for added points, as fractions of their extent.
TARGET_RELATIVE_STEP, MAX_RELATIVE_STEP = 2e-4, 2e-3


class Lattice(NamedTuple):
    scales: np.ndarray
    offsets: np.ndarray
    integers: np.ndarray
    is_accurate: bool


def fit_lattice(cloud: Cloud) -> Lattice:
    """Return the source file's lattice if it holds the cloud, or else the finest decimal one."""
    if len(cloud) == 0:
        return Lattice(np.ones(3), np.zeros(3), np.empty((0, 3), np.int32), True)
    if source := cloud.metadata.get("las"):
        scales, offsets = source.scales, source.offsets
        added = cloud.points[get_added_mask(cloud)]
        if len(added) and (size := compute_robust_extent(added)):
            # Halving a scale is exact in binary, so the scanned points keep every bit.
            target_halvings = np.ceil(np.log2(scales / (TARGET_RELATIVE_STEP * size)))
            max_halvings = np.floor(
                np.log2(MAX_INTEGER * scales / np.abs(cloud.points - offsets).max(axis=0))
            )
            scales = scales / 2 ** np.clip(np.minimum(target_halvings, max_halvings), 0, 31)
        if (lattice := _quantize_points(cloud, scales, offsets)).is_accurate:
            return lattice
    offsets = compute_rounded_center(cloud.points)
    max_distance = np.abs(cloud.points - offsets).max() or 1.0
    return _quantize_points(
        cloud, np.full(3, 10 ** np.ceil(np.log10(max_distance / MAX_INTEGER))), offsets
    )


def _quantize_points(cloud: Cloud, scales: np.ndarray, offsets: np.ndarray) -> Lattice:
    integers = np.rint((cloud.points - offsets) / scales).astype(np.int32)
    is_accurate = is_rounding_acceptable(cloud, integers * scales + offsets, MAX_RELATIVE_STEP / 2)
    return Lattice(scales, offsets, integers, is_accurate)
