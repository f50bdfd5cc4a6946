import threading
import time

import pytest
import torch

from pointfill.ops import runtime
from pointfill.ops.cpu import cores


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setattr(runtime, "_get_local_thread_count", lambda: 2)
    monkeypatch.setattr(runtime, "count_free_cores", lambda: None)


def test_map_parallel_is_concurrent_ordered_and_reentrant(two_threads):
    barrier = threading.Barrier(2, timeout=30)

    def process_item(number):
        barrier.wait()
        assert not torch.is_grad_enabled() and torch.get_num_threads() == 1
        return runtime.map_parallel(lambda step: number + step, [0, 10])

    assert runtime.map_parallel(process_item, range(4)) == [[n, n + 10] for n in range(4)]


def test_map_parallel_cancels_pending_items_on_error(two_threads):
    started, ended = [], []

    def process_item(number):
        started.append(1 / number)
        time.sleep(0.05)
        ended.append(number)

    with pytest.raises(ZeroDivisionError):
        runtime.map_parallel(process_item, range(200))
    assert len(started) == len(ended) < 199


def test_iterate_parallel_bounds_prefetch_and_serializes_exclusive_items(two_threads):
    items = iter(range(100))
    stream = runtime.iterate_parallel(
        lambda _: threading.current_thread(), items, is_exclusive=lambda n: n == 1, prefetch_count=2
    )
    on_caller_thread = [next(stream) is threading.current_thread() for _ in range(3)]
    assert on_caller_thread == [False, True, False] and next(items) == 5


@pytest.mark.parametrize(
    ("seconds", "running", "window", "free"),
    [
        (0.05, 3, 1, None),  # Only the last second counts, and not this instant.
        (0.5, 0, 1, 3),
        (2.0, 0, 1, 2),
        (9.0, 0, 1, 1),
        (0.5, 1, 60, 3),  # After a long pause only this instant does.
        (50, 0, 60, None),
    ],
)
def test_count_free_cores_excludes_busy_cores(monkeypatch, seconds, running, window, free):
    monkeypatch.setattr(cores, "count_usable_cores", lambda: 4)
    monkeypatch.setattr(cores, "_read_load", lambda: (seconds, running))
    sample = cores._CpuLoadSample(cores.os.getpid(), time.monotonic() - window, 0.0, 0)
    monkeypatch.setattr(cores, "_last_sample", sample)
    assert cores.count_free_cores() == free


def test_inference_context_limits_threads_to_free_cores(monkeypatch):
    monkeypatch.setattr(runtime, "count_free_cores", lambda: 1)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with runtime.inference_context():
            assert torch.get_num_threads() == 1
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
