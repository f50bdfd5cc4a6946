"""The distances between two clouds beside their peers. Every value is checked against a peer's."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import ot
import torch
from pykdtree.kdtree import KDTree
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, directed_hausdorff

from benchmarks.clouds import KINDS, make_pairs
from benchmarks.peers import Indexer, build_pykdtree_search, list_peer_searches, map_batch
from benchmarks.timing import Case
from pointfill import metrics

_SIZES = ((16, 2048), (4, 16384))
_SURFACES = KINDS[:3]


def compute_peer_chamfer(index: Indexer, a: np.ndarray, b: np.ndarray) -> float:
    return (index(b)(a, 1).mean() + index(a)(b, 1).mean()) / 2


def compute_scipy_emd(a: np.ndarray, b: np.ndarray) -> float:
    costs = cdist(a, b)
    return costs[linear_sum_assignment(costs)].mean()


def compute_pot_emd(a: np.ndarray, b: np.ndarray) -> float:
    return ot.emd2([], [], cdist(a, b), numItermax=10**8)


def generate_chamfer_cases() -> Iterator[Case]:
    for batch, count in (*_SIZES, (1, 500_000)):
        for kind in KINDS if count < 100_000 else ("near shapes",):
            a, b = make_pairs(kind, batch, count)
            job = partial(metrics.chamfer_l1, a, b)
            expected = compute_peer_chamfer(build_pykdtree_search, a[0], b[0])
            np.testing.assert_allclose(metrics.chamfer_l1(a[0], b[0]), expected, rtol=1e-4)
            peers = list_peer_searches(compute_peer_chamfer)
            target = 8 if kind in _SURFACES and count < 100_000 else 2
            yield Case(
                "Chamfer", f"{batch} x {count:,}, {kind}", job, map_batch(peers, a, b), target
            )


def _query_distances(index: Indexer, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return index(b)(a, 1).ravel()


def compute_peer_f_score(index: Indexer, a: np.ndarray, b: np.ndarray) -> float:
    fractions = (
        np.mean(_query_distances(index, a, b) < 0.01),
        np.mean(_query_distances(index, b, a) < 0.01),
    )
    return 2 * np.prod(fractions) / (sum(fractions) or 1)


def compute_pykdtree_dcd(a: np.ndarray, b: np.ndarray) -> float:
    neighbors = KDTree(b).query(a, sqr_dists=True), KDTree(a).query(b, sqr_dists=True)
    return np.mean(
        [1 - np.exp(-1000 * squared) / np.bincount(rows)[rows] for squared, rows in neighbors]
    )


def compute_pykdtree_gradient(a: np.ndarray, b: np.ndarray) -> torch.Tensor:
    """The search outside autograd, as users write it."""
    prediction, truth = torch.from_numpy(a).requires_grad_(), torch.from_numpy(b)
    forward, backward = (np.int64(KDTree(y).query(x)[1]) for x, y in ((a, b), (b, a)))
    loss = (prediction - truth[forward]).square().sum(1).mean() + (
        truth - prediction[backward]
    ).square().sum(1).mean()
    return torch.autograd.grad(loss, prediction)[0]


def compute_chamfer_gradient(a: np.ndarray, b: np.ndarray) -> torch.Tensor:
    prediction = torch.from_numpy(a).requires_grad_()
    return torch.autograd.grad(
        metrics.chamfer_l2(prediction, torch.from_numpy(b)).sum(), prediction
    )[0]


METRICS = {
    "Chamfer's gradient": (compute_chamfer_gradient, {"pykdtree": compute_pykdtree_gradient}),
    "F-score": (metrics.f_score, list_peer_searches(compute_peer_f_score)),
    "DCD": (metrics.dcd, {"pykdtree": compute_pykdtree_dcd}),
    "Hausdorff": (
        metrics.hausdorff,
        list_peer_searches(
            lambda i, a, b: max(_query_distances(i, a, b).max(), _query_distances(i, b, a).max())
        )
        | {
            "SciPy's own": lambda a, b: max(
                directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0]
            )
        },
    ),
    "UHD": (
        metrics.uhd,
        list_peer_searches(lambda index, a, b: _query_distances(index, a, b).max())
        | {"SciPy's own": lambda a, b: directed_hausdorff(a, b)[0]},
    ),
    "fidelity": (
        metrics.fidelity,
        list_peer_searches(lambda i, a, b: np.mean(_query_distances(i, a, b) ** 2)),
    ),
}


def generate_metric_cases() -> Iterator[Case]:
    for (batch, count), kind in product(_SIZES, ("different shapes", "near shapes", *KINDS[6:])):
        a, b = make_pairs(kind, batch, count)
        for name, (job, peers) in METRICS.items():
            if kind != "real scans":  # Among their duplicates, any may be called the nearest.
                expected = next(iter(peers.values()))(a[0], b[0])
                np.testing.assert_allclose(job(a[0], b[0]), expected, rtol=1e-3, atol=1e-4)
            label = f"{batch} x {count:,}, {kind}"
            yield Case(name, label, partial(job, a, b), map_batch(peers, a, b), 2)


def generate_emd_cases() -> Iterator[Case]:
    for kind in _SURFACES:
        a, b = make_pairs(kind, 1, 2048)
        excess = metrics.emd(a, b)[0] / compute_pot_emd(a[0], b[0]) - 1
        peers = map_batch({"SciPy": compute_scipy_emd, "POT": compute_pot_emd}, a, b)
        note = f"{excess:.3%} over the exact value"
        yield Case(
            "EMD", f"2,048, {kind}", partial(metrics.emd, a, b), peers, 10, note, warm_up=False
        )


def generate_cases() -> Iterator[Case]:
    yield from generate_chamfer_cases()
    yield from generate_metric_cases()
    yield from generate_emd_cases()
