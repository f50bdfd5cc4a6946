"""Completion through Python and through the command, on small and large scans."""

import compileall
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pointfill
from benchmarks.clouds import REAL_SCANS, simulate_category_scan
from benchmarks.processes import IMPORT_TORCH_BASELINE, measure_peak_memory, run_command, run_python
from benchmarks.timing import Case
from pointfill.models import list_shipped_models

_SCAN_COUNT = 40
_LOOP = """
import pathlib, sys, pointfill
for scan in pathlib.Path(sys.argv[1]).iterdir():
    pointfill.write(pathlib.Path(sys.argv[2], scan.name), pointfill.complete(scan))
"""


def generate_python_cases() -> Iterator[Case]:
    scans = {
        "chair": simulate_category_scan("chair", 4000),
        "sofa": simulate_category_scan("sofa", 25_000),
    }
    for name, scan in (scans | {path.name: pointfill.read(path) for path in REAL_SCANS}).items():
        for model in list_shipped_models():
            job = partial(pointfill.complete, scan, model)
            yield Case(f"complete, {model}", f"{name}, {len(scan):,} points", job, {})
    for model in "pocketfield", "hyperpocket":
        job = partial(pointfill.variants, scans["chair"], 10, model)
        yield Case(f"10 variants, {model}", f"chair, {len(scans['chair']):,} points", job, {})

    scan_batch = [simulate_category_scan("chair", 4000 + 500 * index) for index in range(16)]
    sequential = {"a loop": lambda: [pointfill.complete(scan) for scan in scan_batch]}
    for batch in 1, 4:
        results = partial(pointfill.complete_many, scan_batch, batch=batch)
        label = f"{len(scan_batch)} scans, batch {batch}"
        yield Case("complete_many", label, lambda results=results: list(results()), sequential)


def generate_command_cases(directory: Path) -> Iterator[Case]:
    def prepare_arguments(kind: str, count: int) -> tuple[object, ...]:
        pointfill.write(path := directory / f"{count}.ply", simulate_category_scan(kind, count))
        return "complete", path, "-o", directory / "completed.ply"

    # As pip does on installing. Torch has its bytecode, and a checkout may be set to keep none.
    compileall.compile_dir(Path(pointfill.__file__).parent, quiet=1)
    small, operation = prepare_arguments("chair", 4000), "`pointfill complete`"
    yield Case(
        operation, "4,000 points", partial(run_command, *small), IMPORT_TORCH_BASELINE, 1 / 1.5
    )
    for path in REAL_SCANS[:1]:
        job = partial(run_command, "complete", path, "-o", directory / "real")
        yield Case(operation, path.name, job, IMPORT_TORCH_BASELINE, 1 / 1.5)
    first = partial(run_command, *small, fresh_cache=True)
    yield Case(operation, "nothing compiled", first, IMPORT_TORCH_BASELINE, 1 / 4, warm_up=False)
    yield Case("`pointfill --help`", "", partial(run_command, "--help"), IMPORT_TORCH_BASELINE, 3)

    scan_batch, out = directory / "many", directory / "out"
    for index in range(_SCAN_COUNT):
        pointfill.write(
            scan_batch / f"{index}.ply", simulate_category_scan("chair", 4000 + 500 * index)
        )
    sequential = {"a loop in Python": partial(run_python, "-c", _LOOP, scan_batch, out)}
    parallel = partial(run_command, "complete", scan_batch, "-o", out)
    yield Case(
        operation, f"a directory of {_SCAN_COUNT} scans", parallel, sequential, warm_up=False
    )

    large, medium = prepare_arguments("sofa", 5_000_000), prepare_arguments("sofa", 500_000)
    peers = {"itself on 0.5M": partial(run_command, *medium)}
    note = measure_peak_memory("-m", "pointfill", *large)
    yield Case(
        operation, "5M points", partial(run_command, *large), peers, 1 / 10, note, warm_up=False
    )


def generate_cases() -> Iterator[Case]:
    yield from generate_python_cases()
    with tempfile.TemporaryDirectory() as directory:
        yield from generate_command_cases(Path(directory))
