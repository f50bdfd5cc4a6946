"""An evaluation's metrics, as a table, as JSON and as CSV."""

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any

from pointfill.io.atomic import atomic_path

FORMAT, VERSION = "pointfill-evaluation", 1
MetricValues = dict[str, float]
_MAX_LISTED_CASES = 20

_MONTH = (
    "(jan|january|feb|february|mar|march|apr|april|may|jun|june|jul|july|aug|august"
    "|sep|sept|september|oct|october|nov|november|dec|december)"
)
# Formulas, numbers and most dates start with no letter. The rest are spelled out.
_NOT_TEXT = re.compile(rf"[\W\d]|(true|false|{_MONTH}[\W\d]+)\s*$", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    """One method's metrics on one case. `empty`: it gave no points, and the scan was scored."""

    method: str
    name: str
    category: str
    metrics: MetricValues
    empty: bool = False


@dataclass(frozen=True)
class Report:
    """Every row of an evaluation. A metric that does not apply to a row is NaN or absent.

    Attributes:
        far: The cases whose scan does not lie on their truth.
    """

    protocol: str
    origin: str
    seed: int
    columns: list[str]
    rows: list[Row]
    far: list[str] = field(default_factory=list)

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(row.method for row in self.rows))

    def get_rows(self, method: str) -> list[Row]:
        return [row for row in self.rows if row.method == method]

    def mean(self, method: str) -> MetricValues:
        """Over the samples, as PCN's code averages."""
        return self._aggregate(row.metrics for row in self.get_rows(method))

    def median(self, method: str) -> MetricValues:
        """Over the samples. Unlike the mean, one bad pair hardly moves it."""
        return self._aggregate((row.metrics for row in self.get_rows(method)), median)

    def compute_category_means(self, method: str) -> dict[str, MetricValues]:
        groups = defaultdict(list)
        for row in self.get_rows(method):
            groups[row.category].append(row.metrics)
        return {category: self._aggregate(metrics) for category, metrics in groups.items()}

    def mean_of_categories(self, method: str) -> MetricValues:
        """Over the categories, as PoinTr's code averages."""
        return self._aggregate(self.compute_category_means(method).values())

    def _aggregate(self, metrics: Iterable[MetricValues], reduce: Callable = fmean) -> MetricValues:
        finite = [self._get_finite_values(values) for values in metrics]
        columns = {
            name: [row[name] for row in finite if row[name] is not None] for name in self.columns
        }
        return {name: reduce(values) if values else math.nan for name, values in columns.items()}

    def _get_finite_values(self, metrics: MetricValues) -> dict[str, Any]:
        """Each column's value, or None if it is missing or not finite."""
        return {
            column: metrics[column] if math.isfinite(metrics.get(column, math.nan)) else None
            for column in self.columns
        }

    def table(self) -> str:
        """Each category's means, then those over all samples, over the categories, and medians."""
        methods = self.methods
        categories = {method: self.compute_category_means(method) for method in methods}
        names = list(categories[methods[0]]) if len(categories[methods[0]]) > 1 else []
        blocks = [(name, [categories[method][name] for method in methods]) for name in names]
        blocks.append(("mean of samples", [self.mean(method) for method in methods]))
        category_means = [self.mean_of_categories(method) for method in methods]
        if _format_cells(methods, category_means) != _format_cells(methods, blocks[-1][1]):
            blocks.append(("mean of categories", category_means))
        blocks.append(("median of samples", [self.median(method) for method in methods]))
        lines = [["category", "method", *self.columns]]
        for label, metrics in blocks:
            lines += [
                ["" if index else label, *c]
                for index, c in enumerate(_format_cells(methods, metrics))
            ]
        count = len(self.rows) // len(methods)
        text = [
            f"protocol {self.protocol}: {count} cases {self.origin}",
            "",
            *_align_columns(lines),
        ]
        for method in methods:
            if empty := sum(row.empty for row in self.get_rows(method)):
                text.append(f"{method} gave no points for {empty} cases; their scans were scored")
        for name in self.far[:_MAX_LISTED_CASES]:
            text.append(f"{name}: the scan is far from its truth; check their pose and unit")
        if len(self.far) > _MAX_LISTED_CASES:
            text.append(
                f"and {len(self.far) - _MAX_LISTED_CASES} more such cases, which --json lists"
            )
        return "\n".join(map(sanitize_text, text))

    def write_json(self, path: str | Path) -> None:
        content = {
            "format": FORMAT,
            "version": VERSION,
            "protocol": self.protocol,
            "cases": self.origin,
            "seed": self.seed,
            "columns": self.columns,
            "far": self.far,
            "methods": {method: self._summarize_method(method) for method in self.methods},
        }
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    def _summarize_method(self, method: str) -> dict[str, Any]:
        rows = self.get_rows(method)
        return {
            "samples": len(rows),
            "empty": sum(row.empty for row in rows),
            "mean": self._get_finite_values(self.mean(method)),
            "median": self._get_finite_values(self.median(method)),
            "mean_of_categories": self._get_finite_values(self.mean_of_categories(method)),
            "categories": {
                name: self._get_finite_values(values)
                for name, values in self.compute_category_means(method).items()
            },
        }

    def write_csv(self, path: str | Path) -> None:
        """A line for each method on each case."""
        with (
            atomic_path(path) as temporary,
            temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            # Quotes keep a name in one cell if a spreadsheet splits at semicolons or tabs.
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(["method", "name", "category", *self.columns])
            for row in self.rows:
                names = map(_as_text, (row.method, row.name, row.category))
                writer.writerow([*names, *self._get_finite_values(row.metrics).values()])


def _as_text(name: str) -> str:
    """A spreadsheet takes a cell that starts with an apostrophe for text."""
    return f"'{name}" if _NOT_TEXT.match(name) else name


def _format_cells(methods: Sequence[str], metrics: Sequence[MetricValues]) -> list[list[str]]:
    return [
        [method, *(f"{value:.3f}" if math.isfinite(value) else "-" for value in values.values())]
        for method, values in zip(methods, metrics, strict=True)
    ]


def sanitize_text(line: str) -> str:
    """Replace control characters, so that a file name cannot inject terminal escapes."""
    return "".join(character if character.isprintable() else "?" for character in line)


def _align_columns(lines: Sequence[Sequence[str]]) -> list[str]:
    """Two columns of names, then metrics."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            f"{cell:{'<' if index < 2 else '>'}{widths[index]}}" for index, cell in enumerate(line)
        )
        for line in lines
    ]
