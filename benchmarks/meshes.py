"""Volumes of solids from clean views of known shapes: `python -m benchmarks.meshes DIRECTORY`.

The directory holds PLY meshes with Y up. Each watertight one is scanned from two, three and six
sides, all 25 degrees above it, so that its underside is hidden. Lengths are fractions of its
longest side.
"""

import argparse
from pathlib import Path

import numpy as np

import pointfill
from benchmarks.solid_shapes import (
    compute_mesh_distances,
    is_bulky,
    is_watertight_as_stl,
    load_watertight_shapes,
    render_views,
)
from pointfill.inference.pipeline import CompletionOptions, run_pipeline
from pointfill.meshing import mesh_of
from pointfill.models import DEFAULT_MODEL

VIEW_COUNTS = 2, 3, 6


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.meshes", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--bulky", type=int, default=20, help="the number of bulky shapes")
    parser.add_argument("--others", type=int, default=8, help="the number of other shapes")
    options = parser.parse_args()
    model, rng = pointfill.load_model(options.model), np.random.default_rng(0)
    shapes = list(load_watertight_shapes(options.directory))
    bulky, others = (
        rng.permutation([name for name, shape in shapes if is_bulky(shape) == kind])[:count]
        for kind, count in ((True, options.bulky), (False, options.others))
    )
    rows = []
    for name, shape in shapes:
        for count in VIEW_COUNTS if name in bulky or name in others else ():
            (result,) = run_pipeline(render_views(shape, count, rng), model, CompletionOptions())
            (completion,) = result.completions
            solid, points = mesh_of(completion), completion.object_scan.cloud.points
            recall = np.mean(
                compute_mesh_distances(solid, points[:: len(points) // 2000 + 1]) < 0.005
            )
            watertight = is_watertight_as_stl(solid), is_watertight_as_stl(mesh_of(completion, 500))
            error = solid.volume / shape.volume - 1
            rows.append((count, name in bulky, abs(error), recall, *watertight))
            print(f"{name}, {count} sides: volume {error:+.1%}, recall {recall:.1%}", flush=True)
    counts, bulky_flags, errors, recalls, default_flags, reduced_flags = np.array(rows).T
    for count in VIEW_COUNTS:
        selected = errors[(counts == count) & (bulky_flags > 0)]
        print(
            f"{count} sides: {np.sum(selected < 0.1)} of {len(selected)} bulky shapes within 10% of"
            f" their volume; median error {np.median(selected):.1%}"
        )
    print(f"scanned points within 0.5%: mean {recalls.mean():.2%}, minimum {recalls.min():.1%}")
    print(
        f"watertight and outward, of {len(rows)}: {default_flags.sum():.0f}, and"
        f" {reduced_flags.sum():.0f} at 500 faces"
    )


if __name__ == "__main__":
    main()
