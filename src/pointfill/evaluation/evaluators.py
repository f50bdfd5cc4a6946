"""Metrics of one completion against its ground truth. A column's name includes its scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from pointfill import metrics
from pointfill.data.benchmarks import Case
from pointfill.data.benchmarks.shapenet55 import REMOVED_FRACTIONS
from pointfill.errors import PointfillError
from pointfill.evaluation.scan_scores import score_completion


@dataclass(frozen=True)
class EvaluatorOptions:
    """The arguments of `evaluate` that only some evaluators use."""

    emd: bool = False
    reference: str | Path | None = None
    device: str = "cpu"


@dataclass(frozen=True)
class Trial:
    """One method's completions of one case, and of the previous case in a tracklet."""

    case: Case
    scan: np.ndarray
    truth: np.ndarray | None
    completions: list[np.ndarray]
    previous_completion: np.ndarray | None = None


@dataclass
class Score:
    """A case's metrics, and any distances that `add_set_metrics` needs; see `Row.empty`."""

    metrics: dict[str, float]
    distances: np.ndarray | None = None
    empty: bool = False


class Evaluator:
    """Scores each case independently, so that the cases can be sharded over processes."""

    columns: Sequence[str]
    """Lower is better in the first column."""
    uses_variants: ClassVar[bool] = False
    """Whether it scores sampled variants instead of the most likely completion."""
    needs_truth: ClassVar[bool] = True

    def __init__(self, cases: Sequence[Case], options: EvaluatorOptions) -> None:
        self.cases, self.device = cases, options.device
        if self.needs_truth and not all(case.truth for case in cases):
            raise PointfillError(
                "these cases have no ground truth to score against; use another split, or for "
                "Completion3D's test split, --submission"
            )

    def get_variant_count(self, case: Case) -> int | None:
        return None

    def score(self, trial: Trial) -> Score:
        raise NotImplementedError

    def add_set_metrics(self, scores: Sequence[Score]) -> None:
        """Add the metrics that depend on all of one method's scores, in the cases' order."""


class ScanEvaluator(Evaluator):
    columns = ("cd", "f1", "f2", "precision", "recall", "fog")

    def score(self, trial: Trial) -> Score:
        assert trial.truth is not None
        return Score(score_completion(trial.scan, trial.completions[0], trial.truth))


_DISTANCES: dict[str, tuple[Callable[..., float], float]] = {
    "cd_l1_x1e3": (metrics.chamfer_l1, 1e3),
    "cd_l2_x1e3": (metrics.chamfer_l2, 1e3),
    "cd_l2_x1e4": (metrics.chamfer_l2, 1e4),
    "f1": (metrics.f_score, 1),
    "dcd": (metrics.dcd, 1),
}


class DistanceEvaluator(Evaluator):
    """Distances to the truth, in the dataset's own unit."""

    def score(self, trial: Trial) -> Score:
        return Score(
            {
                column: scale * float(metric(trial.completions[0], trial.truth))
                for column, (metric, scale) in _DISTANCES.items()
                if column in self.columns
            }
        )


class PcnEvaluator(DistanceEvaluator):
    columns: Sequence[str] = ("cd_l1_x1e3", "cd_l2_x1e3", "f1")


class Completion3DEvaluator(DistanceEvaluator):
    columns = ("cd_l2_x1e4",)


class MvpEvaluator(DistanceEvaluator):
    columns = ("cd_l2_x1e4", "f1", "dcd")


class ShapeNet55Evaluator(DistanceEvaluator):
    columns = ("cd_l2_x1e3", *(f"{difficulty}_x1e3" for difficulty in REMOVED_FRACTIONS), "f1")

    def score(self, trial: Trial) -> Score:
        score = super().score(trial)
        if trial.case.difficulty:
            score.metrics[f"{trial.case.difficulty}_x1e3"] = score.metrics["cd_l2_x1e3"]
        return score
