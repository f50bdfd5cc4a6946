import numpy as np
import pytest
import trimesh
from scene_fixtures import make_cylinder, make_table, render_occluded_table
from scipy.spatial.transform import Rotation

import pointfill
from benchmarks.simulated_scenes import make_box
from pointfill import ops
from pointfill.scene.donor import align_donor


def sample_surface(triangles):
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles))
    return trimesh.sample.sample_surface(mesh, 6000, seed=0)[0]


def make_long_legged_table(depth):
    """The complete occluded table, with its legs extended to `depth` below the floor."""
    triangles = render_occluded_table().triangles.copy()
    triangles[..., 1] -= depth * (triangles[..., 1] < 0.01)
    return sample_surface(triangles)


def test_stitch_takes_missing_part_from_donor():
    scan = render_occluded_table().scan
    points = pointfill.stitch(scan, make_long_legged_table(0.3), "pocketfield")
    assert np.array_equal(points.points[: len(scan)], scan.points)
    assert points.points[:, 1].min() == pytest.approx(-0.3, abs=0.08)


def test_interpolate_runs_from_first_variant_to_second():
    scan = render_occluded_table().scan
    legs = make_long_legged_table(0)
    first = pointfill.Cloud(
        np.concatenate([scan.points, legs]),
        {"observed": np.arange(len(scan) + len(legs)) < len(scan)},
        scan.sensor,
    )
    completions = pointfill.interpolate(first, make_long_legged_table(0.3), 3, "pocketfield")
    assert [w.points[:, 1].min() for w in completions] == pytest.approx([0, -0.15, -0.3], abs=0.07)
    assert all(points.attributes["observed"].sum() == len(scan) for points in completions)


def test_align_donor_recovers_pose_and_scale():
    points = sample_surface(
        np.concatenate([make_table(), make_box((0.3, 0.9, 0.1), (0.3, 0.4, 0.2))])
    )
    donor = Rotation.random(random_state=0).apply(points[::-1]) * 1000 + 5000
    assert np.sqrt(ops.nearest(align_donor(donor, points), points)[0]).mean() < 0.02


def test_align_donor_handles_truncated_target():
    points = sample_surface(
        np.concatenate([make_table(), make_box((0.3, 0.9, 0.1), (0.3, 0.4, 0.2))])
    )
    donor = Rotation.random(random_state=1).apply(points[::-1]) / 50
    aligned = align_donor(donor, points[points[:, 1] > 0.5])
    assert np.sqrt(ops.nearest(aligned, points)[0]).mean() < 0.02


@pytest.mark.parametrize("align, foot", [(None, 0.15), (False, 0)])
def test_stitch_slides_pedestal_into_contact(align, foot):
    top = sample_surface(make_box((0, 0.7, 0), (1, 0.04, 0.8)))
    pedestal = sample_surface(
        np.concatenate([make_cylinder(0, 0, 0, 0.25, 0.04), make_cylinder(0, 0, 0, 0.06, 0.5)])
    )
    added = pointfill.stitch(top, pedestal, align=align).points[len(top) :]
    assert added[:, 1].min() == pytest.approx(foot, abs=0.035)
    stem = added[np.abs(added[:, 1] - 0.35) < 0.05]
    assert len(stem) > 20 and np.linalg.norm(stem[:, ::2], axis=1).max() < 0.09
