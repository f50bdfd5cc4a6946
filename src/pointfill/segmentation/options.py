"""The arguments of `segment_scene`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pointfill.errors import PointfillError
from pointfill.geometry.boxes import Box
from pointfill.geometry.planes import parse_direction, parse_vector


@dataclass(frozen=True, kw_only=True)
class SegmentationOptions:
    """What the caller knows about a scene. Coordinates are those of the frames' points.

    Attributes:
        masks: One entry for each frame: a label image, a stack of binary masks, or a file.
        labels: An attribute name, or one array of per-point labels for each frame. Negative
            labels are background.
        sensor: (3,) position that replaces the sensor of a single frame.
        up: (3,) the vertical, to within 30 degrees.
        plane: (a, b, c, d) of the floor, with either sign.
        max_depth: Points farther from their sensor are discarded.
        workspace: (low, high) corners of a box. Supports and objects must lie in it.
        allow_single_object: Test first whether an unlabeled frame shows just one object.
        allow_empty: Return a layout with no segments, and raise no error, if no object is found.
    """

    masks: Sequence[Any] | None = None
    labels: str | Sequence[np.ndarray] | None = None
    sensor: Any = None
    up: Any = None
    plane: Any = None
    max_depth: float | None = None
    workspace: Any = None
    allow_single_object: bool = False
    allow_empty: bool = False


class SceneHints(NamedTuple):
    """The geometric options, validated. `up` and the normal of `plane` have unit length."""

    up: np.ndarray | None
    plane: np.ndarray | None
    workspace: Box | None

    @classmethod
    def from_options(cls, options: SegmentationOptions) -> "SceneHints":
        return cls(
            None if options.up is None else parse_direction(options.up, "up"),
            None if options.plane is None else parse_direction(options.plane, "plane", 4),
            None if options.workspace is None else parse_workspace(options.workspace),
        )

    @property
    def has_vertical(self) -> bool:
        return self.up is not None or self.plane is not None

    def expand_workspace(self, margin: float) -> Box | None:
        return None if self.workspace is None else self.workspace.expand(margin)

    def is_in_workspace(self, points: np.ndarray) -> bool:
        """Whether most of an object's points are inside. An object on the boundary is not cut."""
        return self.workspace is None or bool(self.workspace.contains(points).mean() > 0.5)


def parse_workspace(corners: Any) -> Box:
    """Convert (low, high) corners, or their six numbers, to an axis-aligned box."""
    try:
        numbers = np.ravel(corners)
    except ValueError:  # The corners differ in length.
        numbers = corners
    low, high = parse_vector(numbers, "workspace", 6).reshape(2, 3)
    if (low >= high).any():
        raise PointfillError(
            f"workspace must have low < high on each axis, got {low.tolist()} and {high.tolist()}"
        )
    return Box((low + high) / 2, np.eye(3), high - low)
