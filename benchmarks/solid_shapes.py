"""Meshes as the ground truth for solids, simulated views of them, and distances to meshes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import trimesh
from manifold3d import Manifold, OpType

from pointfill import Cloud, io, ops
from pointfill.data.scanner import simulate_depth_scan
from pointfill.meshing import Mesh
from pointfill.meshing.collision import from_manifold, to_manifold

SENSOR_DISTANCE = 3.0
"""In the shape's longest sides, as are pixel sizes and noise."""


def load_watertight_shapes(directory: Path) -> Iterator[tuple[str, trimesh.Trimesh]]:
    """Each watertight PLY under `directory` whose bodies join into one, at a longest side of 1."""
    for path in sorted(directory.rglob("*.ply")):
        mesh = trimesh.Trimesh(*io.read_mesh(path))
        if mesh.is_volume:
            vertices = (mesh.vertices - mesh.bounds.mean(axis=0)) / mesh.extents.max()
            bodies = to_manifold(Mesh(vertices, mesh.faces)).decompose()
            union = Manifold.batch_boolean(bodies, OpType.Add)
            mesh = trimesh.Trimesh(*from_manifold(union))
            if len(union.decompose()) == 1 and is_watertight_as_stl(mesh):
                yield path.stem, mesh


def render_views(
    shape: trimesh.Trimesh,
    count: int,
    rng: np.random.Generator,
    pixel_size: float = 0.008,
    noise: float = 0.0005,
    elevations: tuple[float, ...] = (25,),
) -> list[Cloud]:
    """Scans from `count` equally spaced azimuths round Y. They cycle through the `elevations`."""
    azimuths = rng.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(count) / count
    angles = np.radians(np.resize(elevations, count))
    x, z = np.cos(angles) * [np.sin(azimuths), np.cos(azimuths)]
    triangles, up = np.array(shape.triangles, np.float32), np.eye(3)[1]
    return [
        Cloud(simulate_depth_scan(triangles, sensor, up, pixel_size, noise, rng), sensor=sensor)
        for sensor in SENSOR_DISTANCE * np.c_[x, np.sin(angles), z]
    ]


def is_bulky(mesh: trimesh.Trimesh) -> bool:
    """It fills over half of its convex hull, and is a tenth of its length thick on average."""
    return mesh.volume > 0.5 * mesh.convex_hull.volume and 3 * mesh.volume / mesh.area > 0.1


def compute_mesh_distances(mesh: trimesh.Trimesh, points: np.ndarray) -> np.ndarray:
    """(N,) distances to the triangles of each point's six nearest centroids and random samples."""
    samples, faces = trimesh.sample.sample_surface(mesh, 50_000, seed=0)
    samples = np.concatenate([samples, mesh.triangles_center])
    faces = np.concatenate([faces, np.arange(len(mesh.faces))])
    squared, nearest = ops.k_nearest(np.array(points, np.float64), samples, 6)
    # trimesh has absolute tolerances, which small triangles would fall under.
    offsets = 1e4 * (mesh.triangles[faces[nearest]] - points[:, None, None]).reshape(-1, 3, 3)
    with np.errstate(all="ignore"):
        closest = trimesh.triangles.closest_point(offsets, np.zeros((len(offsets), 3)))
    distances = np.linalg.norm(closest, axis=1).reshape(nearest.shape) / 1e4
    return np.fmin.reduce(np.c_[distances, np.sqrt(squared[:, 0])], axis=1)


def is_watertight_as_stl(mesh: trimesh.Trimesh) -> bool:
    """Whether it is watertight and faces outward in float32, with equal vertices merged."""
    return trimesh.Trimesh(mesh.vertices.astype(np.float32), mesh.faces).is_volume
