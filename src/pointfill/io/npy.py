"""NumPy arrays, in memory and as .npy files."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.columns import (
    AXES,
    build_cloud_from_columns,
    infer_column_names,
    narrow_color,
    pack_records,
    split_columns,
    split_records,
)
from pointfill.io.flatten import GRID, PendingFile, list_context_fields
from pointfill.io.precision import narrow_to_float32

MAX_UNNAMED_COLUMNS = 32


def read(path: Path) -> Cloud:
    return build_cloud_from_array(load_array(path))


def load_array(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return read_array(file, path.stat().st_size)


def read_array(file: Any, size: int) -> np.ndarray:
    """Read the array in an .npy stream of `size` bytes, after checking its header."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise PointfillError(
            "the array holds pickled objects, which could run code; save plain arrays"
        )
    check_shape(shape)
    limits.check_available_bytes(math.prod(shape) * dtype.itemsize, size - file.tell())
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def as_array(source: Any) -> np.ndarray:
    """Return the values of an array, a nested list, or a tensor on any device."""
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        if source.is_floating_point() and source.element_size() < 4:
            source = source.float()  # NumPy has no bfloat16.
    try:
        return np.asarray(source.cpu().numpy() if hasattr(source, "cpu") else source)
    except (ValueError, TypeError) as error:
        raise PointfillError(f"this {type(source).__name__} is not an array of numbers") from error


def check_shape(shape: tuple[int, ...]) -> None:
    limits.POINTS.check(max(*shape, math.prod(shape[:-1]), 0))


def build_cloud_from_array(array: np.ndarray) -> Cloud:
    """Build a cloud from records, or from (N, C), (3, N) or (rows, columns, C) values."""
    if array.dtype.names:
        grid = (array.shape[0], array.shape[1]) if array.ndim == 2 else None
        return replace(build_cloud_from_columns(split_records(array.reshape(-1))), grid=grid)
    if array.dtype.kind not in "iuf":
        raise PointfillError(f"points must be real numbers, not {array.dtype}")
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 2 and len(array) in (3, 4, 6) and array.shape[1] > MAX_UNNAMED_COLUMNS:
        array = array.T
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= MAX_UNNAMED_COLUMNS:
        is_image = array.ndim == 2 and min(array.shape) > MAX_UNNAMED_COLUMNS
        hint = "; a depth image needs the camera's intrinsics" if is_image else ""
        raise PointfillError(f"points must have shape (N, 3), not {array.shape}{hint}")
    if array.ndim == 3 and _is_batch(array[..., :3]):
        raise PointfillError(f"{array.shape} is a batch of {len(array)} clouds; give one at a time")
    grid = (array.shape[0], array.shape[1]) if array.ndim == 3 else None
    table = array.reshape(-1, array.shape[-1])
    if table.shape[1] == 3:
        return Cloud(np.ascontiguousarray(table, np.float64), grid=grid)
    cloud = build_cloud_from_columns(split_columns(infer_column_names(list(table.T)), table))
    return replace(narrow_color(cloud), grid=grid)


def _is_batch(points: np.ndarray) -> bool:
    """Tell a batch from an organized cloud, in which adjacent rows are close to each other."""
    if points.shape[1] < 64 or len(points) < 2:
        return False
    sample = points[:, :: points.shape[1] // 64].astype(float)
    sample[(sample == 0).all(axis=-1)] = np.nan
    between_rows = np.linalg.norm(sample[1:] - sample[:-1], axis=-1)
    within_row = np.linalg.norm(sample - np.roll(sample, sample.shape[1] // 4, axis=1), axis=-1)
    between_rows, within_row = between_rows[between_rows >= 0], within_row[within_row >= 0]
    if min(len(between_rows), len(within_row)) == 0:
        return False
    return bool(np.median(between_rows) > 0.5 * np.median(within_row))


def to_pickle_free_array(values: np.ndarray) -> np.ndarray | None:
    """Return the values in a dtype that NumPy saves without pickle, or None."""
    if values.dtype.kind == "T":
        return np.array(values.tolist(), str).reshape(values.shape)
    return None if values.dtype.hasobject else values


def encode(cloud: Cloud, suffix: str) -> PendingFile:
    """Store bare points as an (N, 3) array, and points with attributes as named records."""
    kept, lost = {}, []
    for name, values in cloud.attributes.items():
        if (stored := to_pickle_free_array(values)) is None or name in (*AXES, ""):
            lost.append(name)
        else:
            kept[name] = stored
    array = narrow_to_float32(cloud.points)
    if kept:
        array = pack_records(split_columns(AXES, array) | kept)
    if cloud.grid:
        array = array.reshape(*cloud.grid, *array.shape[1:])
    lost += [name for name in list_context_fields(cloud) if name != GRID]

    def save(path: Path) -> None:
        with path.open("wb") as file:  # Given the name A.NPY, NumPy would add a suffix.
            np.save(file, array, allow_pickle=False)

    return PendingFile(save, lost)
