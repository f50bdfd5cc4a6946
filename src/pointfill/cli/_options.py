"""Options that several commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from pointfill.errors import PointfillError

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?,?", re.IGNORECASE)


def join_intrinsics(arguments: Sequence[str]) -> list[str]:
    """Make one argument of the numbers after `--intrinsics`, since an option has a fixed count."""
    joined: list[str] = []
    for argument in arguments:
        numbers = joined[-1].split() if joined[-2:-1] == ["--intrinsics"] else []
        if 0 < len(numbers) < 4 and all(map(_NUMBER.fullmatch, [*numbers, argument])):
            joined[-1] += f" {argument}"
        else:
            joined += argument.split("=", 1) if argument.startswith("--intrinsics=") else [argument]
    return joined


def require_option(required: str, value: object, **dependents: object) -> None:
    """Raise if any of `dependents` is given while the option `required`, with `value`, is not."""
    for name, dependent in dependents.items():
        if _is_given(dependent) and not _is_given(value):
            raise PointfillError(f"--{name.replace('_', '-')} needs {required}")


def _is_given(value: object) -> bool:
    return value is not None and value is not False


def _parse_intrinsics(text: str) -> Path | tuple[float, ...]:
    words = text.replace(",", " ").split()
    if not all(map(_NUMBER.fullmatch, words)):
        return Path(text)
    if len(words) != 4:
        raise BadParameter(f"expected the four numbers FX FY CX CY or a file, got {text!r}")
    return tuple(map(float, words))


ModelName = Annotated[str, Option(help="A name from `pointfill models`, or a checkpoint.")]
Points = Annotated[
    int | None, Option(metavar="N", help="Points to add.  [default: the scan's density]")
]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Sensor = Annotated[
    tuple[float, float, float] | None, Option(metavar="X Y Z", help="The sensor's position.")
]
Device = Annotated[str, Option(metavar="D", help="cpu, cuda, mps, ...")]
Intrinsics = Annotated[
    Any,
    Option(
        parser=_parse_intrinsics, metavar="FILE | FX FY CX CY", help="The camera of a depth image."
    ),
]
DepthScale = Annotated[
    float | None,
    Option(
        metavar="S",
        help="Depth values per unit of length.  "
        "[default: the camera file's; else 1000 for integers and 1 for floats]",
    ),
]
Color = Annotated[
    Path | None, Option(metavar="IMAGE", help="Colors, registered to the depth image.")
]
MaxDepth = Annotated[
    float | None, Option(metavar="D", help="Ignore points farther from the sensor.")
]
AsMesh = Annotated[
    bool, Option("--mesh", help="Write a closed triangle mesh: PLY, OBJ, STL, GLB or 3MF.")
]
Faces = Annotated[
    int | None, Option(metavar="N", help="The maximum number of triangles in a mesh.")
]
FlatBase = Annotated[
    bool, Option("--flat-base", help="Cut the mesh flat where it stands, for printing.")
]
PrintHeight = Annotated[
    float | None,
    Option(metavar="MM", help="Stand the mesh on Z = 0, scaled to this height in millimeters."),
]
Up = Annotated[
    tuple[float, float, float] | None,
    Option(metavar="X Y Z", help="The vertical.  [default: estimated]"),
]
Mask = Annotated[Path | None, Option(metavar="PNG", help="The object's pixels in a depth image.")]
Merge = Annotated[bool, Option("--merge", help="The scans are registered views of one object.")]
OneObject = Annotated[
    bool, Option("--one-object", help="Treat a scan as one object even if it looks like a scene.")
]
Temperature = Annotated[float, Option(help="How far variants deviate from the best guess.")]
Unit = Annotated[
    str | None,
    Option(metavar="m|cm|mm|in", help="The input's unit.  [default: the file's, if it has one]"),
]
Pose = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A camera-to-world transform for each frame: 4 x 4 matrices or a TUM trajectory.",
    ),
]
Workspace = Annotated[
    tuple[float, float, float, float, float, float] | None,
    Option(metavar="X0 Y0 Z0 X1 Y1 Z1", help="A box that holds all supports and objects."),
]
Coverage = Annotated[
    float | None,
    Option(metavar="P", help="Add envelopes that enclose each true surface with probability P."),
]
GripperWidth = Annotated[
    float | None, Option(metavar="W", help="The gripper's opening, in meters.  [default: 0.08]")
]
Split = Annotated[str | None, Option(metavar="S", help="[default: test, or else val]")]
Categories = Annotated[
    list[str] | None, Option(metavar="C", help="Keep this category; may be repeated.")
]
