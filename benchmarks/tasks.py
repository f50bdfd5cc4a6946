"""The other commands, each through Python and as a surface process, on small and large inputs."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import pointfill
from benchmarks.clouds import sample_surface, simulate_category_scan
from benchmarks.processes import run_command
from benchmarks.simulated_scenes import place_on_floor, render_frame
from benchmarks.timing import Case, Job
from pointfill.data import prepare
from pointfill.data.generated import generate_shape
from pointfill.evaluation import embedding, evaluate, open_suite
from pointfill.meshing import make_mesh
from pointfill.metrics.comparison import compare_clouds
from pointfill.training import train


def generate_python_and_command_cases(
    name: str, label: str, python_job: Job, *arguments: object
) -> Iterator[Case]:
    yield Case(name, label, python_job, {})
    job = partial(run_command, *name.split(), *arguments)
    yield Case(f"`pointfill {name}`", label, job, {}, warm_up=False)


def render_room(count: int, width: int) -> pointfill.Cloud:
    rng, objects = np.random.default_rng(0), []
    for number, kind in zip(range(count), 9 * ("chair", "table", "sofa"), strict=False):
        shape = generate_shape(kind, rng)
        position = 1.1 * (number % 3 - 1), 0.6 - 1.2 * (number // 3)
        objects.append(
            place_on_floor(0.7 * shape / np.ptp(shape, axis=(0, 1)).max(), number, *position)
        )
    return render_frame(objects, (0, 2.6, 3.8), floor=6.0, width=width)


def generate_cloud_cases(directory: Path) -> Iterator[Case]:
    a, b, out = directory / "a.ply", directory / "b.ply", directory / "out"
    for count in 4000, 500_000:
        scan, surface = (
            np.float64(simulate_category_scan("chair", count)),
            np.float64(sample_surface(0, count)),
        )
        pointfill.write(a, scan)
        pointfill.write(b, surface)
        label = f"{count:,} points"
        yield from generate_python_and_command_cases(
            "compare", label, partial(compare_clouds, scan, surface), a, b
        )
        yield from generate_python_and_command_cases(
            "stitch", label, partial(pointfill.stitch, scan, surface), a, b, "-o", out
        )
        meshing = partial(lambda scan: make_mesh(pointfill.complete(scan)), scan)
        yield from generate_python_and_command_cases(
            "complete --mesh", label, meshing, a, "-o", out
        )
    for count, width in (3, 400), (6, 1280):
        pointfill.write(a, frame := render_room(count, width))
        label, job = (
            f"{count} objects, {len(frame):,} pixels",
            partial(pointfill.complete_scene, frame),
        )
        yield from generate_python_and_command_cases("scene", label, job, a, "-o", out)


def with_empty_directory(directory: Path, job: Job) -> Job:
    """Return a job that first deletes the last call's output, which it would resume."""
    return lambda: (shutil.rmtree(directory, ignore_errors=True), job())


def generate_dataset_cases(directory: Path) -> Iterator[Case]:
    data, out = directory / "data", directory / "new"
    for count in 8, 64:
        jobs = partial(prepare, None, out, count), "--generated", count, "-o", out
        for case in generate_python_and_command_cases(
            "prepare", f"{count} procedural shapes", *jobs
        ):
            yield replace(case, job=with_empty_directory(out, case.job))
    prepare(None, data, 24)
    for recipe, steps in ("hyperpocket", 40), ("pocketfield", 2):
        job = partial(train, recipe, data, out, max_steps=steps)
        options = recipe, "--data", data, "-o", out, "--max-steps", steps
        for case in generate_python_and_command_cases(
            "train", f"{recipe}, {steps} steps", suppress_stdout(job), *options
        ):
            yield replace(case, job=with_empty_directory(out, case.job))
    suite, options = open_suite(data, split="train"), ("--data", data, "--split", "train")
    label = f"{len(suite.cases)} scans"
    yield from generate_python_and_command_cases(
        "evaluate", label, partial(evaluate, ["pocketfield"], suite), *options
    )
    model, image_path = pointfill.load_model("hyperpocket"), directory / "codes.png"

    def draw_embedding() -> None:
        embedding.compute_embedding(model, suite.cases, 100, 0).draw(image_path, 0)

    yield from generate_python_and_command_cases(
        "embed", label, draw_embedding, *options, "-o", image_path
    )


def suppress_stdout(job: Job) -> Job:
    def run() -> None:
        with redirect_stdout(io.StringIO()):
            job()

    return run


def generate_cases() -> Iterator[Case]:
    yield Case("`pointfill models`", "", partial(run_command, "models"), {}, warm_up=False)
    with tempfile.TemporaryDirectory() as directory:
        yield from generate_cloud_cases(Path(directory))
        yield from generate_dataset_cases(Path(directory))
