import numpy as np
import pytest
import trimesh

from benchmarks.solid_shapes import compute_mesh_distances
from pointfill import Cloud
from pointfill.meshing import build_environment_mesh

OFFSET = np.array([512_345, 5_412_345, 310])


def sample_rectangle(origin, first_side, second_side, count):
    return origin + np.random.default_rng(0).random((count, 2)) @ [first_side, second_side]


@pytest.mark.parametrize("has_sensors", [True, False])
def test_build_environment_mesh_covers_floor_thin_wall_and_pole(has_sensors):
    floor = sample_rectangle([-0.5, -0.5, 0], [1, 0, 0], [0, 1, 0], 40_000)
    wall = sample_rectangle([0, -0.2, 0], [0, 0.4, 0], [0, 0, 0.3], 5000)
    pole = sample_rectangle([0.3, 0.3, 0], [0.002, 0, 0], [0, 0, 0.4], 300)
    frames = [
        np.r_[floor[::2], wall, [[np.nan] * 3]],
        np.r_[floor[1::2], np.add(wall, [0.002, 0, 0]), pole],
    ]
    sensors = OFFSET + np.array([[-1, 0, 1], [1, 0, 1]]) if has_sensors else [None, None]
    clouds = [Cloud(p + OFFSET, sensor=sensor) for p, sensor in zip(frames, sensors, strict=True)]
    mesh = build_environment_mesh(clouds, 8000, np.add(OFFSET, [0.2, 0, 1])).apply_translation(
        -OFFSET
    )
    points = np.r_[floor[::20], wall[::10], pole]
    assert 2000 < len(mesh.faces) <= 8000
    distances = compute_mesh_distances(mesh, points)
    assert np.median(distances) < 0.0005 and distances.max() < 0.025  # About one cell.
    samples, faces = trimesh.sample.sample_surface(mesh, 2000, seed=0)
    assert np.mean(mesh.face_normals[faces[samples[:, 2] < 0.001], 2] > 0.9) > 0.97
    assert mesh.area < 1.3 and np.abs(mesh.bounds[:, :2]).max() < 0.52


def test_build_environment_mesh_returns_none_without_finite_points():
    assert build_environment_mesh([Cloud(np.full((4, 3), np.nan))]) is None


def test_build_environment_mesh_accepts_single_point():
    assert np.abs(build_environment_mesh([Cloud(np.ones((1, 3)))]).vertices - 1).max() < 0.02
