"""Fixed test cases from a prepared set."""

import zlib
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np

from pointfill.cloud import Cloud
from pointfill.data import ViewSettings
from pointfill.data.benchmarks import Case, missing_shapenet
from pointfill.data.benchmarks.base import split_in_half
from pointfill.data.benchmarks.case import SceneContext
from pointfill.data.prepared import PreparedSource
from pointfill.data.settings import SMALL_CATEGORY
from pointfill.ops.runtime import MAX_WORKERS

PLAIN_VIEWS = ViewSettings(occluded=0, lidar=0, merged=0, rough=0, stretch=0, mirror=0)
"""One noisy depth view of the unmodified shape."""
SCENE_VIEWS = replace(
    PLAIN_VIEWS,
    scenes=1.0,
    piles=0.12,
    totes=0.1,
    shelves=0.04,
    flying_pixels=0.25,
    small_categories=(SMALL_CATEGORY, "household", "figure"),
)
"""The shape in clutter, with a real depth camera's errors."""


def derive_seed(name: str, seed: int) -> int:
    """A case's own seed, so that no choice or order of cases changes what it gets."""
    return zlib.crc32(f"{seed}/{name}".encode(errors="backslashreplace"))


def simulate_cases(
    directory: Path, split: str, views: ViewSettings | None, truth_points: int | None, seed: int
) -> list[Case]:
    """A seeded view of each shape, or without `views` its right half, as in MissingShapeNet."""
    source = PreparedSource(directory, split, views or PLAIN_VIEWS, "dataset")

    def make_view_case(shape: int, name: str, category: str) -> Case:
        def simulate_scan() -> Cloud:
            # Without the sensor's position, which most files lack too.
            rng = np.random.default_rng(derive_seed(name, seed))
            return Cloud(source.draw(rng, shape).scan.points)

        return Case(
            name, category, name, simulate_scan, lambda: source.surface(shape)[:truth_points]
        )

    @lru_cache(2 * MAX_WORKERS)
    def simulate_scene(shape: int, name: str) -> tuple[Cloud, np.ndarray, SceneContext]:
        rng = np.random.default_rng(derive_seed(name, seed))
        if (scene := source.simulate_scene(rng, shape)) is None:  # A wire, or always occluded.
            sample = source.copy_with_scenes(0).draw(rng, shape)
            points = sample.scan.points
            return Cloud(points), sample.whole, SceneContext(points, [], None)
        capture = scene.capture
        sensor = capture.views[0].sensor if len(capture.views) == 1 else None
        context = SceneContext(capture.points, capture.views, capture.support)
        return Cloud(capture.points, sensor=sensor), scene.surface, context

    def make_scene_case(shape: int, name: str, category: str) -> Case:
        return Case(
            name,
            category,
            name,
            scan=lambda: simulate_scene(shape, name)[0],
            truth=lambda: simulate_scene(shape, name)[1],
            context=lambda: simulate_scene(shape, name)[2],
        )

    def make_half_case(shape: int, name: str, category: str) -> Case:
        def load_truth() -> np.ndarray:
            return missing_shapenet.to_ground_truth(source.surface(shape))

        def load_half(side: int) -> np.ndarray:
            return split_in_half(load_truth(), np.eye(3)[0])[side]

        return Case(
            name, category, name, lambda: Cloud(load_half(0)), load_truth, lambda: load_half(1)
        )

    make_case = make_half_case if not views else make_scene_case if views.scenes else make_view_case
    entries = source.store.entries
    stems = [str(PurePosixPath(entry.name).with_suffix("")) for entry in entries]
    stem_counts = Counter(stems)
    return [
        make_case(index, stem if stem_counts[stem] == 1 else entry.name, entry.category)
        for index, (entry, stem) in enumerate(zip(entries, stems, strict=True))
    ]
