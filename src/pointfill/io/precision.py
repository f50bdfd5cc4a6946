"""Rounding rules: scanned coordinates are exact, and added ones have a relative tolerance."""

import numpy as np

from pointfill.cloud import Cloud, get_added_mask

RELATIVE_TOLERANCE = 1e-5
SAMPLE_ROWS = 4096


def sample_finite_rows(table: np.ndarray) -> np.ndarray:
    """Return the finite rows among a few thousand evenly spaced ones of an (N, C) table."""
    sample = table[:: len(table) // SAMPLE_ROWS + 1]
    return sample[np.isfinite(sample).all(axis=1)]


def compute_robust_extent(points: np.ndarray) -> float:
    """Return the longest side of the bounding box between the 5th and 95th percentiles."""
    if not len(sample := sample_finite_rows(points)):
        return 0.0
    return float(np.ptp(np.quantile(sample, [0.05, 0.95], axis=0, method="nearest"), axis=0).max())


def is_negligible(
    points: np.ndarray, rounded: np.ndarray, tolerance: float = RELATIVE_TOLERANCE
) -> bool:
    """Return whether rounding moved no point by more than `tolerance` times the extent."""
    return not (np.abs(rounded - points) > tolerance * compute_robust_extent(points)).any()


def are_equal(values: np.ndarray, other_values: np.ndarray) -> bool:
    """Return whether all values are equal, with NaN equal to NaN."""
    differs = values != other_values
    return (
        not differs.any()
        or not (differs & ((values == values) | (other_values == other_values))).any()
    )


def is_rounding_acceptable(
    cloud: Cloud, rounded: np.ndarray, tolerance: float = RELATIVE_TOLERANCE
) -> bool:
    """Return whether `rounded` keeps scanned points exact and added ones within `tolerance`."""
    added = get_added_mask(cloud)
    if not added.any():
        return are_equal(cloud.points, rounded)
    return are_equal(cloud.points[~added], rounded[~added]) and is_negligible(
        cloud.points[added], rounded[added], tolerance
    )


def cast_exactly(values: np.ndarray, *dtypes: np.typing.DTypeLike) -> np.ndarray | None:
    """Return the values in the first of `dtypes` that changes none of them, or None."""
    for dtype in dtypes:
        if values.dtype == dtype:
            return values
        cast = values.astype(dtype)
        # Comparing a large integer with a float rounds it, so integers are cast back too.
        is_integer = values.dtype.kind in "iu"
        if are_equal(cast, values) and (
            not is_integer or are_equal(cast.astype(values.dtype), values)
        ):
            return cast
    return None


def narrow_to_float32(points: np.ndarray) -> np.ndarray:
    """Return the points as float32 if that is exact, and otherwise unchanged."""
    narrowed = cast_exactly(points, np.float32)
    return points if narrowed is None else narrowed


def compute_rounded_center(points: np.ndarray) -> np.ndarray:
    """Return (3,) short decimal numbers near the center of the points, for use as an offset."""
    digits = -int(np.floor(np.log10(compute_robust_extent(points) or 1.0)))
    return np.round([axis.min() / 2 + axis.max() / 2 for axis in points.T], digits) + 0.0
