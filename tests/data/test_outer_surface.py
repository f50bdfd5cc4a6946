import numpy as np
import pytest
import trimesh

from pointfill.data.closest_points import compute_surface_vectors
from pointfill.data.generated import GENERIC_KINDS, KINDS, generate_shape
from pointfill.data.generated.components import make_open_vessel
from pointfill.data.generated.primitives import make_superellipsoid
from pointfill.data.generated.transforms import merge_meshes
from pointfill.data.outer_surface import build_surfels, extract_outer_shape
from pointfill.geometry.rasterization import rasterize_triangles


def test_rasterize_triangles_matches_barycentric_coordinates():
    triangles = np.random.default_rng(0).uniform(-5, 35, (12, 3, 3))
    inverse_depth, face = rasterize_triangles(triangles, 30, 24)
    pixels = np.stack([*np.indices((30, 24)), np.ones((30, 24))], axis=-1)
    expected = np.full((12, 30, 24), -np.inf)
    for layer, corners in zip(expected, triangles, strict=True):
        weights = pixels @ np.linalg.inv(np.column_stack([corners[:, :2], np.ones(3)]))
        covered = (weights >= 0).all(axis=-1)
        layer[covered] = (weights @ corners[:, 2])[covered]
    assert np.allclose(inverse_depth, expected.max(axis=0), atol=1e-3)
    assert np.array_equal(face[face >= 0], expected.argmax(axis=0)[face >= 0])


def test_extract_outer_shape_ignores_interior_faces():
    rng = np.random.default_rng(0)
    shape = extract_outer_shape(
        merge_meshes(
            [make_superellipsoid([0, 0, 0], [2, 2, 2]), make_superellipsoid([0, 0, 0], [1, 1, 1])]
        )
        + 1e6,
        rng,
    )
    assert np.allclose(np.abs(shape.surface).max(axis=1), 0.5, atol=1e-5)
    assert shape.contains(rng.uniform(-0.47, 0.47, (500, 3))).all()
    assert not shape.contains(np.array([[0.6, 0, 0], [0, -3, 0]])).any()


def test_build_surfels_gives_complete_cloud_an_interior():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    shape = extract_outer_shape(build_surfels(points * 700 + 5e6), rng)
    assert np.linalg.norm(shape.surface, axis=1) == pytest.approx(0.5, abs=0.03)
    assert shape.contains(points * 0.3).mean() > 0.9
    assert not shape.contains(np.array([[0.45, 0.45, 0.45]])).any()


def test_compute_surface_vectors_matches_trimesh():
    rng = np.random.default_rng(0)
    shape = extract_outer_shape(trimesh.creation.icosphere(1).triangles, rng)
    queries = rng.uniform(-0.7, 0.7, (60, 3)).astype(np.float32)
    vectors = compute_surface_vectors(queries, shape.surface, shape.face, shape.triangles)
    for query, vector in zip(queries, vectors, strict=True):
        closest = trimesh.triangles.closest_point(shape.triangles, np.tile(query, (80, 1)))
        expected = np.linalg.norm(closest - query, axis=1).min()
        assert np.linalg.norm(vector) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", sorted({*KINDS, *GENERIC_KINDS}))
def test_generate_shape_is_finite_varied_and_seeded(kind):
    shapes = [generate_shape(kind, np.random.default_rng(seed)) for seed in range(20)]
    assert all(np.isfinite(shape).all() for shape in shapes)
    assert len({tuple(np.ptp(shape, axis=(0, 1))) for shape in shapes}) == 20
    assert np.array_equal(shapes[0], generate_shape(kind, np.random.default_rng(0)))
    assert max(map(len, shapes)) < 8000
    sides = np.ptp(shapes[0], axis=(0, 1))
    assert sides.min() > 0.01 * sides.max()


def test_contains_excludes_cavity_of_open_bin():
    rng = np.random.default_rng(0)
    shape = extract_outer_shape(make_open_vessel([[0.4, -0.5], [0.4, 0.5]], 0.1, roundness=0), rng)
    points = rng.uniform(-1, 1, (4000, 3)) * [0.39, 0.38, 0.39]
    radii = np.abs(points[:, [0, 2]]).max(axis=1)
    assert shape.contains(points[(radii > 0.33) & (radii < 0.37)]).mean() > 0.97
    assert not shape.contains(points[(radii < 0.28) & (points[:, 1] > 0)]).any()
