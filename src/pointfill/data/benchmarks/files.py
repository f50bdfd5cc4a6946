"""Readers for the benchmarks' file formats."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.errors import PointfillError, import_extra
from pointfill.io import read
from pointfill.io.error_context import guard_read


def read_points(path: Path) -> np.ndarray:
    """Read (N, 3) float32 points from a cloud file, or from an HDF5 file's `data`."""
    if path.suffix == ".h5":
        return read_hdf5_points(path, "data", ())
    with guard_read(path):
        return _validate_points(read(path).points)


def read_hdf5_points(path: Path, key: str, row: int | tuple[()]) -> np.ndarray:
    with open_hdf5(path) as file:
        return _validate_points(file[key][row])


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5")
    with guard_read(path), h5py.File(path) as file:
        yield file


def read_names(path: Path) -> list[str]:
    """Return the non-empty lines of a list file."""
    with guard_read(path):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]


def _validate_points(points: np.ndarray) -> np.ndarray:
    points = np.asarray(points, np.float32)
    if points.ndim != 2 or points.shape[1] != 3 or not len(points):
        raise PointfillError(f"expected points of shape (N, 3), got shape {points.shape}")
    if not np.isfinite(points).all():
        raise PointfillError(f"{np.sum(~np.isfinite(points))} coordinates are not finite")
    return points
