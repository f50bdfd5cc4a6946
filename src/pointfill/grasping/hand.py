"""The gripper's geometry, in meters, and the planner's result types.

In a grasp's frame, the origin lies midway between the finger pads, the fingers close along X, and
the hand approaches along +Z.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

DEFAULT_GRIPPER_WIDTH = 0.08
PAD_HALF_SIDE, FINGER_THICKNESS, FINGER_LENGTH = 0.01, 0.01, 0.05
PALM_HALF_THICKNESS, PALM_LENGTH = 0.02, 0.06
PALM_OVERHANG = 0.02
"""How far the palm extends along X past each side of the maximum opening."""
PALM_FRONT = PAD_HALF_SIDE - FINGER_LENGTH
APPROACH_DISTANCE = 0.1
"""The length of the straight approach that must be free of collisions."""
FRICTION_COEFFICIENT = 0.6


@dataclass(frozen=True)
class Grasp:
    """A parallel-jaw grasp, in the scene's coordinates and unit.

    Attributes:
        pose: (4, 4) hand-to-scene transform. The origin lies midway between the finger pads, the
            fingers close along X, and the hand approaches along +Z.
        width: The opening during the approach.
        score: The estimated probability that the approach is free and the grasp holds.
    """

    pose: np.ndarray
    width: float
    score: float


class GraspList(list[Grasp]):
    """One object's grasps, best first. If it is empty, `reason` says why."""

    def __init__(self, grasps: Iterable[Grasp] = (), reason: str | None = None) -> None:
        super().__init__(grasps)
        self.reason = reason


def get_hand_lines(grasp: Grasp, meters_per_unit: float = 1.0) -> np.ndarray:
    """Return the (4, 2, 3) line segments of the fingers, the palm and the wrist, for drawing."""
    x = grasp.width / 2
    tip, palm, wrist = np.array([PAD_HALF_SIDE, PALM_FRONT, PALM_FRONT - PALM_LENGTH / 2]) / (
        meters_per_unit
    )
    ends = [[-x, tip, -x, palm], [x, tip, x, palm], [-x, palm, x, palm], [0, palm, 0, wrist]]
    return np.reshape(ends, (4, 2, 2)) @ grasp.pose[:3, ::2].T + grasp.pose[:3, 3]
