"""Depth frames with their poses from ROS 1 and ROS 2 bags, through rosbags."""

import logging
import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, check_count, import_extra
from pointfill.io.depth import apply_images, from_depth
from pointfill.io.error_context import translate_read_errors
from pointfill.io.rays import is_in_sensor_frame
from pointfill.io.ros_messages import DEPTH_ENCODINGS, decode_depth_image, decode_point_cloud
from pointfill.io.transform_tree import (
    MissingTransformError,
    TransformTree,
    get_frame_id,
    get_stamp_ns,
)

BAG_SUFFIXES = frozenset({".bag", ".mcap", ".db3"})
_IMAGE, _COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_POINT_CLOUD, _CAMERA_INFO = "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/CameraInfo"
_TRANSFORM_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_SENSOR_FRAME = re.compile(r"(?i)optical|cam|depth|lidar|laser|velodyne|livox|sensor")


def is_bag(path: str | os.PathLike[str]) -> bool:
    """Return whether a path is a bag file, by its suffix, or a ROS 2 bag's directory."""
    path = Path(path)
    return (path / "metadata.yaml").is_file() if path.is_dir() else path.suffix in BAG_SUFFIXES


def read_bag(
    path: str | os.PathLike[str],
    topic: str | None = None,
    world_frame: str | None = None,
    *,
    max_frames: int | None = None,
    intrinsics: Any = None,
    depth_scale: float | None = None,
    max_depth: float | None = None,
    unit: str | None = None,
) -> Iterator[Cloud]:
    """Yield a bag's depth frames one at a time, in the world frame. It needs the extra `ros`.

    Frames at times that `/tf` does not cover are skipped, with one logged warning. The last four
    keywords are those of `from_depth`; `intrinsics` replaces the bag's `CameraInfo`.

    Args:
        path: A ROS 1 `.bag`, a ROS 2 bag's directory, or a bare `.mcap` or `.db3` file.
        topic: A topic of depth images or of `PointCloud2`. Optional if the bag has only one.
        world_frame: The tf frame of the clouds. The default is the root of the sensor's tree.
        max_frames: Yield at most this many frames, evenly spaced. The others are not decoded.
    """
    if max_frames is not None:
        check_count("max_frames", max_frames, 1, 2**31)
    path = Path(path)
    with translate_read_errors(path):
        path.stat()
        highlevel = import_extra("rosbags.highlevel", "ros")
        reader = _open_reader(highlevel, path)
    # Errors are translated step by step, since the caller's code runs between two frames.
    options = {"depth_scale": depth_scale, "max_depth": max_depth, "unit": unit}
    frames = _read_frames(reader, path, topic, world_frame, max_frames, intrinsics, options)
    with closing(reader):
        while True:
            with translate_read_errors(path):
                frame = next(frames, None)
            if frame is None:
                return
            yield frame


def _open_reader(highlevel: Any, path: Path) -> Any:
    from rosbags.typesys import Stores, get_typestore

    # Before Iron, a ROS 2 bag in SQLite stored no message definitions.
    is_sqlite = path.suffix == ".db3" or (path.is_dir() and any(path.glob("*.db3*")))
    typestore = get_typestore(Stores.ROS2_HUMBLE) if is_sqlite else None
    reader = highlevel.AnyReader([path], default_typestore=typestore)
    reader.open()
    return reader


def _read_frames(
    reader: Any,
    path: Path,
    topic: str | None,
    world_frame: str | None,
    max_frames: int | None,
    intrinsics: Any,
    options: dict[str, Any],
) -> Iterator[Cloud]:
    topic = _select_topic(reader, topic)
    connections = reader.topics[topic].connections
    frame_count = reader.topics[topic].msgcount
    is_point_cloud = connections[0].msgtype == _POINT_CLOUD
    if is_point_cloud and (intrinsics is not None or options["depth_scale"] is not None):
        raise PointfillError(f"{topic} holds point clouds, which take no intrinsics or depth_scale")
    frame_id = get_frame_id(_read_first_message(reader, topic).header)
    needs_info = not is_point_cloud and intrinsics is None
    info_topic = _select_info_topic(reader, topic, frame_id) if needs_info else None
    tree, camera_history = _read_context(reader, info_topic, is_rectified="rect" in topic)
    if world_frame is None and (frame_count > 1 or not tree.is_empty):
        world_frame = tree.choose_world_frame(frame_id)
    source_paths = tuple(sorted(path.absolute().iterdir()) if path.is_dir() else [path.absolute()])

    spacing = max((frame_count - 1) / (max_frames - 1 or 0.5), 1) if max_frames else 1
    next_index, errors, yielded_count = 0.0, [], 0
    for index, (connection, record_time, data) in enumerate(reader.messages(connections)):
        if index < round(next_index):
            continue
        message = reader.deserialize(data, connection.msgtype)
        frame_id, time = get_frame_id(message.header), get_stamp_ns(message.header) or record_time
        pose = None
        if world_frame is not None:
            try:
                pose = tree.lookup_transform(world_frame.lstrip("/"), frame_id, time)
            except MissingTransformError as error:
                errors.append(str(error))
                continue
        if is_point_cloud:
            is_sensor = bool(_SENSOR_FRAME.search(frame_id)) or tree.is_leaf(frame_id)
            cloud = _build_point_cloud(message, pose, is_sensor, options)
        else:
            if needs_info:
                latest = bisect_right(camera_history, time, key=lambda entry: entry[0]) - 1
                intrinsics = camera_history[max(latest, 0)][1]
            cloud = from_depth(decode_depth_image(message), intrinsics, pose=pose, **options)
        yield replace(cloud, source_paths=cloud.source_paths + source_paths)
        yielded_count += 1
        next_index = spacing * (int((index + 0.5) / spacing) + 1)
    if errors and not yielded_count:
        raise PointfillError(errors[0])
    if errors:
        logging.getLogger(__name__).warning(
            "%s: skipped %d of %d frames: %s", path, len(errors), frame_count, errors[0]
        )


