"""Clouds from arrays, tensors, and Open3D and trimesh objects."""

from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.io import limits, meshes
from pointfill.io.npy import as_array, build_cloud_from_array
from pointfill.io.surface import NO_FACES

OPEN3D_NAMES = {"colors": "color", "normals": "normal"}


def extract_geometry(source: Any) -> tuple[Cloud, np.ndarray]:
    """Return the points and any triangles of an array, a tensor, or an Open3D or trimesh object."""
    # The types are identified by module name, so that neither library has to be imported.
    libraries = {base_class.__module__.partition(".")[0] for base_class in type(source).__mro__}
    if "trimesh" in libraries and hasattr(source, "graph"):
        return meshes.merge_scene_parts(source, colors=True)
    if "trimesh" in libraries and hasattr(source, "vertices"):
        return meshes.convert_trimesh_geometry(source, colors=True)
    if "open3d" in libraries and hasattr(source, "get_center"):
        return _from_open3d(source)
    array = as_array(source)
    limits.POINTS.check(max(array.shape, default=0))
    return build_cloud_from_array(array), NO_FACES


def _from_open3d(source: Any) -> tuple[Cloud, np.ndarray]:
    if hasattr(source, "point") or hasattr(source, "vertex"):  # The classes of open3d.t.
        stored = source.point if hasattr(source, "point") else source.vertex
        arrays = {name: as_array(values) for name, values in stored.items()}
        has_faces = hasattr(source, "triangle") and "indices" in source.triangle
        faces = as_array(source.triangle["indices"]) if has_faces else NO_FACES
    else:
        is_mesh = hasattr(source, "triangles")
        prefix = "vertex_" if is_mesh else ""
        arrays = {name: np.array(getattr(source, prefix + name)) for name in OPEN3D_NAMES}
        arrays["positions"] = np.array(source.vertices if is_mesh else source.points)
        faces = np.asarray(source.triangles) if is_mesh else NO_FACES
    points = arrays.pop("positions", np.empty((0, 3)))
    attributes = {
        OPEN3D_NAMES.get(name, name): values[:, 0] if values.shape[1:] == (1,) else values
        for name, values in arrays.items()
        if len(values) == len(points) > 0
    }
    return Cloud(points, attributes), faces
