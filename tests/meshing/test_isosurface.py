import numpy as np
import pytest
import trimesh
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from pointfill.meshing import Mesh
from pointfill.meshing.distance_grid import DistanceGrid
from pointfill.meshing.isosurface import extract_isosurface
from pointfill.meshing.key_index import KeyIndex
from pointfill.meshing.simplification import simplify_mesh
from pointfill.meshing.smoothing import smooth_folds

LOW, HIGH = np.full(3, -1.2), np.full(3, 1.2)


def compute_sphere_distances(positions):
    return np.linalg.norm(positions, axis=1) - 1


def test_extract_isosurface_places_vertices_on_level_set():
    mesh = extract_isosurface(compute_sphere_distances, LOW, HIGH, 0.1)
    assert np.abs(compute_sphere_distances(mesh.vertices)).max() < 1e-4
    assert mesh.volume() == pytest.approx(4 * np.pi / 3, rel=0.01)
    assert mesh.to_trimesh().is_volume and mesh.to_trimesh().euler_number == 2


def test_extract_isosurface_evaluates_only_narrow_band():
    counts = []

    def count_queries(positions):
        counts.append(len(positions))
        return compute_sphere_distances(positions)

    mesh = extract_isosurface(count_queries, 100 * LOW, 100 * HIGH, 0.05, np.eye(3)[:1] * 0.999)
    assert mesh.to_trimesh().is_volume and sum(counts) < 4 * len(mesh.vertices)


def test_extract_isosurface_closes_region_at_box_and_returns_empty_mesh_without_one():
    half = extract_isosurface(compute_sphere_distances, LOW * [1, 1, 0], HIGH, 0.05)
    assert half.to_trimesh().is_volume and half.vertices[:, 2].min() > -0.1
    assert len(extract_isosurface(compute_sphere_distances, LOW + 5, HIGH + 5, 0.1).faces) == 0


@pytest.mark.parametrize("seed", range(4))
def test_random_function_gives_manifold_that_simplify_mesh_preserves(seed):
    values = np.random.default_rng(seed).normal(0.4 * seed - 0.5, 1, (12, 12, 12))
    mesh = extract_isosurface(
        lambda positions: map_coordinates(values, positions.T, order=1, cval=1),
        np.zeros(3),
        np.full(3, 11.0),
        1.0,
        np.argwhere(values < 9) + 0.5,
    )
    full, simplified = mesh.to_trimesh(), simplify_mesh(mesh, len(mesh.faces) // 3).to_trimesh()
    assert full.is_volume and simplified.is_volume
    assert len(simplified.faces) <= len(full.faces) // 3
    assert simplified.euler_number == full.euler_number


def test_simplify_mesh_keeps_box_corners():
    box = trimesh.creation.box([1, 0.7, 0.5])
    fine = box.subdivide_to_size(0.05)
    simplified = simplify_mesh(Mesh(np.array(fine.vertices), np.array(fine.faces)), 12)
    assert len(simplified.faces) == 12
    assert KDTree(simplified.vertices).query(box.vertices)[0].max() < 0.005


def test_smooth_folds_removes_spike_and_moves_nothing_else():
    sphere = trimesh.creation.icosphere(3)
    vertices = np.array(sphere.vertices)
    vertices[100] *= 1.3
    smoothed = smooth_folds(Mesh(vertices, np.array(sphere.faces)), 0.3)
    assert smoothed.to_trimesh().face_adjacency_angles.max() < np.radians(60)
    is_far = np.linalg.norm(sphere.vertices - sphere.vertices[100], axis=1) > 0.4
    assert np.array_equal(smoothed.vertices[is_far], vertices[is_far])


def test_distance_grid_matches_scipy_spline():
    rng = np.random.default_rng(0)
    grid = DistanceGrid(rng.random((6, 7, 8), np.float32), np.ones(3, np.float32), 0.5)
    positions = rng.uniform(1.5, 3, (50, 3))

    def sample_reference(points):
        return map_coordinates(grid.values, 2 * (points - 1).T, float, order=2, prefilter=False)

    slopes = [
        sample_reference(positions + d) - sample_reference(positions - d) for d in np.eye(3) / 2e4
    ]
    assert np.allclose(grid.compute_distances(positions), sample_reference(positions), atol=1e-5)
    assert np.allclose(grid.compute_gradients(positions), 1e4 * np.transpose(slopes), atol=1e-3)


def test_key_index_matches_dictionary():
    rng, index, expected = np.random.default_rng(0), KeyIndex(), {}
    for size in 0, 3, 50, 2000:
        keys = rng.integers(0, 700, size) << 30
        indices = [expected.setdefault(key, len(expected)) for key in keys.tolist()]
        assert index.add_keys(keys).tolist() == indices
    assert index.keys.tolist() == list(expected)
