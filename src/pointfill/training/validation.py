"""The fixed samples on which a model is scored and previewed."""

from collections import defaultdict
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointfill.data.prepared import PreparedSource
from pointfill.drawing.comparison import ComparisonRow, draw_comparison
from pointfill.models.base import Model, collate_examples
from pointfill.structures import Sample, SampleSource
from pointfill.training.hardware import Hardware

_PREVIEW_SAMPLE_COUNT, _PREVIEW_POINT_COUNT = 4, 2048
_MAX_SUBSET_FRACTION = 0.25
"""The size limit of each category's subset, relative to the main set."""


class _SampleSet(NamedTuple):
    source: SampleSource
    shapes: list[int]

    def draw_sample(self, index: int) -> tuple[Sample, np.random.Generator]:
        # Independent of the recipe's seed, so that runs can be compared.
        rng = np.random.default_rng(index)
        return self.source.draw(rng, self.shapes[index]), rng


class Validation:
    """`count` samples spread over `source`, and subsets for its small categories.

    Each process holds one shard of the samples, and each sample counts once.
    """

    def __init__(
        self, model: Model, source: SampleSource, count: int, batch_size: int, hardware: Hardware
    ) -> None:
        self.model, self.hardware = model, hardware
        self._main_set = _SampleSet(source, _spread_indices(len(source), count))
        sample_sets = {"": self._main_set, **_make_subsets(source, count)}
        self.sample_count = sum(len(shapes) for _, shapes in sample_sets.values())
        self._batches = [
            (name, collate_examples([model.validation_example(*s.draw_sample(i)) for i in indices]))
            for name, s in sample_sets.items()
            for indices in batched(hardware.select_shard(range(len(s.shapes))), batch_size)
        ]

    def compute_metrics(self) -> dict[str, float]:
        """Return the mean of each metric of `Model.validate`, and each subset's mean score."""
        results = []
        for subset, batch in self._batches:
            metrics = self.model.validate({k: v.to(self.model.device) for k, v in batch.items()})
            if subset:
                metrics = {**metrics, f"score/{subset}": metrics["score"]}
            batch_size = len(next(iter(batch.values())))
            results += [(name, float(value), batch_size) for name, value in metrics.items()]
        sums: dict[str, float] = defaultdict(float)
        counts: dict[str, int] = defaultdict(int)
        for name, value, batch_size in self.hardware.gather(results):
            sums[name] += value * batch_size
            counts[name] += batch_size
        return {name: sums[name] / counts[name] for name in sums}

    def draw_preview(self, path: Path) -> np.ndarray:
        """Write an image of a few scans, predictions and ground truths, and return its pixels."""
        rows, count = [], len(self._main_set.shapes)
        for index in range(0, count, -(-count // _PREVIEW_SAMPLE_COUNT)):
            sample, _ = self._main_set.draw_sample(index)
            ((prediction,),) = self.model.predict([sample.scan], _PREVIEW_POINT_COUNT, 1, 0.0, 0)
            scan, ground_truth = (
                points[:_PREVIEW_POINT_COUNT] for points in (sample.scan.points, sample.whole)
            )
            rows.append(ComparisonRow(scan, [prediction.points], ground_truth))
        return draw_comparison(path, rows)


def _make_subsets(source: SampleSource, main_count: int) -> dict[str, _SampleSet]:
    """For a source with scenes, show each small category's shapes both alone and in scenes."""
    if not (isinstance(source, PreparedSource) and source.views.scenes):
        return {}
    subsets = {}
    for category in source.views.small_categories:
        shapes = [i for i, entry in enumerate(source.store.entries) if entry.category == category]
        count = min(len(shapes), int(_MAX_SUBSET_FRACTION * main_count))
        shapes = [shapes[index] for index in _spread_indices(len(shapes), count)]
        for name, scenes in ("lone", 0.0), ("scene", 1.0):
            subsets[f"{category}_{name}"] = _SampleSet(source.copy_with_scenes(scenes), shapes)
    return subsets


def _spread_indices(length: int, count: int) -> list[int]:
    return [index * length // count for index in range(count)]
