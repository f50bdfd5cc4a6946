"""Thread-local torch settings and parallelism for inference, isolated from the host program."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from operator import length_hint
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pointfill.ops.cpu import openmp  # noqa: F401  Registers the fork handler.
from pointfill.ops.cpu.cores import count_free_cores
from pointfill.ops.cpu.threads import SERIAL_BLAS

MAX_WORKERS = 4
"""More worker threads would only contend for the GIL."""
_PREFETCH_COUNT = MAX_WORKERS + 2
_FLOAT_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.eye, torch.linspace}
_FLOAT_FACTORIES |= {torch.rand, torch.randn}


_IN_INFERENCE_CONTEXT = ContextVar("inside", default=False)
_IN_WORKER = ContextVar("in_worker", default=False)
_THREAD_COUNT_LOCK = threading.Lock()


@contextmanager
def inference_context() -> Iterator[None]:
    """Set this thread up for inference, whatever the host program has set. It may be nested.

    Gradients (`torch.enable_grad` restores them), autocast and inference mode are off, and new
    tensors are float32 on the CPU. Torch uses only the cores that other programs leave idle, and
    NumPy's BLAS has one thread.

    Do not hold it across a `yield`; use `iterate_parallel` for lazy results.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        if not _IN_INFERENCE_CONTEXT.get():
            stack.callback(_IN_INFERENCE_CONTEXT.reset, _IN_INFERENCE_CONTEXT.set(True))
            _override_defaults(stack)
            if not _IN_WORKER.get():
                stack.enter_context(SERIAL_BLAS)
                _avoid_busy_cores(stack)
        yield


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Apply `function` to each item on worker threads, each within `inference_context`.

    Much of a completion is serial, so parallelism across items is faster than within each.
    """
    items = list(items)
    return list(iterate_parallel(function, items, prefetch_count=len(items)))


def iterate_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    count: int | None = None,
    *,
    is_exclusive: Callable[[Item], bool] = lambda item: False,
    prefetch_count: int = _PREFETCH_COUNT,
) -> Iterator[Result]:
    """Lazy `map_parallel`. The caller's torch settings are restored between results.

    Args:
        count: The approximate number of items, if `items` has no length.
        is_exclusive: Whether an item needs so much memory that no other may run concurrently.
        prefetch_count: The maximum number of items consumed beyond the next result's.
    """
    count = length_hint(items, sys.maxsize) if count is None else count
    thread_count = _get_local_thread_count()
    # Three items on two cores finish sooner concurrently than in two rounds.
    worker_count = min(count if count < 2 * thread_count else thread_count, MAX_WORKERS)
    run_item = inference_context()(function)
    pending: deque[Future[Result]] = deque()

    def drain_pending(max_pending: int) -> Iterator[Result]:
        while len(pending) > max_pending:
            with SERIAL_BLAS:
                result = pending[0].result()
            pending.popleft()
            yield result

    try:
        for item in items:
            if worker_count <= 1 or _IN_WORKER.get() or is_exclusive(item):
                yield from drain_pending(0)
                yield run_item(item)
            else:
                pending.append(
                    _get_pool(os.getpid(), worker_count, thread_count // worker_count).submit(
                        run_item, item
                    )
                )
                yield from drain_pending(prefetch_count)
        yield from drain_pending(0)
    finally:
        wait([future for future in pending if not future.cancel()])


@cache
def _get_pool(process_id: int, worker_count: int, threads_per_worker: int) -> ThreadPoolExecutor:
    """Return a cached pool, since torch initializes each convolution once per thread."""

    def initialize_worker() -> None:
        _IN_WORKER.set(True)
        _set_local_thread_count(threads_per_worker or 1)

    return ThreadPoolExecutor(worker_count, "pointfill-worker", initialize_worker)


def _avoid_busy_cores(stack: ExitStack) -> None:
    """Limit torch to idle cores. Its threads spin-wait, so oversubscription is ten times slower."""
    thread_count = _get_local_thread_count()
    if thread_count > 1 and (free_count := count_free_cores()) and free_count < thread_count:
        _set_local_thread_count(free_count)
        stack.callback(_set_local_thread_count, thread_count)


def _get_local_thread_count() -> int:
    with _THREAD_COUNT_LOCK:
        return torch.get_num_threads()


def _set_local_thread_count(count: int) -> None:
    """Set this thread's count. A second thread restores the default for new threads."""
    with _THREAD_COUNT_LOCK, ThreadPoolExecutor(1) as helper_thread:
        default_count = helper_thread.submit(torch.get_num_threads).result()
        torch.get_num_threads()  # A thread's first call would overwrite its setting.
        torch.set_num_threads(count)
        helper_thread.submit(torch.set_num_threads, default_count).result()


def _override_defaults(stack: ExitStack) -> None:
    if torch.get_default_device().type != "cpu":
        stack.enter_context(torch.device("cpu"))
    if torch.get_default_dtype() != torch.float32:
        stack.enter_context(_SinglePrecision())
    for device in ("cpu", "cuda"):
        if torch.is_autocast_enabled(device):
            stack.enter_context(torch.autocast(device, enabled=False))


class _SinglePrecision(TorchFunctionMode):
    """Make float32 the default dtype of one thread. Torch's own setting is process-wide."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs, default = kwargs or {}, torch.get_default_dtype()
        if func in _FLOAT_FACTORIES and kwargs.get("dtype") is None:
            return func(*args, **kwargs | {"dtype": torch.float32})
        result = func(*args, **kwargs)
        # Python floats also promote to the default dtype, as in `arange(8) / 2`.
        has_default_dtype = isinstance(result, torch.Tensor) and result.dtype == default
        is_explicit_cast = func in (torch.Tensor.double, torch.Tensor.half, torch.Tensor.bfloat16)
        if (
            has_default_dtype
            and not is_explicit_cast
            and not _contains_dtype([args, *kwargs.values()], default)
        ):
            return result.float()
        return result


def _contains_dtype(value: Any, dtype: torch.dtype) -> bool:
    """Whether `value` is or contains `dtype`, or a tensor or array of that dtype."""
    if isinstance(value, list | tuple):
        return any(_contains_dtype(element, dtype) for element in value)
    value_dtype = value if isinstance(value, torch.dtype) else getattr(value, "dtype", "")
    return str(value_dtype).removeprefix("torch.") == str(dtype).removeprefix("torch.")


if sys.platform == "linux":
    os.register_at_fork(
        before=_THREAD_COUNT_LOCK.acquire,
        after_in_parent=_THREAD_COUNT_LOCK.release,
        after_in_child=_THREAD_COUNT_LOCK.release,
    )
