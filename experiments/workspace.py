"""The output directory: trains and measures rows, and keeps every finished result."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from experiments.data import open_cached_source
from experiments.recipes import RECIPES, replace_seed
from experiments.significance import compute_final_gain
from experiments.tables import BaselineRow, MeasurementContext, Row
from pointfill import PointfillError, load_model
from pointfill.data.store import read_index
from pointfill.evaluation.score_cache import compute_digest
from pointfill.io.atomic import atomic_path
from pointfill.training import train
from pointfill.training.run_directory import RunDirectory

FORMAT, VERSION = "pointfill-experiments", 3


@dataclass(frozen=True)
class RowResult:
    """A row's finished seeds.

    Attributes:
        metrics: (seeds, cases) values by name.
        final_gain: The maximum of `compute_final_gain` over the seeds; None for a baseline.
    """

    metrics: dict[str, np.ndarray]
    final_gain: float | None


@dataclass(frozen=True)
class Workspace:
    """A directory of runs that all have the same data and the same number of steps."""

    data: Path
    directory: Path
    step_count: int
    limit: int

    def initialize(self) -> None:
        """Record the plan, or raise an error if the directory has other runs or other files."""
        digest = compute_digest([asdict(entry) for entry in read_index(self.data)])[:12]
        plan = {"format": FORMAT, "version": VERSION, "data": digest, "steps": self.step_count}
        path = self.directory / "plan.json"
        if path.exists() and (stored := _read_json(path)) != plan:
            changes = [f"{key} {stored.get(key)}" for key in plan if stored.get(key) != plan[key]]
            raise PointfillError(
                f"{self.directory} holds runs with {', '.join(changes)}; use another directory"
            )
        if not path.exists() and self.directory.exists() and any(self.directory.iterdir()):
            raise PointfillError(f"{self.directory} holds other files; use a new directory")
        _write_json(path, plan)

    def measure_row(self, row: Row, seed: int) -> None:
        """Train and measure one seed of `row`, unless its result is stored."""
        path = self._get_result_path(row, seed)
        if path.exists():
            return
        context = MeasurementContext(self.data, self.limit, path.with_suffix(".png"))
        if isinstance(row, BaselineRow):
            metrics, final_gain = row.measure(context), None
        else:
            run = self.directory / "runs" / f"{row.recipe}-seed{seed}"
            recipe = replace_seed(RECIPES[row.recipe], seed)
            train(recipe, partial(open_cached_source, self.data), run, max_steps=self.step_count)
            metrics = row.measurement.measure(load_model(run), context)
            final_gain = compute_final_gain(_read_validation_scores(run))
        _write_json(path, {"version": VERSION, "final_gain": final_gain, "metrics": metrics})

    def read_result(self, row: Row, seed_count: int) -> RowResult | None:
        """Return the results of the seeds before the first unfinished one, if there are any."""
        records = []
        for seed in range(seed_count):
            if not (path := self._get_result_path(row, seed)).exists():
                break
            records.append(_read_json(path))
        if not records:
            return None
        metrics = {
            name: np.array([record["metrics"][name] for record in records])
            for name in records[0]["metrics"]
        }
        gains = [record["final_gain"] for record in records]
        return RowResult(metrics, None if None in gains else max(gains))

    def _get_result_path(self, row: Row, seed: int) -> Path:
        directory = self.directory / f"measured-on-{self.limit}"
        if isinstance(row, BaselineRow):
            return directory / f"{row.name}.json"
        return directory / f"{row.recipe}-seed{seed}" / f"{row.measurement.name}.json"


def _read_validation_scores(run: Path) -> dict[int, float]:
    events = EventAccumulator(str(RunDirectory(run).tensorboard), {"scalars": 0}).Reload()
    return {event.step: event.value for event in events.Scalars("validation/score")}


def _read_json(path: Path) -> dict:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise PointfillError(f"{path} is damaged: {error}") from error


def _write_json(path: Path, content: dict) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(content), encoding="utf-8")
