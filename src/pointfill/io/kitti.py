"""Headerless .bin: rows of floats that start with x, y and z.

KITTI adds the intensity, nuScenes the laser's ring too, SUN RGB-D and ScanNet the color.
"""

from pathlib import Path

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.columns import (
    AXES,
    build_cloud_from_columns,
    infer_column_names,
    narrow_color,
    split_columns,
)
from pointfill.io.flatten import PRECISION, SENSOR, PendingFile, list_context_fields
from pointfill.io.precision import cast_exactly, is_negligible, is_rounding_acceptable

WIDTHS = range(3, 17)
SAMPLE_VALUES = 4096
MIN_VALUE_COUNT = 256  # Fewer do not show their row width, and KITTI's is assumed.
VALUE_BINS = 12
MIN_MUTUAL_INFORMATION = 0.02  # In nats. Below it, the columns are indistinguishable.
# Folding x y z r g b into three columns keeps at most about half of the information.
MIN_INFORMATION_RATIO = 2 / 3
MIN_SWEEP_EXTENT, MAX_LIDAR_RANGE = (
    5.0,
    500.0,
)  # Meters: above any vehicle, and any range.


def read(path: Path) -> Cloud:
    size = path.stat().st_size
    limits.POINTS.check(size // 16)
    head = np.fromfile(path, np.uint8, 8 * SAMPLE_VALUES)
    views = [head[: len(head) // n * n].view(f"<f{n}") for n in (4, 8) if len(head) >= 3 * n]
    sample = min(views, key=_compute_implausible_fraction, default=None)
    if sample is None or _compute_implausible_fraction(sample) > 1 / 3:
        raise PointfillError("truncated, or not rows of floats that start with x, y and z")
    width = _find_width(sample[:SAMPLE_VALUES])
    if size % (width * sample.itemsize):
        raise PointfillError(
            f"truncated: {size:,} bytes are not a multiple of rows of {width} floats"
        )
    table = np.fromfile(path, sample.dtype).reshape(-1, width)
    if width not in (4, 5):
        return narrow_color(
            build_cloud_from_columns(split_columns(infer_column_names(list(table.T)), table))
        )
    fifth_name = "column_5" if (table[:SAMPLE_VALUES, -1] % 1).any() else "ring"
    cloud = build_cloud_from_columns(split_columns([*AXES, "intensity", fifth_name][:width], table))
    cloud.sensor = np.zeros(3) if _is_lidar(table) else None
    return cloud


def _compute_implausible_fraction(values: np.ndarray) -> float:
    """Return the fraction of extreme magnitudes, which bytes of another type produce."""
    magnitudes = np.abs(values)
    return float(((magnitudes > 1e12) | ((magnitudes < 1e-12) & (magnitudes > 0))).mean())


def _find_width(values: np.ndarray) -> int:
    """Return the width that maximizes the mutual information of column index and value."""
    if len(values) < MIN_VALUE_COUNT:
        return 5 if len(values) % 4 else 4
    values = np.nan_to_num(values)
    bins = np.searchsorted(np.sort(values), values) * VALUE_BINS // len(values)

    def compute_information(width: int) -> float:
        cells = np.arange(len(values)) % width * VALUE_BINS + bins
        joint = np.bincount(cells, minlength=width * VALUE_BINS).reshape(width, -1) / len(values)
        independent = joint.sum(axis=0) * joint.sum(axis=1, keepdims=True)
        bias = (width - 1) * (VALUE_BINS - 1) / len(values)  # Twice the expected bias.
        return float(np.nansum(joint * np.log(joint / independent))) - bias

    scores = {width: compute_information(width) for width in WIDTHS}
    best = max(WIDTHS, key=scores.__getitem__)
    if scores[best] < MIN_MUTUAL_INFORMATION:
        raise PointfillError(
            "the row width is ambiguous, since all columns have one distribution; "
            "save it as a .npy array of shape (N, width)"
        )
    return next(
        w for w in WIDTHS if best % w == 0 and scores[w] >= MIN_INFORMATION_RATIO * scores[best]
    )


def _is_lidar(table: np.ndarray) -> bool:
    """Return whether the points are a lidar sweep or a part of one, and not a centered object."""
    sample = table[:: len(table) // SAMPLE_VALUES + 1]
    minimum, maximum = np.fmin.reduce(sample[:, :3]), np.fmax.reduce(sample[:, :3])
    if not np.abs([minimum, maximum]).max() < MAX_LIDAR_RANGE:
        return False
    excludes_origin = ((minimum[:2] > 0) | (maximum[:2] < 0)).any()
    # Intensities of zero are padding, as `encode` writes it for other clouds.
    return bool(
        (maximum - minimum)[:2].min() > MIN_SWEEP_EXTENT or (excludes_origin and sample[:, 3].any())
    )


def encode(cloud: Cloud, suffix: str) -> PendingFile:
    lost = [*cloud.attributes, *list_context_fields(cloud)]
    rounded = cloud.points.astype(np.float32)
    if not is_rounding_acceptable(cloud, rounded):
        if not is_negligible(cloud.points, rounded):
            maximum = np.nanmax(np.abs(cloud.points))
            raise PointfillError(
                f"float32 is too coarse for coordinates of {maximum:g}; write a PLY"
            )
        lost.append(PRECISION)
    table = np.zeros((len(cloud), 4), "<f4")
    table[:, :3] = rounded
    intensity = cloud.attributes.get("intensity")
    if intensity is not None and intensity.ndim == 1 and intensity.dtype.kind in "iuf":
        narrowed = cast_exactly(intensity, np.float32)
        if narrowed is not None and not (narrowed < 0).any():
            table[:, 3] = narrowed
            lost.remove("intensity")
    if cloud.sensor is not None and not cloud.sensor.any() and len(cloud) and _is_lidar(table):
        lost.remove(SENSOR)
    return PendingFile(lambda path: path.write_bytes(table.data), lost)
