"""A process pool for long NumPy and Numba tasks."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from pointfill.errors import PointfillError
from pointfill.ops.cpu.threads import SERIAL_BLAS, get_thread_count


def map_in_processes[Task, Result](
    function: Callable[[Task, int], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    """Yield `function(task, thread_count)` for each task, in order, using all cores.

    The workers are forked, so they need no `__main__` guard in the caller's script and they inherit
    its compiled kernels. They must not use torch. Where forking is unsafe, only threads are used.
    """
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    process_count = max(min(get_thread_count(), len(tasks)), 1) if can_fork else 1
    thread_counts = [get_thread_count() // process_count] * len(tasks)
    with SERIAL_BLAS:
        if process_count == 1:
            yield from map(function, tasks, thread_counts)
            return
        pool = ProcessPoolExecutor(
            process_count, multiprocessing.get_context("fork"), initialize_child_process
        )
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
                results = pool.map(function, tasks, thread_counts)
            yield from results
        except BrokenProcessPool as error:
            raise PointfillError(
                "a worker was killed, perhaps for lack of memory; the same command resumes"
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)


def initialize_child_process() -> None:
    """Ignore Ctrl-C, which the parent handles, and exit when the parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # Inherited objects stay in copy-on-write pages.
    gc.enable()  # The command line disables the collector during start-up.

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
