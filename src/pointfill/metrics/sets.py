"""Distances between sets of clouds. A set is (S, N, 3), or a list of clouds of any sizes."""

from functools import cache
from typing import Literal

import numpy as np

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.metrics.clouds import chamfer_l2, emd, reduce_chamfer_l1, reduce_chamfer_l2
from pointfill.ops.inputs import Inputs, as_clouds
from pointfill.ops.padded import Array, Padded, get_namespace, is_tensor

type Metric = Literal["cd_l1", "cd_l2", "emd"]

_CHAMFERS = {"cd_l1": reduce_chamfer_l1, "cd_l2": reduce_chamfer_l2}
_JSD_CELLS = 28
_CHUNK_CLOUDS = 128


def _as_set(clouds: Array, min_count: int = 1) -> Array:
    """(S, N, 3) without gradients, or a list where the sizes differ."""
    batch = as_clouds(clouds)
    (clouds,) = Inputs(batch, ragged=True).originals
    if len(clouds) < min_count:
        raise PointfillError(f"expected a set of at least {min_count} clouds, got {len(clouds)}")
    clouds = clouds.detach() if is_tensor(clouds) else clouds
    return batch.unpad(clouds) if isinstance(batch, Padded) else clouds


def _split_chunks(clouds: Array) -> list[Array]:
    if isinstance(clouds, list):
        return [cloud[None] for cloud in clouds]
    return [clouds[start : start + _CHUNK_CLOUDS] for start in range(0, len(clouds), _CHUNK_CLOUDS)]


def pairwise(a: Array, b: Array, metric: Metric = "cd_l2") -> Array:
    """The (S, T) distances from every cloud of one set to every cloud of another."""
    if metric in _CHAMFERS:
        return ops.nearest_all_pairs(a, b, _CHAMFERS[metric])
    if metric != "emd":
        raise PointfillError(f"metric must be cd_l1, cd_l2 or emd, got {metric!r}")
    a, b = _as_set(a), _as_set(b)
    parts = [emd(cloud, chunk) for cloud in a for chunk in _split_chunks(b)]
    return get_namespace(parts[0]).concatenate(parts).reshape(len(a), len(b))


def cov_mmd(generated: Array, reference: Array, metric: Metric = "cd_l2") -> tuple[float, float]:
    """Coverage and the minimum matching distance (HyperPocket, Appendix B), from one matrix.

    Returns:
        The fraction of reference clouds that are the nearest to some generated cloud, and the
        mean distance from a reference cloud to its nearest generated one.
    """
    distances = pairwise(generated, reference, metric)
    covered = len(set(distances.argmin(1).tolist())) / distances.shape[1]
    return covered, float(get_namespace(distances).amin(distances, 0).mean())


def mmd(generated: Array, reference: Array, metric: Metric = "cd_l2") -> float:
    """The mean distance from a reference cloud to its nearest generated one.

    For Wu et al.'s MMD, `generated` is every completion of every input.
    """
    return cov_mmd(generated, reference, metric)[1]


def kitti_mmd(completions: Array, cars: Array) -> float:
    """KITTI's MMD, reversed: the mean CD-L2 from a completion to its nearest car."""
    return mmd(cars, completions)


def tmd(variants: Array) -> float:
    """The total mutual difference of k completions: 2 / (k - 1) times the pairs' summed CD-L2.

    Noise raises it too, so read it beside MMD and UHD.
    """
    variants = _as_set(variants, 2)
    return float(pairwise(variants, variants).sum()) / (len(variants) - 1)


def consistency(frames: Array) -> float:
    """KITTI's consistency: the mean CD-L2 between consecutive completions of one tracked car."""
    frames = _as_set(frames, 2)
    return float(chamfer_l2(frames[:-1], frames[1:]).mean())


@cache
def _get_cell_centers() -> np.ndarray:
    centers = np.indices((_JSD_CELLS,) * 3).reshape(3, -1).T / (_JSD_CELLS - 1) - 0.5
    return centers[np.linalg.norm(centers, axis=1) <= 0.5]


def _compute_occupancy(clouds: Array) -> np.ndarray:
    counts = np.zeros(len(_get_cell_centers()))
    for chunk in _split_chunks(_as_set(clouds)):
        points = (chunk.cpu().numpy() if is_tensor(chunk) else chunk).reshape(-1, 3)
        counts += np.bincount(ops.nearest(points, _get_cell_centers())[1], minlength=len(counts))
    if not counts.any():
        raise PointfillError("a cloud has no points")
    return counts / counts.sum()


def jsd(generated: Array, reference: Array) -> float:
    """The Jensen-Shannon divergence, in bits, between the occupancy grids of two sets.

    Each point counts for the nearest of those 28³ cells over [-0.5, 0.5]³ that lie in the
    inscribed ball, so the clouds should fit in that ball.
    """
    p, q = _compute_occupancy(generated), _compute_occupancy(reference)
    mean = (p + q) / 2
    return float(sum(s[s > 0] @ np.log2(s[s > 0] / mean[s > 0]) for s in (p, q)) / 2)
