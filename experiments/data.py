"""Fixed scans of a prepared set, shared by every run so that the rows of a table are paired."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from pointfill import Cloud
from pointfill.data import ViewSettings, open_source
from pointfill.data.benchmarks import Case
from pointfill.data.benchmarks.base import split_in_half
from pointfill.structures import FrameKind, Observation, Sample

TRUTH_POINT_COUNT, MAX_SCAN_POINTS = 2048, 1024
SCANS_PER_SHAPE = 4
MIXED_SCANS = ViewSettings(plane_cuts=0.5, lidar=0, merged=0, rough=0, stretch=0.15)
"""Half are plane cuts and half depth views, of which a quarter are partly occluded."""
PLANE_CUTS = replace(MIXED_SCANS, plane_cuts=1.0)

_SPLIT_RANGES = {"holdout": (0, 0.1), "val": (0.1, 0.2), "train": (0.2, 1), "test": (0, 1)}


class CachedSource:
    """A `SampleSource` with `SCANS_PER_SHAPE` scans of each shape, each simulated once.

    `train`, `val` and `holdout` partition the prepared set's train split, so they have one
    distribution, as ShapeNet's splits do. `test` is the prepared set's test split.
    """

    def __init__(self, data: Path, split: str, views: ViewSettings) -> None:
        self._source = open_source(data, "test" if split == "test" else "train", views, "dataset")
        shapes = np.random.default_rng(0).permutation(len(self._source))
        start, stop = (round(fraction * len(shapes)) for fraction in _SPLIT_RANGES[split])
        self._shapes = shapes[start:stop].tolist()
        self._samples: dict[tuple[int, int], Sample] = {}
        self.categories = self._source.categories

    def __len__(self) -> int:
        return len(self._shapes)

    def surface(self, shape: int) -> np.ndarray:
        return self._source.surface(self._shapes[shape])[:TRUTH_POINT_COUNT]

    def draw(self, rng: np.random.Generator, shape: int | None = None) -> Sample:
        shape = int(rng.integers(len(self))) if shape is None else shape
        return self.get_sample(shape, int(rng.integers(SCANS_PER_SHAPE)))

    def get_sample(self, shape: int, scan_index: int) -> Sample:
        if (shape, scan_index) not in self._samples:
            rng = np.random.default_rng([self._shapes[shape], scan_index])
            sample = self._source.draw(rng, self._shapes[shape])
            self._samples[shape, scan_index] = Sample(
                Observation(sample.scan.points[:MAX_SCAN_POINTS].copy()),
                sample.whole[:TRUTH_POINT_COUNT].copy(),
                shape,
                sample.category,
                None if sample.missing is None else sample.missing[:MAX_SCAN_POINTS].copy(),
            )
        return self._samples[shape, scan_index]


@cache
def open_cached_source(
    data: Path, split: str, views: ViewSettings, frame: FrameKind = "dataset"
) -> CachedSource:
    """The process's one source for these arguments. `train` passes `frame`, always `dataset`."""
    return CachedSource(data, split, views)


def list_scan_cases(data: Path, split: str, limit: int) -> list[Case]:
    """One mixed scan of each of the first `limit` shapes, with the category `view` or `cut`."""
    source = open_cached_source(data, split, MIXED_SCANS)

    def make_case(shape: int) -> Case:
        sample, name = source.get_sample(shape, 0), f"{split}-{shape}"
        category = "view" if sample.missing is None else "cut"
        return Case(name, category, name, lambda: Cloud(sample.scan.points), lambda: sample.whole)

    return [make_case(shape) for shape in range(min(limit, len(source)))]


def list_half_cases(data: Path, limit: int) -> list[Case]:
    """The first `limit` holdout shapes, each with the half at low X missing."""
    source = open_cached_source(data, "holdout", MIXED_SCANS)

    def make_case(shape: int) -> Case:
        truth, name = source.surface(shape)[:MAX_SCAN_POINTS], f"half-{shape}"
        scan, missing = split_in_half(truth, np.eye(3)[0])
        return Case(name, "half", name, lambda: Cloud(scan), lambda: truth, lambda: missing)

    return [make_case(shape) for shape in range(min(limit, len(source)))]
