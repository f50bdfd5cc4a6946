"""Completion3D (Tchapmi et al., 2019). Only its server has the test split's ground truth."""

import io
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from pointfill.data.benchmarks.base import Benchmark, Parts
from pointfill.data.benchmarks.case import Case
from pointfill.data.benchmarks.files import read_names, read_points
from pointfill.errors import import_extra
from pointfill.io.atomic import atomic_path


class Completion3D(Benchmark):
    name, title = "completion3d", "Completion3D"
    layout = "<split>.list and <split>/{partial,gt}/<synset>/<model>.h5"
    marker_patterns = ("val/gt", "train/gt", "test/partial/all")
    scored_split = "val"

    def list_shapes(self) -> Iterable[str]:
        if not (self.directory / self.split).is_dir():
            return []
        return read_names(self.find_path(f"{self.split}.list"))

    def read_ground_truth(self, name: str) -> np.ndarray:
        return read_points(self.find_path(f"{self.split}/gt/{name}.h5"))

    def read_test_scan(self, name: str) -> np.ndarray:
        return read_points(self.find_path(f"{self.split}/partial/{name}.h5"))

    def sample_parts(self, name: str, rng: np.random.Generator) -> Parts:
        return self.read_test_scan(name), None

    def list_cases(self) -> list[Case]:
        cases = super().list_cases()
        return [replace(case, truth=None) for case in cases] if self.split == "test" else cases


def write_submission(path: Path, completions: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write the zip that the benchmark's server takes, from each case's name and completion."""
    h5py = import_extra("h5py", "hdf5")
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, points in completions:
            content = io.BytesIO()
            with h5py.File(content, "w") as file:
                file["data"] = points.astype(np.float32)
            archive.writestr(f"all/{PurePosixPath(name).name}.h5", content.getvalue())
