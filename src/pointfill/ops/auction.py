"""Epsilon scaling for Bertsekas's auction algorithm, shared by all backends.

In a round, each bidder takes the point that minimizes distance plus price, and raises its price
until it is `step` worse than the second best. When all bidders are assigned, the mean distance is
within `step` of the optimum. Prices carry over between rounds while `step` decreases.
"""

from collections.abc import Callable
from typing import Any


def run_auction(
    run_round: Callable[[Any], Any], diameter: Any, epsilon: Any, tolerance: float
) -> None:
    """Run rounds until the mean distance is provably within `tolerance` of the optimum.

    Args:
        run_round: Maps a step to the mean distance of the resulting assignment.
        diameter: Diameter of the union of both clouds: a NumPy scalar, or a tensor for a batch.
        epsilon: Machine epsilon of the prices, which bounds the step from below.
        tolerance: Maximum relative excess over the optimal mean distance.
    """
    step, min_step = diameter / 50, diameter * 16 * epsilon
    while True:
        cost = run_round(step)
        target_step = cost * (tolerance / (1 + tolerance))
        if not ((step > target_step) & (step > min_step) & (cost > 0)).any():
            return
        # The factor 0.9 allows for the lower cost of the next round.
        step = (step / 5).clip(min=0.9 * target_step).clip(min=min_step)
