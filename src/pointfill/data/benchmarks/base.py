"""The base class of the benchmark readers."""

import zlib
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy.spatial.transform import Rotation

from pointfill.cloud import Cloud
from pointfill.data.benchmarks.case import Case
from pointfill.data.benchmarks.synsets import get_synset_category
from pointfill.data.settings import ViewSettings
from pointfill.errors import PointfillError
from pointfill.geometry.filtering import MIN_POINTS, sample_distinct_points
from pointfill.geometry.local_frame import normalize_scan
from pointfill.structures import FrameKind, Sample, take_rows

type Parts = tuple[np.ndarray, np.ndarray | None]
"""A partial cloud, and its missing part if that is known exactly."""

CUT_COUNT = 4
"""HyperPocket's release halves each training shape by this many fixed planes."""
_JITTER_SIGMA = 1e-4


class Benchmark:
    """One split of a public dataset: a `SampleSource` for training, and `list_cases` for testing.

    The partial clouds are the dataset's own, so of the `ViewSettings` only `complete`,
    `plane_cuts`, `mirror` and `yaw` apply.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    layout: ClassVar[str]
    marker_patterns: ClassVar[tuple[str, ...]]
    """Glob patterns, any of which identifies a directory as this dataset."""
    scored_split: ClassVar[str] = "test"
    up_axis: ClassVar[int] = 1
    mirror_axis: ClassVar[int] = 0
    """The axis that mirroring negates."""

    def __init__(
        self,
        directory: Path,
        split: str,
        views: ViewSettings | None = None,
        frame: FrameKind = "dataset",
        categories: Collection[str] = (),
    ) -> None:
        self.directory, self.split = directory, split
        self.views, self.frame = views or ViewSettings(mirror=0), frame
        if not self.is_in_directory(directory):
            raise self.make_layout_error(f"is not {self.title}")
        self.shapes = list(dict.fromkeys(self.list_shapes()))
        if not self.shapes:
            raise self.make_layout_error(f"has no {split} split")
        if categories:
            check_categories(directory, categories, map(self.get_category, self.shapes))
            self.shapes = [name for name in self.shapes if self.get_category(name) in categories]
        self.categories = sorted(set(map(self.get_category, self.shapes)))

    @classmethod
    def is_in_directory(cls, directory: Path) -> bool:
        return any(any(directory.glob(pattern)) for pattern in cls.marker_patterns)

    def make_layout_error(self, problem: str) -> PointfillError:
        return PointfillError(f"{self.directory} {problem}; {self.title}'s layout is {self.layout}")

    def find_path(self, *candidates: str) -> Path:
        """Return the first of the relative paths `candidates` that exists."""
        for candidate in candidates:
            if (self.directory / candidate).exists():
                return self.directory / candidate
        raise self.make_layout_error(f"lacks {candidates[0]}")

    def list_shapes(self) -> Iterable[str]:
        """Return the names of the split's shapes, which are empty if there is no such split."""
        raise NotImplementedError

    def get_category(self, name: str) -> str:
        return get_synset_category(name)

    def read_ground_truth(self, name: str) -> np.ndarray:
        """Return the (M, 3) float32 complete shape that the benchmark scores against."""
        raise NotImplementedError

    def sample_parts(self, name: str, rng: np.random.Generator) -> Parts:
        """Return a random one of the shape's training inputs."""
        raise NotImplementedError

    def sample_plane_cut(self, name: str, rng: np.random.Generator) -> Parts:
        """Return the shape's halves on the two sides of a random one of its fixed planes."""
        plane = np.random.default_rng([zlib.crc32(name.encode()), int(rng.integers(CUT_COUNT))])
        return split_in_half(self.read_ground_truth(name), plane.normal(size=3))

    def read_test_scan(self, name: str) -> np.ndarray:
        """Return the input of a shape that has a single test case."""
        raise NotImplementedError

    def list_cases(self) -> list[Case]:
        """Return the benchmark's fixed test cases."""
        return [
            self.make_case(name, name, partial(self.read_test_scan, name)) for name in self.shapes
        ]

    def make_case(self, name: str, shape: str, scan: "partial[np.ndarray]") -> Case:
        truth = partial(self.read_ground_truth, shape)
        return Case(name, self.get_category(shape), shape, lambda: Cloud(scan()), truth)

    def __len__(self) -> int:
        return len(self.shapes)

    def surface(self, shape: int) -> np.ndarray:
        ground_truth = self.read_ground_truth(self.shapes[shape])
        return resample_points(ground_truth, len(ground_truth))

    def draw(self, rng: np.random.Generator, shape: int | None = None) -> Sample:
        shape = int(rng.integers(len(self))) if shape is None else shape
        name, ground_truth = self.shapes[shape], self.surface(shape)
        kind, views = rng.random(), self.views
        sample_parts = (
            self.sample_plane_cut if kind < views.complete + views.plane_cuts else self.sample_parts
        )
        observed, missing = (
            (ground_truth, None) if kind < views.complete else sample_parts(name, rng)
        )
        pose = np.eye(3)
        pose[self.mirror_axis] *= -1 if rng.random() < views.mirror else 1
        if views.yaw:
            pose = (
                pose
                @ Rotation.from_euler("xyz"[self.up_axis], rng.uniform(0, 2 * np.pi)).as_matrix()
            )
        frame, scan = normalize_scan(
            pad_to_min_points(rng.permutation(observed) @ pose), None, self.frame
        )
        return Sample(
            scan,
            frame.to_local(ground_truth @ pose),
            shape,
            self.categories.index(self.get_category(name)),
            None if missing is None else frame.to_local(missing @ pose),
        )


def split_in_half(ground_truth: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the half of the points that is farther along `direction`, and the other half."""
    higher = np.zeros(len(ground_truth), bool)
    higher[np.argsort(ground_truth @ direction, kind="stable")[len(ground_truth) // 2 :]] = True
    return ground_truth[higher], ground_truth[~higher]


def check_categories(directory: Path, requested: Iterable[str], present: Iterable[str]) -> None:
    known = set(present)
    for category in requested:
        if category not in known:
            raise PointfillError(
                f"{directory} has no category {category!r}; it has {', '.join(sorted(known))}"
            )


def resample_points(
    points: np.ndarray, count: int, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Return `count` random points, with repeats only if necessary. Seeded without `rng`."""
    return points[take_rows((rng or np.random.default_rng(0)).permutation(len(points)), count)]


def pad_to_min_points(points: np.ndarray) -> np.ndarray:
    """Add jittered copies to a scan of under `MIN_POINTS` distinct points, such as a KITTI car."""
    distinct = sample_distinct_points(points, MIN_POINTS)
    if len(distinct) == MIN_POINTS:
        return points
    jitter = np.random.default_rng(0).normal(0, _JITTER_SIGMA, (MIN_POINTS, 3))
    return np.concatenate([points, take_rows(distinct, MIN_POINTS) + jitter])
