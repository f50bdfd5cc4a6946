"""Reading and writing each format, beside its library called directly on the same points."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import laspy
import numpy as np
import pye57
import pypcd4
import trimesh

from benchmarks.timing import Case
from pointfill import Cloud, io


def write_las(path: Path, points: np.ndarray) -> None:
    data = laspy.create(point_format=6)
    data.header.scales = np.full(3, 1e-9)
    data.xyz = points
    data.write(path)


def read_las(path: Path) -> np.ndarray:
    """Return the points, after unpacking every other dimension as pointfill does."""
    data = laspy.read(path)
    for name in list(data.point_format.dimension_names)[3:]:
        np.ascontiguousarray(data[name])
    return data.xyz


def write_e57(path: Path, points: np.ndarray) -> None:
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw({f"cartesian{axis}": points[:, i] for i, axis in enumerate("XYZ")})


def read_e57(path: Path) -> np.ndarray:
    with pye57.E57(str(path)) as file:
        return np.stack(list(file.read_scan(0, ignore_missing_fields=True).values()), axis=1)


def write_hdf5(path: Path, points: np.ndarray, dtype: str = "f4") -> None:
    with h5py.File(path, "w") as file:
        file["points"] = points.astype(dtype, copy=False)


def read_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return file["points"][()]


# Each library's name, a reader that gives (N, 3), and a writer that takes (N, 3) doubles.
LIBRARIES = {
    ".ply": (
        "trimesh",
        lambda path: trimesh.load(path, process=False).vertices,
        lambda path, points: trimesh.PointCloud(points).export(path),
    ),
    ".pcd": (
        "pypcd4",
        lambda path: pypcd4.PointCloud.from_path(path).numpy(),
        lambda path, points: pypcd4.PointCloud.from_xyz_points(points).save(
            path, pypcd4.Encoding.BINARY
        ),
    ),
    ".las": ("laspy", read_las, write_las),
    ".laz": ("laspy", read_las, write_las),
    ".e57": ("pye57", read_e57, write_e57),
    ".xyz": ("NumPy", np.loadtxt, np.savetxt),
    ".npy": ("NumPy", np.load, lambda path, points: np.save(path, points.astype("f4"))),
    ".npz": (
        "NumPy",
        lambda path: np.load(path)["points"],
        lambda path, points: np.savez(path, points=points.astype("f4")),
    ),
    ".h5": ("h5py", read_hdf5, write_hdf5),
    ".bin": (
        "NumPy",
        lambda path: np.fromfile(path, "f4").reshape(-1, 4)[:, :3],
        lambda path, points: np.pad(points.astype("f4"), ((0, 0), (0, 1))).tofile(path),
    ),
}
# The writers above know that float32 loses nothing here, which pointfill has to check.
# These do not, and write a file twice as large.
AS_DOUBLES = {".npy": np.save, ".h5": partial(write_hdf5, dtype="f8")}


def make_format_cases(directory: Path, suffix: str, cloud: Cloud) -> Iterator[Case]:
    library, read, write = LIBRARIES[suffix]
    pointfill_path, library_path = directory / f"pointfill{suffix}", directory / f"library{suffix}"
    label = f"{len(cloud):,} points"

    def write_with_pointfill() -> None:
        pointfill_path.unlink(missing_ok=True)
        io.write(pointfill_path, cloud)

    def write_with_library(write: Callable[..., None] = write) -> None:
        library_path.unlink(missing_ok=True)
        write(library_path, cloud.points)

    write_with_library()
    readers = {library: lambda: np.asarray(read(library_path), np.float64)}
    yield Case(f"read {suffix}", label, partial(io.read, library_path), readers, 1 / 1.5)
    writers = {library: write_with_library}
    if suffix in AS_DOUBLES:
        writers[f"{library}, doubles"] = partial(write_with_library, AS_DOUBLES[suffix])
    yield Case(f"write {suffix}", label, write_with_pointfill, writers, 1 / 1.5)


def generate_cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as directory:
        cloud = Cloud(np.random.default_rng(0).random((500_000, 3), np.float32))
        for suffix in LIBRARIES:
            yield from make_format_cases(Path(directory), suffix, cloud)
