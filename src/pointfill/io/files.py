"""Reading and writing files, dispatched by suffix."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, import_extra
from pointfill.io import archives, kitti, meshes, npy, pcd, ply, text
from pointfill.io.atomic import atomic_path
from pointfill.io.bags import is_bag
from pointfill.io.colors import convert_colors
from pointfill.io.convert import extract_geometry
from pointfill.io.coordinates import mask_no_data
from pointfill.io.depth import apply_images, from_depth
from pointfill.io.error_context import guard_read, guard_write, make_file_error, prefix_errors
from pointfill.io.flatten import GEOTIFF, POSE, SENSOR, UNIT, PendingFile
from pointfill.io.images import ARRAY_SUFFIXES, is_path
from pointfill.io.surface import NO_FACES, check_faces, sample_large_faces

# The module of each suffix. It has `encode(cloud, suffix)` and, except for PLY, `read(path)`.
CLOUD_FORMATS = {
    ".ply": "ply",
    ".pcd": "pcd",
    ".npy": "npy",
    ".e57": "e57",
    ".bin": "kitti",
    **dict.fromkeys((".las", ".laz"), "las"),
    **dict.fromkeys((".npz", ".h5", ".hdf5", ".mat"), "archives"),
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".tsv", ".txt", ".asc"), "text"),
}
EXTRAS = {".e57": ("pye57", "e57"), ".h5": ("h5py", "hdf5"), ".hdf5": ("h5py", "hdf5")}
WRITABLE = frozenset(CLOUD_FORMATS) - {".mat"}
MESH_SUFFIXES = frozenset({".ply", ".obj", ".off", ".stl", ".glb", ".3mf"})
MESH_WRITABLE = MESH_SUFFIXES - {".off"}
DEPTH_SUFFIXES = frozenset({".png", ".tif", ".tiff", ".pgm", ".exr", ".pfm"})
DEPTH_CAPABLE_SUFFIXES = DEPTH_SUFFIXES | ARRAY_SUFFIXES
READABLE = frozenset(CLOUD_FORMATS) | MESH_SUFFIXES | DEPTH_SUFFIXES
COPC = ".copc.laz"


def read(
    path: str | os.PathLike[str],
    *,
    intrinsics: Any = None,
    depth_scale: float | None = None,
    mask: Any = None,
    color: Any = None,
    max_depth: float | None = None,
    pose: Any = None,
    unit: str | None = None,
) -> Cloud:
    """Read a cloud with its attributes, its missing measurements, its grid and its unit.

    A mesh gives its vertices, then samples of any faces that are too large for those to show.
    The keywords are those of `from_depth`. `mask` and `color` also apply to an organized cloud,
    and `pose` to any cloud. For a cloud or a mesh, `unit` overrides what the file declares.
    """
    if is_bag(path):
        raise make_file_error(path, "a ROS bag holds a sequence; use `scene`, or io.read_bag")
    with guard_read(path) as file:
        suffix = file.suffix.lower()
        if intrinsics is not None:
            if suffix not in DEPTH_CAPABLE_SUFFIXES:
                raise PointfillError(f"a {suffix} file is no depth image, and takes no intrinsics")
            return from_depth(file, intrinsics, depth_scale, mask, color, max_depth, pose, unit)
        if suffix in DEPTH_SUFFIXES:
            raise PointfillError("a depth image needs the camera's intrinsics: fx fy cx cy")
        if depth_scale is not None:
            raise PointfillError(f"depth_scale={depth_scale:g} needs a depth image and intrinsics")
        cloud = sample_large_faces(*_read_geometry(file, colors=True, unit=unit))
        cloud = cloud if pose is None else cloud.apply_pose(pose)
        return apply_images(cloud, mask, color, max_depth)


def check_readable(path: Path) -> None:
    """Refuse, without reading it all, a file that is missing, needs an extra or is no table."""
    suffix = path.suffix.lower()
    with guard_read(path), path.open("rb"):
        if suffix in EXTRAS:
            import_extra(*EXTRAS[suffix])
        if CLOUD_FORMATS.get(suffix) == "text":
            text.read_layout(path)


@np.errstate(all="ignore")
def as_cloud(source: Any) -> Cloud:
    """Return the cloud of a path, an array, a tensor, or an Open3D or trimesh object."""
    if isinstance(source, Cloud):
        return source
    if is_path(source):
        return read(source)
    return sample_large_faces(*_remove_no_data(*extract_geometry(source)))


def read_mesh(path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    """Read (V, 3) float64 vertices and (F, 3) int64 triangles. A cloud has no triangles."""
    with guard_read(path) as file:
        vertices, faces = _read_geometry(file, colors=False)
    return vertices.points, faces


def read_colored_mesh(
    path: str | os.PathLike[str], *, unit: str | None = None
) -> tuple[Cloud, np.ndarray]:
    """As `read_mesh`, with the vertices as a cloud that has their colors, normals and unit."""
    with guard_read(path) as file:
        return _read_geometry(file, colors=True, unit=unit)


@np.errstate(all="ignore")
def write(path: str | os.PathLike[str], cloud: Any) -> list[str]:
    """Write a cloud atomically, and return the names of what the format cannot hold."""
    cloud, name = as_cloud(cloud), os.fspath(path).lower()
    with prefix_errors(path):
        pending = _encode_cloud(Path(name).suffix, cloud)
        with atomic_path(path) as temporary, guard_write():
            pending.save(temporary)
    return [*pending.lost, "COPC's index"] if name.endswith(COPC) else pending.lost


@np.errstate(all="ignore")
def can_hold(suffix: str, cloud: Cloud) -> bool:
    """Return whether a format keeps the cloud's points, attributes, grid and reference system."""
    try:
        # If the scan's own format cannot store these, they came from the caller's options.
        return set(_encode_cloud(suffix.lower(), cloud).lost) <= {SENSOR, UNIT, POSE}
    except PointfillError:
        return False


