"""The planner on exact surfaces, against a brute-force collision check and analytic contacts."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from pointfill.grasping import Grasp, get_hand_lines, scoring
from pointfill.grasping.planner import plan_object_grasps
from pointfill.grasping.sampling import Candidates
from pointfill.grasping.surfaces import VARIANT_COUNT, UncertainSurface

TABLE = np.array([0.0, 0, 1, 0])
TOP_DOWN = np.diag([1.0, -1, -1])


def make_surface(mesh, offset_std=0.0):
    count = int(mesh.area / 0.003**2)
    points, faces = trimesh.sample.sample_surface(mesh, count, seed=0)
    offsets = np.tile(offset_std * np.linspace(-1.7, 1.7, VARIANT_COUNT), (count, 1))
    errors = np.full(count, 0.1)
    normals = np.array(mesh.face_normals[faces])
    return UncertainSurface(points, normals, offsets, errors, 0.003**2, mesh.center_mass)


def make_box(sides, x=0.0, y=0.0):
    return trimesh.creation.box(sides).apply_translation([x, y, sides[2] / 2])


def plan_on_table(surface, *neighbors, count=5, max_width=0.08):
    points = np.concatenate([each.points for each in (surface, *neighbors)])
    offsets = np.concatenate([each.offsets for each in (surface, *neighbors)])
    return plan_object_grasps(surface, points, offsets, [TABLE], count, max_width)


def get_hand_boxes(width):
    """The low and high corners of both fingers, and of the palm over its approach."""
    finger = np.array([[width / 2, -0.01, -0.2], [width / 2 + 0.01, 0.01, 0.01]])
    palm = np.array([[-0.06, -0.02, -0.2], [0.06, 0.02, -0.04]])
    return np.array([finger, np.sort(finger * [-1, 1, 1], axis=0), palm])


def compute_naive_clearance(rotation, origin, width, points):
    local, (low, high) = (points - origin) @ rotation, get_hand_boxes(width).swapaxes(0, 1)
    return np.maximum(low - local[:, None], local[:, None] - high).max(axis=2).min()


def score_top_down(surface, rotation=TOP_DOWN, width=0.08, height=0.08):
    points = np.ascontiguousarray((surface.points - surface.center_of_mass).T, np.float32)
    offsets = surface.offsets.astype(np.float32)
    obstacles = scoring.Obstacles(points, offsets, offsets.max(axis=1), np.empty((0, 4)))
    candidates = Candidates(rotation[None], np.array([[0, 0, height]]), np.array([width]))
    return [values[0] for values in scoring.score_grasps(candidates, surface, obstacles, 0.08)]


def test_grasps_close_across_narrow_side_and_are_ranked_and_distinct():
    grasps = plan_on_table(make_surface(make_box([0.04, 0.12, 0.15])))
    assert len(grasps) == 5 and grasps.reason is None
    assert 0.9 < grasps[0].score <= 1 and (np.diff([g.score for g in grasps]) <= 0).all()
    for index, grasp in enumerate(grasps):
        rotation = grasp.pose[:3, :3]
        np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-9)
        assert np.linalg.det(rotation) > 0 and abs(rotation[0, 0]) > 0.9
        assert 0.04 < grasp.width <= 0.08
        assert all(np.abs(grasp.pose - other.pose).max() > 0.005 for other in grasps[:index])


def test_approach_avoids_neighbors_and_table():
    surface = make_surface(make_box([0.04, 0.12, 0.06]))
    wall = make_surface(make_box([0.3, 0.02, 0.3], y=0.08))
    grasps = plan_on_table(surface, wall, count=20)
    assert len(grasps) > 5
    for grasp in grasps:
        rotation, origin = grasp.pose[:3, :3], grasp.pose[:3, 3]
        obstacles = np.concatenate([surface.points, wall.points])
        assert compute_naive_clearance(rotation, origin, grasp.width, obstacles) > 0
        for low, high in get_hand_boxes(grasp.width):
            assert (trimesh.bounds.corners([low, high]) @ rotation[2] + origin[2]).min() > 0


def test_wide_object_needs_wider_gripper():
    surface = make_surface(make_box([0.1, 0.12, 0.15]))
    grasps = plan_on_table(surface)
    assert not grasps and grasps.reason == "too wide for an opening of 80 mm"
    assert 0.1 < plan_on_table(surface, max_width=0.13)[0].width <= 0.13


def test_flat_object_is_unreachable():
    grasps = plan_on_table(make_surface(make_box([0.15, 0.15, 0.02])))
    assert not grasps and grasps.reason.startswith("unreachable")


@pytest.mark.parametrize("seed", range(4))
def test_free_probability_matches_brute_force_clearance(seed):
    rng = np.random.default_rng(seed)
    surface = make_surface(make_box([0.055, 0.1, 0.1]))
    rotation = TOP_DOWN @ Rotation.from_rotvec(rng.normal(0, 0.08, 3)).as_matrix()
    width = rng.uniform(0.068, 0.074)
    clearance = compute_naive_clearance(rotation, [0, 0, 0.08], width, surface.points)
    expected = 1 / (1 + np.exp(-clearance / scoring._POSITION_ERROR))
    assert score_top_down(surface, rotation, width)[0] == pytest.approx(expected, abs=1e-4)


def test_free_probability_is_fraction_of_variants_that_fit():
    surface = make_surface(make_box([0.06, 0.1, 0.1]), offset_std=0.015)
    expected = np.mean(surface.offsets[0] < 0.01)
    assert score_top_down(surface)[0] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("degrees", "low", "high"), [(0, 0.95, 1), (31, 0.2, 0.3), (45, 0, 0.01)])
def test_holding_probability_follows_friction_cone(degrees, low, high):
    rotation = Rotation.from_euler("z", degrees, degrees=True).as_matrix() @ TOP_DOWN
    assert low <= score_top_down(make_surface(make_box([0.02, 0.2, 0.1])), rotation)[1] <= high


def test_hand_lines_use_scene_unit():
    pose = np.eye(4)
    pose[:3, 3] = 5
    lines = get_hand_lines(Grasp(pose, 60.0, 1.0), meters_per_unit=0.001)
    np.testing.assert_allclose(lines[1] - 5, [[30, 0, 10], [30, 0, -40]])
