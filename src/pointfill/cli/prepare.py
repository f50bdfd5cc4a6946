from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from pointfill.cli._progress import show_progress
from pointfill.errors import PointfillError


def prepare(
    out: Annotated[Path, Option("-o", "--out", help="The dataset's directory.")],
    meshes: Annotated[
        list[Path] | None,
        Argument(
            help="Directories of meshes or complete clouds; optional with --generated or --generic."
        ),
    ] = None,
    generated: Annotated[
        int, Option(min=0, max=1_000_000, help="Procedural shapes to add for training.")
    ] = 0,
    recombined: Annotated[
        int, Option(min=0, max=1_000_000, help="Shapes to add, made of the training meshes' parts.")
    ] = 0,
    generic: Annotated[
        int, Option(min=0, max=1_000_000, help="Procedural shapes of no category to add.")
    ] = 0,
    warped: Annotated[
        int,
        Option(
            min=0, max=1_000_000, help="Deformed copies of the category figure's meshes to add."
        ),
    ] = 0,
    kind: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Limit --generated to these kinds.")
    ] = None,
    include: Annotated[
        list[str] | None,
        Option(
            metavar="SELECTOR",
            help="Use only these meshes: a glob pattern, a .txt file of relative paths, or "
            "COLUMN=VALUE of manifest.csv. May be repeated.",
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="SELECTOR", help="Omit these meshes; may be repeated.")
    ] = None,
    weight: Annotated[
        list[str] | None,
        Option(
            metavar="SELECTOR=W",
            help="Sample these meshes W times as often as the others of their category.",
        ),
    ] = None,
    missing_shapenet: Annotated[
        bool, Option("--missing-shapenet", help="Write halved shapes in MissingShapeNet's layout.")
    ] = False,
) -> None:
    """Turn directories of meshes or complete clouds into a training set."""
    from pointfill import data

    build = data.prepare_missing_shapenet if missing_shapenet else data.prepare
    with show_progress("preparing") as on_progress:
        report = build(
            meshes or None,
            out,
            generated,
            on_progress,
            recombined,
            generic=generic,
            warped=warped,
            kinds=kind or (),
            include=include or (),
            exclude=exclude or (),
            weights=dict(map(_parse_weight, weight or ())),
        )
    if report.resumed:
        echo(f"resumed: {report.resumed} shapes were already prepared")
    for reason in report.skipped:
        echo(f"skipped {reason}", err=True)
    splits = Counter(entry.split for entry in report.entries)
    echo(f"{out}: " + ", ".join(f"{splits[s]} {s}" for s in ("train", "val", "test")))


def _parse_weight(text: str) -> tuple[str, float]:
    selector, _, number = text.rpartition("=")
    with suppress(ValueError):
        if selector:
            return selector, float(number)
    raise PointfillError(f"--weight must be SELECTOR=NUMBER, got {text!r}")
