import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointfill.cli._options import FlatBase, PrintHeight, Unit, Up, require_option


def repair(
    mesh: Annotated[Path, Argument(help="A scanned mesh: PLY, OBJ, STL, OFF or GLB.")],
    out: Annotated[str, Option("--out", "-o", help="A file or a directory.")],
    flat_base: FlatBase = False,
    remove_ground: Annotated[
        bool,
        Option(
            "--remove-ground", help="Remove the ground and floating bodies, and close the base."
        ),
    ] = False,
    print_height: PrintHeight = None,
    up: Up = None,
    unit: Unit = None,
) -> None:
    """Close a mesh's holes, and keep the rest as it is."""
    from pointfill.cli._results import ResultWriter
    from pointfill.io import read_colored_mesh
    from pointfill.io.error_context import prefix_errors
    from pointfill.io.outputs import OutputValidator

    has_base = flat_base or remove_ground or print_height
    require_option("--flat-base, --remove-ground or --print-height", has_base, up=up)
    writer = ResultWriter([mesh], out, None, None, True, OutputValidator([mesh]))
    vertices, faces = read_colored_mesh(mesh, unit=unit)

    from pointfill import meshing

    with prefix_errors(mesh):
        closed = meshing.repair(
            (vertices, faces),
            flat_base=flat_base,
            remove_ground=remove_ground,
            up=up,
            print_height=print_height,
        )
    writer.write_meshes(mesh, writer.stems[0], [closed], vertices.unit)
    if not closed.is_watertight:
        print(f"{mesh}: the result keeps the input's non-manifold edges", file=sys.stderr)
