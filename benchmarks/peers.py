"""The other libraries' neighbor searches, each building its own index, on this run's threads."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from pykdtree.kdtree import KDTree as PyKDTree
from scipy.spatial import KDTree

from benchmarks.timing import Job, get_thread_count

# `query(queries, k[, radius])` gives distances, which are infinite where the radius holds too few.
Query = Callable[..., np.ndarray]
Indexer = Callable[[np.ndarray], Query]


@cache
def import_peer(name: str) -> Any:
    """Return a library that has no wheel for some platforms or Python versions, or None."""
    try:
        return import_module(name)
    except ImportError as error:
        print(f"{name} is left out: {error}", file=sys.stderr)
        return None


def import_open3d() -> Any:
    if open3d := import_peer("open3d"):
        open3d.utility.set_max_threads(get_thread_count())
    return open3d


def build_pykdtree_search(points: np.ndarray) -> Query:
    tree = PyKDTree(points)
    return lambda queries, k, radius=None: tree.query(queries, k, distance_upper_bound=radius)[0]


def build_scipy_search(points: np.ndarray) -> Query:
    search = partial(KDTree(points, balanced_tree=False).query, workers=get_thread_count())
    return lambda queries, k, radius=np.inf: search(queries, k, distance_upper_bound=radius)[0]


def build_pcu_search(points: np.ndarray) -> Query:
    pcu = import_peer("point_cloud_utils")
    return lambda queries, k: pcu.k_nearest_neighbors(
        queries, points, k, num_threads=get_thread_count()
    )[0]


def build_open3d_search(points: np.ndarray) -> Query:
    core = import_open3d().core
    index = core.nns.NearestNeighborSearch(core.Tensor.from_numpy(points))
    index.knn_index()

    def query(queries: np.ndarray, k: int, radius: float | None = None) -> np.ndarray:
        query_tensor = core.Tensor.from_numpy(queries)
        if radius is None:
            return np.sqrt(index.knn_search(query_tensor, k)[1].numpy())
        rows, squared, _ = index.hybrid_search(query_tensor, radius, k)
        return np.where(rows.numpy() < 0, np.inf, np.sqrt(squared.numpy()))

    return query


def list_peer_searches(
    job: Callable[..., Any], with_radius: bool = False
) -> dict[str, Callable[..., Any]]:
    """For each library, `job` with that library's indexer as its first argument."""
    indexers = {"pykdtree": build_pykdtree_search, "SciPy": build_scipy_search}
    if not with_radius and import_peer("point_cloud_utils"):
        indexers["point-cloud-utils"] = build_pcu_search
    if import_open3d():
        indexers["Open3D"] = build_open3d_search
    return {name: partial(job, indexer) for name, indexer in indexers.items()}


def map_batch(functions: dict[str, Callable[..., Any]], *batches: np.ndarray) -> dict[str, Job]:
    """Jobs that call each function on every cloud, since no peer takes a batch."""

    def run_batch(function: Callable[..., Any]) -> list[Any]:
        return list(map(function, *batches))

    return {name: partial(run_batch, function) for name, function in functions.items()}
