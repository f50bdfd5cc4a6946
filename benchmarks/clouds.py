"""The scans and the pairs of clouds that the benchmarks use."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import trimesh

import pointfill
from benchmarks import SCANS_VARIABLE
from pointfill.data.generated import generate_shape
from pointfill.data.outer_surface import extract_outer_shape
from pointfill.data.scanner import simulate_depth_scan

REAL_SCANS = [Path(name) for name in os.environ.get(SCANS_VARIABLE, "").split(os.pathsep) if name]
KINDS = (
    "different shapes",
    "near shapes",
    "scan and shape",
    "noisy volumes",
    "clusters with duplicates",
    "far apart",
    *["real scans"] * bool(REAL_SCANS),
)
_CATEGORIES = ("chair", "table", "car", "sofa", "shelves")


def _generate_triangles(index: int) -> np.ndarray:
    triangles = generate_shape(_CATEGORIES[index % len(_CATEGORIES)], np.random.default_rng(index))
    minimum, maximum = triangles.min((0, 1)), triangles.max((0, 1))
    return (triangles - (minimum + maximum) / 2) / (maximum - minimum).max()


def sample_surface(index: int, count: int, seed: int = 0) -> np.ndarray:
    """Sample random points on a procedural shape of unit size."""
    triangles = _generate_triangles(index)
    faces = np.arange(3 * len(triangles)).reshape(-1, 3)
    mesh = trimesh.Trimesh(triangles.reshape(-1, 3), faces, process=False)
    return np.float32(trimesh.sample.sample_surface(mesh, count, seed=seed)[0])


def simulate_scan(index: int, count: int) -> np.ndarray:
    """Simulate a depth scan of a procedural shape, in pixel order."""
    rng, sensor = np.random.default_rng(index), np.array([1.2, 0.9, 1.7])
    points = simulate_depth_scan(
        _generate_triangles(index), sensor, np.eye(3)[1], 0.3 / count**0.5, 0.001, rng
    )
    return points[np.sort(rng.choice(len(points), count, replace=len(points) < count))]


@cache
def _load_real_scan(path: Path) -> np.ndarray:
    points = pointfill.read(path).finite().points
    return (points - points.mean(axis=0)) / np.ptp(points, axis=0).max()


def _make_pair(kind: str, index: int, count: int) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(index)
    if kind == "real scans":
        points = _load_real_scan(REAL_SCANS[index % len(REAL_SCANS)])
        sample_indices = partial(rng.choice, len(points), count, replace=len(points) < count)
        return points[np.sort(sample_indices())], points[np.sort(sample_indices())]
    if kind == "noisy volumes":
        return tuple(rng.random((2, count, 3)))
    if kind == "clusters with duplicates":
        centers = rng.random((20, 3))[rng.integers(20, size=(2, count))]
        return tuple(centers + rng.normal(0, 0.01, centers.shape) * (rng.random((count, 1)) < 0.5))
    shape = sample_surface(index, count)
    if kind == "near shapes":
        return sample_surface(index, count, 1) + rng.normal(0, 0.005, shape.shape), shape
    if kind == "scan and shape":
        return simulate_scan(index, count), shape
    return sample_surface(index + 1, count) + (10 if kind == "far apart" else 0), shape


def make_pairs(kind: str, batch: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two (batch, count, 3) float32 arrays."""
    a, b = zip(*(_make_pair(kind, index, count) for index in range(batch)), strict=True)
    return np.array(a, np.float32), np.array(b, np.float32)


def simulate_category_scan(kind: str, count: int) -> np.ndarray:
    """Simulate a depth scan with about `count` points."""
    rng = np.random.default_rng(7)
    triangles = extract_outer_shape(generate_shape(kind, rng), rng).triangles
    render_scan = partial(
        simulate_depth_scan, triangles, np.array([1.4, 0.8, 1.5]), np.eye(3)[1], noise=0.002
    )
    return render_scan(0.01 * (len(render_scan(0.01, rng=rng)) / count) ** 0.5, rng=rng).astype(
        np.float32
    )
