"""The effect of adaptation on occluded furniture: `python -m benchmarks.adaptation DATA`."""

import argparse
from pathlib import Path

import numpy as np

import pointfill
from benchmarks.simulated_scenes import FLOOR, UP, OccludedObject
from pointfill import ops
from pointfill.data.outer_surface import extract_outer_shape
from pointfill.data.store import ShapeStore
from pointfill.drawing.colors import ADDED, OBSERVED
from pointfill.drawing.image_grid import Panel, draw_image_grid
from pointfill.metrics import chamfer_l1
from pointfill.models import DEFAULT_MODEL
from pointfill.scene import AgreeWithScan, PaperCost, StandOnFloor

METHODS = ("best guess", "paper's cost", "scan and floor", "whole scene")
VOXEL_SIZE = 0.005


def sample_floor_points(scan: np.ndarray) -> np.ndarray:
    """The paper's P_f: the floor under the scan's footprint."""
    return np.random.default_rng(0).uniform(scan.min(0), scan.max(0), (256, 3)) * [1, 0, 1]


def complete_with_each_method(case: OccludedObject, model: object) -> list[pointfill.Cloud]:
    scan = case.scan
    costs = (
        PaperCost(scan, sample_floor_points(scan.points)),
        AgreeWithScan(scan) + StandOnFloor(FLOOR),
    )
    return [
        pointfill.complete(scan, model),
        *(pointfill.adapt(scan, cost, model, up=UP) for cost in costs),
        pointfill.complete_scene(case.frame, model, labels="label").objects[0],
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.adaptation", description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared set with chairs and tables")
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--scenes", type=int, default=30)
    parser.add_argument("--picture", help="a PNG of the first eight")
    options = parser.parse_args()
    model, store = pointfill.load_model(options.model), ShapeStore(options.data, options.split)
    rng = np.random.default_rng(0)
    furniture = [n for n, e in enumerate(store.entries) if e.category in ("chair", "table")]
    gaps, distances, rows = [], [], []
    for n in rng.permutation(furniture)[: options.scenes]:
        case = OccludedObject.render(store[n].triangles, rng)
        low, high = case.triangles.min(axis=(0, 1)), case.triangles.max(axis=(0, 1))
        truth = (
            extract_outer_shape(case.triangles, rng).surface * (high - low).max() + (low + high) / 2
        )
        results = complete_with_each_method(case, model)
        downsampled = [r.points[ops.voxel_downsample(r.points, VOXEL_SIZE)] for r in results]
        gaps.append([abs(points[:, 1].min()) for points in downsampled])
        distances.append([chamfer_l1(points, truth) for points in downsampled])
        colors = [np.where(r.attributes["observed"][:, None], OBSERVED, ADDED) for r in results]
        rows.append([*map(Panel, (r.points for r in results), colors), Panel(truth)])
    print(f"{len(gaps)} scenes; lengths in percent of the object's longest side.\n")
    print("| method | median gap | within 2%, in % | mean Chamfer-L1 |\n|---|---|---|---|")
    table = 100 * np.stack(
        [np.median(gaps, 0), np.mean(np.less(gaps, 0.02), 0), np.mean(distances, 0)], axis=1
    )
    for method, row in zip(METHODS, table, strict=True):
        print(f"| {method} | " + " | ".join(f"{value:.2f}" for value in row) + " |")
    if options.picture:
        draw_image_grid(options.picture, rows[:8], [*METHODS, "truth"], size=200)


if __name__ == "__main__":
    main()
