"""`python -m benchmarks [group ...]`: one Markdown table of pointfill beside its peers."""

import argparse
import os
import pkgutil
import platform
import time
from importlib import import_module
from pathlib import Path

from benchmarks import SCANS_VARIABLE
from benchmarks.timing import HEADER, format_row, measure_case


def find_groups() -> list[str]:
    """The modules that define `generate_cases`. None is imported before the thread count is set."""
    directory = Path(__file__).parent
    names = [module.name for module in pkgutil.iter_modules([str(directory)]) if not module.ispkg]
    return [
        name
        for name in names
        if "\ndef generate_cases(" in (directory / f"{name}.py").read_text("utf-8")
    ]


def main() -> None:
    groups = find_groups()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(groups)}; all by default")
    parser.add_argument("--threads", type=int, default=cores, help="for pointfill and every peer")
    parser.add_argument(
        "--match", default="", help="only rows whose 'operation, input' has this text"
    )
    parser.add_argument(
        "--scans", nargs="+", default=[], metavar="FILE", help="real scans of one object each"
    )
    parser.add_argument("--seconds", type=float, default=0.5, help="to spend on each timing")
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="count this process's CPU time, for one thread on a busy machine",
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - set(groups):
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")
    os.environ[SCANS_VARIABLE] = os.pathsep.join(options.scans)
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(options.threads)

    clock = time.process_time if options.cpu_time else time.perf_counter
    print(
        f"Median {'CPU' if options.cpu_time else 'wall-clock'} time; threads: {options.threads};"
        f" {platform.machine()}, Python {platform.python_version()}.\n\n{HEADER}"
    )
    for group in options.groups or groups:
        for case in import_module(f"benchmarks.{group}").generate_cases():
            if options.match.lower() in f"{case.operation}, {case.input}".lower():
                print(format_row(case, *measure_case(case, options.seconds, clock)), flush=True)


if __name__ == "__main__":
    main()
