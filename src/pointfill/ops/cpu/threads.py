"""Run serial kernels that release the GIL on as many threads as torch uses.

Numba's own pool would compete with torch's, double the compile time, and not survive a fork.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from pointfill.ops.cpu.cores import count_usable_cores

_CHUNKS_PER_THREAD = 4
_IN_CHUNK = ContextVar("in_chunk", default=False)
USE_TORCH_THREADS = ContextVar("use_torch_threads", default=False)
"""Whether the operator's input is tensors. Torch's threads spin for milliseconds after each
operation, so they run the chunks, where a second pool would compete with them for the cores."""


def get_thread_count() -> int:
    """Torch's count once it is imported; before that, OMP_NUM_THREADS or every usable core."""
    if get_num_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return get_num_threads()
    if (setting := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(setting), 1)
    return count_usable_cores()


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), "pointfill")


@cache
def _get_numpy_blas() -> ThreadpoolController:
    return ThreadpoolController().select(prefix="libscipy_openblas")


class _BlasLimit:
    """A reference-counted, process-wide limit of NumPy's BLAS to one thread."""

    def __init__(self) -> None:
        self._lock, self._holder_count = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holder_count:
                self._limit = _get_numpy_blas().limit(limits=1)
            self._holder_count += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._limit.restore_original_limits()


SERIAL_BLAS = _BlasLimit()
"""Keeps NumPy's BLAS on one thread, since its idle threads would spin on torch's cores."""


def is_balanced(costs: np.ndarray) -> bool:
    """Whether items with these `costs` load all threads evenly without being split."""
    rounds = costs.sum() / costs.max() / get_thread_count()
    return rounds == 1 or rounds >= 2


def run_parallel(
    function: Callable[[int, int], object],
    count: int,
    grain_size: int = 1,
    costs: np.ndarray | None = None,
) -> None:
    """Call `function(start, stop)` on chunks of `range(count)` of mean size >= `grain_size`.

    With per-item `costs`, chunks have similar costs and run in order of decreasing cost. A nested
    call runs serially on its thread.
    """
    max_chunk_count = count // (grain_size or 1)
    thread_count = (
        min(get_thread_count(), max_chunk_count)
        if max_chunk_count > 1 and not _IN_CHUNK.get()
        else 1
    )
    if thread_count == 1:
        function(0, count)
        return
    chunk_count = thread_count * min(max_chunk_count // thread_count, _CHUNKS_PER_THREAD)
    ends = [count * chunk // chunk_count for chunk in range(1, chunk_count)]
    if costs is not None:
        cumulative_costs = costs.cumsum()
        ends = cumulative_costs.searchsorted(
            cumulative_costs[-1] * np.arange(1, chunk_count) / chunk_count, "right"
        ).tolist()
    spans = list(pairwise(sorted({0, *ends, count})))
    if costs is not None:
        spans.sort(key=lambda span: -costs[slice(*span)].sum())
    pending, errors = iter(spans), []

    def run_chunks() -> None:
        token = _IN_CHUNK.set(True)
        try:
            for chunk in pending:
                function(*chunk)
        except BaseException as error:  # Includes KeyboardInterrupt. Drain the queue.
            errors.append(error)
            list(pending)
        _IN_CHUNK.reset(token)

    # Use only torch's full team, since OpenMP terminates the threads that a smaller team omits.
    if USE_TORCH_THREADS.get() and thread_count == get_thread_count():
        from pointfill.ops.cpu.openmp import run_on_team

        thread_count = 1 if run_on_team(run_chunks) else thread_count
    # The calling thread also runs chunks, and waits only for futures that have started.
    futures = [_get_pool(os.getpid()).submit(run_chunks) for _ in range(thread_count - 1)]
    run_chunks()
    for future in futures:
        if not future.cancel():
            future.result()
    if errors:
        raise errors[0]
