from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

from typer import Argument, Exit, Option

from pointfill.cli import _options as shared
from pointfill.models import DEFAULT_MODEL


def complete(
    scans: Annotated[
        list[Path], Argument(help="Scans of one object each, or directories of them.")
    ],
    out: Annotated[str, Option("--out", "-o", help="A file, or a directory for several scans.")],
    model: shared.ModelName = DEFAULT_MODEL,
    variants: Annotated[
        int | None, Option(metavar="K", help="Write K different completions, not the best guess.")
    ] = None,
    temperature: Annotated[
        float | None,
        Option(metavar="T", help="How far variants deviate from the best guess.  [default: 1]"),
    ] = None,
    points: shared.Points = None,
    seed: shared.Seed = 0,
    sensor: shared.Sensor = None,
    raw: Annotated[
        bool, Option("--raw", help="Write the network's output without the scan.")
    ] = False,
    merge: shared.Merge = False,
    align: Annotated[
        bool, Option("--align", help="With --merge, refine the views' rough poses by ICP.")
    ] = False,
    mesh: shared.AsMesh = False,
    faces: shared.Faces = None,
    flat_base: shared.FlatBase = False,
    print_height: shared.PrintHeight = None,
    up: shared.Up = None,
    sphere_mesh: Annotated[
        bool, Option("--sphere-mesh", help="Write a hypernetwork's own mesh: a deformed sphere.")
    ] = False,
    one_object: shared.OneObject = False,
    preview: Annotated[
        Path | None, Option(metavar="PNG", help="Draw the first 12 scans before and after.")
    ] = None,
    output_format: Annotated[
        str | None,
        Option("--format", metavar="F", help="The results' suffix.  [default: the scan's]"),
    ] = None,
    device: shared.Device = "cpu",
    batch: Annotated[
        int | None,
        Option(metavar="N", help="Scans that the network takes at once.  [default: 1; on a GPU 8]"),
    ] = None,
    intrinsics: shared.Intrinsics = None,
    depth_scale: shared.DepthScale = None,
    mask: shared.Mask = None,
    color: shared.Color = None,
    max_depth: shared.MaxDepth = None,
    unit: shared.Unit = None,
) -> None:
    """Complete partial scans, each in its own pose and unit."""
    options = SimpleNamespace(**locals())
    from pointfill.cli._complete_command import CompleteCommand

    if not CompleteCommand(options).run():
        raise Exit(1)
