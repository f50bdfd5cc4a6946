"""The kernels' values are tested with every other backend's, through the `to_backend` fixture."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from pointfill import metrics, ops
from pointfill.ops import inputs, torch_backend
from tests.ops.support import ON_GPU, import_triton_backend

needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs an NVIDIA GPU")


def test_kernels_compile_for_h100():
    """The interpreter accepts much that the compiler does not."""
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_for_h100.py")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    compiled = subprocess.check_output([sys.executable, script, "float32"], env=environment)
    assert compiled.decode().split() == [
        "find_nearest",
        "find_nearest",
        "find_k_nearest",
        "find_first_within",
        "compute_distance_gradients",
        "sample_farthest",
        "run_bidding_round",
    ]


@pytest.mark.parametrize(
    "failure",
    [None, subprocess.CalledProcessError(1, "gcc"), RuntimeError("Failed to find C compiler")],
    ids=["available", "no Python.h", "no compiler"],
)
def test_select_backend_uses_triton_only_if_launch_succeeds(failure, monkeypatch, caplog):
    triton_backend, select_backend = import_triton_backend(), inputs.select_backend.__wrapped__
    if not ON_GPU:
        monkeypatch.setattr(torch, "zeros", lambda *size, **_: torch.empty(size).zero_())
    if failure:
        monkeypatch.setattr(triton_backend, "_launch_kernel", Mock(side_effect=failure))
    assert select_backend("cuda") is (torch_backend if failure else triton_backend)
    assert ("Python's headers" in caplog.text) == bool(failure)
    assert select_backend("mps") is torch_backend


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize(
    ("measure", "tolerance"),
    [
        (metrics.chamfer_l1, 1e-5),
        (metrics.emd, 0.01),
        (lambda a, b: ops.k_nearest(a, b, 32)[0], 1e-5),
        (lambda a, b: ops.nearest(a, a[0, ops.farthest_points(a[0], 512)])[0], 1e-5),
    ],
)
def test_gpu_matches_cpu_on_large_clouds(measure, tolerance):
    a, b = torch.rand(2, 4, 5000, 3, generator=torch.Generator().manual_seed(0))
    actual = measure(a.cuda(), b.cuda()).cpu()
    torch.testing.assert_close(actual, measure(a, b), rtol=tolerance, atol=0)
