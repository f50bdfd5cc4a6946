import numpy as np
import pytest
import trimesh
from scan_fixtures import render_view
from scipy.spatial import KDTree

from pointfill.data import ViewSettings, open_source
from pointfill.data.generated.components import make_box
from pointfill.data.simulation.clutter import arrange_in_pile, build_container
from pointfill.data.simulation.depth_camera import VirtualCamera, simulate_depth_errors
from pointfill.data.simulation.tabletop import sample_stable_pose


def test_render_puts_depths_on_shape_or_floor():
    camera = VirtualCamera(np.array([1.0, 2, 3]), 0.02, 2)
    depths, faces = camera.render(make_box(0.5, 0.5, 0.5).astype(np.float32), -0.5)
    points = camera.position + camera.rays * depths[..., None]
    assert np.abs(points[faces >= 0]).max(axis=1) == pytest.approx(0.5, abs=1e-3)
    assert points[faces < 0][:, 1] == pytest.approx(-0.5, abs=1e-3)


def test_simulate_depth_errors_matches_real_magnitude_and_correlation():
    """Measured on real frames: 1.1% of the size, correlated by 0.63 at 3% and 0.13 at 10%."""
    rng, wall = np.random.default_rng(0), np.full((120, 120), 5, np.float32)
    errors = np.array([simulate_depth_errors(wall, 0.01, 1, rng)[0] - wall for _ in range(40)])

    def compute_correlation(pixels):
        return np.nanmean(errors[:, pixels:] * errors[:, :-pixels]) / np.nanmean(errors**2)

    assert np.median(np.sqrt(np.nanmean(errors**2, axis=(1, 2)))) == pytest.approx(0.011, abs=0.002)
    assert compute_correlation(3) == pytest.approx(0.63, abs=0.1)
    assert compute_correlation(10) == pytest.approx(0.13, abs=0.1)


def test_sample_stable_pose_rests_box_on_each_face():
    surface, rng = render_view("package").shape.surface[:512], np.random.default_rng(0)
    ups = np.abs([sample_stable_pose(surface, rng)[:, 1] for _ in range(40)])
    assert np.mean(ups.max(axis=1) > 0.99) > 0.9 and len(set(ups.argmax(axis=1))) == 3


def test_scene_context_agrees_with_ground_truth(dataset):
    source = open_source(dataset, "train", ViewSettings(scenes=1, surroundings=1))
    rng = np.random.default_rng(0)
    samples = [source.draw(rng) for _ in range(30)]
    scenes = [sample for sample in samples if sample.scan.images]
    assert len(scenes) > 22 and any(len(sample.scan.images) > 1 for sample in scenes)
    free_space_fractions = []
    for sample in scenes:
        scan, ground_truth = sample.scan, sample.whole[:4096]
        assert np.median(KDTree(ground_truth).query(scan.points[:300])[0]) < 0.04
        if scan.support is not None:
            assert (ground_truth @ scan.support[:3] + scan.support[3]).min() > -0.06
        behind = scan.images[0].compute_depth_behind(ground_truth)
        free_space_fractions.append(np.mean(np.isfinite(behind) & (behind < -0.05)))
    assert np.median(free_space_fractions) < 0.05


def test_flying_pixels_interpolate_across_depth_edge():
    step = np.full((60, 60), 5, np.float32)
    step[:, 30:] += 0.5

    def count_intermediate_depths(has_flying_pixels):
        rng = np.random.default_rng(0)
        depths = [
            simulate_depth_errors(step, 0.01, 1, rng, has_flying_pixels)[0] for _ in range(30)
        ]
        return np.sum(np.abs(np.array(depths) - 5.25) < 0.15)

    assert count_intermediate_depths(False) < 10 and count_intermediate_depths(True) > 300


@pytest.mark.parametrize("is_shelf", [False, True])
def test_build_container_encloses_target_on_expected_sides(is_shelf):
    target, rng = make_box(0.5, 0.3, 0.2), np.random.default_rng(0)
    for _ in range(10):
        walls = build_container(target, -0.3, is_shelf, rng).reshape(4, -1, 3)
        normals = [np.linalg.svd(wall - wall.mean(axis=0))[2][2] for wall in walls]
        for wall, normal in zip(walls, normals, strict=True):
            distances = (target.reshape(-1, 3) - wall.mean(axis=0)) @ normal
            assert abs(np.sign(distances).mean()) == 1 and np.abs(distances).min() > 0.015
        assert walls[..., 1].min() == pytest.approx(-0.3)
        assert (walls[3, :, 1].min() > 0.3) == is_shelf


def test_arrange_in_pile_puts_neighbors_near_target_without_deep_overlap():
    sphere, rng = trimesh.creation.icosphere(2, 0.5).triangles, np.random.default_rng(0)
    for _ in range(10):
        neighbors, floor = arrange_in_pile(sphere, lambda: sphere, rng)
        assert 2 <= len(neighbors) <= 5 and -1.1 <= floor <= -0.5
        assert all(0.35 < np.linalg.norm(mesh, axis=2).min() < 0.52 for mesh in neighbors)


@pytest.mark.parametrize("setting", ["piles", "totes", "shelves"])
def test_simulate_scene_keeps_points_on_target_in_each_arrangement(dataset, setting):
    views = ViewSettings(small_categories=("chair", "table"), flying_pixels=1, **{setting: 1})
    source, rng = open_source(dataset, "train", views), np.random.default_rng(0)
    scenes = list(filter(None, (source.simulate_scene(rng) for _ in range(10))))
    assert len(scenes) >= 8
    for scene in scenes:
        points, support = scene.capture.points, scene.capture.support
        assert np.median(KDTree(scene.surface).query(points[:300])[0]) < 0.05
        assert (scene.surface @ support[:3] + support[3]).min() > -0.06
