"""The noise of MSPCN's Section 4.4, against which the attention is tested."""

import numpy as np


def replace_with_noise(
    points: np.ndarray, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Replace a fraction of (N, 3) points by points uniform in their box.

    Returns:
        The new points, and an (N,) mask of those that were not replaced.
    """
    indices = rng.permutation(len(points))[: round(fraction * len(points))]
    noisy, is_inlier = points.copy(), np.ones(len(points), bool)
    noisy[indices] = rng.uniform(points.min(0), points.max(0), (len(indices), 3))
    is_inlier[indices] = False
    return noisy, is_inlier
