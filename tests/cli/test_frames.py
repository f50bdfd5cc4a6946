"""`scene` on several posed frames and on a bag."""

import json
from pathlib import Path

import numpy as np
import pytest
import trimesh
from bag_fixtures import record_bag
from PIL import Image

from benchmarks.simulated_scenes import make_box, render_frame
from pointfill.cli import main

WIDTH, TARGET = 160, np.array([0, 0.04, 0])
BOXES = [make_box((x, 0.05, 0), (0.05, 0.1, 0.06)) for x in (-0.08, 0.1)]


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    """Write two views of `BOXES` as images and as a bag, and return the images' arguments."""
    monkeypatch.chdir(tmp_path)
    poses = []
    with record_bag(tmp_path / "run") as bag:
        for index, sensor in enumerate([(0.1, 0.35, 0.4), (-0.25, 0.35, 0.3)]):
            forward = (TARGET - sensor) / np.linalg.norm(TARGET - sensor)
            right = trimesh.unitize(np.cross(forward, [0, 1, 0]))
            pose = np.eye(4)
            pose[:3] = np.column_stack([right, np.cross(forward, right), forward, sensor])
            poses.append(pose)
            frame = render_frame(BOXES, sensor, TARGET, floor=0.8, width=WIDTH, noise=0.0003)
            depth = np.nan_to_num(1000 * (frame.points - sensor) @ forward).round().astype("u2")
            masks = (frame.attributes["label"] + 1).astype("u1")
            Image.fromarray(depth.reshape(frame.grid)).save(f"depth-{index}.png")
            Image.fromarray((index + 1) * masks.reshape(frame.grid)).save(f"masks-{index}.png")
            intrinsics = (1.1 * WIDTH, 1.1 * WIDTH, WIDTH / 2, frame.grid[0] / 2)
            bag.write_transform(index, "world", "optical", pose)
            bag.write_camera_info(index, frame.grid, intrinsics)
            bag.write_image(index, depth.reshape(frame.grid))
    np.save("poses.npy", poses)
    return f"depth-0.png depth-1.png --pose poses.npy --intrinsics {' '.join(map(str, intrinsics))}"


def run_scene(line):
    with pytest.raises(SystemExit, match="0"):
        main(["scene", *line.split(), "-o", "out"])
    return json.loads(Path("out/scene.json").read_text())


def test_scene_writes_envelope_and_grasps_in_world_frame_and_workspace(arguments):
    options = "--masks masks-0.png --masks masks-1.png --workspace 0 -1 -1 1 1 1"
    document = run_scene(f"{arguments} {options} --coverage 0.9 --grasps 2 --gripper-width 0.07")
    (entry,) = document["objects"]
    assert entry["label"] == 2
    assert np.allclose(entry["centre_of_mass"], [0.1, 0.05, 0], atol=0.01)
    assert [frame["labels"] for frame in document["frames"]] == ["labels.png", "labels-1.png"]
    envelope = trimesh.load(f"out/{entry['envelope']}")
    assert envelope.is_volume and envelope.volume > entry["volume"] and entry["envelope_offset"] > 0
    assert 1 <= len(entry["grasps"]) <= 2
    for grasp in entry["grasps"]:
        assert 0.05 < grasp["width"] <= 0.07
        assert envelope.contains([np.array(grasp["pose"])[:3, 3]]).all()


def test_scene_reads_bag_like_its_images(arguments):
    expected = run_scene(arguments)["objects"]
    entries = run_scene("run --topic /depth/image_raw --world-frame world")["objects"]
    assert len(entries) == len(expected) == 2
    for entry, expected_entry in zip(entries, expected, strict=True):
        assert entry["scanned"] == expected_entry["scanned"]
        assert np.allclose(entry["box"]["centre"], expected_entry["box"]["centre"], atol=0.002)
