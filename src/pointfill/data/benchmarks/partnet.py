"""PartNet (Mo et al., 2019) with whole parts removed, as Wu et al. (2020) use it."""

import json
import random
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from pointfill.data.benchmarks.base import Benchmark, Parts, resample_points
from pointfill.data.benchmarks.epn import (
    GROUND_TRUTH_POINT_COUNT,
    SCAN_POINT_COUNT,
    make_category_generators,
)
from pointfill.data.benchmarks.files import read_points
from pointfill.io.error_context import guard_read, make_file_error

_CATEGORIES = ("Chair", "Lamp", "Table")
_LABELS = "partnet_pc_label/{}/label-merge-level1-10000.txt"


class PartNet(Benchmark):
    name, title = "partnet", "PartNet"
    layout = "<anno_id>/point_sample/ply-10000.ply, <Category>.<split>.json and " + _LABELS.format(
        "<anno_id>"
    )
    marker_patterns = ("partnet_pc_label", "*.test.json", "*.train.json")

    def list_shapes(self) -> Iterable[str]:
        self.find_path("partnet_pc_label")
        names = []
        for category in _CATEGORIES:
            if (path := self.directory / f"{category}.{self.split}.json").exists():
                with guard_read(path):
                    listed = json.loads(path.read_bytes())
                    names += [f"{category.lower()}/{shape['anno_id']}" for shape in listed]
        # Not every listed shape has been labeled.
        return [
            name
            for name in names
            if (self.directory / _LABELS.format(_get_annotation_id(name))).exists()
        ]

    def _read_part_points(self, name: str) -> np.ndarray:
        path = f"{_get_annotation_id(name)}/point_sample/ply-10000.ply"
        return read_points(self.find_path(path, f"data_v0/{path}")) / 2

    def _read_labels(self, name: str) -> np.ndarray:
        with guard_read(self.directory / _LABELS.format(_get_annotation_id(name))) as path:
            return np.array(path.read_text(encoding="utf-8").split(), np.int64)

    def _split_by_parts(self, name: str, parts: list[int]) -> tuple[np.ndarray, np.ndarray]:
        points, labels = self._read_part_points(name), self._read_labels(name)
        if len(labels) != len(points):
            cause = f"it has {len(labels)} labels for {len(points)} points"
            raise make_file_error(self.directory / _LABELS.format(_get_annotation_id(name)), cause)
        kept = np.isin(labels, parts)
        return points[kept], points[~kept]

    def _choose_parts(self, name: str, generator: random.Random) -> list[int]:
        parts = np.unique(self._read_labels(name)).tolist()
        generator.shuffle(parts)
        return parts[: generator.randint(1, max(1, len(parts) - 1))]

    def read_ground_truth(self, name: str) -> np.ndarray:
        return resample_points(self._read_part_points(name), GROUND_TRUTH_POINT_COUNT)

    def sample_parts(self, name: str, rng: np.random.Generator) -> Parts:
        generator = random.Random(int(rng.integers(2**62)))
        observed, missing = self._split_by_parts(name, self._choose_parts(name, generator))
        return resample_points(observed, SCAN_POINT_COUNT, rng), missing if len(missing) else None

    @cached_property
    def _test_parts(self) -> dict[str, list[int]]:
        generators = make_category_generators()
        return {
            name: self._choose_parts(name, generators[self.get_category(name)])
            for name in self.shapes
        }

    def read_test_scan(self, name: str) -> np.ndarray:
        return resample_points(
            self._split_by_parts(name, self._test_parts[name])[0], SCAN_POINT_COUNT
        )


def _get_annotation_id(name: str) -> str:
    return name.partition("/")[2]
