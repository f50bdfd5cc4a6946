"""`repair` beside flat fans: `python -m benchmarks.repair DIRECTORY`.

The directory holds PLY meshes with Y up. Each watertight one is subdivided as finely as a scan, and
loses its base and three round patches. Lengths are fractions of its longest side.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import trimesh

import pointfill
from benchmarks.solid_shapes import (
    compute_mesh_distances,
    is_bulky,
    is_watertight_as_stl,
    load_watertight_shapes,
)
from pointfill.meshing import Mesh, repair
from pointfill.meshing.collision import from_manifold, to_manifold
from pointfill.meshing.holes.boundaries import find_boundary_loops
from pointfill.models import DEFAULT_MODEL

EDGE_LENGTH, HOLE_RADII = 0.02, (0.04, 0.08, 0.16)
BASE_FRACTIONS = 0.05, 0.15
"""The range of the removed base's height, as a fraction of the shape's."""


def cut_holes(shape: trimesh.Trimesh, rng: np.random.Generator) -> tuple[Mesh, Mesh]:
    """The remaining and the removed faces."""
    mesh = from_manifold(to_manifold(shape).refine_to_length(EDGE_LENGTH))
    centers = mesh.vertices[mesh.faces].mean(axis=1)
    is_cut = centers[:, 1] < shape.bounds[0, 1] + rng.uniform(*BASE_FRACTIONS) * shape.extents[1]
    for radius in HOLE_RADII:
        is_cut |= np.linalg.norm(centers - rng.choice(centers[~is_cut]), axis=1) < radius
    return mesh.select_faces(~is_cut).remove_unreferenced_vertices(), mesh.select_faces(is_cut)


def build_flat_fans(mesh: Mesh) -> Mesh:
    loops, count = find_boundary_loops(mesh.faces), len(mesh.vertices)
    fans = [np.c_[v, np.roll(v, -1), np.full(len(v), count + n)] for n, v in enumerate(loops)]
    centers = [mesh.vertices[loop].mean(axis=0) for loop in loops]
    return Mesh(np.concatenate([mesh.vertices, centers]), np.concatenate(fans))


def compute_chamfer_distance(a: Mesh, b: Mesh) -> float:
    """The mean distance from each surface to the other."""
    meshes = a.to_trimesh(), b.to_trimesh()
    samples = [trimesh.sample.sample_surface(mesh, 3000, seed=1)[0] for mesh in meshes]
    return float(np.mean(list(map(compute_mesh_distances, meshes, samples[::-1]))))


def make_million_face_mesh() -> Mesh:
    """A bumpy sphere without its base, and with 2,000 small holes."""
    sphere = trimesh.creation.icosphere(8)
    points, faces = np.array(sphere.vertices), np.array(sphere.faces)
    points *= 1 + 0.1 * np.sin(4 * points).prod(axis=1, keepdims=True)
    centers = points[np.random.default_rng(0).choice(len(points), 2000)]
    is_cut = (pointfill.ops.nearest(points, centers)[0] < 0.012**2) | (points[:, 1] < -0.7)
    return Mesh(points, faces[~is_cut[faces].any(axis=1)])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.repair", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--every", type=int, default=3, help="the stride through the shapes")
    options = parser.parse_args()
    model, rng, rows = pointfill.load_model(options.model), np.random.default_rng(0), []
    for name, shape in list(load_watertight_shapes(options.directory))[:: options.every]:
        remaining, removed = cut_holes(shape, rng)
        closed, count = repair(remaining, model=model), len(remaining.faces)
        is_kept = np.array_equal(closed.triangles[:count], remaining.vertices[remaining.faces])
        patches = Mesh(closed.vertices, closed.faces[count:]), build_flat_fans(remaining)
        errors = [compute_chamfer_distance(each, removed) for each in patches]
        rows.append((is_kept, is_watertight_as_stl(closed), is_bulky(shape), *errors))
        print(f"{name}: {errors[0]:.2%}, and {errors[1]:.2%} for fans", flush=True)
    kept, watertight, bulky, repair_errors, fan_errors = np.array(rows).T
    print(f"of {len(rows)}: {kept.sum():.0f} keep every face, {watertight.sum():.0f} watertight")
    for label, mask in ("all", bulky >= 0), ("bulky", bulky > 0):
        print(
            f"{label}: {repair_errors[mask].mean():.2%} from the removed surface,"
            f" fans {fan_errors[mask].mean():.2%}"
        )

    large, start, cpu_start = make_million_face_mesh(), time.perf_counter(), time.process_time()
    closed = repair(large, model=model)
    print(
        f"{len(large.faces):,} faces: {time.perf_counter() - start:.1f} s"
        f" ({time.process_time() - cpu_start:.1f} s of CPU), a peak of"
        f" {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB;"
        f" watertight: {closed.is_volume}"
    )


if __name__ == "__main__":
    main()
