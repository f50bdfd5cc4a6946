"""Training samples from a user's scans and their ground truth, in `evaluate`'s layouts."""

import logging
import zlib
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from pointfill import ops
from pointfill.data import ViewSettings
from pointfill.data.benchmarks import Case, split_categories
from pointfill.data.benchmarks.base import check_categories
from pointfill.data.benchmarks.case import SceneContext
from pointfill.data.mesh_files import SPLITS
from pointfill.data.outer_surface import (
    SURFACE_POINT_COUNT,
    Shape,
    build_surfels,
    compute_face_normals,
    extract_outer_shape,
)
from pointfill.errors import PointfillError
from pointfill.evaluation.directories import load_paired_cases
from pointfill.evaluation.scan_scores import is_misaligned
from pointfill.geometry.filtering import sample_distinct_points
from pointfill.geometry.local_frame import normalize_scan
from pointfill.geometry.neighborhoods import estimate_normals, estimate_point_spacing
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import compute_bounds
from pointfill.geometry.viewpoint import estimate_sensor_positions
from pointfill.io import MESH_SUFFIXES, read_mesh
from pointfill.structures import FrameKind, Sample, View

_VALIDATION_FRACTION, _MAX_VALIDATION_PAIRS = 0.1, 100
"""The size of the validation set where there is no `val` directory."""
_MAX_CACHED_PAIRS = 512
"""A cached pair takes about 2 MB."""
_MIN_POINTS = 64
_MIN_ROUND_ASPECT_RATIO = 0.85
"""Two sides with at least this ratio get one scale factor, so that round objects stay round."""
_MIN_VISIBLE_FRACTION, _VISIBILITY_TOLERANCE = 0.75, 0.08
"""A scan is a single view if this fraction is visible, within this fraction of its size."""


