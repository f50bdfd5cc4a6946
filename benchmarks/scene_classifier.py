"""How well `complete` tells scenes from objects: `python -m benchmarks.scene_classifier DATA`.

With `--fit --split train` it prints new weights for `segmentation/classifier.py`.
"""

import argparse
import time
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import trimesh

from benchmarks.simulated_scenes import (
    UP,
    make_box,
    place_on_floor,
    render_cluttered_table,
    render_frame,
)
from pointfill import Cloud
from pointfill.data import ViewSettings
from pointfill.data.scanner import scan_mesh, simulate_depth_scan
from pointfill.data.store import ShapeStore
from pointfill.segmentation import SegmentationOptions, segment_scene
from pointfill.segmentation.classifier import (
    SceneFeatures,
    compute_log_features,
    extract_scene_features,
)

COMPLETE_FRACTION = 0.1
FALSE_POSITIVE_RATES = {
    "objects": 0.001,
    "undersides": 0.005,
    "pedestals": 0.1,
    "split_objects": 0.015,
}
"""The fractions of single objects that each model may call scenes. A miss costs less."""
POSITIONS = np.array([(0, 0), (1, 0), (-1, 0), (0, -1), (1, -1), (-1, -1), (0, 1), (-1, 1)])
WALLS = [make_box((0, 1.3, -1.7), (8, 2.6, 0.1)), make_box((-1.7, 1.3, 0), (0.1, 2.6, 8))]


def sample_shape_index(store: ShapeStore, rng: np.random.Generator) -> int:
    """Every category is as likely as any other."""
    categories = _group_by_category(store)
    return int(rng.choice(categories[rng.choice(len(categories))]))


@cache
def _group_by_category(store: ShapeStore) -> list[np.ndarray]:
    names = np.array([entry.category for entry in store.entries])
    return [np.flatnonzero(names == name) for name in np.unique(names)]


