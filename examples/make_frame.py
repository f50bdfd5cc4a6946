"""Write a generated depth frame into a directory: `python examples/make_frame.py DIRECTORY`.

`depth.png` is in millimeters, `masks.png` labels five objects on a table, and `camera.json` has K.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from pointfill.data.generated import generate_shape
from pointfill.data.simulation.depth_camera import VirtualCamera, simulate_depth_errors

OBJECTS = [  # Kind, longest side, and position on the table, in meters.
    ("package", 0.21, -0.13, -0.08),
    ("flask", 0.22, 0.05, -0.12),
    ("can", 0.11, 0.17, 0.0),
    ("mug", 0.11, 0.02, 0.08),
    ("fruit", 0.08, -0.13, 0.11),
]
SIDE, ROWS, OBJECT_SIZE = 640, slice(50, 530), 0.15

rng = np.random.default_rng(3)
shapes = []
for kind, size, x, z in OBJECTS:
    shape = generate_shape(kind, rng)
    shape = shape * size / np.ptp(shape, axis=(0, 1)).max()
    low, high = shape.min(axis=(0, 1)), shape.max(axis=(0, 1))
    shapes.append(shape + np.array([x, 0, z]) - [(low + high)[0] / 2, low[1], (low + high)[2] / 2])

camera = VirtualCamera(np.array([0.25, 0.5, 0.7]), pixel=1 / 1024, window=SIDE / 1024)
depth, face = camera.render(np.concatenate(shapes), floor=0.0)
labels = np.repeat(np.arange(1, len(shapes) + 1), [len(shape) for shape in shapes])
masks = np.where(face < 0, 0, labels[face])
# A real camera's waves, steps and holes, which are modeled as fractions of an object's size.
depth, _ = simulate_depth_errors(depth / OBJECT_SIZE, camera.pixel / OBJECT_SIZE, 0.5, rng)
depth *= OBJECT_SIZE

output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "frame")
output_directory.mkdir(parents=True, exist_ok=True)
millimeters = np.rint(1000 * np.nan_to_num(depth[ROWS])).astype(np.uint16)
Image.fromarray(millimeters).save(output_directory / "depth.png")
Image.fromarray(masks[ROWS].astype(np.uint8)).save(output_directory / "masks.png")
focal = camera.distance / camera.pixel
matrix = [[focal, 0, SIDE / 2], [0, focal, SIDE / 2 - ROWS.start], [0, 0, 1]]
(output_directory / "camera.json").write_text(json.dumps({"K": matrix}) + "\n")
