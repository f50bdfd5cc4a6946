"""Batches of unequal clouds beside the proportional time of a full batch, and beside pykdtree."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.clouds import make_pairs
from benchmarks.metrics import compute_peer_chamfer
from benchmarks.peers import build_pykdtree_search
from benchmarks.timing import Case
from pointfill import metrics, pytorch3d

_BATCH, _SIZE = 16, 16384


def run_chamfer(*arguments: torch.Tensor) -> object:
    return pytorch3d.chamfer_distance(*arguments)


def run_chamfer_with_gradient(a: torch.Tensor, *others: torch.Tensor) -> None:
    pytorch3d.chamfer_distance(a.detach().requires_grad_(), *others)[0].backward()


def run_twelve_nearest(*arguments: torch.Tensor) -> object:
    return pytorch3d.knn_points(*arguments, K=12)


def run_peer_chamfer(a: list[np.ndarray], b: list[np.ndarray]) -> list[float]:
    return [compute_peer_chamfer(build_pykdtree_search, *pair) for pair in zip(a, b, strict=True)]


def generate_cases() -> Iterator[Case]:
    a, b = make_pairs("near shapes", _BATCH, _SIZE)
    x, y = torch.from_numpy(a), torch.from_numpy(b)
    for name, space in ("evenly", np.linspace), ("geometrically", np.geomspace):
        lengths = space(500, _SIZE, _BATCH).astype(int)
        fraction, both = lengths.mean() / _SIZE, [torch.from_numpy(lengths)] * 2
        lists = [[cloud[:n] for cloud, n in zip(c, lengths, strict=True)] for c in (a, b)]
        label, note = (
            f"{_BATCH} clouds of 500 to {_SIZE:,}, {name}",
            f"{fraction:.0%} of the points",
        )
        target = 1 / (1.3 * fraction)
        for job in run_chamfer, run_chamfer_with_gradient, run_twelve_nearest:
            full = {"a full batch": partial(job, x, y)}
            operation = f"`pytorch3d`: {job.__name__.removeprefix('run_').replace('_', ' ')}"
            yield Case(operation, label, partial(job, x, y, *both), full, target, note)
        full = {"a full batch": partial(metrics.chamfer_l1, a, b)}
        yield Case(
            "Chamfer of lists", label, partial(metrics.chamfer_l1, *lists), full, target, note
        )
        peer = {"pykdtree": partial(run_peer_chamfer, *lists)}
        yield Case("`pytorch3d`: chamfer", label, partial(run_chamfer, x, y, *both), peer, 8)
