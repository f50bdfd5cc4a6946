"""Bags give the same clouds as their images and poses do."""

import struct
import tracemalloc
from io import BytesIO

import numpy as np
import pytest
from bag_fixtures import record_bag
from depth_fixtures import BALL, BALL_MM, INTRINSICS, MATRIX, SHAPE, assert_is_ball
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from trimesh.transformations import euler_matrix, rotation_matrix, translation_matrix

from pointfill import PointfillError, io

MOUNT = translation_matrix([0.05, 0, 0.1]) @ euler_matrix(-2, 0.1, 0.5)
BASE = translation_matrix([1, 2, 0]) @ euler_matrix(0, 0, 1)
FRAME_TIMES = (0.25, 1.0, 1.6)


def compute_wrist_pose(time):
    """A motion at constant velocity, which interpolation reproduces exactly."""
    return translation_matrix([0.3 * time, 0, 0.5]) @ rotation_matrix(1.5 * time, [1, 2, 3])


def write_robot_transforms(bag, times=(0, 1, 2)):
    bag.write_transform(0, "wrist", "optical", MOUNT, "/tf_static")
    bag.write_transform(0, "/world", "base", BASE, "/tf_static")
    bag.write_transform(0, "world", "table", MOUNT, "/tf_static")
    for time in times:  # A quaternion and its negative are one rotation.
        pose = compute_wrist_pose(time)
        bag.write_transform(time, "base", "wrist", pose, quaternion_scale=(-1) ** time)


def write_depth_frames(bag, times=FRAME_TIMES):
    for time in times:
        bag.write_camera_info(time, SHAPE, INTRINSICS)
        bag.write_image(time, BALL_MM)


@pytest.mark.parametrize(
    ("name", "storage", "pattern"),
    [
        ("run.bag", "MCAP", "run.bag"),
        ("run", "MCAP", "run"),
        ("run", "MCAP", "run/*.mcap"),
        ("run", "SQLITE3", "run"),
        ("run", "SQLITE3", "run/*.db3"),
    ],
)
def test_read_bag_equals_from_depth_with_interpolated_poses(tmp_path, name, storage, pattern):
    with record_bag(tmp_path / name, storage) as bag:
        write_robot_transforms(bag)
        write_depth_frames(bag)
        bag.write_image(0, np.zeros(SHAPE, "u1"), "/color/image_raw", "color")
        bag.write_camera_info(0, SHAPE, (99, 99, 40, 30), "/color/camera_info", "color")
    (path,) = tmp_path.glob(pattern)
    assert io.is_bag(path) and not io.is_bag(tmp_path)
    for cloud, time in zip(io.read_bag(path), FRAME_TIMES, strict=True):
        expected = io.from_depth(BALL_MM, INTRINSICS, pose=BASE @ compute_wrist_pose(time) @ MOUNT)
        assert_allclose(cloud.points, expected.points, atol=1e-9)
        assert_allclose(cloud.sensor, expected.sensor, atol=1e-9)
        assert (cloud.grid, cloud.unit) == (SHAPE, "m") and cloud.source_paths


def test_read_bag_uses_any_linked_world_frame(tmp_path):
    with record_bag(tmp_path / "run") as bag:
        write_robot_transforms(bag)
        write_depth_frames(bag, [1.0])
    pose = compute_wrist_pose(1.0) @ MOUNT
    expected = {"base": pose, "/table": np.linalg.inv(MOUNT) @ BASE @ pose, "optical": np.eye(4)}
    for world_frame, expected_pose in expected.items():
        (cloud,) = io.read_bag(tmp_path / "run", world_frame=world_frame)
        assert_allclose(cloud.pose, expected_pose, atol=1e-9)


def write_compressed_depth(bag, encoding, pixels, header):
    Image.fromarray(pixels).save(png := BytesIO(), "PNG")
    data = np.frombuffer(struct.pack("<i2f", 0, *header) + png.getvalue(), "u1")
    fields = bag.build_header(0, "optical"), f"{encoding}; compressedDepth png", data
    message = bag.build_message("sensor_msgs/CompressedImage", *fields)
    bag.write_message(f"/depth/image_{encoding}/compressedDepth", 0, message)


def test_read_bag_decodes_each_depth_encoding_and_lists_topics(tmp_path):
    inverse = np.where(BALL > 0, np.rint(10_100 / BALL.clip(0.1) - 1009), 0).astype("u2")
    with record_bag(tmp_path / "run") as bag:
        bag.write_camera_info(0, SHAPE, INTRINSICS)
        bag.write_image(0, BALL, "/depth/floats")
        bag.write_image(0, BALL_MM.astype(">u2"), "/depth/padded", padding=3)
        write_compressed_depth(bag, "16UC1", BALL_MM, (0, 0))
        write_compressed_depth(bag, "32FC1", inverse, (10_100, -1009))
    topics = sorted(bag.connections.keys() - {"/depth/camera_info"})
    for topic in topics:
        (cloud,) = io.read_bag(tmp_path / "run", topic.lstrip("/"))
        assert_is_ball(cloud)
    for topic in (None, "/absent"):
        with pytest.raises(PointfillError, match=f"--topic one of {', '.join(topics)}$"):
            next(io.read_bag(tmp_path / "run", topic))


