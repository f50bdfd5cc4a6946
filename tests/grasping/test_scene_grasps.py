"""Grasps and envelopes of a simulated depth frame, against the true shapes."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

import pointfill
from benchmarks.simulated_scenes import FLOOR, render_frame
from examples.lift_objects import lift_object
from pointfill import PointfillError
from pointfill.meshing import envelope

TRUE_SHAPES = [
    trimesh.creation.box((0.045, 0.14, 0.09)).apply_translation((-0.08, 0.07, 0)),
    trimesh.creation.cylinder(0.028, segment=[(0.08, 0, 0), (0.08, 0.1, 0)]),
]


def complete_frame(scale=1.0, unit="m"):
    triangles = [shape.triangles for shape in TRUE_SHAPES]
    frame = render_frame(triangles, (0.3, 0.4, 0.45), (0, 0.05, 0), floor=1.0, noise=0.0007)
    masks = frame.attributes["label"].reshape(frame.grid) + 1
    frame = replace(frame, points=frame.points * scale, sensor=frame.sensor * scale, unit=unit)
    return pointfill.complete_scene(frame, masks=masks)


@pytest.fixture(scope="module")
def scene():
    return complete_frame()


def test_first_grasps_lift_true_shapes_and_offset_grasp_does_not(scene):

    objects = [[np.array(shape.vertices)] for shape in TRUE_SHAPES]
    grasps = [grasps[0] for grasps in scene.plan_grasps(count=1)]
    assert all(lift_object(objects, index, grasp, FLOOR) for index, grasp in enumerate(grasps))
    raised = replace(grasps[0], pose=grasps[0].pose + np.outer([0, 0.2, 0, 0], [0, 0, 0, 1]))
    assert not lift_object(objects, 0, raised, FLOOR)


def test_grasps_use_scene_unit():
    for shape, grasps in zip(TRUE_SHAPES, complete_frame(1000, "mm").plan_grasps(), strict=True):
        assert 45 < grasps[0].width <= 80 + 1e-6
        assert (
            np.abs(grasps[0].pose[:3, 3] / 1000 - shape.centroid) < shape.extents / 2 + 0.01
        ).all()


def test_plan_grasps_rejects_unknown_unit_and_invalid_options(scene):
    with pytest.raises(PointfillError, match="unit"):
        complete_frame(unit=None).plan_grasps()
    with pytest.raises(PointfillError, match=r"gripper_width.*got 80"):
        scene.plan_grasps(gripper_width=80)
    with pytest.raises(PointfillError, match=r"count.*got 0"):
        scene.plan_grasps(count=0)


def test_envelopes_are_watertight_nested_and_enclose_true_shapes(scene):
    pairs = zip(scene.compute_envelopes(0.5), scene.compute_envelopes(0.9), strict=True)
    for shape, mesh, (inner, outer) in zip(TRUE_SHAPES, scene.meshes, pairs, strict=True):
        assert inner.is_volume and outer.is_volume
        assert mesh.volume < inner.volume < outer.volume < 4 * shape.volume
        surface = trimesh.sample.sample_surface(shape, 300, seed=0)[0]
        assert outer.contains(surface).all() and inner.contains(mesh.vertices[::200]).all()
        distances = pointfill.ops.nearest(np.array(outer.vertices), np.array(mesh.vertices))[0]
        assert outer.metadata["offset"] == pytest.approx(np.sqrt(distances.max()), rel=0.05)


def test_min_threshold_agrees_with_envelope_mesh(scene):
    enlarged = TRUE_SHAPES[1].copy().apply_translation((-0.012, 0, -0.018))
    surface = trimesh.sample.sample_surface(enlarged, 400, seed=0)[0]
    threshold = envelope.compute_min_threshold(scene.completions[1], surface)
    below, above = (
        envelope.build_envelope(scene.completions[1], scene.meshes[1], factor * threshold)
        for factor in (0.85, 1.05)
    )
    assert below.contains(surface).mean() < 0.98 <= above.contains(surface).mean()


def test_conformal_thresholds_are_finite_sample_order_statistics():
    thresholds = envelope.compute_conformal_thresholds(np.arange(19, 0, -1.0))
    assert (len(thresholds), thresholds[0], thresholds[40], thresholds[-1]) == (46, 10, 18, 19)


@pytest.mark.parametrize(
    ("model", "coverage", "message"),
    [
        ("pocketfield", 0.3, "from 0.5 to 0.99, got 0.3"),
        ("pocketfield", 90, "from 0.5 to 0.99, got 90"),
        ("pocketfield", np.nan, "from 0.5 to 0.99, got nan"),
        ("mspcn", 0.9, "needs a calibration"),
    ],
)
def test_check_coverage_rejects_range_and_uncalibrated_model(model, coverage, message):
    with pytest.raises(PointfillError, match=message):
        envelope.check_coverage(coverage, pointfill.load_model(model))
