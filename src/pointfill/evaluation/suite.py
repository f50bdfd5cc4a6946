"""A protocol, and the cases that it gets from a dataset."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from pointfill.data.benchmarks import (
    BENCHMARKS,
    Case,
    find_benchmark,
    make_unknown_dataset_error,
    split_categories,
)
from pointfill.data.benchmarks.base import check_categories
from pointfill.data.store import INDEX_FILE, read_index
from pointfill.errors import PointfillError
from pointfill.evaluation.directories import has_paired_data, load_paired_cases
from pointfill.evaluation.protocols import PROTOCOLS, Protocol
from pointfill.evaluation.simulated import simulate_cases


@dataclass(frozen=True)
class Suite:
    """What an evaluation runs over.

    Attributes:
        protocol: How completions are requested and scored.
        cases: Category by category.
        origin: Where the cases come from, in words.
        seed: Decides the simulated views and every method's random choices.
    """

    protocol: Protocol
    cases: list[Case]
    origin: str
    seed: int = 0


def open_suite(
    data: str | Path,
    protocol: str | Protocol | None = None,
    *,
    split: str | None = None,
    categories: Collection[str] = (),
    limit: int | None = None,
    seed: int = 0,
) -> Suite:
    """The test cases of a prepared set, a benchmark, `scan/` and `truth/`, or depth frames.

    Args:
        protocol: By default a benchmark's own, and otherwise `scans`.
        split: By default `test`, or `val` where that has no truth or no shapes.
        categories: Keep only these.
        limit: Keep at most this many shapes of each category, evenly spread over it.
    """
    directory, path_categories = split_categories(data)
    if isinstance(protocol, str):
        if protocol not in PROTOCOLS:
            raise PointfillError(f"unknown protocol {protocol!r}; use {', '.join(PROTOCOLS)}")
        protocol = PROTOCOLS[protocol]
    if (directory / INDEX_FILE).exists():
        protocol = protocol or PROTOCOLS["scans"]
        present = {entry.split for entry in read_index(directory)}
        split = split or ("val" if "test" not in present and "val" in present else "test")
        cases = simulate_cases(directory, split, protocol.views, protocol.points, seed)
        origin = f"simulated from the {split} split of the prepared set {directory}"
    elif protocol and protocol.name in ("occluded", "scenes"):
        raise PointfillError(
            f"{directory}: the {protocol.name} protocol needs a set from pointfill prepare"
        )
    elif has_paired_data(directory):
        if split:
            raise PointfillError(f"{directory} has scans and their truth, and no splits")
        protocol = protocol or PROTOCOLS["scans"]
        cases, origin = load_paired_cases(directory), f"from the files in {directory}"
    elif benchmark := BENCHMARKS.get(protocol.name if protocol else "") or find_benchmark(
        directory
    ):
        protocol, split = protocol or PROTOCOLS[benchmark.name], split or benchmark.scored_split
        cases, origin = (
            benchmark(directory, split).list_cases(),
            f"of {benchmark.title}'s {split} split in {directory}",
        )
    elif directory.is_dir():
        raise PointfillError(
            f"{make_unknown_dataset_error(directory)}. Nor has it scan/ and truth/, or depth frames"
        )
    else:
        raise make_unknown_dataset_error(directory)
    requested = [*path_categories, *categories]
    check_categories(directory, requested, (case.category for case in cases))
    if limit is not None:
        if limit < 1:
            raise PointfillError(f"limit must be at least 1, got {limit}")
        origin += f", at most {limit} shapes a category"
    return Suite(protocol, _select_cases(cases, requested, limit), origin, seed)


def list_index_files(data: str | Path) -> list[Path]:
    """The files that list a dataset's shapes, which no report may replace."""
    directory = split_categories(data)[0]
    patterns = [
        INDEX_FILE,
        *(pattern for benchmark in BENCHMARKS.values() for pattern in benchmark.marker_patterns),
    ]
    return [path for pattern in patterns for path in directory.glob(pattern)]


def _select_cases(
    cases: Sequence[Case], requested: Collection[str], limit: int | None
) -> list[Case]:
    groups: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        if not requested or case.category in requested:
            groups[case.category][case.shape].append(case)
    selected = []
    for category in sorted(groups):
        shapes = list(groups[category].values())
        count = min(limit or len(shapes), len(shapes))
        selected += [
            case for index in range(count) for case in shapes[index * len(shapes) // count]
        ]
    return selected
