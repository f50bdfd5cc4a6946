"""The tests of trained models. All seeds and all rows of a table get the same cases."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from experiments.data import MAX_SCAN_POINTS, TRUTH_POINT_COUNT, list_half_cases, list_scan_cases
from experiments.recipes import OUTPUT_POINT_COUNT
from experiments.tables import BaselineRow, CaseMetrics, Measurement, MeasurementContext
from pointfill import ops
from pointfill.data.benchmarks import Case
from pointfill.evaluation import PROTOCOLS, Method, ModelMethod, Suite, evaluate
from pointfill.evaluation.embedding import compute_embedding
from pointfill.evaluation.methods import IdentityBaseline, NoiseBaseline, Request
from pointfill.geometry.local_frame import normalize_scan
from pointfill.models.base import Model
from pointfill.models.latent import require_latent_model
from pointfill.models.mspcn.inspection import attention_weights, draw_stages
from pointfill.models.mspcn.noise import replace_with_noise

_MAX_HALF_CASES, _MAX_VARIANT_CASES = 16, 40
"""The work of the two set protocols grows with the cube and the square of the case count."""
_MAX_RETRIEVAL_SHAPES = 10_000
_NOISE_FRACTION = 0.25


def _evaluate_cases(method: Method, protocol: str, points: int, cases: list[Case]) -> CaseMetrics:
    suite = Suite(replace(PROTOCOLS[protocol], points=points), cases, "the experiments' chairs")
    report = evaluate([method], suite, baselines=False)
    return {column: [row.metrics[column] for row in report.rows] for column in report.columns}


def score_accuracy(method: Method, context: MeasurementContext) -> CaseMetrics:
    """PCN's metrics on the holdout shapes, then CD-L1 by kind of scan and on the test split."""
    cases, test_cases = (
        list_scan_cases(context.data, split, context.limit) for split in ("holdout", "test")
    )
    metrics = _evaluate_cases(method, "pcn", TRUTH_POINT_COUNT, cases)
    distances = list(zip(cases, metrics["cd_l1_x1e3"], strict=True))
    return metrics | {
        "on views": [distance for case, distance in distances if case.category == "view"],
        "on cuts": [distance for case, distance in distances if case.category == "cut"],
        "on test": _evaluate_cases(method, "pcn", TRUTH_POINT_COUNT, test_cases)["cd_l1_x1e3"],
    }


def score_variants(method: Method, context: MeasurementContext) -> CaseMetrics:
    """Wu et al.'s MMD, TMD and UHD of ten variants."""
    cases = list_scan_cases(context.data, "holdout", min(context.limit, _MAX_VARIANT_CASES))
    cases = [replace(case, category="chair") for case in cases]
    return _evaluate_cases(method, "3d-epn", TRUTH_POINT_COUNT, cases)


def score_missing_halves(method: Method, context: MeasurementContext) -> CaseMetrics:
    """MMD, coverage and JSD of one input's generated halves against all the true halves."""
    cases = list_half_cases(context.data, min(context.limit, _MAX_HALF_CASES))
    return _evaluate_cases(method, "missingshapenet", MAX_SCAN_POINTS, cases)


def make_measurement(scorer: Callable[..., CaseMetrics], temperature: float = 1.0) -> Measurement:
    return Measurement(
        f"{scorer.__name__}-{temperature:g}",
        lambda model, context: scorer(ModelMethod(model, temperature=temperature), context),
    )


def make_baseline_rows(scorer: Callable[..., CaseMetrics]) -> dict[str, BaselineRow]:
    return {
        method.name: BaselineRow(f"{scorer.__name__}-{key}", partial(scorer, method))
        for key, method in {"identity": IdentityBaseline(), "noise": NoiseBaseline()}.items()
    }


class NearestLatent(Method):
    """Retrieves the training shapes whose scans have the nearest codes."""

    name = "nearest latent"

    def __init__(self, model: Model, training_cases: list[Case]) -> None:
        self.model, self.training_cases = require_latent_model(model, "retrieval"), training_cases
        self.codes = torch.stack([self._encode(case.scan().points) for case in training_cases])

    @torch.no_grad()
    def _encode(self, points: np.ndarray) -> torch.Tensor:
        _, observation = normalize_scan(points, kind=self.model.config.frame)
        return self.model.encode_scan(observation).features

    def complete(self, request: Request) -> list[np.ndarray]:
        order = (self.codes - self._encode(request.scan.points)).norm(dim=1).argsort()
        nearest = [self.training_cases[index] for index in order[: request.variants or 1]]
        return [case.truth() for case in nearest if case.truth]


def _measure_retrieval(model: Model, context: MeasurementContext) -> CaseMetrics:
    training_cases = list_scan_cases(context.data, "train", _MAX_RETRIEVAL_SHAPES)
    return score_variants(NearestLatent(model, training_cases), context)


def _measure_noise_filter(model: Model, context: MeasurementContext) -> CaseMetrics:
    """MSPCN's Section 4.4: the percentage of the noise among the lowest attention weights."""
    rng, percentages = np.random.default_rng(0), []
    for case in list_scan_cases(context.data, "holdout", context.limit):
        noisy, is_inlier = replace_with_noise(case.scan().points, _NOISE_FRACTION, rng)
        lowest = np.argsort(attention_weights(noisy, model))[: np.count_nonzero(~is_inlier)]
        percentages.append(100 * float(np.mean(~is_inlier[lowest])))
    draw_stages(context.image_path, noisy, model)
    return {"noise_removed_percent": percentages}


@torch.no_grad()
def _measure_clumping(model: Model, context: MeasurementContext) -> CaseMetrics:
    """The coefficient of variation of the distance from each output point to its neighbor."""
    values = []
    for case in list_scan_cases(context.data, "holdout", context.limit):
        _, observation = normalize_scan(case.scan().points, kind=model.config.frame)
        ((prediction,),) = model.predict([observation], OUTPUT_POINT_COUNT, 1, 0.0, 0)
        spacings = np.sqrt(ops.k_nearest(prediction.points, prediction.points, 2)[0][:, 1])
        values.append(float(spacings.std() / (spacings.mean() or 1)))
    return {"clumping": values}


def _measure_cut_distance(space: str, model: Model, context: MeasurementContext) -> CaseMetrics:
    embedding = compute_embedding(model, list_scan_cases(context.data, "holdout", context.limit))
    embedding.draw(context.image_path)
    return {"between_cuts": embedding.spaces[space].between_cuts.tolist()}


ACCURACY = make_measurement(score_accuracy)
RETRIEVAL = Measurement("retrieval", _measure_retrieval)
NOISE_FILTER = Measurement("noise-filter", _measure_noise_filter)
CLUMPING = Measurement("clumping", _measure_clumping)
CUT_DISTANCES = {
    space: Measurement(f"cuts-{space}", partial(_measure_cut_distance, space))
    for space in ("codes", "weights")
}
