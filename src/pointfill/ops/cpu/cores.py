"""Count the cores in this process's affinity mask, and those that other programs leave idle."""

import os
import time
from pathlib import Path
from typing import NamedTuple

_PROC_STAT = Path("/proc/stat")
_MIN_WINDOW_SECONDS = 0.1
"""Linux counts CPU time in hundredths of a second, so a shorter window measures rounding."""
_MAX_WINDOW_SECONDS = 2.0
"""The mean over a longer window does not predict the current load."""
_BUSY_FRACTION = 0.4
"""A CPU-bound program gets at least half of a core, even when it competes with our threads."""


class _CpuLoadSample(NamedTuple):
    process_id: int
    time: float
    external_seconds: float
    busy_cores: int


_last_sample = _CpuLoadSample(0, 0.0, 0.0, 0)


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_free_cores() -> int | None:
    """Return the usable cores that other programs left idle since the last call, at least 1.

    Return None if other programs use no core, or if the system does not report its load.
    """
    global _last_sample
    last, now = _last_sample, time.monotonic()
    window = now - last.time if last.process_id == os.getpid() else float("inf")
    if window >= _MIN_WINDOW_SECONDS and (load := _read_load()):
        seconds, busy = load
        if window <= _MAX_WINDOW_SECONDS:
            busy = int((seconds - last.external_seconds) / window + 1 - _BUSY_FRACTION)
        last = _last_sample = _CpuLoadSample(os.getpid(), now, seconds, busy)
    return max(count_usable_cores() - last.busy_cores, 1) if last.busy_cores > 0 else None


def _read_load() -> tuple[float, int] | None:
    """Return other programs' CPU seconds on our cores, and a lower bound on their running tasks."""
    try:
        rows = {
            name: values for name, *values in map(str.split, _PROC_STAT.read_text().splitlines())
        }
        core_rows = [rows[f"cpu{core}"] for core in os.sched_getaffinity(0)]
        # The columns are user, nice and system time.
        seconds = sum(int(ticks) for row in core_rows for ticks in row[:3]) / os.sysconf(
            "SC_CLK_TCK"
        )
        local_running = sum(map(_is_running, Path("/proc/self/task").iterdir()))
        other_core_count = (os.cpu_count() or 1) - len(core_rows)
        return seconds - time.process_time(), int(
            rows["procs_running"][0]
        ) - local_running - other_core_count
    except (OSError, LookupError, ValueError):
        return None


def _is_running(thread: Path) -> bool:
    return (thread / "stat").read_text().rpartition(") ")[2].startswith("R")
