"""MissingShapeNet, HyperPocket's dataset of shapes cut in half."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from pointfill.data.benchmarks.base import CUT_COUNT, Benchmark, Parts, resample_points
from pointfill.data.benchmarks.case import Case
from pointfill.data.benchmarks.files import read_names, read_points

GROUND_TRUTH_POINT_COUNT = 2048


class MissingShapeNet(Benchmark):
    name, title = "missingshapenet", "MissingShapeNet"
    layout = (
        "<split>.list, <synset>/<model>.ply, slices/{existing,missing}/<synset>/<0..3>~<model>.ply "
        "and test_gen/{right,left,gt}/<synset>/<model>.ply"
    )
    marker_patterns = ("slices/existing", "test_gen")
    up_axis, mirror_axis = 2, 1

    def list_shapes(self) -> Iterable[str]:
        if not (self.directory / ("test_gen" if self.split == "test" else "slices")).is_dir():
            return []
        return [
            name.removesuffix(".ply") for name in read_names(self.find_path(f"{self.split}.list"))
        ]

    def read_ground_truth(self, name: str) -> np.ndarray:
        path = get_test_path("gt", name) if self.split == "test" else f"{name}.ply"
        return read_points(self.find_path(path))

    def _read_half(self, is_observed: bool, name: str, cut_index: int = 0) -> np.ndarray:
        if self.split == "test":
            return read_points(
                self.find_path(get_test_path("right" if is_observed else "left", name))
            )
        return read_points(
            self.find_path(
                get_slice_path("existing" if is_observed else "missing", name, cut_index)
            )
        )

    def sample_parts(self, name: str, rng: np.random.Generator) -> Parts:
        cut_index = int(rng.integers(CUT_COUNT))
        return self._read_half(True, name, cut_index), self._read_half(False, name, cut_index)

    sample_plane_cut = sample_parts

    def read_test_scan(self, name: str) -> np.ndarray:
        return self._read_half(True, name)

    def list_cases(self) -> list[Case]:
        return [
            replace(
                case, missing=partial(self._read_half, False, case.shape), cut_axis=self.mirror_axis
            )
            for case in super().list_cases()
        ]


def get_slice_path(side: str, name: str, cut_index: int) -> str:
    synset, _, model = name.partition("/")
    return f"slices/{side}/{synset}/{cut_index}~{model}.ply"


def get_test_path(side: str, name: str) -> str:
    return f"test_gen/{side}/{name}.ply"


def to_ground_truth(surface: np.ndarray) -> np.ndarray:
    """Resample a centered surface to 2,048 points, and scale its box to a diagonal of 1."""
    return resample_points(surface, GROUND_TRUTH_POINT_COUNT) / np.linalg.norm(
        np.ptp(surface, axis=0)
    )
