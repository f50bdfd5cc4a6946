"""Solids beside Screened Poisson's: `python -m benchmarks.reconstruction DIRECTORY`.

The directory holds PLY meshes with Y up and a longest side of 1. Each is scanned as by a laser from
1, 3 and 10 sides. The peer needs `pip install pymeshlab`. It is given each view's normals, oriented
toward the sensor, and their estimation is not timed.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh

import pointfill
from benchmarks.solid_shapes import compute_mesh_distances, is_watertight_as_stl, render_views
from pointfill import Cloud, io, ops
from pointfill.data.outer_surface import extract_outer_shape
from pointfill.drawing.image_grid import Panel, draw_image_grid
from pointfill.geometry.neighborhoods import estimate_normals
from pointfill.inference.pipeline import CompletionOptions, run_pipeline
from pointfill.meshing import mesh_of
from pointfill.meshing.mesh import Mesh, dot_rows, find_twins, normalize_rows
from pointfill.models import DEFAULT_MODEL
from pointfill.ops.cpu.threads import get_thread_count

ELEVATIONS = {1: (25.0,), 3: (25.0,), 10: (25.0, -35.0, 55.0)}
"""In degrees, for each number of views."""
PIXEL_SIZE, NOISE = 0.0035, 0.0005
"""A pixel of 0.55 mm and a noise of 0.08 mm on a figure of 156 mm."""
POISSON_DEPTH = 8
SAMPLE_COUNT = 5000
FOLD_ANGLE, CREASE_RADIUS = np.radians(60), 0.01
"""An edge folds if its faces' normals differ by more than the angle. That is an error unless the
truth has such an edge within the radius."""


class Case(NamedTuple):
    """A shape's views, and (N, 3) samples of its outer surface that they cover or miss."""

    name: str
    shape: trimesh.Trimesh
    views: list[Cloud]
    scanned: np.ndarray
    hidden: np.ndarray


