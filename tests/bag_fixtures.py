"""ROS 1 and ROS 2 bags, written with rosbags."""

from contextlib import contextmanager
from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

START_NS = 1_700_000_000 * 10**9


@cache
def load_typestore(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if is_ros1:
        definition = "geometry_msgs/TransformStamped[] transforms"
        store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
    return store


class BagRecorder:
    """Builds and writes messages. Times are in seconds after `START_NS`."""

    def __init__(self, writer, is_ros1):
        self.writer, self.is_ros1, self.connections = writer, is_ros1, {}
        self.store = load_typestore(is_ros1)

    def build_message(self, name, *values, **fields):
        return self.store.types[name.replace("/", "/msg/")](*values, **fields)

    def build_header(self, time, frame):
        stamp = divmod(START_NS + round(time * 1e9), 10**9)
        stamp = self.build_message("builtin_interfaces/Time", *stamp)
        return self.build_message("std_msgs/Header", *[0] * self.is_ros1, stamp, frame)

    def write_message(self, topic, time, message):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        # A recorder receives a message later than its stamp.
        record_time = START_NS + round((time + 0.03) * 1e9)
        self.writer.write(self.connections[topic], record_time, serialize(message, kind))

    def write_transform(self, time, parent, child, pose, topic="/tf", quaternion_scale=1):
        quaternion = quaternion_scale * Rotation.from_matrix(pose[:3, :3]).as_quat()
        transform = self.build_message(
            "geometry_msgs/Transform",
            self.build_message("geometry_msgs/Vector3", *pose[:3, 3]),
            self.build_message("geometry_msgs/Quaternion", *quaternion),
        )
        header = self.build_header(time, parent)
        stamped = self.build_message("geometry_msgs/TransformStamped", header, child, transform)
        self.write_message(topic, time, self.build_message("tf2_msgs/TFMessage", [stamped]))

    def write_image(self, time, pixels, topic="/depth/image_raw", frame="optical", padding=0):
        encoding = {1: "mono8", 2: "16UC1", 4: "32FC1"}[pixels.itemsize]
        rows = np.pad(pixels.view("u1"), ((0, 0), (0, padding)))
        fields = *pixels.shape, encoding, pixels.dtype.byteorder == ">", rows.shape[1], rows.ravel()
        header = self.build_header(time, frame)
        self.write_message(topic, time, self.build_message("sensor_msgs/Image", header, *fields))

    def write_camera_info(
        self, time, shape, intrinsics, topic="/depth/camera_info", frame="optical", distortion=()
    ):
        fx, fy, cx, cy = intrinsics
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1.0]])
        projection = np.pad(matrix, ((0, 0), (0, 1)))
        arrays = np.array(distortion, float), matrix.ravel(), np.eye(3).ravel(), projection.ravel()
        roi = self.build_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = self.build_header(time, frame), *shape, "plumb_bob", *arrays, 0, 0, roi
        self.write_message(topic, time, self.build_message("sensor_msgs/CameraInfo", *fields))

    def write_points(self, time, points, topic="/points", frame="optical"):
        """Write (rows, columns, 3) points in PCL's padded XYZRGB layout, colored (3, 2, 1)."""
        table = np.zeros((*points.shape[:2], 8), "<f4")
        table[..., :3], table[..., 4] = points, np.array([1, 2, 3, 0], "u1").view("<f4")
        offsets = {"x": 0, "y": 4, "z": 8, "rgb": 16}
        layout = [self.build_message("sensor_msgs/PointField", *f, 7, 1) for f in offsets.items()]
        height, width = points.shape[:2]
        fields = height, width, layout, False, 32, 32 * width, table.view("u1").ravel(), False
        header = self.build_header(time, frame)
        message = self.build_message("sensor_msgs/PointCloud2", header, *fields)
        self.write_message(topic, time, message)


@contextmanager
def record_bag(path, storage="MCAP"):
    """Yield a `BagRecorder` for a ROS 1 bag if `path` ends in .bag, or else a ROS 2 directory."""
    is_ros1 = path.suffix == ".bag"
    plugin = rosbag2.StoragePlugin[storage]
    with (
        rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin)
    ) as writer:
        yield BagRecorder(writer, is_ros1)
