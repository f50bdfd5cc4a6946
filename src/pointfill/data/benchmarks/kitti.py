"""Cars from KITTI's LiDAR sweeps, as PCN's authors distribute them, without ground truth."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from pointfill.data.benchmarks.base import Benchmark
from pointfill.data.benchmarks.case import Case
from pointfill.data.benchmarks.files import read_names, read_points
from pointfill.errors import PointfillError
from pointfill.io.error_context import guard_read


class KittiCars(Benchmark):
    name, title = "kitti", "KITTI"
    layout = "cars/frame_<f>_car_<j>.pcd, bboxes/<the same>.txt and tracklets/tracklet_<t>.txt"
    marker_patterns = ("bboxes", "cars/frame_*")

    def list_shapes(self) -> Iterable[str]:
        if self.split != "test":
            raise self._make_no_ground_truth_error()
        self.find_path("bboxes")
        return sorted(path.stem for path in self.find_path("cars").glob("frame_*.pcd"))

    def _make_no_ground_truth_error(self) -> PointfillError:
        return PointfillError(
            f"{self.directory}: KITTI's cars have no ground truth, only test scans; "
            "train on PCN's cars, with --data PCN@car"
        )

    def get_category(self, name: str) -> str:
        return "car"

    def read_ground_truth(self, name: str) -> np.ndarray:
        raise self._make_no_ground_truth_error()

    def read_test_scan(self, name: str) -> np.ndarray:
        """Return the car in PCN's pose and size: its box has length 1 along X, and Y is up."""
        with guard_read(self.find_path(f"bboxes/{name}.txt")) as path:
            corners = np.loadtxt(path).reshape(8, 3)
            dx, dy, _ = corners[3] - corners[0]
            length = np.hypot(dx, dy)
            if not (np.isfinite(corners).all() and length > 0):
                raise PointfillError(
                    f"expected the finite corners of a box, got a length of {length}"
                )
        center = (corners.min(axis=0) + corners.max(axis=0)) / 2
        cos, sin = dx / length, dy / length
        axes = np.array([[cos, sin, 0], [0, 0, 1], [-sin, cos, 0]])
        points = read_points(self.directory / "cars" / f"{name}.pcd")
        return ((points - center) @ axes.T / length).astype(np.float32)

    def list_cases(self) -> list[Case]:
        """Return the cases in tracklet order, so that each follows its previous frame."""
        remaining = {case.name: replace(case, truth=None) for case in super().list_cases()}
        ordered: list[Case] = []
        for path in sorted(self.directory.glob("tracklets/tracklet_*.txt")):
            for before, name in pairwise(["", *read_names(path)]):
                if name in remaining:
                    previous = ordered[-1] if ordered and ordered[-1].name == before else None
                    ordered.append(replace(remaining.pop(name), shape=path.stem, previous=previous))
        return ordered + list(remaining.values())
