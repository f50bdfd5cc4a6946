"""The control values for one file, which alone determine what the page shows."""

import dataclasses
from typing import Any

import numpy as np

from pointfill.inference.object_scan import MAX_ADDED_POINTS

NO_MODEL = "none: the file as it is"
ESTIMATED_UP, ALL_OBJECTS = "estimated", "all"
UP_DIRECTIONS = {
    f"{sign}{name}": direction * axis
    for name, axis in zip("ZYX", np.eye(3)[::-1], strict=True)
    for sign, direction in (("+", 1), ("-", -1))
}
RANGES = {
    "variant": (0, 20),
    "temperature": (0.0, 2.0),
    "points": (0, MAX_ADDED_POINTS),
    "floor_offset": (0.0, 1.5),
    "step": (0, 1000),
    "confidence": (0.0, 1.0),
}
"""The minimum and the maximum of each numeric setting, in its type."""
COLOR_MODES = ("origin", "confidence", "object", "scan colors")
FORMATS = {
    "PLY cloud": ".ply",
    "PCD cloud": ".pcd",
    "CSV cloud": ".csv",
    "STL mesh": ".stl",
    "OBJ mesh": ".obj",
    "GLB mesh": ".glb",
    "3MF mesh": ".3mf",
}


@dataclasses.dataclass(frozen=True)
class ViewerSettings:
    """The value of every control.

    Attributes:
        variant: 0 is the best guess.
        points: How many points are added; 0 matches the scan's density.
        up: `ESTIMATED_UP`, or a key of `UP_DIRECTIONS`.
        floor_offset: The floor's distance under the scan, in scan sizes.
        use_floor: Whether the object is completed with that floor as its support.
        step: The step of the search for the floor that is replayed, or None for its outcome.
        label: The selected object of a scene, or `ALL_OBJECTS`.
        confidence: Added points of less confidence are hidden.
        upright: Whether a download is rotated to have Z up, with the floor at 0.
    """

    model: str
    variant: int = 0
    temperature: float = 1.0
    points: int = 0
    up: str = ESTIMATED_UP
    floor_offset: float = 0.0
    use_floor: bool = False
    step: int | None = None
    label: str = ALL_OBJECTS
    scanned: bool = True
    added: bool = True
    solid: bool = False
    envelope: bool = False
    grasp: bool = False
    confidence: float = 0.0
    color_mode: str = COLOR_MODES[0]
    format: str = "PLY cloud"
    upright: bool = False

    @property
    def completion_key(self) -> tuple[Any, ...]:
        """The settings that determine the model's output."""
        floor = (self.up, self.floor_offset) if self.use_floor else None
        temperature = self.temperature if self.variant else 0.0
        return self.model, self.variant, temperature, self.points, floor

    def replace(self, **changes: Any) -> "ViewerSettings":
        """A copy with `changes`, clamped to `RANGES`. `step` is reset if the completion changes."""
        for name in changes.keys() & RANGES.keys():
            minimum, maximum = RANGES[name]
            changes[name] = type(minimum)(max(minimum, min(changes[name], maximum)))
        changed = dataclasses.replace(self, **changes)
        if changed.completion_key == self.completion_key:
            return changed
        return dataclasses.replace(changed, step=None)
