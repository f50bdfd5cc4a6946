"""A program that uses pointfill, for `test_host.py`. Its checks run in turn in one interpreter."""

import json
import multiprocessing
import os
import random
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

CHECKS = {}


def register_check(function):
    CHECKS[function.__name__] = function
    return function


def get_resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def call_in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@cache
def load_example():
    import pointfill

    return pointfill.read(Path(__file__).parents[1] / "examples/chair.ply").points[::4]


def complete_example(model="hyperpocket"):
    import pointfill

    return pointfill.complete(load_example(), model, points=500).points


@register_check
def check_import_preserves_environment_and_allocator():
    before = dict(os.environ)
    import pointfill

    assert pointfill.ops and pointfill.read and dict(os.environ) == before
    if sys.platform == "linux":
        start = get_resident_megabytes()
        last = [np.ones(1_000_000) for _ in range(25)][-1]
        assert get_resident_megabytes() - start < 4 * last.nbytes / 1e6


def sum_in_child(_):
    import torch

    return torch.ones(1_000_000).sum().item()


@register_check
def check_fork_after_tensor_operator():
    import torch

    from pointfill import ops

    if sys.platform == "linux":
        ops.nearest(*torch.rand(2, 9000, 3))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map_async(sum_in_child, [0]).get(60) == [1e6]


@register_check
def check_float64_default_dtype():
    import torch

    import pointfill
    from pointfill.models import list_shipped_models

    # First, so that modules are imported and models are loaded under it.
    torch.set_default_dtype(torch.float64)
    try:
        actual = {name: complete_example(name) for name in list_shipped_models()}
        assert torch.ones(1).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    for name, points in actual.items():
        np.testing.assert_allclose(points, complete_example(pointfill.load_model(name)), atol=1e-4)


@register_check
def check_autocast_and_default_device():
    import torch

    with torch.autocast("cpu"), torch.device("meta"):
        actual = complete_example()
    np.testing.assert_array_equal(actual, complete_example())


@register_check
def check_concurrent_calls_preserve_thread_counts():
    import torch

    from pointfill.ops import runtime

    # With one core free, each call also lowers its own thread's count for a while.
    with threadpool_limits(2, "blas"), mock.patch.object(runtime, "count_free_cores", lambda: 1):
        with ThreadPoolExecutor(3) as pool:
            counts = pool.map(lambda _: (complete_example(), torch.get_num_threads())[1], range(9))
        assert set(counts) == get_blas_thread_counts() == {2}
    assert torch.get_num_threads() == call_in_new_thread(torch.get_num_threads) == 2


@register_check
def check_complete_many_restores_settings_between_results():
    import torch

    import pointfill

    with threadpool_limits(2, "blas"):
        for cloud in pointfill.complete_many([load_example()] * 9, "hyperpocket", points=500):
            assert isinstance(cloud, pointfill.Cloud) and get_blas_thread_counts() == {2}
            assert torch.is_grad_enabled() and torch.get_num_threads() == 2
            assert call_in_new_thread(torch.get_num_threads) == 2


def complete_in_child(_):
    import torch

    import pointfill

    clouds = list(pointfill.complete_many([load_example()] * 2, "hyperpocket", points=500))
    return torch.ones(1_000_000).sum().item(), len(complete_example()), len(clouds[1])


@register_check
def check_fork_after_load_model_and_complete():
    import pointfill
    from pointfill.ops import runtime

    if sys.platform != "linux":  # Elsewhere a pool spawns its workers.
        return
    # Torch starts no threads where other programs keep the cores busy.
    with mock.patch.object(runtime, "count_free_cores", lambda: None):
        for call in pointfill.load_model, complete_example:
            call("hyperpocket")
            with multiprocessing.get_context("fork").Pool(1) as pool:
                results = pool.map_async(complete_in_child, [0]).get(60)
            assert results == [(1e6, len(load_example()) + 500, len(load_example()) + 500)]


@register_check
def check_adapt_under_inference_mode():
    import torch

    import pointfill

    def adapt_example():
        def measure_height(points):
            return points[..., 1].mean(-1)

        model = pointfill.load_model("hyperpocket")
        return pointfill.adapt(
            load_example(), measure_height, model, starts=2, steps=2, points=500
        ).points

    with torch.inference_mode():
        actual = adapt_example()
        assert torch.is_inference_mode_enabled()
    np.testing.assert_allclose(actual, adapt_example(), atol=1e-4)


@register_check
def check_shared_model_stays_in_training_mode():
    import pointfill

    model, modes = pointfill.load_model("hyperpocket").train(), []
    for module in model.modules():
        module.register_forward_hook(lambda *_: modes.append(model.training))
    np.testing.assert_array_equal(complete_example(model), complete_example())
    assert modes and all(modes) and all(module.training for module in model.modules())


@register_check
def check_training_and_completion_preserve_global_state():
    import torch
    from training.toys import train_toy

    def capture_state():
        generators = random.getstate(), np.random.get_state()[1].tobytes()
        return {
            **os.environ,
            "sys.path": list(sys.path),
            "generators": (*generators, torch.get_rng_state().tolist()),
            "threads": torch.get_num_threads(),
        }

    # Torch itself names its compiler's cache in the environment, as it makes any optimizer.
    torch.optim.SGD([torch.zeros(1)])
    before = capture_state()
    # Another thread may read the environment at any time, so it must not even be emptied briefly.
    with tempfile.TemporaryDirectory() as run_directory, mock.patch.object(os, "unsetenv") as unset:
        assert train_toy(run_directory, max_steps=2)
        complete_example(run_directory)
    after = capture_state()
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    assert not changed and not unset.called, changed


if __name__ == "__main__":
    failures = {}
    for name, function in CHECKS.items():
        try:
            function()
            failures[name] = None
        except Exception:
            failures[name] = traceback.format_exc()
    print(json.dumps(failures))
