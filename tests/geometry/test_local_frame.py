import numpy as np
import pytest
from hypothesis import given, settings
from scan_fixtures import render_view, similarity_transforms

from pointfill.errors import PointfillError
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.filtering import find_outliers, sample_distinct_points
from pointfill.geometry.local_frame import normalize_scan
from pointfill.geometry.neighborhoods import estimate_normals, estimate_point_spacing


@settings(max_examples=12)
@given(similarity_transforms())
def test_normalize_scan_is_invariant_to_pose_and_unit(transform):
    scan = render_view("chair").points
    (frame, normalized), (moved_frame, moved) = (
        normalize_scan(scan),
        normalize_scan(transform(scan)),
    )
    assert np.abs(moved.points[:200] - normalized.points[:200]).max() < 1e-4
    assert np.allclose(
        transform.apply_inverse(moved_frame.to_world(normalized.points)),
        frame.to_world(normalized.points),
        atol=1e-4,
    )


@pytest.mark.parametrize("kind", ["bed", "shelves", "sofa", "car"])
def test_normalize_scan_aligns_axes_with_object(kind):
    frame, scan = normalize_scan(render_view(kind).points)
    assert np.abs(frame.axes).max(axis=1).min() > np.cos(np.radians(6))
    sides = np.ptp(scan.points, axis=0)
    assert sides[0] == pytest.approx(1, abs=0.02) and sides[0] >= sides[1] >= sides[2]


def test_normalize_scan_ignores_outliers_duplicates_and_zeros():
    scan = render_view("table").points + 5
    corrupted = np.concatenate([scan, scan[:500], np.zeros((50_000, 3)), [[1e7, 0, 0], [5, 5, 9]]])
    clean, frame = normalize_scan(scan)[0], normalize_scan(corrupted)[0]
    assert frame.size == pytest.approx(clean.size, rel=0.02)
    assert np.linalg.norm(frame.origin - clean.origin) < 0.02 * clean.size


def test_normalize_scan_ignores_distant_point():
    scan = render_view("chair").points
    with_outlier = normalize_scan(np.concatenate([scan, [[40, 0, 3]]]))[1]
    assert np.array_equal(with_outlier.points, normalize_scan(scan)[1].points)


def test_find_outliers_keeps_long_thin_part():
    shade = np.random.default_rng(0).normal(size=(3000, 3))
    shade *= 0.1 / np.linalg.norm(shade, axis=1, keepdims=True)
    stem = np.linspace([0, -0.1, 0], [0, -1.5, 0], 300)
    assert not find_outliers(np.concatenate([shade, stem]))[3000:].any()


def test_find_outliers_separates_uniform_noise_from_surface():
    scan = render_view("chair").points
    outliers = np.random.default_rng(0).uniform(-0.6, 0.6, (len(scan) // 20, 3))
    is_outlier = find_outliers(np.concatenate([scan, outliers]))
    assert is_outlier[: len(scan)].mean() < 0.01
    assert is_outlier[len(scan) :].mean() > 0.85


def test_normalize_scan_gives_uniform_prefix_for_nonuniform_scan():
    rng = np.random.default_rng(0)
    dense, sparse = rng.uniform(0, 1, (400_000, 3)), rng.uniform(0, 1, (100_000, 3))
    points = np.concatenate([dense, sparse + np.array([1, 0, 0])]) * [1, 0.5, 0]
    frame, scan = normalize_scan(points)
    assert 0.33 < (frame.to_world(scan.points[:1000])[:, 0] > 1).mean() < 0.5


@pytest.mark.parametrize("sides", [(1, 1, 0), (1, 0, 0)])
def test_normalize_scan_accepts_plane_and_line(sides):
    points = np.random.default_rng(0).random((300, 3)) * sides
    frame, scan = normalize_scan(points)
    assert np.allclose(frame.axes @ frame.axes.T, np.eye(3))
    assert np.abs(scan.points[:, 2]).max() < 0.01


def test_normalize_scan_rejects_too_few_distinct_points():
    with pytest.raises(PointfillError, match="3 distinct points"):
        normalize_scan(np.tile(np.eye(3), (100, 1)))


def test_normalize_scan_keeps_coordinates_in_dataset_frame():
    points = render_view("chair").points.astype(np.float32)
    scan = normalize_scan(points, kind="dataset")[1]
    assert np.array_equal(np.unique(scan.points, axis=0), np.unique(points, axis=0))


def test_sample_distinct_points_keeps_every_lattice_point():
    lattice = np.indices((20, 20, 20)).reshape(3, -1).T - 10.0
    assert len(sample_distinct_points(np.concatenate([lattice, lattice]), 10**6)) == 8000


def test_spacing_and_normal_estimates_match_sphere():
    points = np.random.default_rng(0).normal(size=(8000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert estimate_point_spacing(points) == pytest.approx(np.sqrt(4 * np.pi / 8000), rel=0.1)
    normals = estimate_normals(points[:50], points, 12)
    assert np.abs((normals * points[:50]).sum(axis=1)).min() > 0.99


@pytest.mark.parametrize("direction", [(0, 0, 1), (0, 0, -2), (1, 0, 0), (1, -2, 3)])
def test_build_orthonormal_basis_ends_with_direction(direction):
    axes = build_orthonormal_basis(np.array(direction, float))
    assert np.allclose(axes @ axes.T, np.eye(3))
    assert np.allclose(axes[2] * np.linalg.norm(direction), direction)
