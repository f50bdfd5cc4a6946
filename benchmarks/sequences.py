"""Solids from posed frames, against the true shapes: `python -m benchmarks.sequences DIRECTORY`.

The subdirectories are those of `benchmarks.physics`. Each true object is scored by the solid that
overlaps it most, so that scenes without masks can be scored too.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import pointfill
from benchmarks.physics import score_solid
from pointfill.models import DEFAULT_MODEL
from pointfill.scene import Scene

METHODS = ("first", "all", "tracker")


def load_sequence(directory: Path, pose_error: float) -> list[pointfill.Cloud]:
    """Read the frames. All poses but the first are off by `pose_error` meters and radians."""
    poses, rng = pointfill.io.read_poses(directory / "poses.txt"), np.random.default_rng(0)
    for pose in poses[1:]:
        axis, direction = pose_error * Rotation.random(rng=rng).as_matrix()[:2]
        pose[:3, :3] = Rotation.from_rotvec(axis).as_matrix() @ pose[:3, :3]
        pose[:3, 3] += direction
    return [
        pointfill.from_depth(depth, directory / "camera.json", pose=pose)
        for depth, pose in zip(sorted(directory.glob("depth*.png")), poses, strict=True)
    ]


def complete_sequence(
    method: str, frames: list[pointfill.Cloud], masks: list[Path] | None, model: str
) -> Scene:
    if method == "tracker":
        tracker = pointfill.SceneTracker(model)
        return [tracker.update(frame, masks and masks[i]) for i, frame in enumerate(frames)][-1]
    count = 1 if method == "first" else len(frames)
    return pointfill.complete_scene(frames[:count], model, masks=masks and masks[:count])


def score_object(scene: Scene, truth_path: Path) -> float:
    inside = np.load(truth_path)["inside"][:200]
    overlaps = [np.mean(box.excess(inside).max(1) <= 0) for box in scene.boxes]
    candidates = [index for index in np.argsort(overlaps)[-2:] if overlaps[index] > 0.3]
    return max((score_solid(scene.meshes[i], truth_path)[0] for i in candidates), default=0.0)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sequences", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--no-masks", action="store_true")
    parser.add_argument("--pose-error", type=float, default=0.0, help="in meters and radians")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    for method in args.methods:
        scores = []
        for directory in sorted(path.parent for path in args.directory.glob("*/poses.txt")):
            frames = load_sequence(directory, args.pose_error)
            masks = None if args.no_masks else sorted(directory.glob("masks*.png"))
            scene = complete_sequence(method, frames, masks, args.model)
            ious = [score_object(scene, path) for path in sorted(directory.glob("truth/*.npz"))]
            print(f"  {directory.name}: {len(scene.labels)} objects, IoU {np.round(ious, 2)}")
            scores += ious
        count = np.sum(np.array(scores) > 0.6)
        print(f"{method}: mean IoU {np.mean(scores):.3f}; {count} of {len(scores)} over 0.6")


if __name__ == "__main__":
    main()
