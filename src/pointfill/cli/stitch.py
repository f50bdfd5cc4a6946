from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pointfill.cli._options import AsMesh, Device, Faces, FlatBase, ModelName, Points, Seed, Unit
from pointfill.models import DEFAULT_MODEL


def stitch(
    a: Annotated[
        Path, Argument(help="The scan whose observed part is kept, or a completion of it.")
    ],
    b: Annotated[Path, Argument(help="The missing part, or a complete object that has it.")],
    out: Annotated[str, Option("--out", "-o", help="A file or a directory.")],
    model: ModelName = DEFAULT_MODEL,
    steps: Annotated[
        int | None, Option(metavar="K", help="Write K objects, from A's own missing part to B's.")
    ] = None,
    align: Annotated[
        bool | None, Option(help="Rotate and scale B onto A.  [default: unless B lies at A]")
    ] = None,
    points: Points = None,
    seed: Seed = 0,
    mesh: AsMesh = False,
    faces: Faces = None,
    flat_base: FlatBase = False,
    unit: Unit = None,
    device: Device = "cpu",
) -> None:
    """Make one object from the observed part of A and the missing part of B."""
    from pointfill.cli._results import ResultWriter
    from pointfill.io import read
    from pointfill.io.error_context import prefix_errors
    from pointfill.io.outputs import OutputValidator

    mesh = mesh or faces is not None or flat_base
    writer = ResultWriter([a], out, None, steps, mesh, OutputValidator([a, b, model]))
    first, second = read(a, unit=unit), read(b, unit=unit)

    from pointfill.inference.model_loading import resolve_model
    from pointfill.scene import stitching

    network = resolve_model(model, device)
    options: dict[str, Any] = {"points": points, "seed": seed, "align": align}
    with prefix_errors(f"{a} and {b}"):
        if steps is None:
            results = [stitching.stitch(first, second, network, **options)]
        else:
            results = stitching.interpolate(first, second, steps, network, **options)
    if writer.mesh:
        from pointfill.meshing import mesh_of_cloud

        meshes = (mesh_of_cloud(cloud, faces, flat_base) for cloud in results)
        writer.write_meshes(a, writer.stems[0], meshes, first.unit)
    else:
        writer.write_clouds(a, writer.stems[0], results)
