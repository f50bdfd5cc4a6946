"""A ROS 2 node that publishes each tracked solid as a MoveIt collision object.

It has not been run with ROS 2 or on a robot: the tests run it against stand-ins for ROS's modules.

    python examples/moveit_node.py --ros-args -p world_frame:=base_link \
        -p workspace:="[0.2, -0.5, -0.05, 0.9, 0.5, 0.5]" \
        -r depth:=/camera/depth/image_rect_raw -r camera_info:=/camera/depth/camera_info

The depth image must be rectified, with the robot's own links filtered out of it.
"""

import numpy as np
import rclpy
from cv_bridge import CvBridge
from geometry_msgs.msg import Point, Pose
from moveit_msgs.msg import CollisionObject, PlanningScene
from rclpy.duration import Duration
from rclpy.executors import MultiThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from shape_msgs.msg import Mesh, MeshTriangle
from tf2_ros import Buffer, TransformException, TransformListener

import pointfill


class CollisionObjectPublisher(Node):
    """Sends a diff of the planning scene whenever an object appears, changes or vanishes."""

    def __init__(self) -> None:
        super().__init__("pointfill")
        self.world_frame = self.declare_parameter("world_frame", "base_link").value
        corners = self.declare_parameter("workspace", [-1.0, -1.0, -0.1, 1.0, 1.0, 1.0]).value
        self.tracker = pointfill.SceneTracker(workspace=(corners[:3], corners[3:]))
        self.published_meshes = {}
        self.intrinsics = None
        self.bridge, self.transforms = CvBridge(), Buffer()
        self.listener = TransformListener(self.transforms, self)
        self.publisher = self.create_publisher(PlanningScene, "planning_scene", 10)
        # A queue of one drops the frames that arrive during a completion.
        latest_only = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.create_subscription(CameraInfo, "camera_info", self.store_intrinsics, latest_only)
        self.create_subscription(Image, "depth", self.process_depth, latest_only)

    def store_intrinsics(self, message: CameraInfo) -> None:
        self.intrinsics = np.reshape(message.p, (3, 4))[:, :3]

    def process_depth(self, message: Image) -> None:
        if self.intrinsics is None:
            return
        try:
            depth, pose = self.bridge.imgmsg_to_cv2(message), self.look_up_pose(message.header)
            scene = self.tracker.update(pointfill.from_depth(depth, self.intrinsics, pose=pose))
            meshes = dict(zip(scene.labels, scene.meshes, strict=True))
        except (TransformException, pointfill.PointfillError) as error:
            self.get_logger().warning(f"frame skipped: {error}")
            return
        # The tracker returns the same mesh object for as long as an object is unchanged.
        changes = [
            self.build_collision_object(label, meshes.get(label))
            for label in sorted(meshes.keys() | self.published_meshes.keys())
            if meshes.get(label) is not self.published_meshes.get(label)
        ]
        if changes:
            diff = PlanningScene(is_diff=True)
            diff.robot_state.is_diff = True
            diff.world.collision_objects = changes
            self.publisher.publish(diff)
        self.published_meshes = meshes

    def look_up_pose(self, header) -> np.ndarray:
        """Return the (4, 4) camera-to-world transform at the time of an image."""
        transform = self.transforms.lookup_transform(
            self.world_frame, header.frame_id, Time.from_msg(header.stamp), Duration(seconds=0.2)
        ).transform
        q, t, pose = transform.rotation, transform.translation, np.eye(4)
        pose[:3, :3] = Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()
        pose[:3, 3] = t.x, t.y, t.z
        return pose

    def build_collision_object(self, label: int, mesh) -> CollisionObject:
        """Return a message that adds or replaces an object, or removes it if `mesh` is None."""
        message = CollisionObject(id=f"object-{label}", operation=CollisionObject.REMOVE)
        message.header.frame_id = self.world_frame
        if mesh is not None:
            vertices = [Point(x=x, y=y, z=z) for x, y, z in mesh.vertices.tolist()]
            triangles = [MeshTriangle(vertex_indices=face) for face in mesh.faces.tolist()]
            message.meshes = [Mesh(vertices=vertices, triangles=triangles)]
            message.mesh_poses = [Pose()]  # The identity: the vertices are in the world frame.
            message.operation = CollisionObject.ADD
        return message


if __name__ == "__main__":
    rclpy.init()
    # A second thread keeps receiving transforms while a frame is processed.
    rclpy.spin(CollisionObjectPublisher(), MultiThreadedExecutor(2))
