"""MVP (Pan et al., 2021): 26 views of each shape, in one HDF5 file for each split."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from pointfill.data.benchmarks.base import Benchmark, Parts
from pointfill.data.benchmarks.case import Case
from pointfill.data.benchmarks.files import open_hdf5, read_hdf5_points
from pointfill.data.benchmarks.synsets import SYNSETS
from pointfill.errors import PointfillError

_VIEW_COUNT = 26
_MORE_LABELS = ("bed", "bench", "bookshelf", "bus", "guitar", "motorbike", "pistol", "skateboard")
_LABELS = dict(enumerate([*SYNSETS.values(), *_MORE_LABELS]))


class Mvp(Benchmark):
    name, title = "mvp", "MVP"
    layout = "MVP_Train_CP.h5 and MVP_Test_CP.h5, with incomplete_pcds, complete_pcds and labels"
    marker_patterns = ("MVP_Test_CP.h5", "MVP_Train_CP.h5")

    @property
    def _path(self) -> Path:
        return self.directory / f"MVP_{self.split.title()}_CP.h5"

    def list_shapes(self) -> Iterable[str]:
        if not self._path.exists():
            return []
        with open_hdf5(self._path) as file:
            labels = file["labels"][:].astype(int).ravel().tolist()
            if (
                not len(labels)
                == len(file["incomplete_pcds"])
                == _VIEW_COUNT * len(file["complete_pcds"])
            ):
                raise PointfillError(
                    f"expected {_VIEW_COUNT} partial clouds and labels for each shape, "
                    f"got {len(labels)} labels for {len(file['complete_pcds'])} shapes"
                )
        return [f"{_LABELS.get(label, label)}/{n}" for n, label in enumerate(labels[::_VIEW_COUNT])]

    def read_ground_truth(self, name: str) -> np.ndarray:
        return read_hdf5_points(self._path, "complete_pcds", _get_row(name))

    def _read_view(self, name: str, view: int) -> np.ndarray:
        return read_hdf5_points(self._path, "incomplete_pcds", _VIEW_COUNT * _get_row(name) + view)

    def sample_parts(self, name: str, rng: np.random.Generator) -> Parts:
        return self._read_view(name, int(rng.integers(_VIEW_COUNT))), None

    def list_cases(self) -> list[Case]:
        return [
            self.make_case(f"{name}/{view:02}", name, partial(self._read_view, name, view))
            for name in self.shapes
            for view in range(_VIEW_COUNT)
        ]


def _get_row(name: str) -> int:
    return int(name.partition("/")[2])
