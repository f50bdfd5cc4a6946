"""How well objects are found without masks: `python -m benchmarks.segmentation [PATH ...]`.

A path is a cloud with labels, of which the most frequent is the floor's; a directory with
depth.png, masks.png and camera.json; or one with depth-N.png, masks-0.png, camera.json and
poses.txt. Without a path, the frames are generated.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import pointfill
from benchmarks.simulated_scenes import render_cluttered_table
from pointfill import Cloud
from pointfill.segmentation import SegmentationOptions, segment_scene

PITCHES, FRAME_COUNT, MIN_PIXELS = (8, 25, 35, 50, 60, 90), 60, 150
MIN_FLOOR_COSINE, MAX_FLOOR_OFFSET = np.cos(np.radians(4)), 0.015

type LabeledScene = tuple[list[Cloud], np.ndarray]
"""Frames, and the first one's true labels with 0 as the background."""


def read_scene(path: Path, attribute: str) -> LabeledScene:
    if not path.is_dir():
        cloud = pointfill.read(path)
        labels = np.unique(cloud.attributes.pop(attribute), return_inverse=True)[1] + 1
        floor_label = np.bincount(labels[np.isfinite(cloud.points[:, 0])]).argmax()
        return [cloud], np.where(labels == floor_label, 0, labels)
    poses = pointfill.io.read_poses(path / "poses.txt") if (path / "poses.txt").exists() else [None]
    frames = [
        pointfill.from_depth(depth, path / "camera.json", pose=pose)
        for depth, pose in zip(sorted(path.glob("depth*.png")), poses, strict=True)
    ]
    return frames, pointfill.io.read_masks(min(path.glob("masks*.png")), frames[0].grid).ravel()


def generate_scenes() -> Iterator[LabeledScene]:
    rng = np.random.default_rng(100)
    for index in range(FRAME_COUNT):
        frame = render_cluttered_table(rng, rng.integers(1, 8), PITCHES[index % len(PITCHES)])
        yield [frame], frame.attributes.pop("label") + 1


def score_scene(frames: list[Cloud], labels: np.ndarray, strip: bool) -> tuple[bool, list[float]]:
    """Return whether the floor is the one that the true labels give, and each object's best IoU.

    Args:
        strip: Rotate and move the frames, and drop their grids and sensors.
    """
    labels = np.where(np.isfinite(frames[0].points[:, 0]), labels, 0)
    if strip:
        rotation = Rotation.from_rotvec([1, 2, 0.5]).as_matrix()
        frames = [replace(frame, points=frame.points @ rotation + 7) for frame in frames]
        frames = [replace(frame, sensor=frame.sensor @ rotation + 7) for frame in frames]
    options = SegmentationOptions(allow_empty=True)
    expected = segment_scene(frames[:1], replace(options, labels=[np.where(labels, labels, -1)]))
    layout = segment_scene([Cloud(f.points) for f in frames] if strip else frames, options)
    center = np.append(frames[0].points[labels > 0].mean(axis=0), 1)
    has_floor = (
        layout.floor is not None
        and expected.floor is not None
        and layout.floor[:3] @ expected.floor[:3] > MIN_FLOOR_COSINE
        and abs((layout.floor - expected.floor) @ center) < MAX_FLOOR_OFFSET
    )
    found = [labels[s.indices[s.indices < len(labels)]] for s in layout.segments]
    ious = [
        max((np.sum(f == label) / (count + np.sum(f != label)) for f in found), default=0)
        for label, count in enumerate(np.bincount(labels))
        if label and count >= MIN_PIXELS
    ]
    return has_floor, ious


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.segmentation", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--labels", default="label", help="the attribute that holds them")
    parser.add_argument("--strip", action="store_true", help="move frames, drop grid and sensor")
    options = parser.parse_args()
    scenes = [read_scene(path, options.labels) for path in options.paths] or generate_scenes()
    floors, ious = zip(*(score_scene(*scene, options.strip) for scene in scenes), strict=True)
    ious = np.concatenate(ious)
    print("| floors found | objects with an IoU over 0.6 | mean IoU |\n|---|---|---|")
    print(
        f"| {sum(floors)} of {len(floors)} | {sum(ious > 0.6)} of {len(ious)} | {ious.mean():.2f} |"
    )


if __name__ == "__main__":
    main()
