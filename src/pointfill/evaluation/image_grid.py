"""A picture of an evaluation's best, median and worst cases."""

from collections.abc import Sequence
from pathlib import Path

from pointfill.drawing.comparison import ComparisonRow, draw_comparison
from pointfill.evaluation.methods import Method
from pointfill.evaluation.report import Report, sanitize_text
from pointfill.evaluation.run import request_completions
from pointfill.evaluation.suite import Suite

_MAX_NAME_LENGTH = 24


def draw_extremes(
    path: str | Path, report: Report, suite: Suite, methods: Sequence[Method]
) -> None:
    """The scan, each method's completion and the truth, ranked by the first method and column."""
    column, cases = report.columns[0], {case.name: case for case in suite.cases}
    metrics = {(row.method, row.name): row.metrics[column] for row in report.rows}
    ranked = sorted(cases, key=lambda name: metrics[methods[0].name, name])
    rows = []
    for label, rank in ("best", 0), ("median", len(ranked) // 2), ("worst", -1):
        case = cases[ranked[rank]]
        scan = case.scan()
        uses_variants = suite.protocol.evaluator.uses_variants
        completions = [
            request_completions(suite, method, case, scan, 1 if uses_variants else None)[0]
            for method in methods
        ]
        scores = [
            f"{_shorten_name(method.name)}: {metrics[method.name, case.name]:.3g}"
            for method in methods
        ]
        titles = [f"{label}: {_shorten_name(case.name)}", *scores, "truth"]
        rows.append(
            ComparisonRow(scan.points, completions, case.truth() if case.truth else None, titles)
        )
    draw_comparison(path, rows)


def _shorten_name(name: str) -> str:
    name = sanitize_text(name)
    return name if len(name) <= _MAX_NAME_LENGTH else f"...{name[3 - _MAX_NAME_LENGTH :]}"
