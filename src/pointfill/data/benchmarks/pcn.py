"""PCN's dataset (Yuan et al., 2018), on which MSPCN is measured."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from pointfill.data.benchmarks.base import Benchmark, Parts
from pointfill.data.benchmarks.files import read_names, read_points
from pointfill.io.error_context import guard_read

_SUFFIXES, _VIEW_COUNT = (".pcd", ".ply"), 8


class Pcn(Benchmark):
    name, title = "pcn", "PCN"
    layout = (
        "<split>/complete/<synset>/<model>.pcd and <split>/partial/<synset>/<model>/00.pcd, "
        "listed by PCN.json or <split>.list"
    )
    marker_patterns = (
        "test/complete",
        "train/complete",
        "val/complete",
        "valid/complete",
        "PCN.json",
    )

    @cached_property
    def _split_directory(self) -> str:
        return (
            "valid" if self.split == "val" and (self.directory / "valid").is_dir() else self.split
        )

    def list_shapes(self) -> Iterable[str]:
        complete = self.directory / self._split_directory / "complete"
        if not complete.is_dir():
            return []
        if (index := self.directory / "PCN.json").exists():
            with guard_read(index):
                groups = json.loads(index.read_bytes())
                return [f"{g['taxonomy_id']}/{model}" for g in groups for model in g[self.split]]
        if (listed := self.directory / f"{self._split_directory}.list").exists():
            return read_names(listed)
        paths = sorted(path for path in complete.glob("*/[!.]*") if path.suffix in _SUFFIXES)
        return [f"{path.parent.name}/{path.stem}" for path in paths]

    def read_ground_truth(self, name: str) -> np.ndarray:
        stem = f"{self._split_directory}/complete/{name}"
        return read_points(self.find_path(*(stem + suffix for suffix in _SUFFIXES)))

    def _list_view_paths(self, name: str) -> list[Path]:
        stem = f"{self._split_directory}/partial/{name}"
        for suffix in _SUFFIXES:
            for form in "/{:02}", "_{}", "":
                paths = {
                    self.directory / (stem + form.format(n) + suffix) for n in range(_VIEW_COUNT)
                }
                if found := sorted(filter(Path.exists, paths)):
                    return found
        raise self.make_layout_error(f"lacks {stem}/00.pcd")

    def sample_parts(self, name: str, rng: np.random.Generator) -> Parts:
        views = self._list_view_paths(name)
        return read_points(views[rng.integers(len(views))]), None

    def read_test_scan(self, name: str) -> np.ndarray:
        return read_points(self._list_view_paths(name)[0])
