"""A training sample of `pointfill train pocketfield`, beside the checkout in POINTFILL_RELEASED."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Case
from pointfill.data import prepare

_STEP_COUNT, _SHAPE_COUNT = 7, 24
"""About a minute on two cores, including the released version."""
_VALIDATION = "validation_samples=4"
"""With fewer, the run would validate between the steps that are timed."""


def measure_seconds_per_sample(checkout: Path, data: Path) -> float:
    """By the run's own clock, from the end of its first step, which compiles, to its last."""
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "pointfill", "train", "pocketfield", "--cpu", "-o", run]
        command += [f"--data={data}", f"--max-steps={_STEP_COUNT}", f"--set={_VALIDATION}"]
        environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        record = json.loads(Path(run, "summary.json").read_text("utf-8"))
    samples = (_STEP_COUNT - 1) * record["settings"]["batch_size"]
    return (record["seconds"] - record["start_up"]) / samples


def generate_cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as directory:
        prepare(None, directory, _SHAPE_COUNT)
        measure = partial(measure_seconds_per_sample, data=Path(directory))
        released = os.environ.get("POINTFILL_RELEASED")
        peers = {"released": partial(measure, Path(released))} if released else {}
        job = partial(measure, Path(__file__).parents[1])
        operation = "`pointfill train pocketfield`"
        yield Case(operation, "a sample, with its loading", job, peers, 1 / 0.7, self_timed=True)
