import numpy as np
import pytest
from scan_fixtures import render_view
from scene_fixtures import make_cylinder
from scipy.spatial.transform import Rotation

from benchmarks.simulated_scenes import make_box, render_frame
from pointfill.geometry.registration import apply_transform, register_views


def make_transform(rotation_vector, translation):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), translation
    return matrix


@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1000, 5e6)])
def test_register_views_recovers_known_transforms(scale, origin):
    surface = render_view("office-chair").shape.surface.astype(float)
    errors = [
        np.eye(4),
        make_transform((0.1, -0.1, 0.05), 0.03),
        make_transform((0, 0.15, 0), -0.02),
    ]
    parts = np.array_split(surface, 3)
    views = [origin + scale * apply_transform(*pair) for pair in zip(parts, errors, strict=True)]
    matrices = register_views([(view, None) for view in views], 0.15 * scale)
    assert np.array_equal(matrices[0], np.eye(4))
    for view, matrix, part in zip(views, matrices, parts, strict=True):
        assert np.allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3))
        assert np.abs((apply_transform(view, matrix) - origin) / scale - part).max() < 0.004


def test_register_views_does_not_slide_along_plane():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 3000, 3)) * (1, 1, 0.002)
    matrix = register_views([(first, None), (second + np.array([0.2, 0, 0.03]), None)], 0.1)[1]
    assert apply_transform(np.full(3, 0.5), matrix) == pytest.approx([0.5, 0.5, 0.47], abs=0.01)


def test_register_views_keeps_empty_and_distant_views():
    points = render_view("office-chair").points
    views = [(points, None), (points[:0], None), (points + 5, None)]
    assert np.allclose(register_views(views, 0.1), np.eye(4))


def test_register_views_does_not_pull_opposite_views_together():
    objects = [make_box((-0.1, 0.05, 0), (0.12, 0.1, 0.07)), make_cylinder(0.1, 0, 0, 0.04, 0.15)]
    frames = [
        render_frame(objects, (0.28 * side, 0.45, 0.48 * side), (0, 0.03, 0), floor=0.6, width=200)
        for side in (1, -1)
    ]
    matrix = register_views([(frame.finite().points, frame.sensor) for frame in frames], 0.04)[1]
    assert np.linalg.norm(matrix[:3, 3]) < 0.003