def generate_cases(directory: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for path in sorted(directory.glob("*.ply")):
        shape = trimesh.Trimesh(*io.read_mesh(path))
        outer = extract_outer_shape(np.array(shape.triangles), rng).surface[:SAMPLE_COUNT]
        samples = outer * shape.extents.max() + shape.bounds.mean(axis=0)
        for count, elevations in ELEVATIONS.items():
            views = render_views(shape, count, rng, PIXEL_SIZE, NOISE, elevations)
            points = np.concatenate([view.points for view in views])
            is_scanned = ops.nearest(samples, points)[0] < PIXEL_SIZE**2
            yield Case(path.stem, shape, views, samples[is_scanned], samples[~is_scanned])


def reconstruct_poisson(views: list[Cloud]) -> tuple[trimesh.Trimesh, float]:
    """Screened Poisson's mesh, and the seconds that it took."""
    import pymeshlab

    points, normals = np.concatenate([view.points for view in views]), []
    for view in views:
        unoriented = estimate_normals(view.points, view.points, 10)
        signs = np.sign(dot_rows(unoriented, view.sensor - view.points))
        normals.append(unoriented * signs[:, None])
    meshes = pymeshlab.MeshSet()
    meshes.add_mesh(pymeshlab.Mesh(points, v_normals_matrix=np.concatenate(normals)))
    start = time.perf_counter()
    meshes.generate_surface_reconstruction_screened_poisson(
        depth=POISSON_DEPTH, threads=get_thread_count()
    )
    seconds, mesh = time.perf_counter() - start, meshes.current_mesh()
    return Mesh(mesh.vertex_matrix(), mesh.face_matrix()).to_trimesh(), seconds


def find_folds(mesh: trimesh.Trimesh) -> np.ndarray:
    """(E, 2, 3) the ends of the edges that fold."""
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    normals, twins = normalize_rows(Mesh(vertices, faces).area_vectors()), find_twins(faces)
    edges = np.flatnonzero(twins > np.arange(len(twins)))
    edges = edges[dot_rows(normals[edges // 3], normals[twins[edges] // 3]) < np.cos(FOLD_ANGLE)]
    return vertices[faces.ravel()[np.c_[edges, twins[edges]]]]


def measure_errors(mesh: trimesh.Trimesh, case: Case) -> tuple[float, float, float]:
    """The mean distances from the scanned and the hidden truth, and the fraction of false folds."""
    distances = compute_mesh_distances(mesh, np.concatenate([case.scanned, case.hidden]))
    scanned, hidden = np.split(distances, [len(case.scanned)])
    folds, creases = find_folds(mesh).mean(axis=1), find_folds(case.shape)
    if len(folds) and len(creases):
        weights = np.linspace([0, 1], [1, 0], 12)
        folds = folds[ops.nearest(folds, (weights @ creases).reshape(-1, 3))[0] > CREASE_RADIUS**2]
    return scanned.mean(), hidden.sum() / max(len(hidden), 1), len(folds) / (1.5 * len(mesh.faces))


def draw_close_ups(path: Path, case: Case, meshes: list[trimesh.Trimesh]) -> None:
    """The whole figure and a close-up of its top, for the ground truth and each mesh."""
    truth = case.shape.subdivide_to_size(0.01)
    top = truth.vertices[truth.vertices[:, 1].argmax()] - [0, 0.15, 0]
    rows = []
    for half_width in 2.0, 0.2:
        row = []
        for mesh in truth, *meshes:
            is_near = (np.abs(mesh.triangles_center - top) < half_width).all(axis=1)
            points, faces = Mesh(mesh.vertices, mesh.faces[is_near]).remove_unreferenced_vertices()
            row.append(Panel(points, faces=faces))
        rows.append(row)
    draw_image_grid(path, rows, ["ground truth", "pointfill", "Screened Poisson"], size=420)


def time_large_scan(shape: trimesh.Trimesh, model: str) -> None:
    points = trimesh.sample.sample_surface(shape, 100_000, seed=0)[0]
    pointfill.complete_mesh(points, model)
    chunks = [trimesh.sample.sample_surface(shape, 500_000, seed=n)[0] for n in range(10)]
    points = np.concatenate(chunks) + np.random.default_rng(0).normal(0, NOISE, (5_000_000, 3))
    for faces in None, 1_000_000:
        start = time.perf_counter()
        mesh = pointfill.complete_mesh(points, model, faces=faces)
        print(
            f"{len(points):,} points to {len(mesh.faces):,} faces:"
            f" {time.perf_counter() - start:.1f} s, a peak of"
            f" {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reconstruction", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--only", default="", help="only the shapes whose name contains this")
    parser.add_argument("--pictures", type=Path, help="a directory for close-ups")
    parser.add_argument("--large", action="store_true", help="time five million points instead")
    options = parser.parse_args()
    cases = [case for case in generate_cases(options.directory) if options.only in case.name]
    if options.large:
        time_large_scan(cases[0].shape, options.model)
        return
    model, rows = pointfill.load_model(options.model), []
    pointfill.complete_mesh(cases[0].views, model)  # Loads the compiled kernels.
    for case in cases:
        start = time.perf_counter()
        (result,) = run_pipeline(case.views, model, CompletionOptions(one_object=True))
        mesh, seconds = mesh_of(result.completions[0]), time.perf_counter() - start
        peer, peer_seconds = reconstruct_poisson(case.views)
        is_watertight = all(map(is_watertight_as_stl, [mesh, mesh_of(result.completions[0], 500)]))
        errors = 1000 * np.array([measure_errors(mesh, case), measure_errors(peer, case)]).T
        rows.append([len(case.views), *errors.ravel(), seconds, peer_seconds, is_watertight])
        print(case.name, np.round(rows[-1], 2).tolist(), flush=True)
        if options.pictures:
            draw_close_ups(
                options.pictures / f"{case.name}-{len(case.views)}.png", case, [mesh, peer]
            )
    table = np.array(rows)
    print("views; pointfill and Poisson: scanned, hidden, folds (per 1,000), seconds; watertight")
    for count in ELEVATIONS:
        print(table[table[:, 0] == count].mean(axis=0).round(2).tolist())


if __name__ == "__main__":
    main()
