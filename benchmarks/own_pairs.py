"""The gain from fine-tuning on one sensor's paired scans, on held-out scans from that sensor.

    python -m benchmarks.own_pairs DIRECTORY [--minutes 10]

The simulated sensor has an error that the model was not trained on: like multipath in a
time-of-flight camera, it compresses each view's depth range by a third. Its files have no pose.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import pointfill
from benchmarks.processes import run_command
from pointfill.data.generated import KINDS, generate_shape
from pointfill.data.outer_surface import extract_outer_shape
from pointfill.data.scanner import scan_mesh
from pointfill.evaluation import evaluate
from pointfill.evaluation.simulated import PLAIN_VIEWS

_DEPTH_SCALE = 2 / 3


def write_pairs(directory: Path, count: int, seed: int) -> None:
    """Procedural shapes and their flattened scans, each in its own pose and unit."""
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        shape = extract_outer_shape(generate_shape(rng.choice(KINDS), rng), rng)
        scan, sensor = scan_mesh(shape.triangles, PLAIN_VIEWS, rng)
        ranges = np.linalg.norm(scan - sensor, axis=1, keepdims=True)
        scan = sensor + (scan - sensor) * (
            _DEPTH_SCALE + (1 - _DEPTH_SCALE) * np.median(ranges) / ranges
        )
        pose = Rotation.random(None, rng).as_matrix() * 10 ** rng.uniform(-1, 3)
        for side, points in ("scan", scan), ("truth", shape.surface):
            pointfill.write(directory / side / f"{index}.ply", points @ pose)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.own_pairs", description=__doc__)
    parser.add_argument("directory", type=Path, help="for the pairs and the run")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--steps", type=int, help="in place of the minutes, on a busy machine")
    parser.add_argument("--model", default="pocketfield", help="the weights to start from")
    options, train_arguments = parser.parse_known_args()
    train_pairs, test_pairs, run = (
        options.directory / name for name in ("train-pairs", "test-pairs", "run")
    )
    if not test_pairs.exists():
        write_pairs(train_pairs, 200, seed=1)
        write_pairs(test_pairs, 40, seed=2)
    budget = ("--max-steps", options.steps) if options.steps else ("--max-minutes", options.minutes)
    start = "--from", options.model
    print(
        run_command(
            "train",
            "pocketfield",
            "--data",
            train_pairs,
            "-o",
            run,
            *start,
            *budget,
            *train_arguments,
        )
    )
    print(evaluate([options.model, run], test_pairs).table())


if __name__ == "__main__":
    main()
