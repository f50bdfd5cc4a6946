"""Time one job beside its peers, and print the ratios as a Markdown table."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Job = Callable[[], object]

HEADER = (
    "| operation | input | pointfill | peers | speed over the fastest peer | target | note |\n"
    "|---|---|---|---|---|---|---|"
)


@dataclass(frozen=True)
class Case:
    """One row of the table.

    Attributes:
        operation: The name of the operation.
        input: What it runs on.
        job: Runs the operation once with pointfill. On a GPU, it waits for the device.
        peers: The same operation in other libraries, by name.
        target: The minimum speedup over the fastest peer. "Within 1.2x of" is 1 / 1.2.
        note: Anything else that was measured, such as memory or error.
        warm_up: Whether the first call, which compiles and fills caches, is left out.
        self_timed: Whether each job runs once, and returns the seconds that count.
    """

    operation: str
    input: str
    job: Job
    peers: Mapping[str, Job]
    target: float | None = None
    note: str = ""
    warm_up: bool = True
    self_timed: bool = False


def get_thread_count() -> int:
    """The thread count of this run, for peers that take it as an argument."""
    return int(os.environ["OMP_NUM_THREADS"])


def measure_case(
    case: Case, budget: float, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, dict[str, float]]:
    """The median seconds of pointfill, and of each peer.

    The jobs take turns, so that a change in the machine's load falls on all alike. Each runs
    until it has used `budget` seconds, and at least three times unless it is very slow.
    """
    if case.self_timed:
        return case.job(), {name: job() for name, job in case.peers.items()}
    jobs = [case.job, *case.peers.values()]
    times: list[list[float]] = [[] for _ in jobs]

    def needs_more_runs(durations: list[float]) -> bool:
        timed = durations[case.warm_up :]
        return not timed or sum(timed) < (budget if len(timed) >= 3 else 10 * budget)

    while any(map(needs_more_runs, times)):
        for job, durations in zip(jobs, times, strict=True):
            # A turn lasts several calls of a quick job: the first few would otherwise share
            # their cores with the spinning threads that an OpenMP peer leaves behind.
            turn_deadline = sum(durations) + budget / 4
            while needs_more_runs(durations) and sum(durations) <= turn_deadline:
                start = clock()
                job()
                durations.append(clock() - start)
    seconds, *peers = (statistics.median(durations[case.warm_up :]) for durations in times)
    return seconds, dict(zip(case.peers, peers, strict=True))


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def format_row(case: Case, seconds: float, peers: Mapping[str, float]) -> str:
    ranked = sorted(peers, key=peers.__getitem__)
    listed = ", ".join(f"{name} {format_seconds(peers[name])}" for name in ranked)
    speed = target = ""
    if ranked:
        ratio = peers[ranked[0]] / seconds
        speed = f"{ratio:.2f}x"
        if case.target is not None:
            target = f"{case.target:.3g}x, {'met' if ratio >= case.target else '**missed**'}"
    cells = (case.operation, case.input, format_seconds(seconds), listed, speed, target, case.note)
    return f"| {' | '.join(cells)} |"
