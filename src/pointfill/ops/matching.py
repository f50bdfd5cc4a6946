"""The one-to-one matching behind the earth mover's distance."""

import numpy as np

from pointfill.errors import PointfillError
from pointfill.ops.inputs import Inputs, wrap_operator
from pointfill.ops.padded import Array, is_tensor

_MAX_EXACT_POINTS = 16384  # The distance matrix then takes 2 GB.


@wrap_operator
def match(a: Array, b: Array, tolerance: float = 0.01) -> Array:
    """Assign each point of `a` a distinct point of `b`, as indices of shape (N) or (B, N).

    The mean distance between matched points exceeds the optimum by at most the fraction
    `tolerance`. A tolerance of 0 solves the problem exactly with SciPy, far more slowly.
    """
    if not 0 <= tolerance < np.inf:
        raise PointfillError(f"tolerance must be a fraction such as 0.01, got {tolerance}")
    inputs = Inputs(a, b)
    a, b = inputs.clouds
    if a.shape != b.shape:
        raise PointfillError(f"cannot match {a.shape[1]} points one to one with {b.shape[1]}")
    inputs.build_indexes()  # Rejects empty and non-finite clouds.
    if tolerance:
        return inputs.to_output(inputs.backend.match(a, b, tolerance))
    if is_tensor(a):
        a, b = a.cpu().numpy(), b.cpu().numpy()
    return inputs.to_output(np.stack([_match_exactly(*pair) for pair in zip(a, b, strict=True)]))


def _match_exactly(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    if len(a) > _MAX_EXACT_POINTS:
        raise PointfillError(f"tolerance=0 supports up to {_MAX_EXACT_POINTS} points, got {len(a)}")
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        return np.arange(len(a))
    return linear_sum_assignment(cdist(a, b))[1]
