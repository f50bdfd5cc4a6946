"""The checks and the alignment of several views: `python -m benchmarks.views DIRECTORY`.

Each mesh under the directory, with Y up and a longest side of 1, is scanned from a ring of sensors.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from pointfill import Cloud, PointfillError, io
from pointfill.data.scanner import simulate_depth_scan
from pointfill.errors import catch_error
from pointfill.inference.views import merge_views

SPACING, NOISE = 0.007, 0.001
ANGLE, OFFSET = np.radians(10), 0.05


def scan_ring(triangles: np.ndarray, count: int, rng: np.random.Generator) -> list[Cloud]:
    angles = 2 * np.pi * np.arange(count) / count + rng.uniform(0, 7)
    sensors = 2.5 * np.stack([np.cos(angles), rng.uniform(0, 0.7, count), np.sin(angles)], axis=1)
    up = np.eye(3)[1]
    return [
        Cloud(simulate_depth_scan(triangles, sensor, up, SPACING, NOISE, rng), sensor=sensor)
        for sensor in sensors
    ]


def perturb_view(view: Cloud, angle: float, offset: float, rng: np.random.Generator) -> Cloud:
    """Rotate a view by `angle` radians about the origin and shift it, in random directions."""
    axis, direction = Rotation.random(2, rng=rng).as_matrix()[:, 0]
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(angle * axis).as_matrix(), offset * direction
    return view.apply_pose(pose)


def score_views(views: list[Cloud], has_sensors: bool, rng: np.random.Generator) -> list[bool]:
    """Return whether exact poses pass, rough ones are refused, and alignment recovers them."""
    rough = [views[0], *(perturb_view(view, ANGLE, OFFSET, rng) for view in views[1:])]
    exact, rough = ([v if has_sensors else Cloud(v.points) for v in vs] for vs in (views, rough))
    aligned, is_recovered = catch_error(merge_views, rough, True), False
    if not isinstance(aligned, PointfillError):
        points = np.split(aligned[0].points, np.cumsum([len(view) for view in views[:-1]]))
        errors = [np.linalg.norm(p - v.points, axis=1) for p, v in zip(points, views, strict=True)]
        is_recovered = max(map(np.mean, errors)) < 2 * SPACING
    is_refused = [isinstance(catch_error(merge_views, v), PointfillError) for v in (exact, rough)]
    return [not is_refused[0], is_refused[1], is_recovered]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.views", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--limit", type=int, default=8, help="meshes, evenly spread")
    args = parser.parse_args()
    paths = sorted(args.directory.rglob("*.ply"))
    meshes = [io.read_mesh(path) for path in paths[:: len(paths) // args.limit or 1][: args.limit]]
    rng = np.random.default_rng(0)
    print("| views | sensors | exact: accepted | rough: refused | aligned |\n|---|---|---|---|---|")
    for count in (3, 10):
        rings = [scan_ring(np.float32(vertices[faces]), count, rng) for vertices, faces in meshes]
        for has_sensors in (True, False):
            totals = np.sum([score_views(ring, has_sensors, rng) for ring in rings], axis=0)
            cells = " | ".join(f"{total} of {len(rings)}" for total in totals)
            print(f"| {count} | {'given' if has_sensors else 'unknown'} | {cells} |")


if __name__ == "__main__":
    main()
