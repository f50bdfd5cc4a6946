"""HyperPocket's figures and scores on legless chairs: `python -m benchmarks.chairs NAME MESHES`.

MESHES is a directory of chair meshes with Y up. The seed selects the chairs and their cuts.
"""

import argparse
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

import pointfill
from benchmarks.pictures import IMAGE_DIRECTORY
from benchmarks.simulated_scenes import FLOOR, UP, OccludedObject
from pointfill.data.outer_surface import extract_outer_shape
from pointfill.drawing.colors import ADDED, GROUND_TRUTH, OBSERVED
from pointfill.drawing.image_grid import Cell, Panel, draw_image_grid, make_view_rotation
from pointfill.evaluation.scan_scores import score_completion
from pointfill.io import read_mesh
from pointfill.models.base import Model
from pointfill.scene import AgreeWithScan, StandOnFloor, Step
from pointfill.scene.sphere_mesh import sphere_meshes

CUT_FRACTIONS = (0.3, 0.45)
"""The range of the fraction of a chair's height that is removed from its bottom."""
SCAN_POINT_COUNT, PICTURED_CHAIR_COUNT = 4096, 5
CONTACT_POINT_COUNT = 10
"""A completion extends down to a height only if this many of its points do."""


@dataclass(frozen=True)
class Chair:
    """A mesh of unit size, and its surface and legless scan, both on the floor at y = 0."""

    name: str
    triangles: np.ndarray
    surface: np.ndarray
    scan: np.ndarray

    @classmethod
    def from_file(cls, path: Path, rng: np.random.Generator) -> "Chair":
        vertices, faces = read_mesh(path)
        shape = extract_outer_shape(vertices[faces], rng)
        surface = shape.surface.astype(float) - [0, shape.surface[:, 1].min(), 0]
        is_observed = surface[:, 1] > rng.uniform(*CUT_FRACTIONS) * surface[:, 1].max()
        return cls(path.name, shape.triangles, surface, surface[is_observed][:SCAN_POINT_COUNT])


def measure_floor_gap(completion: pointfill.Cloud) -> float:
    return float(np.sort(completion.points[:, 1])[CONTACT_POINT_COUNT])


def make_cell(completion: pointfill.Cloud) -> Cell:
    return Panel(
        completion.points, np.where(completion.attributes["observed"][:, None], OBSERVED, ADDED)
    )


def print_scores(chairs: list[Chair], model: Model) -> None:
    """Score ten variants of each chair, and its adaptation to the floor."""
    rows = []
    for chair in chairs:
        variants = pointfill.variants(chair.scan, 10, model, one_object=True)
        half_way = chair.scan[:, 1].min() / 2
        distances = [score_completion(chair.scan, v.points, chair.surface)["cd"] for v in variants]
        adapted = pointfill.adapt(
            chair.scan, AgreeWithScan(chair.scan) + StandOnFloor(FLOOR), model
        )
        rows.append(
            {
                "variants that reach half way down": np.mean(
                    [measure_floor_gap(variant) < half_way for variant in variants]
                ),
                "best cd of ten": min(distances),
                "mean cd": np.mean(distances),
                "adapted within 2% of the floor": abs(measure_floor_gap(adapted)) < 0.02,
                "adapted cd": score_completion(chair.scan, adapted.points, chair.surface)["cd"],
            }
        )
    for name in rows[0]:
        print(f"{name}: {np.mean([row[name] for row in rows]):.3f}")


def make_variants_figure(chairs: list[Chair], model: Model) -> tuple[list[str], list[list[Cell]]]:
    """Figure 1: several completions of one scan."""
    rows = [
        [
            Panel(chair.scan, OBSERVED),
            *map(make_cell, pointfill.variants(chair.scan, 5, model, one_object=True)),
            Panel(chair.surface),
        ]
        for chair in chairs
    ]
    return ["scan", *(f"variant {number}" for number in range(1, 6)), "truth"], rows


def make_adaptation_figure(chairs: list[Chair], model: Model) -> tuple[list[str], list[list[Cell]]]:
    """Figures 4 and 10: a depth view of a chair behind a screen, adapted to the floor."""
    rows: list[list[Cell]] = []
    for index, chair in enumerate(chairs):
        case = OccludedObject.render(chair.triangles, np.random.default_rng(index))
        steps: list[Step] = []
        constraints = AgreeWithScan(case.scan) + StandOnFloor(FLOOR)
        adapted = pointfill.adapt(case.scan, constraints, model, up=UP, watch=steps.append)
        grid = np.mgrid[-0.55:0.55:0.03, 0:1, -0.55:0.55:0.03].reshape(3, -1).T
        floor = Panel(grid, GROUND_TRUTH)
        vertices = case.triangles.reshape(-1, 3)
        panels = [
            Panel(case.scan.points, OBSERVED),
            *(make_cell(step.build()) for step in (steps[0], steps[len(steps) // 3])),
            make_cell(adapted),
            Panel(vertices, faces=np.arange(len(vertices)).reshape(-1, 3)),
        ]
        rows.append([[panel, floor] for panel in panels])
    return ["occluded scan", "best guess", "during the search", "adapted", "truth"], rows


def make_stitching_figure(chairs: list[Chair], model: Model) -> tuple[list[str], list[list[Cell]]]:
    """Figure 5: each row's scan with the legs of each column's chair."""
    rows: list[list[Cell]] = [[[], *(Panel(donor.surface) for donor in chairs)]]
    for chair in chairs:
        stitched = (pointfill.stitch(chair.scan, d.surface, model, align=True) for d in chairs)
        rows.append([Panel(chair.scan, OBSERVED), *map(make_cell, stitched)])
    return ["scan", *(f"donor {number}" for number in range(1, len(chairs) + 1))], rows


def make_sphere_figure(chairs: list[Chair], model: Model) -> tuple[list[str], list[list[Cell]]]:
    """The meshes that the target network gives directly, from a sphere's triangles."""
    rows: list[list[Cell]] = []
    for chair in chairs:
        meshes = sphere_meshes(chair.scan, 3, model, temperature=1.0)
        panels = [Panel(mesh.vertices, ADDED, mesh.faces) for mesh in meshes]
        rows.append([Panel(chair.scan, OBSERVED), *panels, Panel(chair.surface)])
    return ["scan", "variant 1", "variant 2", "variant 3", "truth"], rows


IMAGES = {
    "variants": make_variants_figure,
    "adaptation": make_adaptation_figure,
    "stitching": make_stitching_figure,
    "sphere": make_sphere_figure,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chairs", description=__doc__)
    parser.add_argument("name", choices=["scores", *IMAGES])
    parser.add_argument("meshes", type=Path)
    parser.add_argument("--model", default="hyperpocket-chair")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--out", type=Path, help="by default docs/images/chair-NAME.png")
    options = parser.parse_args()
    paths, rng = sorted(options.meshes.glob("*.ply")), np.random.default_rng(options.seed)
    if not paths:
        parser.error(f"meshes must be a directory of PLY files, got {options.meshes}")
    model = pointfill.load_model(options.model)
    chairs = (Chair.from_file(paths[index], rng) for index in rng.permutation(len(paths)))
    if options.name == "scores":
        print_scores(list(chairs), model)
        return
    pictured = list(islice(chairs, PICTURED_CHAIR_COUNT))
    titles, rows = IMAGES[options.name](pictured, model)
    path = options.out or IMAGE_DIRECTORY / f"chair-{options.name}.png"
    draw_image_grid(path, rows, titles, view=make_view_rotation(35, 15), size=140)
    print(f"{path}: {', '.join(chair.name for chair in pictured)}")


if __name__ == "__main__":
    main()