def _build_point_cloud(
    message: Any, pose: np.ndarray | None, is_sensor_frame: bool, options: dict[str, Any]
) -> Cloud:
    """Decode and pose a `PointCloud2`. Its sensor is known only if it is in the sensor's frame."""
    cloud = replace(decode_point_cloud(message), unit=options["unit"] or "m").convert_unit("m")
    if is_in_sensor_frame(cloud) if cloud.grid else is_sensor_frame:
        cloud.sensor = np.zeros(3)
    cloud = apply_images(cloud, None, None, options["max_depth"])
    if pose is None:
        return cloud
    posed = cloud.apply_pose(pose)
    return replace(posed, sensor=None) if cloud.sensor is None else posed


def _read_first_message(reader: Any, topic: str) -> Any:
    connection, _, data = next(reader.messages(reader.topics[topic].connections))
    return reader.deserialize(data, connection.msgtype)


def _list_topics(reader: Any, *message_types: str) -> list[str]:
    return sorted(
        {c.topic for c in reader.connections if c.msgtype in message_types and c.msgcount}
    )


def _holds_depth(reader: Any, topic: str) -> bool:
    message_type = reader.topics[topic].connections[0].msgtype
    if message_type == _POINT_CLOUD:
        return True
    message = _read_first_message(reader, topic)
    is_named_depth = "depth" in topic.lower()
    if message_type == _COMPRESSED_IMAGE:
        return "compressedDepth" in message.format or (is_named_depth and "png" in message.format)
    # Infrared and thermal images are mono16 too.
    return message.encoding in DEPTH_ENCODINGS and (is_named_depth or message.encoding != "mono16")


def _select_topic(reader: Any, topic: str | None) -> str:
    topics = _list_topics(reader, _IMAGE, _COMPRESSED_IMAGE, _POINT_CLOUD)
    for name in topics:
        if topic is not None and name.lstrip("/") == topic.lstrip("/"):
            return name
    topics = [name for name in topics if _holds_depth(reader, name)]
    if not topics:
        recorded = ", ".join(reader.topics) or "none"
        raise PointfillError(f"no topic holds depth images or PointCloud2; got {recorded}")
    if topic is not None or len(topics) > 1:
        got = f"topic {topic!r} holds no depth" if topic else "several topics hold depth"
        raise PointfillError(f"{got}; give --topic one of {', '.join(topics)}")
    return topics[0]


def _select_info_topic(reader: Any, topic: str, frame_id: str) -> str:
    """Return the `CameraInfo` topic of the image's tf frame that is nearest in the namespace."""
    namespace = re.sub(r"/compressed(Depth)?$", "", topic).split("/")[:-1]
    scores = {}
    for name in _list_topics(reader, _CAMERA_INFO):
        info_namespace = name.split("/")[:-1]
        info_frame_id = get_frame_id(_read_first_message(reader, name).header)
        # Another camera's intrinsics would give a plausible but wrong cloud.
        if info_namespace == namespace or info_frame_id in (frame_id, ""):
            shared_count = sum(map(str.__eq__, namespace, info_namespace))
            scores[name] = info_namespace == namespace, shared_count, -len(info_namespace)
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) != 1:
        raise PointfillError(
            f"expected one CameraInfo topic for {topic} (frame {frame_id!r}), "
            f"got {', '.join(best) or 'none'}; give --intrinsics"
        )
    return best[0]


def _read_context(
    reader: Any, info_topic: str | None, is_rectified: bool
) -> tuple[TransformTree, list[tuple[int, dict[str, Any]]]]:
    """Read the transforms, and each change of the intrinsics with its time, in one pass."""
    tree = TransformTree()
    history: list[tuple[int, dict[str, Any]]] = []
    connections = [
        c for c in reader.connections if c.msgtype in _TRANSFORM_TYPES or c.topic == info_topic
    ]
    for connection, _, data in reader.messages(connections) if connections else ():
        message = reader.deserialize(data, connection.msgtype)
        if connection.topic != info_topic:
            for transform in message.transforms:
                tree.add_transform(transform, is_static=connection.topic.endswith("tf_static"))
            continue
        camera = _describe_camera(message, is_rectified)
        if not history or camera != history[-1][1]:
            history.append((get_stamp_ns(message.header), camera))
    return tree, history


def _describe_camera(info: Any, is_rectified: bool) -> dict[str, Any]:
    """Return a `CameraInfo`'s intrinsics. `P` describes a rectified image, and `K` a raw one."""
    k, d, p = (getattr(info, n if hasattr(info, n) else n.upper()).tolist() for n in "kdp")
    camera = {"width": info.width, "height": info.height, "roi": info.roi}
    if is_rectified:
        return camera | {"K": p if any(p) else k}
    return camera | {"K": k, "D": d, "distortion_model": info.distortion_model}
