"""Distances between two clouds: (B, N, 3) and (B, M, 3) give (B), and single clouds a scalar.

Arrays give arrays. Tensors give tensors that carry gradients, except for the counts behind the
F-score. A batch may be a list of clouds of any sizes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.ops.cpu.threads import is_balanced, run_parallel
from pointfill.ops.inputs import Inputs, as_clouds
from pointfill.ops.padded import Array, Padded, get_namespace, is_tensor


def reduce_chamfer_l1(forward: Array, backward: Array) -> Array:
    """CD-L1, from the squared distances in the two directions."""
    return (ops.safe_sqrt(forward).mean(-1) + ops.safe_sqrt(backward).mean(-1)) / 2


def reduce_chamfer_l2(forward: Array, backward: Array) -> Array:
    """CD-L2, from the squared distances in the two directions."""
    return forward.mean(-1) + backward.mean(-1)


def reduce_max_distance(squared: Array) -> Array:
    return ops.safe_sqrt(get_namespace(squared).amax(squared, -1))


def compute_fraction_within(squared: Array, threshold: float) -> Array:
    return (squared < threshold**2).mean(-1, dtype=squared.dtype)


def compute_harmonic_mean(precision: Array, recall: Array) -> Array:
    total = precision + recall
    return 2 * precision * recall / (total + (total == 0))


def reduce_dcd(forward: ops.Found, backward: ops.Found, alpha: float) -> Array:
    """DCD, from the squared distances and the indices in the two directions."""
    total = 0
    for (squared, indices), (other, _) in ((forward, backward), (backward, forward)):
        xp, size = get_namespace(indices), other.shape[-1]
        # Offset each cloud's indices, so that one bincount covers the batch.
        flat = indices.reshape(-1, indices.shape[-1])
        targets = (flat + size * xp.arange(len(flat), device=indices.device)[:, None]).reshape(-1)
        match_counts = xp.asarray(xp.bincount(targets)[targets], dtype=squared.dtype).reshape(
            indices.shape
        )
        weights = indices.shape[-1] / size / (match_counts + 1e-6)
        total = total + (1 - weights * xp.exp(-alpha * squared)).mean(-1)
    return total / 2


def _compute_metric(
    reduce: Callable[..., Any],
    a: Array,
    b: Array,
    search: Callable[..., Any] = ops.squared_both_ways,
) -> Any:
    """Apply `reduce` to the result of `search` in each direction, without padding."""
    if _is_ragged_arrays(a) and _is_ragged_arrays(b) and len(a) == len(b):
        return _stack_results(_map_pairs(lambda *pair: reduce(*search(*pair)), a, b))
    a, b = as_clouds(a), as_clouds(b)
    result = search(a, b)
    if not (isinstance(a, Padded) or isinstance(b, Padded)):
        return reduce(*result)
    return _stack_results(list(map(reduce, *map(_remove_padding, result, (a, b)))))


def _is_ragged_arrays(clouds: Any) -> bool:
    return (
        isinstance(clouds, list | tuple)
        and all(isinstance(c, np.ndarray) and c.ndim == 2 and len(c) for c in clouds)
        and len(set(map(len, clouds))) > 1
    )


def _map_pairs(measure: Callable[[Array, Array], Any], a: Array, b: Array) -> list[Any]:
    """Measure each pair without padding, in parallel across pairs or else within each."""
    results: list[Any] = [None] * len(a)

    def measure_slice(start: int, stop: int) -> None:
        results[start:stop] = map(measure, a[start:stop], b[start:stop])

    costs = np.add([*map(len, a)], [*map(len, b)])
    run_parallel(measure_slice, len(a), 1 if is_balanced(costs) else len(a), costs)
    return results


def _remove_padding(values: Array | ops.Found, clouds: Array | Padded) -> list[Any]:
    if isinstance(values, tuple):
        return list(zip(*(_remove_padding(element, clouds) for element in values), strict=True))
    parts = clouds.unpad(values) if isinstance(clouds, Padded) else list(values)
    if not all(map(len, parts)):
        raise PointfillError(f"a cloud has no points, got sizes {list(map(len, parts))}")
    return parts


def _stack_results(values: Any) -> Any:
    """Stack per-pair results, element by element if they are tuples."""
    if isinstance(values[0], tuple):
        return tuple(map(_stack_results, zip(*values, strict=True)))
    return get_namespace(values[0]).stack(values)


def _search_one_direction(a: Array, b: Array) -> tuple[Array]:
    return ops.nearest(a, b)[:1]


def chamfer_l1(a: Array, b: Array) -> Array:
    """The mean of the two directions' mean Euclidean distances to the nearest point."""
    return _compute_metric(reduce_chamfer_l1, a, b)


def chamfer_l2(a: Array, b: Array) -> Array:
    """The sum of the two directions' mean squared distances to the nearest point."""
    return _compute_metric(reduce_chamfer_l2, a, b)


def precision_recall(output: Array, truth: Array, threshold: float = 0.01) -> tuple[Array, Array]:
    """The fraction of `output` within `threshold` of `truth`, and vice versa."""
    return _compute_metric(
        lambda *directions: tuple(
            compute_fraction_within(squared, threshold) for squared in directions
        ),
        output,
        truth,
    )


def f_score(output: Array, truth: Array, threshold: float = 0.01) -> Array:
    """The harmonic mean of precision and recall."""
    return compute_harmonic_mean(*precision_recall(output, truth, threshold))


def dcd(a: Array, b: Array, alpha: float = 1000) -> Array:
    """The density-aware Chamfer distance, which penalizes points for sharing a nearest neighbor."""
    return _compute_metric(partial(reduce_dcd, alpha=alpha), a, b, ops.nearest_both_ways)


def hausdorff(a: Array, b: Array) -> Array:
    """The maximum distance from a point of either cloud to the other cloud."""
    forward, backward = _compute_metric(
        lambda *directions: tuple(map(reduce_max_distance, directions)), a, b
    )
    return get_namespace(forward).maximum(forward, backward)


def uhd(scan: Array, completion: Array) -> Array:
    """The unidirectional Hausdorff distance: the maximum from the scan to the completion."""
    return _compute_metric(reduce_max_distance, scan, completion, _search_one_direction)


def fidelity(scan: Array, completion: Array) -> Array:
    """KITTI's fidelity: the mean squared distance from the scanned points to the completion."""
    return _compute_metric(
        lambda squared: squared.mean(-1), scan, completion, _search_one_direction
    )


def emd(a: Array, b: Array, tolerance: float = 0.01) -> Array:
    """The earth mover's distance: the mean distance under the best one-to-one matching.

    It is at least the exact value, and exceeds it by at most the fraction `tolerance`. A
    tolerance of 0 is exact and far slower. The clouds must have the same number of points.
    """
    a, b = as_clouds(a), as_clouds(b)
    inputs = Inputs(a, b, ragged=True)
    if inputs.padded:
        pairs = zip(*map(_remove_padding, inputs.originals, (a, b)), strict=True)
        return _stack_results([emd(first, second, tolerance) for first, second in pairs])
    a, b = inputs.originals
    indices = ops.match(a, b, tolerance)[..., None]
    partners = b.take_along_dim(indices, 1) if is_tensor(b) else np.take_along_axis(b, indices, 1)
    return inputs.to_output(ops.safe_sqrt(((a - partners) ** 2).sum(-1)).mean(-1))
