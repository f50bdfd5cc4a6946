"""An open mesh of the measured surfaces that belong to no object."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.errors import check_count
from pointfill.geometry.neighborhoods import compute_neighborhood_pca, estimate_point_spacing
from pointfill.meshing.isosurface import extract_isosurface
from pointfill.meshing.mesh import Mesh, compute_norms, concatenate_meshes, dot_rows, normalize_rows

if TYPE_CHECKING:
    from trimesh import Trimesh

_CELL_ANGLE = 1 / 80
"""In radians from the sensor: the smallest cell, which averages about six pixels across."""
_FACES_PER_CELL = 2.8
"""Faces for each cell that holds a point, with the rims'."""
_BALL_RADIUS = 0.8
"""In cells. The balls round points half a cell apart then join into a slab without holes."""
_MAX_OVERHANG = 0.4
"""In cells: how far the mesh may extend along the surface past the nearest point."""
_PLANE_NEIGHBORS = 12


def build_environment_mesh(
    clouds: Sequence[Cloud], max_faces: int = 50_000, viewpoint: np.ndarray | None = None
) -> "Trimesh | None":
    """An open surface through all the finite points of `clouds`, or None if there are none.

    Nothing is completed. A cell's size grows with its distance from the nearest sensor, so a
    distant wall takes few faces from the table.

    Args:
        clouds: One for each frame, in one coordinate frame. Faces point toward their `sensor`.
        max_faces: The maximum number of triangles.
        viewpoint: (3,) what faces point toward in a cloud without a sensor. The default is the
            median of all the points, which suits a room.
    """
    check_count("max_faces", max_faces, 100, 10_000_000)
    clouds = [finite for cloud in clouds if len(finite := cloud.finite())]
    if not clouds:
        return None
    points = np.concatenate([cloud.points for cloud in clouds])
    step = len(points) // 1000 + 1
    origin = np.median(points[::step], axis=0)
    points = (points - origin).astype(np.float32)
    default = origin if viewpoint is None else viewpoint
    sensors = np.array([default if c.sensor is None else c.sensor for c in clouds]) - origin
    view_vectors = sensors.astype(np.float32).repeat([len(c) for c in clouds], axis=0) - points
    ranges = np.sqrt(ops.nearest(points, sensors.astype(np.float32))[0])

    # Each level of detail covers a factor of two in range. The nearest points share the first.
    near_fraction = 0.5 if any(cloud.sensor is None for cloud in clouds) else 0.05
    min_range = float(np.quantile(ranges[::step], near_fraction)) or 1.0
    levels = np.log2(np.maximum(ranges / min_range, 1)).astype(int)
    groups = [
        _thin_points(points, np.flatnonzero(levels == level), _CELL_ANGLE * min_range * 2.0**level)
        for level in np.flatnonzero(np.bincount(levels))
    ]
    face_count = _FACES_PER_CELL * sum(len(ops.voxel_downsample(points[i], s)) for i, s in groups)
    while True:
        if face_count > max_faces:
            scale = 1.05 * (face_count / max_faces) ** 0.5
            groups = [_thin_points(points, indices, scale * size) for indices, size in groups]
        mesh = concatenate_meshes([_mesh_points(points[i], view_vectors[i], s) for i, s in groups])
        if (face_count := len(mesh.faces)) <= max_faces:
            return Mesh(mesh.vertices + origin, mesh.faces).to_trimesh()


def _thin_points(
    points: np.ndarray, indices: np.ndarray, min_cell_size: float
) -> tuple[np.ndarray, float]:
    """Those of `indices` that lie half a cell apart, and a cell size that spans their gaps."""
    indices = indices[ops.voxel_downsample(points[indices], min_cell_size / 2)]
    if len(indices) <= _PLANE_NEIGHBORS:
        return indices, min_cell_size
    spacing = estimate_point_spacing(np.random.default_rng(0).permutation(points[indices]))
    return indices, max(min_cell_size, 1.6 * spacing)


def _mesh_points(points: np.ndarray, view_vectors: np.ndarray, cell_size: float) -> Mesh:
    """The sensor's half of the union of balls round the points, flattened onto their planes.

    Unlike a signed distance, this loses no thin wall or pole.
    """
    radius = _BALL_RADIUS * cell_size
    low, high = points.min(axis=0) - radius, points.max(axis=0) + radius
    seed_points = np.concatenate([points, points + radius * normalize_rows(view_vectors)])

    def compute_distances(positions: np.ndarray) -> np.ndarray:
        return np.sqrt(ops.nearest(positions, points)[0]) - radius

    slab = extract_isosurface(compute_distances, low, high, cell_size, seed_points)
    if not len(slab.faces):
        return slab
    nearest = ops.nearest(slab.vertices.astype(np.float32), points)[1]
    used, nearest = np.unique(nearest, return_inverse=True)
    centers, _, axes = compute_neighborhood_pca(points[used], points, _PLANE_NEIGHBORS)
    normals = axes[:, 0] * np.where(dot_rows(axes[:, 0], view_vectors[used]) < 0, -1, 1)[:, None]
    anchors = points[used] + dot_rows(centers - points[used], normals)[:, None] * normals
    anchors, normals = anchors[nearest], normals[nearest]
    offsets = slab.vertices - anchors
    heights = dot_rows(offsets, normals)
    offsets -= heights[:, None] * normals
    offsets /= np.maximum(compute_norms(offsets) / (_MAX_OVERHANG * cell_size), 1)[:, None]
    is_front = heights[slab.faces].sum(axis=1) > 0
    return Mesh(anchors + offsets, slab.faces[is_front]).remove_unreferenced_vertices()
