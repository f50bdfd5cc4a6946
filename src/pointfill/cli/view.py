from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointfill.cli import _options as shared
from pointfill.models import DEFAULT_MODEL


def view(
    paths: Annotated[
        list[Path],
        Argument(metavar="FILES...", help="Scans, scenes, depth images or saved completions."),
    ],
    model: shared.ModelName = DEFAULT_MODEL,
    host: Annotated[
        str, Option(help="The address to bind. Only the printed URL, with its key, is served.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="If it is in use, the next free one.")] = 8080,
    device: shared.Device = "cpu",
    intrinsics: shared.Intrinsics = None,
    depth_scale: shared.DepthScale = None,
    unit: shared.Unit = None,
    color: shared.Color = None,
    max_depth: shared.MaxDepth = None,
    mask: shared.Mask = None,
    merge: shared.Merge = False,
    one_object: shared.OneObject = False,
    masks: Annotated[list[Path] | None, Option(metavar="FILE", help="As for `scene`.")] = None,
    pose: shared.Pose = None,
    workspace: shared.Workspace = None,
    coverage: shared.Coverage = None,
    gripper_width: shared.GripperWidth = None,
    labels: Annotated[str | None, Option(metavar="NAME", help="As for `scene`.")] = None,
    plane: Annotated[
        tuple[float, float, float, float] | None, Option(metavar="A B C D", help="As for `scene`.")
    ] = None,
    up: shared.Up = None,
    sensor: shared.Sensor = None,
    points: shared.Points = None,
    temperature: shared.Temperature = 1.0,
    seed: shared.Seed = 0,
    faces: shared.Faces = None,
    flat_base: shared.FlatBase = False,
) -> None:
    """Show scans, scenes and their completions in a browser."""
    arguments = dict(locals())
    import time

    from pointfill.viewer import open_viewer

    arguments["masks"] = masks[0] if masks and len(masks) == 1 else masks or None
    arguments["workspace"] = workspace and (workspace[:3], workspace[3:])
    page = open_viewer(**arguments)
    try:
        print(f"Open {page.url} in a browser. Ctrl-C ends it.", flush=True)
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        page.stop()
