"""`write_scene` from Python."""

import json

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image
from scene_fixtures import SENSOR, get_masks, make_cylinder
from tiny_models import save_tiny_model

import pointfill
from benchmarks.simulated_scenes import make_box, render_frame
from pointfill.drawing.label_image import save_label_image
from pointfill.scene import write_scene


@pytest.fixture(scope="module")
def frame():
    """Two cylinders and a box, with Y up."""
    cylinders = [make_cylinder(x, 0, 0, 0.2, 0.5) for x in (-0.5, 0.2)]
    return render_frame([*cylinders, make_box((0.9, 0.15, 0), (0.3, 0.3, 0.3))], SENSOR, width=160)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model") / "tiny.safetensors", frame="scan")


def test_write_scene_reports_environment_labels_and_skipped_objects(frame, tmp_path):
    masks = np.where(get_masks(frame) == 3, 0, get_masks(frame))
    row, column = np.argwhere(get_masks(frame) == 3)[0]
    masks[row, column] = 9
    pose = np.eye(4)
    pose[:3, 3] = 1, 2, 3
    scene = pointfill.complete_scene(frame, masks=masks, poses=[pose])
    write_scene(tmp_path, scene, sim="mjcf", faces=500)
    document = json.loads((tmp_path / "scene.json").read_text())
    assert [entry["label"] for entry in document["skipped"]] == [9]
    assert np.array_equal(Image.open(tmp_path / "labels.png"), np.where(masks == 9, 0, masks))

    box_top = np.array([1.9, 2.3, 3])
    environment = trimesh.load(tmp_path / document["environment"])
    assert np.linalg.norm(environment.vertices - box_top, axis=1).min() < 0.1
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "scene.xml"))
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 250)
    assert np.allclose(data.xpos[1:], [o["centre_of_mass"] for o in document["objects"]], atol=0.02)
    ray = box_top + np.array([0, 1, 0]), np.array([0, -1.0, 0])
    distance = mujoco.mj_ray(model, data, *ray, None, True, -1, np.zeros(1, np.int32))
    assert distance == pytest.approx(1, abs=0.03)


def test_write_scene_keeps_inputs_and_edited_files(frame, model, tmp_path):
    scene = pointfill.complete_scene(frame, model, masks=get_masks(frame))
    write_scene(tmp_path, scene)
    reread = pointfill.complete_scene(frame, model, masks=tmp_path / "labels.png")
    with pytest.raises(pointfill.PointfillError, match=r"labels\.png: this is an input"):
        write_scene(tmp_path, reread)
    (tmp_path / "scene.json").write_text("{}")
    with pytest.raises(pointfill.PointfillError, match=r"scene\.json: it has changed"):
        write_scene(tmp_path, scene)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([0, 1, 0], None), ([0, 7, 254], None), ([0, 255, 3000], None), ([0, 70_000, 5], [0, 2, 1])],
)
def test_save_label_image_round_trips_through_read_mask_labels(tmp_path, labels, expected):
    save_label_image(tmp_path / "labels.png", np.tile(np.repeat(labels, 8), (8, 1)))
    decoded = pointfill.io.read_mask_labels(tmp_path / "labels.png", (8, 24)).image
    assert decoded.reshape(8, 24)[0, ::8].tolist() == (expected or labels)
