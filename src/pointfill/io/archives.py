"""NPZ, HDF5 and MAT: named arrays, of which one is the points."""

import json
import math
import zipfile
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, import_extra
from pointfill.io import limits, npy
from pointfill.io.columns import (
    AXES,
    Columns,
    build_cloud_from_columns,
    split_columns,
    to_native_layout,
)
from pointfill.io.flatten import (
    NOTE_TAG,
    PendingFile,
    build_note,
    list_context_fields,
    restore_cloud,
)
from pointfill.io.precision import narrow_to_float32

POINT_NAMES = ("points", "xyz", "data", "pos", "positions", "vertices", "coord", "coords", "pc")
ATTRIBUTE_NAMES = {"colors": "color", "rgb": "color", "normals": "normal"}
MAX_DEFLATE_RATIO = 1032


def read(path: Path) -> Cloud:
    arrays = read_arrays(path)
    note = arrays.pop(NOTE_TAG, None)
    if note is not None:
        cloud = restore_cloud(split_columns(AXES, arrays.pop("points")), note.item())
        return replace(cloud, attributes=arrays)
    by_name = {name.rpartition("/")[2].lower(): name for name in arrays}
    if set(AXES) <= set(by_name):
        cloud = build_cloud_from_columns({axis: arrays.pop(by_name[axis]).ravel() for axis in AXES})
    else:
        candidates = [by_name[name] for name in POINT_NAMES if name in by_name][:1] or [
            name for name, a in arrays.items() if a.dtype.names or a.shape[1:][-1:] >= (3,)
        ]
        if len(candidates) != 1:
            raise PointfillError(f"expected one array called 'points', got {list(arrays)[:12]}")
        cloud = npy.build_cloud_from_array(arrays.pop(candidates[0]))
    for name, values in arrays.items():
        for rows in ((len(cloud),), (1, len(cloud)), cloud.grid or (-1,)):
            if values.shape[: len(rows)] == rows:
                short_name = name.rpartition("/")[2]
                short_name = ATTRIBUTE_NAMES.get(short_name.lower(), short_name)
                per_point = to_native_layout(values).reshape(len(cloud), *values.shape[len(rows) :])
                cloud.attributes[name if short_name in cloud.attributes else short_name] = per_point
                break
    return cloud


def read_arrays(path: Path) -> Columns:
    """Return every array of an NPZ, MAT or HDF5 file, by name."""
    return {".npz": _read_npz, ".mat": _read_mat}.get(path.suffix.lower(), _read_hdf5)(path)


def _read_mat(path: Path) -> Columns:
    """Return the numeric variables, and the numeric fields of structs as `struct/field`."""
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] == 2:
        raise PointfillError("MAT version 7.3 is not supported; save it with MATLAB's option -v7")
    # A value takes at least one byte before compression.
    value_count = sum(math.prod(shape) for _, shape, _ in matlab.whosmat(path))
    limits.check_available_bytes(value_count, path.stat().st_size * MAX_DEFLATE_RATIO)
    arrays, pending = {}, list(matlab.loadmat(path, simplify_cells=True).items())
    for name, value in pending:
        if isinstance(value, dict):
            pending += [(f"{name}/{field}", child) for field, child in value.items()]
        elif isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "biuf":
            arrays[name] = np.asarray(value)
    return arrays


def _read_npz(path: Path) -> Columns:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        unpacked_size = sum(member.file_size for member in members)
        limits.check_available_bytes(unpacked_size, path.stat().st_size * MAX_DEFLATE_RATIO)
        for member in members:
            with archive.open(member) as file:
                arrays[member.filename[:-4]] = npy.read_array(file, member.file_size)
    return arrays


def _read_hdf5(path: Path) -> Columns:
    h5py = import_extra("h5py", "hdf5")
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)  # `visit` does not follow links to other files.
        datasets = {name: item for name in names if isinstance(item := file[name], h5py.Dataset)}
        for name, item in datasets.items():
            if item.external or item.is_virtual:
                raise PointfillError(f"the dataset {name!r} is stored in another file")
            npy.check_shape(item.shape or (0,))
        unpacked_size = sum(item.nbytes for item in datasets.values())
        limits.check_available_bytes(unpacked_size, path.stat().st_size * MAX_DEFLATE_RATIO)
        return {
            name: np.array(item.asstr(errors="replace")[()], str)
            if h5py.check_string_dtype(item.dtype)
            else np.asarray(item[()])
            for name, item in datasets.items()
        }


def encode(cloud: Cloud, suffix: str) -> PendingFile:
    arrays = {"points": narrow_to_float32(cloud.points)}
    if cloud.attributes or list_context_fields(cloud):
        arrays[NOTE_TAG] = np.array(json.dumps(build_note(cloud)))
    lost = []
    for name, values in cloud.attributes.items():
        array = npy.to_pickle_free_array(values)
        is_safe = name.strip(".") and name.isprintable() and not set(name) & set("/\\")
        if array is None or array.dtype.kind not in "biufU" or name in arrays or not is_safe:
            lost.append(name)
        else:
            arrays[name] = array
    save = _save_npz if suffix == ".npz" else _save_hdf5
    return PendingFile(lambda path: save(path, arrays), lost)


def _save_npz(path: Path, arrays: Columns) -> None:
    # `np.savez` reserves some names for its keyword arguments.
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, values, allow_pickle=False)


def _save_hdf5(path: Path, arrays: Columns) -> None:
    h5py = import_extra("h5py", "hdf5")
    content = BytesIO()  # After a failed write, HDF5 crashes the process as it closes the file.
    with h5py.File(content, "w", track_order=True) as file:
        for name, values in arrays.items():
            file[name] = values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
    path.write_bytes(content.getbuffer())
