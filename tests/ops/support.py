"""A fixture that selects each backend, and degenerate clouds to test the backends on."""

import os
import sys
from importlib import import_module, reload

import numpy as np
import pytest
import torch

from pointfill.ops import inputs
from pointfill.ops.cpu import brute_force

ON_GPU = torch.cuda.is_available()


def import_triton_backend():
    """Without a GPU, Triton's interpreter runs the kernels on CPU tensors."""
    if not ON_GPU and os.environ.get("TRITON_INTERPRET") != "1":
        os.environ["TRITON_INTERPRET"] = "1"
        # Triton reads the setting as it defines a function, and torch may have imported it.
        if standard := sys.modules.get("triton.language.standard"):
            reload(standard)
            reload(sys.modules["triton.language"])
    pytest.importorskip("triton")
    return import_module("pointfill.ops.gpu")


@pytest.fixture(
    params=["numpy", "trees", "cpu", "torch", pytest.param("triton", marks=pytest.mark.gpu)]
)
def to_backend(request, monkeypatch):
    """Return a function that converts an array to the input type of one backend."""
    if request.param != "numpy":  # The tests' clouds are mostly too small to get trees.
        monkeypatch.setattr(brute_force, "_MAX_PAIRS", 0 if request.param == "trees" else 1 << 12)
    if request.param in ("numpy", "trees"):
        return np.asarray
    if request.param == "cpu":
        return torch.tensor
    use_torch = request.param == "torch"
    backend = import_module("pointfill.ops.torch_backend") if use_torch else import_triton_backend()
    monkeypatch.setattr(inputs, "select_backend", lambda device: backend)
    return lambda array: torch.tensor(array, device="cuda" if ON_GPU else "cpu")


def to_numpy(result):
    return result.detach().cpu().numpy() if torch.is_tensor(result) else np.asarray(result)


def skip_arrays(to_backend):
    if to_backend is np.asarray:
        pytest.skip("only for tensors")


def make_cloud(kind, count, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.random((count, 3))
    if kind == "sphere":
        points = rng.normal(size=(count, 3))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    elif kind == "line":
        points[:, 1:] = 0
    elif kind == "lattice":
        points = np.floor(points * 6)
    elif kind == "coincident":
        points[:] = points[0]
    elif kind == "clusters":
        spreads = rng.choice([0, 1e-5, 1e-2], (count, 1))
        points = points[rng.integers(min(count, 4), size=count)] + spreads * points
    elif kind == "outlier":
        points[count // 2] = 1e6
    elif kind == "far":
        points += 100 * seed
    return points


KINDS = ["volume", "sphere", "line", "lattice", "coincident", "clusters", "outlier", "far"]
MAP_ORIGIN = np.array([637012.0, 4849028.0, 431.0])
