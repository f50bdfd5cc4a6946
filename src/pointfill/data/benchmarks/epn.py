"""3D-EPN (Dai et al., 2017), as Wu et al. (2020) use it for multimodal completion."""

import csv
import random
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from pointfill.data.benchmarks.base import Benchmark, Parts, resample_points
from pointfill.data.benchmarks.files import read_points
from pointfill.io.error_context import guard_read

SCAN_POINT_COUNT, GROUND_TRUTH_POINT_COUNT, TEST_SEED = 1024, 2048, 1234
_SPLITS, _PARTIAL, _GROUND_TRUTH = (
    "shapenet-official-split.csv",
    "shapenet_dim32_sdf_pc",
    "ShapeNetPointCloud",
)
_SYNSETS, _VIEW_COUNT = ("02691156", "03001627", "04379243"), 8


class Epn(Benchmark):
    name, title = "3d-epn", "3D-EPN"
    layout = (
        f"{_PARTIAL}/<synset>/<model>__<0..7>__.ply, "
        f"{_GROUND_TRUTH}/<synset>/<model>.ply and {_SPLITS}"
    )
    marker_patterns = (_PARTIAL, _GROUND_TRUTH, _SPLITS)

    def list_shapes(self) -> Iterable[str]:
        ground_truths, partials, splits = (
            self.find_path(_GROUND_TRUTH),
            self.find_path(_PARTIAL),
            self.find_path(_SPLITS),
        )
        with guard_read(splits), splits.open(encoding="utf-8-sig", newline="") as file:
            names = [
                f"{row['synsetId']}/{row['modelId']}"
                for row in csv.DictReader(file)
                if row["split"] == self.split and row["synsetId"] in _SYNSETS
            ]
        # The list covers all of ShapeNet, and the dataset only a part of it.
        return [
            name
            for name in names
            if (ground_truths / f"{name}.ply").exists() and (partials / f"{name}__0__.ply").exists()
        ]

    def read_ground_truth(self, name: str) -> np.ndarray:
        return resample_points(
            read_points(self.find_path(f"{_GROUND_TRUTH}/{name}.ply")), GROUND_TRUTH_POINT_COUNT
        )

    def _read_view(self, name: str, view: int) -> np.ndarray:
        x, y, z = read_points(self.find_path(f"{_PARTIAL}/{name}__{view}__.ply")).T
        return np.stack([z, y, -x], axis=1)

    def sample_parts(self, name: str, rng: np.random.Generator) -> Parts:
        return resample_points(
            self._read_view(name, int(rng.integers(_VIEW_COUNT))), SCAN_POINT_COUNT, rng
        ), None

    @cached_property
    def _test_views(self) -> dict[str, int]:
        generators = make_category_generators()
        return {
            name: generators[self.get_category(name)].randint(0, _VIEW_COUNT - 1)
            for name in self.shapes
        }

    def read_test_scan(self, name: str) -> np.ndarray:
        return resample_points(self._read_view(name, self._test_views[name]), SCAN_POINT_COUNT)


def make_category_generators() -> dict[str, random.Random]:
    """Return one seeded generator for each category, which the benchmark tests separately."""
    return defaultdict(lambda: random.Random(TEST_SEED))
