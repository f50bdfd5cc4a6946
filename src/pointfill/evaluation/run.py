"""Complete every case by every method, and score the results."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import compress
from pathlib import Path

import numpy as np

from pointfill.cloud import Cloud
from pointfill.data.benchmarks import Case
from pointfill.errors import PointfillError
from pointfill.evaluation.evaluators import Evaluator, EvaluatorOptions, Score, Trial
from pointfill.evaluation.methods import (
    IdentityBaseline,
    Method,
    ModelMethod,
    NoiseBaseline,
    Request,
)
from pointfill.evaluation.report import Report, Row
from pointfill.evaluation.scan_scores import is_misaligned
from pointfill.evaluation.score_cache import ScoreCache, compute_digest
from pointfill.evaluation.simulated import derive_seed
from pointfill.evaluation.suite import Suite, open_suite
from pointfill.inference.model_loading import ModelLike
from pointfill.meshing.envelope import check_coverage
from pointfill.ops.distributed import ProcessGroup
from pointfill.ops.runtime import MAX_WORKERS, iterate_parallel


def evaluate(
    methods: Sequence[Method | ModelLike],
    suite: Suite | str | Path,
    *,
    baselines: bool = True,
    coverage: float | None = None,
    emd: bool = False,
    reference: str | Path | None = None,
    device: str = "cpu",
    resume: str | Path | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    """Score each method on each case. Under `torchrun`, every process gets the full report.

    Args:
        methods: `Method`s, or models as `complete` takes them.
        suite: From `open_suite`, or a dataset's directory for its default protocol.
        baselines: Add rows for doing nothing and for adding noise.
        coverage: Add the column `enclosed`: whether a model's envelope covers the truth.
        emd: Add MissingShapeNet's MMD and COV under the earth mover's distance.
        reference: PCN's directory, whose cars give KITTI's MMD.
        device: Where sets of shapes are compared, and where models given by name run.
        resume: A directory that caches each score, so that an interrupted call can resume.
    """
    suite = suite if isinstance(suite, Suite) else open_suite(suite)
    all_methods = _resolve_methods(methods, baselines, device)
    evaluator = suite.protocol.evaluator(suite.cases, EvaluatorOptions(emd, reference, device))
    for method in all_methods:
        method.check(suite.cases, evaluator.uses_variants)
    thresholds = {} if coverage is None else _get_thresholds(all_methods, suite, coverage)
    columns = [*evaluator.columns, *(["enclosed"] if thresholds else [])]
    processes, results = ProcessGroup(), []
    shard = processes.select_shard(suite.cases)
    cache = None if resume is None else ScoreCache(Path(resume), processes.rank)
    settings = suite.protocol.name, suite.seed, columns, coverage, reference
    # A metric that compares sets depends on every case.
    settings_key = compute_digest(
        *settings, [case.name for case in suite.cases] if evaluator.uses_variants else ()
    )
    keys = [
        compute_digest(settings_key, method.fingerprint()) if cache else ""
        for method in all_methods
    ]
    load_scan = lru_cache(2 * MAX_WORKERS)(lambda case: case.scan())
    # KITTI's consistency reuses the previous case's completion, so its cases run serially.
    completers = [
        lru_cache(2)(partial(_complete_case, suite, evaluator, method, load_scan))
        for method in all_methods
    ]
    is_parallel = all(method.thread_safe for method in all_methods) and not any(
        case.previous for case in shard
    )

    def score_case(case: Case) -> tuple[list[Score], bool]:
        cloud, truth, scores = load_scan(case), case.truth() if case.truth else None, []
        scan = cloud.points
        for method, method_key, completer in zip(all_methods, keys, completers, strict=True):
            key = compute_digest(method_key, case.name, scan, cloud.sensor, truth) if cache else ""
            if not (score := cache.scores.get(key) if cache else None):
                previous = completer(case.previous)[0][0] if case.previous else None
                completions, empty = completer(case)
                score = evaluator.score(Trial(case, scan, truth, completions, previous))
                score.empty = empty
                if isinstance(method, ModelMethod) and thresholds:
                    required = method.compute_envelope_score(
                        case, derive_seed(case.name, suite.seed)
                    )
                    score.metrics["enclosed"] = float(required <= thresholds[method.name])
                if cache:
                    cache.add_score(key, score)
            scores.append(score)
        return scores, truth is not None and is_misaligned(scan, truth)

    for result in (iterate_parallel if is_parallel else map)(score_case, shard):
        results.append(result)
        on_progress(len(results), len(shard))
    by_case, misaligned = zip(*processes.gather(results), strict=True)
    rows = []
    for method, scores in zip(all_methods, zip(*by_case, strict=True), strict=True):
        evaluator.add_set_metrics(scores)
        for case, score in zip(suite.cases, scores, strict=True):
            rows.append(Row(method.name, case.name, case.category, score.metrics, score.empty))
    names = [case.name for case in compress(suite.cases, misaligned)]
    return Report(suite.protocol.name, suite.origin, suite.seed, columns, rows, names)


def _get_thresholds(methods: Sequence[Method], suite: Suite, coverage: float) -> dict[str, float]:
    """Return each model's envelope threshold at `coverage`, by name."""
    models = [method for method in methods if isinstance(method, ModelMethod)]
    if not (models and all(case.truth for case in suite.cases)):
        raise PointfillError(f"coverage={coverage} needs a model, and cases with a ground truth")
    return {method.name: check_coverage(coverage, method.model) for method in models}


def _resolve_methods(
    methods: Sequence[Method | ModelLike], baselines: bool, device: str
) -> list[Method]:
    all_methods = [
        ModelMethod(method, device=device if isinstance(method, str | Path) else None)
        if not isinstance(method, Method)
        else method
        for method in methods
    ]
    all_methods += [IdentityBaseline(), NoiseBaseline()] if baselines else []
    names = [method.name for method in all_methods]
    for name in names:
        if names.count(name) > 1:
            raise PointfillError(f"method names must be unique, got {name!r} twice")
    if not all_methods:
        raise PointfillError(
            "there is nothing to evaluate: methods is empty and baselines is False"
        )
    return all_methods


def request_completions(
    suite: Suite, method: Method, case: Case, scan: Cloud, variants: int | None = None
) -> list[np.ndarray]:
    """Return a method's completions of one case, seeded by the case's name."""
    seed = derive_seed(case.name, suite.seed)
    return method.complete(Request(case, scan, suite.protocol.points, variants, seed))


def _complete_case(
    suite: Suite,
    evaluator: Evaluator,
    method: Method,
    load_scan: Callable[[Case], Cloud],
    case: Case,
) -> tuple[list[np.ndarray], bool]:
    """The completions, and whether any was empty. Dropping such a case would reward failure."""
    scan = load_scan(case)
    clouds = request_completions(suite, method, case, scan, evaluator.get_variant_count(case))
    return [cloud if len(cloud) else scan.points for cloud in clouds], not all(map(len, clouds))
