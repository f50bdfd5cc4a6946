"""Write `chair.ply`: one depth view of a procedural chair, in meters with Z up."""

from pathlib import Path

import numpy as np

import pointfill
from pointfill.data.generated import generate_shape
from pointfill.data.scanner import simulate_depth_scan

rng = np.random.default_rng(12)
chair = generate_shape("chair", rng)
chair -= (chair.min(axis=(0, 1)) + chair.max(axis=(0, 1))) / 2
sensor, up = np.array([1.3, 0.9, 1.6]), np.array([0.0, 1, 0])
x, y, z = simulate_depth_scan(chair, sensor, up, pixel_size=0.006, noise=0.001, rng=rng).T
points = np.stack([x + 2, 1 - z, y - y.min()], axis=1).astype(np.float32)
pointfill.write(Path(__file__).with_name("chair.ply"), points)