def generate_objects(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Views of one object from any side, and sometimes its complete surface."""
    while True:
        shape = store[sample_shape_index(store, rng)]
        if rng.random() < COMPLETE_FRACTION:
            yield shape.surface.astype(np.float64)
        else:
            yield scan_mesh(shape.triangles, ViewSettings(), rng)[0]


def generate_split_objects(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Views of one object whose middle 20 to 50% a pillar occludes."""
    while True:
        points = _scan_from_front(store[sample_shape_index(store, rng)].triangles, rng)
        across = (points[:, 0] - points[:, 0].min()) / np.ptp(points[:, 0])
        yield points[np.abs(across - rng.uniform(0.4, 0.6)) > rng.uniform(0.1, 0.25)]


def generate_chair_pairs(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Two chairs 0.9 m tall, with 1.5 m between their middles and no floor."""
    chairs = [n for n, entry in enumerate(store.entries) if entry.category == "chair"]
    while True:
        both = [
            place_on_floor(0.9 * store[rng.choice(chairs)].triangles, rng.uniform(0, 7), x)
            for x in (-0.75, 0.75)
        ]
        yield _scan_from_front(np.concatenate(both), rng)


def generate_groups(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Two or three objects of any kind in a row, well apart, with no floor."""
    while True:
        positions = np.cumsum(rng.uniform(0.9, 1.5, rng.integers(2, 4)))
        shapes = (
            store[sample_shape_index(store, rng)].triangles * rng.uniform(0.4, 0.7)
            for _ in positions
        )
        row = zip(shapes, positions - positions.mean(), strict=True)
        yield _scan_from_front(
            np.concatenate([place_on_floor(s, rng.uniform(0, 7), x) for s, x in row]), rng
        )


def generate_tables(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Rough depth frames of cluttered tables, of which the farthest third or less is lost."""
    while True:
        count, pitch, focal_ratio = rng.integers(2, 9), rng.uniform(12, 80), rng.uniform(0.85, 2.4)
        frame = render_cluttered_table(
            rng, count, pitch, 1, width=200, focal_ratio=focal_ratio
        ).finite()
        ranges = np.linalg.norm(frame.points - frame.sensor, axis=1)
        yield frame.points[ranges <= np.quantile(ranges, rng.uniform(0.67, 1))]


def generate_undersides(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """One table, whole or from below: the object that looks most like a furnished floor."""
    chosen = [n for n, entry in enumerate(store.entries) if entry.category == "table"]
    while True:
        shape = store[rng.choice(chosen)]
        stretch, sensor = rng.uniform(0.5, 1, 3), rng.uniform((-2, -3, -2), (2, -1.3, 2))
        view = simulate_depth_scan(shape.triangles * stretch, sensor, UP, 0.01, 0.002, rng)
        yield view if rng.random() < 0.6 else shape.surface * stretch


def generate_pedestals(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """A slab on one thick column, from below. Only its symmetry tells it from a scene."""
    while True:
        radius, height, sides = rng.uniform(0.05, 0.2), rng.uniform(0.15, 0.6), rng.choice([4, 24])
        column = trimesh.creation.cylinder(radius, height, sides).triangles[..., [1, 2, 0]]
        top = make_box((0, height / 2, 0), (1, rng.uniform(0.005, 0.05), rng.uniform(0.6, 1)))
        sensor = rng.uniform((-2, -3, -2), (2, -1.3, 2))
        yield simulate_depth_scan(np.concatenate([top, column]), sensor, UP, 0.01, 0.001, rng)


def _scan_from_front(triangles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return simulate_depth_scan(
        triangles, np.array([rng.uniform(-2, 2), 1.3, 3]), UP, 0.012, 0.002, rng
    )


def generate_frames(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Single depth frames of furnished floors."""
    while True:
        yield _render_room(
            *_arrange_room(store, rng), rng.uniform(0, 0.9), rng.uniform(2.2, 4.2), rng
        )


def generate_rooms(store: ShapeStore, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Furnished floors that are merged from three frames, and cropped to a square."""
    while True:
        room = _arrange_room(store, rng)
        points = np.concatenate([_render_room(*room, yaw, 5.0, rng) for yaw in (0, 0.8, 1.55)])
        yield points[np.abs(points[:, ::2]).max(axis=1) < 1.7]


def _arrange_room(
    store: ShapeStore, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """One to six objects, and up to two walls."""
    objects = []
    for position in POSITIONS[
        np.r_[0, 1 + rng.permutation(len(POSITIONS) - 1)][: rng.integers(1, 7)]
    ]:
        shape = store[sample_shape_index(store, rng)].triangles * rng.uniform(0.45, 1.1)
        objects.append(
            place_on_floor(shape, rng.uniform(0, 7), *position + rng.uniform(-0.2, 0.2, 2))
        )
    return objects, WALLS[: rng.integers(3)]


def _render_room(
    objects: list[np.ndarray],
    walls: list[np.ndarray],
    yaw: float,
    distance: float,
    rng: np.random.Generator,
) -> np.ndarray:
    pitch = np.radians(rng.uniform(18, 55))
    sensor = distance * np.cos(pitch) * np.array([np.sin(yaw), np.tan(pitch), np.cos(yaw)])
    floor, noise = rng.uniform(3.4, 7), rng.uniform(0.001, 0.008)
    frame = render_frame(objects, sensor, fixtures=walls, floor=floor, width=200, noise=noise)
    return frame.finite().points


COUNTS = {
    generate_frames: 200,
    generate_rooms: 100,
    generate_chair_pairs: 100,
    generate_split_objects: 200,
    generate_objects: 2000,
    generate_groups: 100,
    generate_tables: 100,
    generate_undersides: 200,
    generate_pedestals: 50,
}


def fit_models(features: dict[str, list[SceneFeatures]]) -> None:
    """Print each model's weights, and the threshold that gives `FALSE_POSITIVE_RATES`."""
    for field, scenes in (
        ("planes", ("frames", "rooms", "tables")),
        ("pairs", ("chair_pairs", "groups")),
    ):
        sets = {name: [getattr(scan, field) for scan in scans] for name, scans in features.items()}
        names = *scenes, *FALSE_POSITIVE_RATES
        cases = [(found, name in scenes) for name in names for found in sets[name] if found]
        weights = _fit_logistic_regression(cases).round(1)
        threshold = max(
            np.quantile([_compute_max_score(found, weights) for found in sets[name]], 1 - rate)
            for name, rate in FALSE_POSITIVE_RATES.items()
        )
        print(f"{type(cases[0][0][0])(*weights.tolist())}, {threshold:.1f}")


def _compute_max_score(found: list, weights: np.ndarray) -> float:
    return max((compute_log_features(each) @ weights for each in found), default=-999)


def _fit_logistic_regression(cases: list[tuple[list, bool]]) -> np.ndarray:
    """Logistic regression, which scores each scan by its best plane under the previous fit."""
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros(len(cases[0][0][0]))
    for _ in range(4):
        best = [max(map(compute_log_features, found), key=weights.dot) for found, _ in cases]
        model = LogisticRegression(C=3, max_iter=1000).fit(best, [scene for _, scene in cases])
        weights = model.coef_[0]
    return weights


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scene_classifier", description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared set")
    parser.add_argument("--split", default="test")
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    store, rng = ShapeStore(options.data, options.split), np.random.default_rng(0)
    sources = {
        generate.__name__.removeprefix("generate_"): (map(Cloud, generate(store, rng)), count)
        for generate, count in COUNTS.items()
    }
    if options.fit:
        fit_models(
            {
                name: list(map(extract_scene_features, islice(clouds, 2 * count)))
                for name, (clouds, count) in sources.items()
            }
        )
        return
    print("| clouds | classified as a scene | mean time |\n|---|---|---|")
    for name, (clouds, count) in sources.items():
        scenes, seconds = 0, 0.0
        for cloud in islice(clouds, count):
            start = time.process_time()
            layout = segment_scene([cloud], SegmentationOptions(allow_single_object=True))
            seconds += time.process_time() - start
            scenes += not layout.is_single_object
        print(f"| {count} {name} | {scenes} | {1000 * seconds / count:.1f} ms |")


if __name__ == "__main__":
    main()
