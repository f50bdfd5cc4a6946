import json
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from pointfill.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
ROS_MODULES = (
    *("rclpy", "rclpy.duration", "rclpy.executors", "rclpy.node", "rclpy.qos", "rclpy.time"),
    *("cv_bridge", "geometry_msgs.msg", "moveit_msgs.msg", "sensor_msgs.msg", "shape_msgs.msg"),
    "tf2_ros",
)


def run_example(name, *arguments):
    with mock.patch.object(sys, "argv", [name, *map(str, arguments)]):
        return runpy.run_path(EXAMPLES / name)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return run_example("make_frame.py", tmp_path_factory.mktemp("frame"))["output_directory"]


def test_robot_loop_builds_mesh_for_each_mask(directory):
    meshes = run_example("robot_loop.py", directory)["meshes"]
    assert list(meshes) == [1, 2, 3, 4, 5] and all(mesh.is_volume for mesh in meshes.values())


def copy_frame(directory, output_directory, kept_labels):
    """Copy the frame, with all labels except `kept_labels` set to background."""
    shutil.copytree(directory, output_directory)
    masks = np.array(Image.open(directory / "masks.png"))
    Image.fromarray(masks * np.isin(masks, kept_labels)).save(output_directory / "masks.png")
    return output_directory


def test_robot_loop_matches_command_volume_for_single_mask(directory, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_frame(directory, tmp_path / "command", [3, 5]))
    line = "scene depth.png --intrinsics camera.json --masks masks.png -o out --mesh --faces 600"
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*line.split(), "--max-depth", "1.2"])
    entries = json.loads(Path("out/scene.json").read_text())["objects"]
    expected = {entry["label"]: entry["volume"] for entry in entries}[3]
    meshes = run_example("robot_loop.py", copy_frame(directory, tmp_path / "loop", [3]))["meshes"]
    assert list(meshes) == [3] and meshes[3].volume == pytest.approx(expected, rel=0.1)


def test_robot_loop_builds_no_mesh_for_empty_masks(directory, tmp_path):
    empty_directory = copy_frame(directory, tmp_path / "empty", [])
    assert run_example("robot_loop.py", empty_directory)["meshes"] == {}


class FakeNode:
    def __init__(self, name):
        self.create_subscription = self.create_publisher = mock.Mock()

    def declare_parameter(self, name, default):
        return SimpleNamespace(value=default)


class FakeCollisionObject(SimpleNamespace):
    ADD, REMOVE = "add", "remove"
    header = mock.Mock()


def test_moveit_node_publishes_only_changes(monkeypatch):
    ros = mock.MagicMock(Node=FakeNode, TransformException=LookupError)
    ros.CollisionObject = FakeCollisionObject
    ros.Point = ros.Mesh = ros.MeshTriangle = SimpleNamespace
    for name in ROS_MODULES:
        monkeypatch.setitem(sys.modules, name, ros)
    node = run_example("moveit_node.py")["CollisionObjectPublisher"]()
    node.store_intrinsics(SimpleNamespace(p=[200, 0, 80, 0, 0, 200, 60, 0, 0, 0, 1, 0]))
    node.bridge.imgmsg_to_cv2 = lambda message: message.depth
    # The camera looks straight down from 0.6 m.
    node.transforms.lookup_transform().transform = SimpleNamespace(
        rotation=SimpleNamespace(x=1, y=0, z=0, w=0), translation=SimpleNamespace(x=0, y=0, z=0.6)
    )
    empty = np.random.default_rng(0).integers(599, 602, (120, 160), dtype=np.uint16)
    with_box = empty.copy()
    with_box[40:80, 60:100] -= 80

    published = []
    node.publisher.publish = lambda diff: published.append(diff.world.collision_objects)
    for depth in (with_box, with_box, empty):
        node.process_depth(SimpleNamespace(depth=depth, header=mock.Mock()))
    (added,), (removed,) = published
    assert (added.operation, removed.operation) == ("add", "remove") and added.id == removed.id
    assert max(point.z for point in added.meshes[0].vertices) == pytest.approx(0.08, abs=0.01)
