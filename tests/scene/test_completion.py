from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from scene_fixtures import get_masks, make_cylinder, render_occluded_table, render_stacked_cans
from scipy.ndimage import binary_dilation

import pointfill
from benchmarks.simulated_scenes import OccludedObject, make_box, render_frame
from pointfill.data.generated import generate_shape


@pytest.fixture(scope="module")
def scene():
    return pointfill.complete_scene(render_stacked_cans())


def test_complete_scene_preserves_scanned_points(scene):
    scan, cloud = render_stacked_cans().finite(), scene.cloud
    assert np.array_equal(cloud.points[: len(scan)], scan.points)
    assert np.array_equal(cloud.attributes["label"][: len(scan)], scan.attributes["label"])
    assert np.array_equal(cloud.attributes["observed"], np.arange(len(cloud)) < len(scan))
    for index, completion in enumerate(scene.objects):
        object_points = cloud.points[cloud.attributes["object"] == index]
        assert np.array_equal(object_points, completion.points)
        assert scene.boxes[index].excess(object_points).max() < 1e-9


def test_complete_scene_extends_objects_to_their_supports(scene):
    for completion in scene.objects:
        label = np.median(completion.attributes["label"])
        back = completion.points[~completion.attributes["observed"]]
        assert abs(back[:, 1].min() - (0.4 if label == 1 else 0)) < 0.035
        assert len(back) > 0.3 * completion.attributes["observed"].sum()


@pytest.mark.parametrize(
    "lower, upper",
    [
        (make_box((0, 0.2, 0), (0.5, 0.4, 0.5)), make_box((0, 0.55, 0), (0.5, 0.3, 0.5))),
        (make_cylinder(0, 0, 0, 0.2, 0.4), make_cylinder(0, 0.4, 0, 0.28, 0.2)),
    ],
    ids=["same-footprint", "overhang"],
)
def test_complete_scene_extends_lower_object_under_stacked_object(lower, upper):
    frame = render_frame([lower, upper], (0.05, 1.3, 2.2), width=240)
    scene = pointfill.complete_scene(frame, labels="label")
    for completion in scene.objects:
        truth = (lower, upper)[completion.attributes["label"][0]].reshape(-1, 3)
        assert np.allclose(completion.points.min(axis=0), truth.min(axis=0), atol=0.04)
        assert np.allclose(completion.points.max(axis=0), truth.max(axis=0), atol=0.04)


def test_complete_scene_is_independent_of_thread_count():
    threads, scenes = torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            scenes.append(pointfill.complete_scene(render_stacked_cans()).cloud)
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
    assert np.array_equal(*(scene.points for scene in scenes))


def test_complete_scene_extends_occluded_table_to_floor():
    (table,) = pointfill.complete_scene(render_occluded_table().frame, labels="label").objects
    assert -0.01 < table.points[:, 1].min() < 0.04


def test_complete_scene_replaces_stale_object_attribute(scene):
    stale = replace(
        scene.cloud, attributes=scene.cloud.attributes | {"object": np.full(len(scene.cloud), 77)}
    )
    repeated = pointfill.complete_scene(stale, labels="label")
    assert set(repeated.cloud.attributes["object"]) == {-1, 0, 1, 2}
    assert all("object" not in completion.attributes for completion in repeated.objects)


def test_complete_scene_keeps_masked_points_and_boxes_exclude_mask_bleed():
    frame = render_frame([make_box((0, 0.2, 0), (0.4, 0.4, 0.4))], (0.6, 0.8, 1.6), width=240)
    mask = 300 * binary_dilation(get_masks(frame), iterations=2).astype(np.uint16)
    scene = pointfill.complete_scene(replace(frame, attributes={}), masks=mask)
    (completion,), scan = scene.objects, frame.select(mask.ravel() > 0).finite().points
    assert np.array_equal(completion.points[: len(scan)], scan) and np.ptp(scan[:, 2]) > 1
    assert scene.labels == [300] and set(completion.attributes["label"]) == {300}
    assert np.array_equal(
        scene.cloud.attributes["label"] == 300, scene.cloud.attributes["object"] == 0
    )
    assert np.allclose(scene.boxes[0].sides, 0.4, atol=0.08)
    assert scene.meshes[0].is_watertight and scene.meshes[0].volume == pytest.approx(0.064, 0.3)


def test_complete_scene_adapts_point_model_without_plain_prediction():
    shape = generate_shape("chair", np.random.default_rng(1))
    case = OccludedObject.render(shape / np.ptp(shape, axis=(0, 1)).max(), np.random.default_rng(0))
    model = pointfill.load_model("hyperpocket")
    with mock.patch.object(model, "predict", wraps=model.predict) as predict:
        completion = pointfill.complete_scene(case.frame, model, labels="label").objects[0]
    predict.assert_not_called()
    assert case.scan.points[:, 1].min() > 0.1 and abs(completion.points[:, 1].min()) < 0.03


def test_complete_matches_complete_scene_on_scene():
    frame = render_stacked_cans()
    completion, scene = (
        f(frame, "hyperpocket") for f in (pointfill.complete, pointfill.complete_scene)
    )
    assert np.array_equal(completion.points, scene.cloud.points)


def test_complete_scene_supports_object_behind_another_on_floor():
    objects = [make_box((0, 0.15, 0.3), (0.6, 0.3, 0.3)), make_box((0, 0.3, 0), (0.4, 0.6, 0.28))]
    frame = render_frame(objects, (0.05, 1.3, 2.2), width=240)
    scene = pointfill.complete_scene(frame, labels="label")
    assert np.allclose(scene.supports[1], scene.floor)
    assert scene.objects[1].points[:, 1].min() < 0.04
