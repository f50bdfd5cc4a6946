"""Solids of depth frames, and their stability in MuJoCo: `python -m benchmarks.physics DIRECTORY`.

Each subdirectory is a scene, with camera.json, depth*.png, masks*.png, poses.txt if it has several
frames, and for each label truth/LABEL.npz with the `volume` and the `inside` points.
"""

import argparse
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from trimesh import Trimesh

import pointfill
from benchmarks.solid_shapes import is_watertight_as_stl
from pointfill.models import DEFAULT_MODEL
from pointfill.scene import Scene, write_scene

MAX_REST_DISPLACEMENT = 0.02
"""In meters, after one simulated second."""


def complete_directory(directory: Path, model: str) -> Scene:
    depths, poses = sorted(directory.glob("depth*.png")), directory / "poses.txt"
    frames = [pointfill.from_depth(depth, directory / "camera.json") for depth in depths]
    masks = sorted(directory.glob("masks*.png"))
    return pointfill.complete_scene(
        frames, model, masks=masks, poses=poses if poses.exists() else None
    )


def simulate_one_second(path: Path) -> tuple[np.ndarray, float]:
    """Each body's displacement, and the maximum penetration depth at the start."""
    model = mujoco.MjModel.from_xml_path(str(path))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    start, penetration = data.xpos[1:].copy(), -data.contact.dist.min(initial=0)
    mujoco.mj_step(model, data, round(1 / model.opt.timestep))
    return np.linalg.norm(data.xpos[1:] - start, axis=1), penetration


def score_solid(solid: Trimesh, truth_path: Path) -> tuple[float, float]:
    """The IoU, and the relative error of the volume."""
    truth = np.load(truth_path)
    volume = float(truth["volume"])
    intersection = min(volume * solid.contains(truth["inside"][:1000]).mean(), solid.volume)
    return intersection / (volume + solid.volume - intersection), solid.volume / volume - 1


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.physics", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--rest-only", action="store_true", help="skip the solids' scores")
    options = parser.parse_args()
    displacements, penetrations, scores = [], [], []
    for directory in sorted(path.parent for path in options.directory.glob("*/camera.json")):
        scene = complete_directory(directory, options.model)
        start = time.process_time()
        solids = scene.meshes
        seconds = (time.process_time() - start) / len(solids)
        with tempfile.TemporaryDirectory() as output:
            write_scene(output, scene, sim="mjcf")
            moved, penetration = simulate_one_second(Path(output, "scene.xml"))
        displacements += moved.tolist()
        penetrations.append(penetration)
        print(f"{directory.name}: labels {scene.labels} moved {(1000 * moved).round(1)} mm")
        if options.rest_only:
            continue
        for label, solid, coarse in zip(scene.labels, solids, scene.make_meshes(500), strict=True):
            iou, error = score_solid(solid, directory / "truth" / f"{label}.npz")
            is_watertight = is_watertight_as_stl(solid) and is_watertight_as_stl(coarse)
            scores.append((iou, abs(error), is_watertight, len(solid.faces), seconds))
            print(f"{directory.name} {label}: IoU {iou:.2f}, volume {error:+.0%}")
    rest_count = np.sum(np.array(displacements) < MAX_REST_DISPLACEMENT)
    print(f"moved under 2 cm in one second: {rest_count} of {len(displacements)}")
    print(f"maximum penetration at the start: {1000 * max(penetrations):.3f} mm")
    if scores:
        ious, errors, watertight, face_counts, times = np.array(scores).T
        print(f"IoU {ious.mean():.3f}; median error of volume {np.median(errors):.1%}")
        print(f"watertight and outward, at 500 faces too: {watertight.sum():.0f} of {len(scores)}")
        print(f"a solid: {np.median(times):.3f} s of CPU, {np.median(face_counts):,.0f} faces")


if __name__ == "__main__":
    main()
