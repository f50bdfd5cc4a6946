"""Track solids from a camera's arrays: `python examples/robot_loop.py DIRECTORY`.

DIRECTORY holds a frame, as `make_frame.py` writes it. `moveit_node.py` is the same loop in ROS 2.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import pointfill

directory = Path(sys.argv[1] if len(sys.argv) > 1 else "frame")
depth, masks = (np.asarray(Image.open(directory / name)) for name in ("depth.png", "masks.png"))
intrinsics = np.array(json.loads((directory / "camera.json").read_text())["K"])
camera_to_world = np.eye(4)  # A robot takes each frame's pose from its kinematics.

tracker = pointfill.SceneTracker()
for index in range(3):  # Only the first frame is completed, since the others show no change.
    start = time.perf_counter()
    scene = tracker.update(pointfill.from_depth(depth, intrinsics, pose=camera_to_world), masks)
    meshes = dict(zip(scene.labels, scene.meshes, strict=True))
    print(f"frame {index}: {time.perf_counter() - start:.3f} s")
for label, mesh in meshes.items():
    print(f"label {label}: {1e6 * mesh.volume:.0f} ml at {mesh.center_mass.round(3)} m")
