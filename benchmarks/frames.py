"""A robot's loop over depth frames: `python -m benchmarks.frames [ROW ...]`.

`python -m benchmarks frames` gives the rows that are ratios of two jobs. Two variables add to it:
POINTFILL_RELEASED is an earlier checkout to time beside this one, and POINTFILL_FRAME is a
directory with a real frame (depth.png, masks.png and camera.json) for the rows that need only one.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import pointfill
from benchmarks.simulated_scenes import render_cluttered_table
from benchmarks.timing import HEADER, Case, Job, format_row, measure_case
from benchmarks.tracking import generate_sequence

ROWS = ("object", "frame", "size", "unmasked", "crowd", "views", "tracker", "steady", "busy")
Frame = tuple[pointfill.Cloud, np.ndarray]

# Runs in the other checkout, and prints a line after each job.
_RELEASED_PROGRAM = """
import pickle, sys
import pointfill
from pointfill.meshing import make_mesh
scans, sensor = pickle.load(sys.stdin.buffer) if sys.stdin.buffer.peek(1) else ([], None)
for line in sys.stdin.buffer:
    for scan in scans:
        completion = pointfill.complete(scan, sensor=sensor, one_object=True)
        if line.startswith(b"mesh"):
            make_mesh(completion)
    print(flush=True)
"""


@cache
def generate_frame(count: int = 5, width: int = 640, height: int = 480) -> Frame:
    """The same table at any size of image, with the same vertical field of view."""
    camera = {"width": width, "height": height, "focal_ratio": 1.5 * height / width}
    frame = render_cluttered_table(np.random.default_rng(1), count, 45, 0.6, **camera)
    masks = frame.attributes.pop("label").reshape(height, width) + 1
    return frame, masks.astype(np.uint8)


@cache
def load_default_frame() -> Frame:
    if not (directory := os.environ.get("POINTFILL_FRAME")):
        return generate_frame()
    frame = pointfill.from_depth(Path(directory, "depth.png"), Path(directory, "camera.json"))
    return frame, pointfill.io.read_masks(Path(directory, "masks.png"), frame.grid)


def build_solids(frames: Any, masks: Any) -> list:
    return pointfill.complete_scene(frames, masks=masks).meshes


def track_solids(tracker: pointfill.SceneTracker, frame: pointfill.Cloud, masks: Any) -> list:
    return tracker.update(frame, masks).meshes


def generate_cases() -> Iterator[Case]:
    frame, masks = load_default_frame()
    scans = [frame.select(masks.ravel() == n).finite().points for n in np.unique(masks)[1:]]
    description = f"{len(scans)} objects"
    with ExitStack() as stack:
        released = _start_released_worker(stack, scans, frame.sensor)
        yield Case(
            "object: `complete` with a known sensor",
            description,
            lambda: [pointfill.complete(scan, sensor=frame.sensor) for scan in scans],
            released("cloud"),
            2,
        )
        yield Case(
            "frame: masks to meshes",
            description,
            partial(build_solids, *load_default_frame()),
            released("mesh"),
            3,
        )
    small = {"640 x 480": partial(build_solids, *generate_frame())}
    yield Case(
        "size", "1280 x 720", lambda: build_solids(*generate_frame(5, 1280, 720)), small, 1 / 1.3
    )
    masked = {"with masks": partial(build_solids, frame, masks)}
    yield Case("unmasked", description, partial(build_solids, frame, None), masked, 1 / 1.4)
    five = {"5 objects": partial(build_solids, *generate_frame())}
    yield Case("crowd", "50 objects", lambda: build_solids(*generate_frame(50)), five, 1 / 12)
    views = list(generate_sequence(10, period=99, degrees_per_frame=36, width=640))
    frames, all_masks = [view.cloud for view in views], [view.masks for view in views]
    one = {"1 frame": partial(build_solids, frames[0], all_masks[0])}
    yield Case("views", "10 frames", partial(build_solids, frames, all_masks), one, 1 / 3)
    for name, frame_masks in ("with masks", masks), ("without masks", None):
        update = partial(track_solids, pointfill.SceneTracker(), frame, frame_masks)
        fresh = {"fresh frame": partial(build_solids, frame, frame_masks)}
        yield Case("tracker: an unchanged frame", name, update, fresh, 5)


def _start_released_worker(
    stack: ExitStack, scans: list, sensor: np.ndarray
) -> Callable[[str], dict[str, Job]]:
    """Peers that run in a process of the earlier checkout, if there is one."""
    if not (checkout := os.environ.get("POINTFILL_RELEASED")):
        return lambda job: {}
    environment = os.environ | {"PYTHONPATH": str(Path(checkout, "src"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
    worker = stack.enter_context(
        subprocess.Popen([sys.executable, "-c", _RELEASED_PROGRAM], **pipes)
    )

    def run_job(job: str) -> None:
        worker.stdin.write(pending_input.pop() if pending_input else b"")
        worker.stdin.write(f"{job}\n".encode())
        worker.stdin.flush()
        if not worker.stdout.readline():
            raise RuntimeError(f"the checkout at {checkout} failed")

    pending_input = [pickle.dumps((scans, sensor))]
    return lambda job: {"released": partial(run_job, job)}


def _time_frames(count: int) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        build_solids(*load_default_frame())
        times.append(time.perf_counter() - start)
    return times


def _get_peak_megabytes() -> float:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def measure_steady_state(count: int) -> str:
    _time_frames(3)
    times, early = _time_frames(count // 4), _get_peak_megabytes()
    times += _time_frames(count - count // 4)
    return (
        f"the slowest of {count} frames: {max(times) / statistics.median(times):.2f}x the median"
        f" (at most 2x); peak memory {early:.0f} MB early, {_get_peak_megabytes():.0f} at the end"
    )


def measure_under_load() -> str:
    idle = statistics.median(_time_frames(8)[2:])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            shared = statistics.median(_time_frames(8)[2:])
        finally:
            other.kill()
    return f"with another program busy on one core: {shared / idle:.2f}x idle (at most 2.5x)"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.frames", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; all by default")
    parser.add_argument("--frames", type=int, default=200, help="in a row, for `steady`")
    options = parser.parse_args()
    rows = options.rows or ROWS
    if unknown := set(rows) - set(ROWS):
        parser.error(f"no row is called {', '.join(sorted(unknown))}")
    if "steady" in rows:
        print(measure_steady_state(options.frames))
    if "busy" in rows:
        print(measure_under_load())
    print(f"\n{HEADER}")
    for case in generate_cases():
        if case.operation.startswith(tuple(rows)):
            print(format_row(case, *measure_case(case, 2.0)), flush=True)
    print(f"\npeak memory: {_get_peak_megabytes():.0f} MB (at most 1,500 with 50 objects)")


if __name__ == "__main__":
    main()
