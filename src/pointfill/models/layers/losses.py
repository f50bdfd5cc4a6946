"""The Chamfer losses that the models train on."""

import torch
from torch import Tensor

from pointfill import ops


def compute_longest_side(points: Tensor) -> Tensor:
    """Return the (B,) longest sides of the clouds' bounding boxes."""
    minimum, maximum = points.mT.contiguous().aminmax(dim=2)
    return (maximum - minimum).amax(1).clamp_min(1e-6)


def chamfer_loss(
    prediction: Tensor,
    truth: Tensor,
    *,
    knee: float = 0.0,
    precision_weight: float = 1.0,
    recall_weight: Tensor | float = 0.0,
    counts: Tensor | None = None,
) -> Tensor:
    """Return the (B,) sums of the two directions' mean distances (MSPCN, Eq. 2).

    Args:
        prediction: (B, N, 3) points.
        truth: (B, M, 3) points.
        knee: If positive, distances are divided by the truth's longest side, and cost
            `knee * log(1 + distance / knee)`. This concave cost moves a point between two
            possible surfaces onto one of them, where a linear cost is indifferent.
        precision_weight: The weight of the direction from the prediction to the truth.
        recall_weight: With a `knee`, the weight of an added linear term from the truth to the
            prediction; a scalar or (B, 1). The logarithm has little gradient at distant parts.
        counts: (B,) numbers of valid points in `truth`; the rest are padding.
    """
    to_truth, to_prediction = (
        ops.safe_sqrt(squared) for squared, _ in ops.nearest_both_ways(prediction, truth)
    )
    if knee:
        size = compute_longest_side(truth)[:, None]
        to_truth, to_prediction = to_truth / size, to_prediction / size
        to_truth, to_prediction = (
            knee * (to_truth / knee).log1p(),
            knee * (to_prediction / knee).log1p() + recall_weight * to_prediction,
        )
    if counts is None:
        return precision_weight * to_truth.mean(1) + to_prediction.mean(1)
    is_valid = torch.arange(truth.shape[1], device=truth.device) < counts[:, None]
    return precision_weight * to_truth.mean(1) + (to_prediction * is_valid).sum(1) / counts
