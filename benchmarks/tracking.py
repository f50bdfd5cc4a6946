"""`SceneTracker` over a generated sequence: `python -m benchmarks.tracking [--no-masks]`.

A camera circles a table. Every 15 frames an object is moved, added or removed, in turn.
"""

import argparse
import gc
import statistics
import time
import tracemalloc
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

import pointfill
from benchmarks.simulated_scenes import place_on_floor, render_frame
from pointfill.data.generated import generate_shape
from pointfill.scene import Scene

KINDS = ("package", "can", "flask", "mug", "fruit")
SLOTS = [(x, z) for x in (-0.19, 0, 0.19) for z in (-0.19, 0, 0.19)]
"""The positions on the table, in meters."""
MIN_VISIBLE_FRACTION = 0.002
"""Of the image. An object with fewer pixels need not be in the scene."""
GRACE_FRAME_COUNT = 2


class TrueFrame(NamedTuple):
    """A frame, its masks with shuffled labels, and the ground truth.

    Attributes:
        slots: Each object's index in `SLOTS`, by its identity.
        visible: The identities of the objects that the frame shows.
        age: The number of frames since the scene last changed.
    """

    cloud: pointfill.Cloud
    masks: np.ndarray
    slots: dict[int, int]
    visible: set[int]
    age: int


def generate_sequence(
    frame_count: int,
    seed: int = 0,
    pose_error: float = 0.002,
    period: int = 15,
    degrees_per_frame: float = 2,
    **camera: Any,
) -> Iterator[TrueFrame]:
    """Yield frames with poses off by `pose_error` meters, and a change every `period` frames."""
    rng = np.random.default_rng(seed)
    shapes: list[np.ndarray] = []
    slots: dict[int, int] = {}
    placed: dict[int, np.ndarray] = {}

    def place_object(identity: int) -> None:
        slots[identity] = rng.choice(sorted(set(range(len(SLOTS))) - set(slots.values())))
        placed[identity] = place_on_floor(
            shapes[identity], rng.uniform(0, 7), *SLOTS[slots[identity]]
        )

    def add_object() -> None:
        shape = generate_shape(KINDS[len(shapes) % len(KINDS)], rng)
        shapes.append(shape * rng.uniform(0.08, 0.15) / np.ptp(shape, axis=(0, 1)).max())
        place_object(len(shapes) - 1)

    for _ in range(4):
        add_object()
    for index in range(frame_count):
        event, age = divmod(index, period)
        if event and not age:
            identity = int(rng.choice(list(slots)))
            if event % 3 == 1:
                place_object(identity)
            elif event % 3 == 2:
                add_object()
            else:
                del slots[identity], placed[identity]
        angle = np.radians(degrees_per_frame * index + 20)
        sensor = (0.62 * np.sin(angle), 0.6, 0.62 * np.cos(angle))
        cloud = render_frame(
            list(placed.values()), sensor, (0, 0.03, 0), floor=1.2, seed=index, **camera
        )
        ids = cloud.attributes["label"]
        masks = np.append(1 + rng.permutation(len(placed)), 0)[ids].reshape(cloud.grid)
        counts = np.bincount(ids + 1, minlength=len(placed) + 1)[1:] / len(ids)
        visible = {i for i, n in zip(placed, counts, strict=True) if n > MIN_VISIBLE_FRACTION}
        error = np.eye(4)
        error[:3, :3] = Rotation.from_rotvec(rng.normal(0, pose_error, 3)).as_matrix()
        error[:3, 3] = rng.normal(0, pose_error / 3**0.5, 3)
        cloud = replace(cloud, attributes={}, unit="m").apply_pose(error)
        yield TrueFrame(cloud, masks.astype(np.uint8), dict(slots), visible, age)


@dataclass
class ErrorCounter:
    """Compares each scene of a sequence with the ground truth."""

    counts: Counter[str] = field(default_factory=Counter)
    labels: dict[int, float] = field(default_factory=dict)

    def check_scene(self, scene: Scene, truth: TrueFrame) -> None:
        identities = {slot: identity for identity, slot in truth.slots.items()}
        found: dict[int, float] = {}
        for segment in sorted(scene.layout.segments, key=lambda each: -len(each.indices)):
            slot = int(np.linalg.norm(segment.center[[0, 2]] - SLOTS, axis=1).argmin())
            if slot in identities and identities[slot] not in found:
                found[identities[slot]] = segment.label
            else:
                self.counts["extra objects"] += truth.age >= GRACE_FRAME_COUNT
        if truth.age >= GRACE_FRAME_COUNT:
            self.counts["missing objects"] += len(truth.visible - found.keys())
        for identity, label in found.items():
            if label != self.labels.get(identity):
                is_switch = identity in self.labels or label in self.labels.values()
                self.counts["label switches"] += is_switch
                self.labels[identity] = label


def measure_cpu_seconds(tracker: pointfill.SceneTracker, *frame: Any) -> tuple[Scene, float]:
    start = time.process_time()
    scene = tracker.update(*frame)
    assert len(scene.meshes) == len(scene.labels)
    return scene, time.process_time() - start


def measure_array_megabytes() -> float:
    """Return the size of the live Python objects and NumPy arrays."""
    gc.collect()
    return tracemalloc.get_traced_memory()[0] / 1e6


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tracking", description=__doc__)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--width", type=int, default=240, help="of the images, in pixels")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-masks", action="store_true")
    parser.add_argument("--noise", type=float, default=0.0, help="1 is a consumer depth camera's")
    parser.add_argument("--pose-error", type=float, default=0.002, help="in meters")
    parser.add_argument("--memory", action="store_true", help="trace it, which distorts the times")
    args = parser.parse_args()
    frames = generate_sequence(
        args.frames, args.seed, args.pose_error, width=args.width, noise_scale=args.noise
    )
    tracker, errors = pointfill.SceneTracker(), ErrorCounter()
    seconds: dict[str, list[float]] = {"fresh": [], "changed": [], "unchanged": []}
    previous, completion_count, megabytes = [], 0, []
    for index, truth in enumerate(frames):
        arguments = truth.cloud, None if args.no_masks else truth.masks
        scene, duration = measure_cpu_seconds(tracker, *arguments)
        errors.check_scene(scene, truth)
        completion_count += sum(all(a is not b for b in previous) for a in scene.completions)
        previous = scene.completions
        if index:
            seconds["unchanged" if truth.age else "changed"].append(duration)
        if index % 40 == 1:
            seconds["fresh"].append(measure_cpu_seconds(pointfill.SceneTracker(), *arguments)[1])
        if args.memory and index == 1:
            tracemalloc.start()
        if args.memory and (index + 1) % (args.frames // 5) == 0:
            megabytes.append(f"{measure_array_megabytes():.0f}")
    print(f"{args.frames} frames, {len(errors.labels)} objects, {completion_count} completions")
    for name in ("label switches", "missing objects", "extra objects"):
        print(f"{name}, summed over the frames: {errors.counts[name]}")
    for name, values in seconds.items():
        if values:
            median, mean = statistics.median(values), statistics.mean(values)
            print(f"{name} frame, with meshes: median {median:.3f}, mean {mean:.3f} CPU seconds")
    if megabytes:
        print(f"memory after each fifth of the frames: {', '.join(megabytes)} MB")


if __name__ == "__main__":
    main()
