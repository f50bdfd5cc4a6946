"""ShapeNet-55 and ShapeNet-34 (Yu et al., 2021), whose inputs are cropped as they are read."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import PurePosixPath

import numpy as np

from pointfill import ops
from pointfill.data.benchmarks.base import Benchmark, Parts
from pointfill.data.benchmarks.case import Case
from pointfill.data.benchmarks.files import read_names, read_points
from pointfill.data.benchmarks.synsets import get_synset_category
from pointfill.data.scanner import sample_direction
from pointfill.errors import PointfillError

REMOVED_FRACTIONS = {"simple": 0.25, "moderate": 0.5, "hard": 0.75}
_CORNERS = np.array(list(product((1.0, -1.0), repeat=3)))
_SCAN_POINT_COUNT = 2048


class ShapeNet55(Benchmark):
    name, title = "shapenet55", "ShapeNet-55/34"
    layout = "train.txt and test.txt, and shapenet_pc/<synset>-<model>.npy here or one directory up"
    marker_patterns = ("shapenet_pc", "test.txt", "train.txt")

    def list_shapes(self) -> Iterable[str]:
        self.find_path("shapenet_pc", "../shapenet_pc")
        listed = self.directory / f"{self.split}.txt"
        lines = read_names(listed) if listed.exists() else []
        # Its lists name the same shapes, but with their directory, and its inputs are rendered.
        rendered = any(
            any(parent.glob("projected_partial*"))
            for parent in (self.directory, self.directory / "..")
        )
        if "projected" in self.directory.resolve().name.lower() or (
            rendered and "/" in "".join(lines)
        ):
            raise PointfillError(
                f"{self.directory} holds Projected-ShapeNet, which pointfill does not read; to use "
                "its scans, put them and their shapes in scan/ and truth/ directories"
            )
        return [PurePosixPath(line).name.removesuffix(".npy") for line in lines]

    def get_category(self, name: str) -> str:
        return get_synset_category(name.partition("-")[0])

    def read_ground_truth(self, name: str) -> np.ndarray:
        points = read_points(
            self.find_path(f"shapenet_pc/{name}.npy", f"../shapenet_pc/{name}.npy")
        )
        points = points - points.mean(axis=0)
        return points / (np.linalg.norm(points, axis=1).max() or 1)

    def _crop_nearest(
        self, name: str, center: np.ndarray, fraction: float
    ) -> tuple[np.ndarray, np.ndarray]:
        ground_truth = self.read_ground_truth(name)
        order = np.argsort(np.linalg.norm(ground_truth - center, axis=1), kind="stable")
        removed, kept = np.split(ground_truth[order], [int(fraction * len(ground_truth))])
        return kept[ops.farthest_points(kept, min(_SCAN_POINT_COUNT, len(kept)))], removed

    def sample_parts(self, name: str, rng: np.random.Generator) -> Parts:
        fraction = rng.uniform(REMOVED_FRACTIONS["simple"], REMOVED_FRACTIONS["hard"])
        return self._crop_nearest(name, sample_direction(rng), fraction)

    def _crop_corner(self, name: str, corner: int, difficulty: str) -> np.ndarray:
        return self._crop_nearest(name, _CORNERS[corner], REMOVED_FRACTIONS[difficulty])[0]

    def list_cases(self) -> list[Case]:
        cases = []
        for name, difficulty, corner in product(
            self.shapes, REMOVED_FRACTIONS, range(len(_CORNERS))
        ):
            scan = partial(self._crop_corner, name, corner, difficulty)
            case = self.make_case(f"{name}/{difficulty}{corner}", name, scan)
            cases.append(replace(case, difficulty=difficulty))
        return cases