def write_mesh(
    path: str | os.PathLike[str],
    vertices: Any,
    faces: Any,
    colors: Any = None,
    unit: str | None = None,
    attributes: Mapping[str, np.ndarray] | None = None,
) -> np.ndarray:
    """Write triangles atomically as PLY, OBJ, STL, GLB or 3MF.

    Args:
        colors: (V, 3) RGB or (V, 4) RGBA of the vertices, for PLY, OBJ and GLB.
        unit: The vertices' unit. A GLB is converted to meters, and a 3MF to millimeters unless
            it is in meters. Without it, a 3MF under 5 wide is declared to be in meters.
        attributes: Further values of the vertices, by name. Only PLY holds them.

    Returns:
        (3,) the offset subtracted from the vertices to fit them into a format's float32; zero
        where none was needed. It is stored in the file, and reading adds it back. Other
        programs do that for GLB and 3MF, and not for an STL.
    """
    suffix = Path(path).suffix.lower()
    with prefix_errors(path):
        _check_suffix(suffix, MESH_WRITABLE, "a mesh is written as")
        cloud, faces = (
            Cloud(npy.as_array(vertices), dict(attributes or {}), unit=unit),
            npy.as_array(faces),
        )
        check_faces(faces, len(cloud))
        if len(faces) == 0 or len(cloud.finite()) < len(cloud):
            raise PointfillError(
                f"a mesh needs faces and finite vertices, got {len(faces)} faces "
                f"and {len(cloud) - len(cloud.finite())} vertices that are not finite"
            )
        if colors is not None:
            colors = npy.as_array(colors)
            if colors.shape not in ((len(cloud), 3), (len(cloud), 4)):
                raise PointfillError(f"colors must have shape (V, 3), not {colors.shape}")
            cloud.attributes["color"] = convert_colors(colors[:, :3], np.uint8)
        with atomic_path(path) as temporary, np.errstate(all="ignore"):
            if suffix != ".ply":
                return meshes.write_mesh(temporary, suffix, cloud, faces.astype(np.int64))
            ply.encode(cloud, suffix, faces).save(temporary)
            return np.zeros(3)


def _read_geometry(path: Path, colors: bool, unit: str | None = None) -> tuple[Cloud, np.ndarray]:
    suffix = path.suffix.lower()
    _check_suffix(suffix, READABLE - DEPTH_SUFFIXES, "a cloud or a mesh is read from")
    if suffix == ".ply":
        cloud, faces = ply.read_mesh(path)
    elif suffix in MESH_SUFFIXES:
        cloud, faces = meshes.read_mesh(path, colors, unit)
        unit = cloud.unit
    else:
        cloud, faces = _import_format(suffix).read(path), NO_FACES
    cloud = replace(cloud, unit=unit or cloud.unit, source_paths=(path.absolute(),))
    return _remove_no_data(cloud, faces)


def _remove_no_data(cloud: Cloud, faces: np.ndarray) -> tuple[Cloud, np.ndarray]:
    """Replace no-data values with NaN. A mesh loses those vertices and their faces."""
    check_faces(faces, len(cloud))
    cloud = mask_no_data(cloud)
    if len(faces) and not (is_finite := np.isfinite(cloud.points).all(axis=1)).all():
        faces = (np.cumsum(is_finite) - 1)[faces[is_finite[faces].all(axis=1)]]
        cloud = cloud.select(is_finite)
    return cloud, faces


def _encode_cloud(suffix: str, cloud: Cloud) -> PendingFile:
    _check_suffix(suffix, WRITABLE, "a cloud is written as")
    pending = _import_format(suffix).encode(cloud, suffix)
    # If the caller has replaced the CRS, the source's keys no longer apply.
    if cloud.metadata.get(GEOTIFF) == {"crs": cloud.crs} and CLOUD_FORMATS[suffix] != "las":
        pending.lost.append(GEOTIFF)
    return pending


def _import_format(suffix: str) -> ModuleType:
    """Return a suffix's module. Those that load a large library are imported on first use."""
    name = CLOUD_FORMATS[suffix]
    if name == "las":
        from pointfill.io import las

        return las
    if name == "e57":
        from pointfill.io import e57

        return e57
    modules = {"archives": archives, "kitti": kitti, "npy": npy, "pcd": pcd, "ply": ply}
    return modules.get(name, text)


def _check_suffix(suffix: str, supported: frozenset[str], action: str) -> None:
    if suffix not in supported:
        raise PointfillError(
            f"unsupported suffix {suffix!r}: {action} one of {' '.join(sorted(supported))}"
        )
