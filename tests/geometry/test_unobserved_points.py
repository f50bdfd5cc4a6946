import numpy as np
from scipy.spatial import KDTree

from pointfill.geometry.unobserved_points import find_unobserved_points
from pointfill.structures import Observation

SPACING = 0.01


def make_sheet(low, high, height, step):
    x, y = np.meshgrid(np.arange(low, high, step), np.arange(0, 0.5, step))
    return np.stack([x, y, np.full_like(x, height)], axis=-1).reshape(-1, 3).astype(np.float32)


SCAN = make_sheet(0, 0.505, 0, SPACING)


def find_unobserved(points):
    return find_unobserved_points(points, KDTree(SCAN).query(points)[0], Observation(SCAN), SPACING)


def test_find_unobserved_points_rejects_scanned_surface():
    assert not find_unobserved(make_sheet(0, 0.5, 0.003, 0.0037)).any()


def test_find_unobserved_points_keeps_back_of_thin_sheet():
    assert find_unobserved(make_sheet(0, 0.5, 0.008, 0.0037)).all()


def test_find_unobserved_points_fills_seam():
    points = make_sheet(0, 1, 0, 0.0037)
    added = find_unobserved(points)
    assert added[points[:, 0] > 0.507].all()
    assert not added[points[:, 0] < 0.47].any()


def test_find_unobserved_points_keeps_only_hole_of_nearly_complete_scan():
    scan = SCAN[np.linalg.norm(SCAN - [0.1, 0.1, 0], axis=1) > 0.05]
    points = make_sheet(0, 0.5, 0, 0.0037)
    hole = np.linalg.norm(points - [0.1, 0.1, 0], axis=1) < 0.04
    bump = np.linalg.norm(points - [0.4, 0.4, 0], axis=1) < 0.04
    points[bump, 2] = 0.012
    added = find_unobserved_points(
        points, KDTree(scan).query(points)[0], Observation(scan), SPACING
    )
    assert added[hole].all() and not added[bump].any()


def sample_sphere(count, radius, seed):
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    return (radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype("f4")


def test_find_unobserved_points_fills_only_hole_of_closed_scan():
    scan, points = sample_sphere(20_000, 0.5, 0), sample_sphere(10_000, 0.5, 1)
    scan = scan[scan[:, 2] < 0.48]
    is_hovering = points[:, 2] < -0.1
    points[is_hovering] *= 1.1
    distances = KDTree(scan).query(points)[0]
    added = find_unobserved_points(points, distances, Observation(scan), 0.0125)
    assert added[points[:, 2] > 0.49].all() and not added[is_hovering].any()


def test_find_unobserved_points_keeps_part_far_outside_closed_scan():
    scan, points = sample_sphere(20_000, 0.5, 0), sample_sphere(10_000, 0.5, 1)
    is_extension = points[:, 2] < -0.3
    points[is_extension] *= 1.5
    distances = KDTree(scan).query(points)[0]
    assert find_unobserved_points(points, distances, Observation(scan), 0.0125)[is_extension].all()


def test_find_unobserved_points_keeps_back_of_doubled_view():
    scan = np.concatenate([SCAN, make_sheet(0, 0.505, 0.03, SPACING)])
    points = np.random.default_rng(0).permutation(make_sheet(0.05, 0.45, -0.06, 0.0037))
    distances = KDTree(scan).query(points)[0]
    assert find_unobserved_points(points, distances, Observation(scan), SPACING).all()
