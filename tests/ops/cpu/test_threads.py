import multiprocessing
import sys
import threading

import numpy as np
import pytest
import torch

from pointfill import metrics, ops
from pointfill.ops.cpu import threads
from tests.ops.support import make_cloud


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "get_thread_count", lambda: 3)


def count_concurrent_threads():
    """Two chunks wait at a barrier, so the call finishes only with two threads."""
    barrier, thread_ids = threading.Barrier(2, timeout=30), set()
    threads.run_parallel(lambda *chunk: (barrier.wait(), thread_ids.add(threading.get_ident())), 2)
    return len(thread_ids)


def test_run_parallel_nested_covers_each_item_once(three_threads):
    done = []

    def run_outer_chunk(start, stop):
        for row in range(start, stop):
            threads.run_parallel(
                lambda a, b, row=row: done.extend(range(9 * row + a, 9 * row + b)), 9
            )

    threads.run_parallel(run_outer_chunk, 50)
    assert sorted(done) == list(range(450))


def test_run_parallel_propagates_error(three_threads):
    with pytest.raises(ZeroDivisionError):
        threads.run_parallel(lambda start, stop: 1 / (stop - 40), 40)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_run_parallel_works_after_fork(three_threads):
    assert count_concurrent_threads() == 2
    child = multiprocessing.get_context("fork").Process(target=count_concurrent_threads)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_results_and_ties_do_not_depend_on_the_thread_count(monkeypatch):
    a, b = (make_cloud("lattice", 21_000, seed).reshape(3, -1, 3) for seed in (0, 1))
    results = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "get_thread_count", lambda count=count: count)
        actual = *ops.nearest(a, b), *ops.k_nearest(a, b, 4), ops.farthest_points(a, 1100)
        results.append((*actual, ops.match(a[:, :99], b[:, :99])))
    np.testing.assert_equal(*results)


@pytest.fixture
def two_torch_threads():
    original = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(original)


@pytest.mark.skipif(sys.platform != "linux", reason="torch's threads are not GNU OpenMP's")
def test_tensors_use_torch_threads_and_arrays_use_pool(two_torch_threads, monkeypatch):
    pools, pool = [], threads._get_pool
    monkeypatch.setattr(
        threads, "_get_pool", lambda process_id: pools.append(process_id) or pool(process_id)
    )
    a, b = (np.float32(make_cloud("sphere", 9000, seed)) for seed in (0, 1))
    actual = ops.nearest(torch.tensor(a), torch.tensor(b))
    assert not pools
    np.testing.assert_equal([tensor.numpy() for tensor in actual], list(ops.nearest(a, b)))
    assert pools


def test_run_parallel_propagates_error_from_torch_thread(two_torch_threads):
    token = threads.USE_TORCH_THREADS.set(True)
    with pytest.raises(ZeroDivisionError):
        threads.run_parallel(lambda start, stop: 1 / (stop - 40), 40)
    threads.USE_TORCH_THREADS.reset(token)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_parallel_ragged_batch_matches_individual_pairs(two_torch_threads, convert):
    sizes = [3000, 1, 2500, 700, 2900, 2000, 17, 2800]
    a, b = (
        [convert(np.float32(make_cloud("sphere", n, n + seed))) for n in lengths]
        for seed, lengths in enumerate([sizes, sizes[::-1]])
    )
    batch = ops.nearest_both_ways(a, b)
    for n, pair in enumerate(zip(a, b, strict=True)):
        for cloud, padded, individual in zip(
            pair, batch, ops.nearest_both_ways(*pair), strict=True
        ):
            np.testing.assert_allclose(padded[0][n, : len(cloud)], individual[0], rtol=1e-5)
            assert padded[1][n].tolist() == individual[1].tolist() + [-1] * (3000 - len(cloud))
    expected = [float(metrics.chamfer_l1(*pair)) for pair in zip(a, b, strict=True)]
    np.testing.assert_allclose(metrics.chamfer_l1(a, b), expected, rtol=1e-5)
