"""Access to torch's OpenMP thread team on Linux."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial

import torch

_SOFT_PAUSE = 1  # OpenMP's `omp_pause_soft`, which keeps its settings.
_PROCESS = ctypes.CDLL(None) if sys.platform == "linux" else None
_START_TEAM = getattr(_PROCESS, "GOMP_parallel", None)
_Job = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def run_on_team(job: Callable[[], None]) -> bool:
    """Call `job` concurrently on each of torch's threads. Return False if that is unsupported."""
    if _START_TEAM:
        _START_TEAM(_Job(lambda _: job()), None, torch.get_num_threads(), 0)
    return bool(_START_TEAM)


# A forked child has none of GNU OpenMP's threads, and would deadlock waiting for them. The team is
# therefore stopped before a fork, and each process restarts it on demand.
if _end_threads := getattr(_PROCESS, "omp_pause_resource_all", None):
    os.register_at_fork(before=partial(_end_threads, _SOFT_PAUSE))
elif _PROCESS:
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
