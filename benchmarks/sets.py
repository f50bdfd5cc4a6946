"""The metrics over sets of clouds, beside pykdtree with each tree built once."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from pykdtree.kdtree import KDTree
from scipy.spatial.distance import jensenshannon

from benchmarks.clouds import sample_surface
from benchmarks.timing import Case
from pointfill import metrics

CovMmd = tuple[float, float]


def compute_pykdtree_cov_mmd(generated: np.ndarray, reference: np.ndarray) -> CovMmd:
    def compute_direction(clouds: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Each tree takes all its queries in one call."""
        queries = clouds.reshape(-1, 3)
        distances = (KDTree(other).query(queries, sqr_dists=True)[0] for other in others)
        return np.stack([squared.reshape(len(clouds), -1).mean(1) for squared in distances], 1)

    matrix = compute_direction(generated, reference) + compute_direction(reference, generated).T
    return len(set(matrix.argmin(1))) / len(reference), matrix.min(0).mean()


def generate_cov_mmd_cases(count: int) -> Iterator[Case]:
    sets = np.array([sample_surface(seed, 2048) for seed in range(2 * count)]).reshape(
        2, count, -1, 3
    )
    results: list[CovMmd] = []

    def record_result(cov_mmd: Callable[..., CovMmd]) -> None:
        results.append(cov_mmd(*sets))

    metrics.cov_mmd(sets[0, :2], sets[1, :2])  # Compiles, where a whole warm-up would take long.
    job, peer = (
        partial(record_result, metrics.cov_mmd),
        partial(record_result, compute_pykdtree_cov_mmd),
    )
    label = f"{count} x {count} shapes of 2,048"
    yield Case("COV and MMD", label, job, {"pykdtree": peer}, 5, warm_up=False)
    # The timed calls themselves must agree, since the peer is too slow to run twice.
    for result in results:
        np.testing.assert_allclose(result, results[0], rtol=1e-4)


def compute_pykdtree_tmd(variants: np.ndarray) -> float:
    points = variants.reshape(-1, 3)
    total = sum(KDTree(variant).query(points, sqr_dists=True)[0].sum() for variant in variants)
    return 2 * total / variants.shape[1] / (len(variants) - 1)


def compute_pykdtree_jsd(generated: np.ndarray, reference: np.ndarray) -> float:
    grid = np.indices((28,) * 3).reshape(3, -1).T / 27 - 0.5
    tree = KDTree(np.float32(grid[np.linalg.norm(grid, axis=1) <= 0.5]))
    cells = (tree.query(clouds.reshape(-1, 3))[1] for clouds in (generated, reference))
    return jensenshannon(*(np.bincount(rows, minlength=tree.n) for rows in cells), 2) ** 2


def generate_tmd_jsd_cases() -> Iterator[Case]:
    clouds = np.array([sample_surface(seed, 2048) for seed in range(100)]) / 2
    for name, job, peer, sets in (
        ("TMD", metrics.tmd, compute_pykdtree_tmd, [clouds[:10]]),
        ("JSD", metrics.jsd, compute_pykdtree_jsd, [clouds[:50], clouds[50:]]),
    ):
        np.testing.assert_allclose(job(*sets), peer(*sets), rtol=1e-3)
        label = f"{sum(map(len, sets))} shapes of 2,048"
        yield Case(name, label, partial(job, *sets), {"pykdtree": partial(peer, *sets)}, 2)


def generate_cases() -> Iterator[Case]:
    yield from generate_tmd_jsd_cases()
    yield from generate_cov_mmd_cases(20)
    yield from generate_cov_mmd_cases(200)
