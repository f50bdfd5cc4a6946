"""Lift true shapes in MuJoCo with grasps planned on their completions, and on their scans alone.

    python -m benchmarks.grasps MESH_DIRECTORY... [--scenes 20]

Each scene has three of the directories' watertight meshes, 7 to 18 cm long and in stable poses,
seen by one simulated depth camera.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import trimesh

import pointfill
from benchmarks.simulated_scenes import FLOOR, render_frame
from examples.lift_objects import compute_convex_parts, lift_object
from pointfill.geometry.neighborhoods import compute_neighborhood_pca
from pointfill.grasping import DEFAULT_GRIPPER_WIDTH, GraspList
from pointfill.grasping.planner import plan_object_grasps
from pointfill.grasping.surfaces import SAMPLE_SPACING, VARIANT_COUNT, UncertainSurface
from pointfill.scene import Scene

_OBJECT_COUNT, _LAYOUT_RADIUS = 3, 0.11
_Z_UP_TO_Y_UP = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])


def generate_poses(
    meshes: list[trimesh.Trimesh], rng: np.random.Generator
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index and the similarity transform of each object of one scene."""
    for slot, index in enumerate(rng.choice(len(meshes), _OBJECT_COUNT, replace=False)):
        poses, probabilities = meshes[index].compute_stable_poses()
        pose = poses[rng.choice(len(poses), p=probabilities / probabilities.sum())]
        pose[:2, 3] = 0
        yaw = trimesh.transformations.rotation_matrix(rng.uniform(0, 2 * np.pi), [0, 0, 1])
        pose = np.diag([*[rng.uniform(0.07, 0.18)] * 3, 1]) @ yaw @ pose
        angle = 2 * np.pi * slot / _OBJECT_COUNT
        pose[:2, 3] = _LAYOUT_RADIUS * np.array([np.cos(angle), np.sin(angle)])
        yield index, _Z_UP_TO_Y_UP @ pose


def plan_on_scans(scene: Scene) -> Iterator[GraspList]:
    """Run the same planner on the measured points, with normals that face the sensor."""
    obstacles = scene.scan.points[scene.scan.points[:, 1] > 0.01]
    obstacles = obstacles[pointfill.ops.voxel_downsample(obstacles, SAMPLE_SPACING)]
    for segment in scene.layout.segments:
        points = segment.points[pointfill.ops.voxel_downsample(segment.points, SAMPLE_SPACING)]
        points = np.random.default_rng(0).permutation(points)
        normals = compute_neighborhood_pca(points, points, 12).axes[:, 0].astype(np.float64)
        normals *= np.sign(((scene.scan.sensor - points) * normals).sum(axis=1))[:, None]
        errors = np.full(len(points), np.radians(7))
        offsets = np.zeros((max(len(points), len(obstacles)), VARIANT_COUNT), np.float32)
        surface = UncertainSurface(
            points, normals, offsets[: len(points)], errors, SAMPLE_SPACING**2, points.mean(axis=0)
        )
        yield plan_object_grasps(surface, obstacles, offsets, [FLOOR], 1, DEFAULT_GRIPPER_WIDTH)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.grasps", description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--scenes", type=int, default=20)
    parser.add_argument("--model", default="pocketfield")
    options = parser.parse_args()
    paths = sorted(path for directory in options.directories for path in directory.glob("*.ply"))
    meshes = [mesh for mesh in map(trimesh.load_mesh, paths) if mesh.is_volume]
    get_parts = cache(lambda index: compute_convex_parts(meshes[index]))
    outcomes: dict[str, Counter[str]] = {"completions": Counter(), "scans alone": Counter()}
    seconds = []
    for seed in range(options.scenes):
        rng = np.random.default_rng(seed)
        placed = list(generate_poses(meshes, rng))
        triangles = [meshes[index].copy().apply_transform(pose).triangles for index, pose in placed]
        azimuth, elevation = rng.uniform(0, 2 * np.pi), np.radians(rng.uniform(25, 60))
        sensor = 0.8 * np.array([np.cos(azimuth), np.tan(elevation), np.sin(azimuth)])
        sensor *= np.cos(elevation)
        frame = render_frame(triangles, sensor, (0, 0.04, 0), floor=1.0, noise_scale=0.8, seed=seed)
        masks = frame.attributes["label"].reshape(frame.grid) + 1
        scene = pointfill.complete_scene(replace(frame, unit="m"), options.model, masks=masks)
        objects = [
            [trimesh.transform_points(part, pose) for part in get_parts(index)]
            for index, pose in placed
        ]
        mesh_count, start = len(scene.meshes), time.process_time()
        planned = {"completions": scene.plan_grasps(count=1)}
        seconds.append((time.process_time() - start) / mesh_count)
        planned["scans alone"] = list(plan_on_scans(scene))
        for name, grasp_lists in planned.items():
            for label, grasps in zip(scene.labels, grasp_lists, strict=True):
                is_lifted = grasps and lift_object(objects, int(label) - 1, grasps[0], FLOOR)
                outcomes[name]["lifted" if is_lifted else "dropped" if grasps else "none"] += 1
    print(f"{len(meshes)} shapes; median CPU time per object: {1000 * np.median(seconds):.0f} ms")
    print("| planned on | lifted | dropped | no grasp |\n|---|---|---|---|")
    for name, counts in outcomes.items():
        print(f"| {name} | {counts['lifted']} | {counts['dropped']} | {counts['none']} |")


if __name__ == "__main__":
    main()