def test_read_bag_undistorts_only_raw_images_and_follows_camera_changes(tmp_path):
    distortion = [0.3, 0, 0, 0, 0]
    with record_bag(tmp_path / "run") as bag:
        for time, focal_length in ((0, 99), (1, 150)):
            bag.write_camera_info(
                time, SHAPE, (focal_length,) * 2 + (40, 30), distortion=distortion
            )
        for topic in ("/depth/image_raw", "/depth/image_rect_raw"):
            bag.write_image(1, BALL, topic)
    assert_is_ball(next(io.read_bag(tmp_path / "run", "/depth/image_rect_raw")))
    raw = next(io.read_bag(tmp_path / "run", "/depth/image_raw"))
    assert_array_equal(raw.points, io.from_depth(BALL, {"K": MATRIX, "D": distortion}).points)


@pytest.mark.parametrize("is_organized", [True, False])
@pytest.mark.parametrize("frame", ["optical", "wrist"])
def test_read_bag_poses_point_cloud_and_sets_only_true_sensor(tmp_path, frame, is_organized):
    local = io.from_depth(BALL, INTRINSICS, pose=MOUNT if frame == "wrist" else None)
    with record_bag(tmp_path / "run") as bag:
        write_robot_transforms(bag)
        bag.write_points(0.5, local.points.reshape(60 if is_organized else 1, -1, 3), frame=frame)
    (cloud,) = io.read_bag(tmp_path / "run")
    expected = io.from_depth(BALL, INTRINSICS, pose=BASE @ compute_wrist_pose(0.5) @ MOUNT)
    assert_allclose(cloud.points, expected.points, atol=1e-6)
    assert cloud.attributes["color"][0].tolist() == [3, 2, 1]
    assert cloud.grid == (SHAPE if is_organized else None)
    assert cloud.sensor is None if frame == "wrist" else np.allclose(cloud.sensor, expected.sensor)


@pytest.mark.parametrize(
    ("write_transforms", "options", "cause"),
    [
        (lambda bag: None, {}, "links 'optical' to any frame; give --world-frame optical"),
        (lambda bag: write_robot_transforms(bag, ()), {}, "links 'optical' to the frames world"),
        (write_robot_transforms, {"world_frame": "map"}, "to 'map'.* world, base, wrist"),
        (lambda bag: write_robot_transforms(bag, (5, 6)), {}, "from 'wrist' to 'base' near"),
        (lambda bag: write_robot_transforms(bag, (0, 30)), {}, "from 'wrist' to 'base' near"),
        (
            lambda bag: bag.write_transform(0, "map", "optical", MOUNT, "/tf_static", 2),
            {},
            "not a rigid transform",
        ),
    ],
)
def test_read_bag_names_missing_transform(tmp_path, write_transforms, options, cause):
    with record_bag(tmp_path / "run") as bag:
        write_transforms(bag)
        write_depth_frames(bag)
    with pytest.raises(PointfillError, match=f"run: .*{cause}"):
        list(io.read_bag(tmp_path / "run", **options))


def test_read_bag_skips_frames_outside_tf_with_one_warning(tmp_path, caplog):
    with record_bag(tmp_path / "run") as bag:
        write_robot_transforms(bag, (1, 2))
        write_depth_frames(bag)
    assert len(list(io.read_bag(tmp_path / "run"))) == 2
    (message,) = caplog.messages
    assert "skipped 1 of 3 frames: no transform from 'wrist' to 'base'" in message


def test_read_bag_ignores_camera_info_of_other_camera(tmp_path):
    with record_bag(tmp_path / "run") as bag:
        bag.write_image(0, BALL_MM)
        bag.write_camera_info(0, SHAPE, (99, 99, 40, 30), "/color/camera_info", "color")
    with pytest.raises(PointfillError, match="got none; give --intrinsics"):
        next(io.read_bag(tmp_path / "run"))
    assert_is_ball(next(io.read_bag(tmp_path / "run", intrinsics=INTRINSICS)))


@pytest.mark.parametrize(
    ("max_frames", "expected"), [(1, [0]), (2, [0, 9]), (4, [0, 3, 6, 9]), (99, range(10))]
)
def test_read_bag_spaces_max_frames_evenly(tmp_path, max_frames, expected):
    with record_bag(tmp_path / "run") as bag:
        for index in range(10):
            bag.write_image(index, np.full(SHAPE, index + 1, "f4"))
    options = {"world_frame": "optical", "intrinsics": INTRINSICS, "max_frames": max_frames}
    assert [c.points[0, 2] - 1 for c in io.read_bag(tmp_path / "run", **options)] == list(expected)


@pytest.mark.parametrize("name", ["run", "run.bag"])
def test_read_bag_does_not_hold_bag_in_memory(tmp_path, name):
    depth = np.ones((240, 320), "f4")
    with record_bag(tmp_path / name) as bag:
        for index in range(150):
            bag.write_transform(index, "map", "optical", MOUNT)
            bag.write_image(index, depth)
    tracemalloc.start()
    try:
        frames = io.read_bag(tmp_path / name, intrinsics=(300, 300, 160, 120), max_frames=20)
        assert sum(1 for _ in frames) == 20
        assert tracemalloc.get_traced_memory()[1] < 150 * depth.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3"])
def test_read_bag_names_missing_or_damaged_file(tmp_path, name):
    with pytest.raises(PointfillError, match=f"{name}: No such file"):
        next(io.read_bag(tmp_path / name))
    (tmp_path / name).write_text("<html>Not found</html>")
    with pytest.raises(PointfillError, match=f"{name}: truncated, damaged or not a"):
        next(io.read_bag(tmp_path / name))
    with pytest.raises(PointfillError, match="read_bag"):
        io.read(tmp_path / name)
