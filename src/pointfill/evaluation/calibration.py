"""Conformal calibration of a model's envelopes on cases with a ground truth."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pointfill.data.benchmarks import Case
from pointfill.errors import PointfillError
from pointfill.evaluation.methods import ModelMethod
from pointfill.evaluation.simulated import derive_seed
from pointfill.evaluation.suite import Suite
from pointfill.meshing.envelope import COVERAGE_STEP, MIN_COVERAGE, compute_conformal_thresholds
from pointfill.models import find_model
from pointfill.models.checkpoint import read_info, read_weights, save_model
from pointfill.ops.runtime import iterate_parallel


def calibrate_envelopes(
    model: str | Path,
    suite: Suite,
    path: str | Path,
    *,
    device: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> float:
    """Write a copy of `model` to `path`, with envelopes calibrated on the cases of `suite`.

    Returns:
        The maximum coverage that the copy supports: n / (n + 1) for n cases, and at most 0.99.
    """
    source = find_model(model)
    info, method = read_info(source), ModelMethod(model, device=device)
    if not hasattr(info.config, "envelope_thresholds"):
        raise PointfillError(f"envelopes need a pocketfield model, got {info.architecture}")
    if not all(case.truth for case in suite.cases):
        raise PointfillError(f"calibration needs a ground truth for all cases {suite.origin}")

    def score_case(case: Case) -> float:
        return method.compute_envelope_score(case, derive_seed(case.name, suite.seed))

    scores = []
    for score in iterate_parallel(score_case, suite.cases):
        scores.append(score)
        on_progress(len(scores), len(suite.cases))
    thresholds = compute_conformal_thresholds(scores)
    config = replace(info.config, envelope_thresholds=thresholds)  # type: ignore[call-arg]
    save_model(path, read_weights(source), replace(info, config=config))
    return round(MIN_COVERAGE + COVERAGE_STEP * (len(thresholds) - 1), 2)