class PairSource:
    """One split of a directory of pairs, as a `SampleSource`. Of the `views`, `stretch` applies."""

    def __init__(self, data: Path, split: str, views: ViewSettings, frame: FrameKind) -> None:
        directory, requested = split_categories(data)
        cases = load_paired_cases(directory)
        check_categories(directory, requested, (case.category for case in cases))
        cases = _select_split(
            [case for case in cases if not requested or case.category in requested], split
        )
        self.cases = [case for case in cases if _is_usable(case)]
        if not self.cases:
            cause = "whose scan lies on its truth" if cases else "to spare for validation"
            raise PointfillError(f"{directory} has no pair {cause}")
        self.categories = sorted({case.category for case in self.cases})
        self.frame, self.stretch = frame, views.stretch if split == "train" else 0.0
        self._load_pair = lru_cache(_MAX_CACHED_PAIRS)(lambda shape: _Pair(self.cases[shape]))

    def __len__(self) -> int:
        return len(self.cases)

    def surface(self, shape: int) -> np.ndarray:
        pair = self._load_pair(shape)
        return (pair.surface + pair.center).astype(np.float32)

    def draw(self, rng: np.random.Generator, shape: int | None = None) -> Sample:
        shape = int(rng.integers(len(self))) if shape is None else shape
        pair = self._load_pair(shape)
        stretch = pair.sample_stretch(self.stretch, rng)
        inverse_stretch = np.linalg.inv(stretch)

        def apply_stretch(points: np.ndarray) -> np.ndarray:
            return (points - pair.center) @ stretch + pair.center

        scan_points, views, support = pair.context
        if support is not None:
            normal = support[:3] @ inverse_stretch
            offset = support[3] + (support[:3] - normal) @ pair.center
            support = np.append(normal, offset) / np.linalg.norm(normal)
        frame, scan = normalize_scan(
            apply_stretch(scan_points),
            None if pair.sensor is None else apply_stretch(pair.sensor),
            self.frame,
            views=[View(apply_stretch(view.points), apply_stretch(view.sensor)) for view in views],
            support=support,
        )
        ground_truth = frame.to_local(pair.surface @ stretch + pair.center)

        def measure(queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            normals = pair.normals @ inverse_stretch @ frame.axes.T
            inside = pair.contains((frame.to_world(queries) - pair.center) @ inverse_stretch)
            return compute_disc_vectors(queries, ground_truth, normals), inside

        category = self.categories.index(self.cases[shape].category)
        return Sample(scan, ground_truth, shape, category, measure=measure)


class _Pair:
    """A scan and its ground truth, which is stored relative to `center` for float32 precision."""

    def __init__(self, case: Case) -> None:
        assert case.truth and case.truth_file
        scan = case.scan()
        self._given_sensor = scan.sensor
        self.context = case.context() if case.context else SceneContext(scan.points, [], None)
        self.context = self.context._replace(
            points=sample_distinct_points(self.context.points, 65_536)
        )
        points = sample_distinct_points(case.truth(), SURFACE_POINT_COUNT)
        self.center, self._triangles = points.mean(axis=0), np.empty((0, 3, 3))
        self._points = points - self.center
        if case.truth_file.suffix.lower() in MESH_SUFFIXES:
            vertices, faces = read_mesh(case.truth_file)
            self._triangles = (vertices - self.center)[faces]

    @cached_property
    def _solid(self) -> tuple[Shape, np.ndarray, float]:
        """The ground truth as a `Shape`, with the center and the size that normalized it."""
        triangles = self._triangles if len(self._triangles) else build_surfels(self._points)
        triangles = triangles[np.linalg.norm(compute_face_normals(triangles), axis=1) > 0]
        low, high = compute_bounds(triangles)
        return (
            extract_outer_shape(triangles, np.random.default_rng(0)),
            (low + high) / 2,
            (high - low).max(),
        )

    @cached_property
    def surface(self) -> np.ndarray:
        """A mesh's outer surface, or a cloud's own points, since surfels overhang its edges."""
        if not len(self._triangles):
            return self._points
        shape, box_center, size = self._solid
        return shape.surface * size + box_center

    @cached_property
    def normals(self) -> np.ndarray:
        if not len(self._triangles):
            return estimate_normals(self._points, self._points, 12)
        return compute_face_normals(self._solid[0].triangles)[self._solid[0].face]

    def contains(self, points: np.ndarray) -> np.ndarray:
        shape, box_center, size = self._solid
        return shape.contains((points - box_center) / size)

    @cached_property
    def sensor(self) -> np.ndarray | None:
        """The file's sensor position, or an estimate from which the scanned surface is visible.

        A model treats a training scan without a sensor as merged from several views.
        """
        if self._given_sensor is not None:
            return self._given_sensor
        frame, scan = normalize_scan(self.context.points)
        ground_truth = frame.to_local(self.surface + self.center)
        scanned_surface, spacing = (
            ground_truth[ops.nearest(scan.points[:1024], ground_truth)[1]],
            estimate_point_spacing(ground_truth),
        )
        sensors = estimate_sensor_positions(scan.points)
        visible_fractions = [
            np.mean(
                RangeImage(ground_truth, s, spacing).compute_depth_behind(scanned_surface)
                < _VISIBILITY_TOLERANCE
            )
            for s in sensors
        ]
        return (
            frame.to_world(sensors[np.argmax(visible_fractions)])
            if max(visible_fractions) >= _MIN_VISIBLE_FRACTION
            else None
        )

    @cached_property
    def _box(self) -> tuple[np.ndarray, np.ndarray]:
        """The axes of the scan's frame, and the ground truth's extent along them."""
        axes = normalize_scan(self.context.points, support=self.context.support)[0].axes
        return axes, np.ptp(self.surface @ axes.T, axis=0)

    def sample_stretch(self, max_stretch: float, rng: np.random.Generator) -> np.ndarray:
        """Return a (3, 3) symmetric scaling along the object's axes, against overfitting."""
        axes, sides = self._box
        is_similar = np.minimum.outer(sides, sides) >= _MIN_ROUND_ASPECT_RATIO * np.maximum.outer(
            sides, sides
        )
        factors = ((1 + max_stretch) ** rng.uniform(-1, 1, 3))[is_similar.argmax(axis=1)]
        return axes.T * (factors / np.cbrt(factors.prod())) @ axes


def compute_disc_vectors(
    queries: np.ndarray, points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Return (Q, 3) vectors to the nearest point's tangent disc, which is one spacing wide."""
    nearest = ops.nearest(queries, points)[1]
    offsets, normal = points[nearest] - queries, normals[nearest]
    across = normal * (np.vecdot(offsets, normal) / (np.vecdot(normal, normal) + 1e-30))[:, None]
    along = np.linalg.norm(offsets - across, axis=1, keepdims=True)
    beyond = np.maximum(1 - estimate_point_spacing(points) / 2 / (along + 1e-12), 0)
    return (across + beyond * (offsets - across)).astype(np.float32)


def _select_split(cases: list[Case], split: str) -> list[Case]:
    """Split by `train`, `val` and `test` directories, or by name. A frame is never divided."""

    def get_directory_split(case: Case) -> str:
        directories = case.name.lower().split("/")[:-1]
        return next((SPLITS[name] for name in directories if name in SPLITS), "train")

    def get_group(case: Case) -> str:
        return case.name.rpartition("/")[0] if case.context else case.name

    training = [case for case in cases if get_directory_split(case) == "train"]
    if training and (held := [case for case in cases if get_directory_split(case) == "val"]):
        return training if split == "train" else held
    training = training or cases
    groups = sorted(set(map(get_group, training)), key=lambda g: (zlib.crc32(ascii(g).encode()), g))
    held_out = set(groups[: min(int(_VALIDATION_FRACTION * len(groups)), _MAX_VALIDATION_PAIRS)])
    return [case for case in training if (get_group(case) in held_out) == (split != "train")]


def _is_usable(case: Case) -> bool:
    assert case.truth
    scan, truth = case.scan().points, case.truth()
    if min(len(sample_distinct_points(c, _MIN_POINTS)) for c in (scan, truth)) < _MIN_POINTS:
        problem = f"it has under {_MIN_POINTS} distinct points"
    elif is_misaligned(scan, truth):
        problem = "its scan is far from its truth"
    else:
        return True
    logging.getLogger("pointfill").info("%r is left out: %s", case.name, problem)
    return False
