"""The Markdown page of claims and measured rows."""

from collections.abc import Iterable, Sequence

import numpy as np

from experiments.significance import MAX_CONVERGED_GAIN, compute_paired_difference
from experiments.tables import NOISE_BASELINE, Claim, Experiment
from experiments.workspace import RowResult, Workspace

_NOT_RUN = "not run"
_CLAIM_COLUMNS = ("claim", "paper, on ShapeNet", "ours", "difference", "verdict")


def format_report(experiments: Iterable[Experiment], workspace: Workspace, seed_count: int) -> str:
    """Return each experiment's claims, followed by its measured rows."""
    sections = [
        "# The papers' claims",
        f"Each model trained for {workspace.step_count} steps. A difference is the second value "
        "minus the first, ± its 95% interval; the claim is that it is positive. † marks what had "
        "not converged. The values are not comparable with those on ShapeNet.",
    ]
    for experiment in experiments:
        results = {
            label: result
            for label, row in experiment.rows.items()
            if (result := workspace.read_result(row, seed_count))
        }
        claims = [
            [claim.text, _format_published(claim, experiment), *_format_outcome(claim, results)]
            for claim in experiment.claims
        ]
        sections += [f"## {experiment.title}", _format_table(_CLAIM_COLUMNS, claims)]
        if any(claim[-1] != _NOT_RUN for claim in claims):
            sections.append(_format_rows(results))
    return "\n\n".join(sections) + "\n"


def _format_published(claim: Claim, experiment: Experiment) -> str:
    if not (published := experiment.published.get(claim.metric)):
        return "a picture"
    values = (published.get(str(side)) for side in (claim.lower, claim.higher))
    return "; ".join("-" if value is None else f"{value:.2f}" for value in values)


def _format_outcome(claim: Claim, results: dict[str, RowResult]) -> list[str]:
    sides = claim.lower, claim.higher
    labels = [side for side in sides if isinstance(side, str)]
    if not results.keys() >= set(labels):
        return ["", "", _NOT_RUN]
    lower, higher = (
        results[side].metrics[claim.metric] if isinstance(side, str) else np.full((1, 1), side)
        for side in sides
    )
    difference = compute_paired_difference(lower, higher * (1 + claim.tolerance))
    return [
        f"{_format_number(lower.mean(), 4)}; {_format_number(higher.mean(), 4)}",
        f"{_format_number(difference.mean, 3)} ± {_format_number(difference.half_width, 2)}",
        difference.verdict + _format_convergence_mark(results[label] for label in labels),
    ]


def _format_rows(results: dict[str, RowResult]) -> str:
    names = list(next(iter(results.values())).metrics)
    baseline = results.get(NOISE_BASELINE)
    lines = []
    for label, result in results.items():
        first_metric, gain = result.metrics[names[0]], result.final_gain
        line = [label + _format_convergence_mark([result])]
        line += [_format_metric(values, gain is not None) for values in result.metrics.values()]
        if baseline:
            line.append(f"{first_metric.mean() / baseline.metrics[names[0]].mean():.2f}")
        lines.append(line + (["", ""] if gain is None else [str(len(first_metric)), f"{gain:.1%}"]))
    ratio_column = ["ratio to noise"] if baseline else []
    return _format_table(["row", *names, *ratio_column, "seeds", "last quarter's gain"], lines)


def _format_convergence_mark(results: Iterable[RowResult]) -> str:
    return " †" if any((r.final_gain or 0) >= MAX_CONVERGED_GAIN for r in results) else ""


def _format_metric(values: np.ndarray, has_seeds: bool) -> str:
    text = _format_number(values.mean(), 4) if values.size else "-"
    if has_seeds and values.size and len(values) > 1:
        text += f" ± {_format_number(values.mean(axis=1).std(ddof=1), 2)}"
    return text


def _format_number(value: float, significant_digits: int) -> str:
    return np.format_float_positional(value, significant_digits, fractional=False, trim="-")


def _format_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])
