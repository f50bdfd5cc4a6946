"""Every distance between two clouds of any size, position and unit."""

from dataclasses import dataclass

import numpy as np

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.metrics import clouds
from pointfill.metrics.sets import jsd

MAX_EMD_POINTS = 16384
_MAX_PRECISE_EMD_POINTS = 4096  # Up to here, a far tighter tolerance still takes under a second.


@dataclass(frozen=True)
class Comparison:
    """The metrics by name, and each point's distance to the other cloud."""

    metrics: dict[str, float]
    a_errors: np.ndarray
    b_errors: np.ndarray


def compare_clouds(a: np.ndarray, b: np.ndarray, threshold: float | None = None) -> Comparison:
    """Compare (N, 3) points with the (M, 3) points of a reference. docs/metrics.md has the keys.

    The benchmarks' constants assume a shape of unit size. Here that size is the longest side of
    the reference's box, so dimensionless metrics do not depend on the clouds' unit. Outliers
    can enlarge that size by at most 50%.
    """
    if threshold is not None and not 0 < threshold < np.inf:
        raise PointfillError(f"threshold must be a positive distance, got {threshold}")
    forward, backward = ops.nearest_both_ways(a, b)
    (a_squared, _), (b_squared, _) = forward, backward
    a_errors, b_errors = np.sqrt(a_squared), np.sqrt(b_squared)
    boxes = np.array([[(axis.min(), axis.max()) for axis in cloud.T] for cloud in (a, b)])
    low, high = boxes[..., 0].min(0), boxes[..., 1].max(0)
    diagonal = np.linalg.norm(high - low) or 1.0
    robust_extent = np.ptp(np.quantile(b, [0.001, 0.999], axis=0, method="nearest"), axis=0).max()
    size = min(np.ptp(boxes[1], axis=1).max(), 1.5 * robust_extent or np.inf) or diagonal
    threshold = threshold or size / 100
    precision, recall = (
        clouds.compute_fraction_within(squared, threshold) for squared in (a_squared, b_squared)
    )
    count = min(len(a), len(b), MAX_EMD_POINTS)
    samples = a[ops.stratified_sample(a, count)], b[ops.stratified_sample(b, count)]
    metrics = {
        "cd_l1": clouds.reduce_chamfer_l1(a_squared, b_squared),
        "cd_l2": clouds.reduce_chamfer_l2(a_squared, b_squared),
        "hausdorff": max(a_errors.max(), b_errors.max()),
        "emd": clouds.emd(*samples, 1e-5 if count <= _MAX_PRECISE_EMD_POINTS else 0.01),
        "mean_a_to_b": a_errors.mean(),
        "mean_b_to_a": b_errors.mean(),
        "uhd_a_to_b": a_errors.max(),
        "uhd_b_to_a": b_errors.max(),
        "fidelity": a_squared.mean(),
        "f_score": clouds.compute_harmonic_mean(precision, recall),
        "precision": precision,
        "recall": recall,
        "dcd": clouds.reduce_dcd(forward, backward, 1000 / size**2),
        "jsd": jsd(*((cloud - (low + high) / 2) / diagonal for cloud in (a, b))),
        "threshold": threshold,
    }
    counts = {"points_a": len(a), "points_b": len(b), "emd_points": count}
    return Comparison({key: float(x) for key, x in metrics.items()} | counts, a_errors, b_errors)
