"""Confidence intervals of paired differences, and the convergence test."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

MAX_CONVERGED_GAIN = 0.03
_MIN_VALIDATIONS = 4


@dataclass(frozen=True)
class Difference:
    """The mean difference of two rows, and the half-width of its 95% confidence interval."""

    mean: float
    half_width: float

    @property
    def verdict(self) -> str:
        if math.isinf(self.half_width):
            return "needs a second seed"
        if self.mean > self.half_width:
            return "held"
        return "failed" if self.mean < -self.half_width else "not significant"


def compute_paired_difference(lower: np.ndarray, higher: np.ndarray) -> Difference:
    """Compare (seeds, cases) values, paired by seed and by case. A constant has shape (1, 1).

    The half-width is the root sum of squares of two Student intervals of the differences: over
    the seeds' means, and over the cases' means. Seeds that only one row has are left out.
    """
    seed_count = min((len(row) for row in (lower, higher) if row.size > 1), default=1)
    differences = higher[:seed_count] - lower[:seed_count]
    half_widths = [_compute_half_width(differences.mean(axis)) for axis in (0, 1)]
    return Difference(float(differences.mean()), math.hypot(*half_widths))


def _compute_half_width(values: np.ndarray) -> float:
    if len(values) < 2:
        return math.inf
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def compute_final_gain(scores: dict[int, float]) -> float:
    """Return the fraction by which a run's last quarter lowered its best validation score.

    Args:
        scores: By step. With fewer than `_MIN_VALIDATIONS`, the result is infinite.
    """
    if len(scores) < _MIN_VALIDATIONS:
        return math.inf
    earlier = [score for step, score in scores.items() if step <= 0.75 * max(scores)]
    return 1 - min(scores.values()) / min(earlier, default=math.inf)
