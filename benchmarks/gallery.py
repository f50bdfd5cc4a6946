"""Draw the README's and the model cards' pictures: `python -m benchmarks.gallery`.

Shapes are procedural, from seeds that `prepare` does not use. Real data is given by the options.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import pointfill
from benchmarks.pictures import IMAGE_DIRECTORY
from pointfill.data.generated import generate_shape
from pointfill.data.outer_surface import extract_outer_shape
from pointfill.data.scanner import simulate_depth_scan
from pointfill.drawing.colors import ADDED, GROUND_TRUTH, OBSERVED
from pointfill.drawing.image_grid import Cell, Panel, draw_image_grid, make_view_rotation
from pointfill.drawing.preview import build_preview_rows, draw_previews
from pointfill.drawing.scene import draw_scene
from pointfill.evaluation.scan_scores import score_completion
from pointfill.scene import Scene

SENSOR = np.array([1.3, 0.9, 1.7])
MODELS = ("pocketfield", "mspcn", "hyperpocket")
KINDS = ("chair", "table", "office-chair", "sofa", "bin", "airplane", "mug", "animal")


def make_comparison_row(
    kind: str, models: Sequence[str], occluded_fraction: float = 0.0
) -> list[Cell]:
    """A scan, each model's completion, and the truth."""
    rng = np.random.default_rng(1)
    shape = extract_outer_shape(generate_shape(kind, rng), rng)
    scan = simulate_depth_scan(
        shape.triangles,
        SENSOR,
        np.eye(3)[1],
        0.007,
        0.0015,
        rng,
        occluded_fraction=occluded_fraction,
    )
    observed = Panel(scan, OBSERVED)
    completions = [pointfill.complete(scan, model).points for model in models]
    return [
        observed,
        *([observed, Panel(points[len(scan) :], ADDED)] for points in completions),
        Panel(shape.surface),
    ]


def complete_frame(directory: Path) -> Scene:
    color = next(directory.glob("color.*"), None)
    frame = pointfill.from_depth(directory / "depth.png", directory / "camera.json", color=color)
    return pointfill.complete_scene(frame, masks=directory / "masks.png")


def draw_worst_objects(frames: Path, count: int = 6) -> None:
    """The objects of real frames with the highest Chamfer distance, upright and from the side."""
    scored = []
    for directory in sorted(path.parent for path in frames.glob("*/masks.png")):
        scene = complete_frame(directory)
        for label, completion, indices in zip(
            scene.labels, scene.objects, scene.indices, strict=True
        ):
            truth = np.load(directory / "truth" / f"{label}.npz")["surface"].astype(float)
            scan, added = np.split(completion.points, [len(indices)])
            up = scene.ground[:3]
            right = np.cross(up, truth[0]) / np.linalg.norm(np.cross(up, truth[0]))
            rotation = np.stack([np.cross(up, right), up, right], axis=1)
            observed, added_points, ground_truth = (
                (points - truth[0]) @ rotation for points in (scan, added, truth)
            )
            cells = [
                Panel(observed, OBSERVED),
                [Panel(observed, OBSERVED), Panel(added_points, ADDED)],
                Panel(ground_truth, GROUND_TRUTH),
            ]
            scored.append((score_completion(scan, completion.points, truth)["cd"], cells))
    worst = [cells for _, cells in sorted(scored, key=lambda pair: -pair[0])[:count]]
    rows = [left + right for left, right in zip(worst[::2], worst[1::2], strict=True)]
    draw_image_grid(
        IMAGE_DIRECTORY / "worst-frames.png", rows, 2 * ["scan", "completed", "truth"], size=170
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gallery", description=__doc__)
    parser.add_argument("--scan", type=Path, help="a real scan of one object")
    parser.add_argument("--frame", type=Path, help="a directory: depth.png, masks.png, camera.json")
    parser.add_argument("--frames", type=Path, help="such directories, each with truth/LABEL.npz")
    options = parser.parse_args()
    rear_view = make_view_rotation(145, 20)
    rows = [make_comparison_row(kind, MODELS) for kind in KINDS[::2]]
    draw_image_grid(
        IMAGE_DIRECTORY / "models.png", rows, ["scan", *MODELS, "truth"], view=rear_view, size=190
    )
    rows = [
        make_comparison_row(kind, MODELS[:1]) + make_comparison_row(kind, MODELS[:1], 0.45)[:2]
        for kind in KINDS
    ]
    titles = ["scan", "completed", "truth", "occluded scan", "completed"]
    draw_image_grid(IMAGE_DIRECTORY / "pocketfield.png", rows, titles, view=rear_view, size=170)
    if options.scan:
        scan = pointfill.read(options.scan)
        draw_previews(
            IMAGE_DIRECTORY / "before-after.png",
            [build_preview_rows(scan, [pointfill.complete(scan)])],
        )
    if options.frame:
        scene = complete_frame(options.frame)
        parts = scene.scan, scene.objects, scene.indices, scene.floor, scene.meshes
        draw_scene(IMAGE_DIRECTORY / "frame.png", *parts, size=400)
    if options.frames:
        draw_worst_objects(options.frames)


if __name__ == "__main__":
    main()
