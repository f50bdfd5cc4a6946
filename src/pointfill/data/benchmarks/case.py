"""One input of a test set."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointfill.cloud import Cloud
from pointfill.structures import View


class SceneContext(NamedTuple):
    """The model's inputs for an object in a depth frame: its points, the views and the support."""

    points: np.ndarray
    views: list[View]
    support: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Case:
    """An input and its ground truth, in the dataset's coordinates. The callables load lazily.

    Attributes:
        name: Unique in its set, and the stem of the case's files. It may contain directories.
        category: The category's name.
        shape: The object's identifier, which all of its cases have in common.
        scan: Returns the partial input.
        truth: Returns the (M, 3) ground truth, if it is known.
        missing: Returns the (K, 3) missing part, if the dataset has it.
        cut_axis: The axis along which the missing part lies below the scan.
        difficulty: ShapeNet-55's `simple`, `moderate` or `hard`.
        previous: The same car, one frame earlier in its KITTI tracklet.
        context: Returns the object's surroundings in a depth frame.
        truth_file: The ground truth's cloud or mesh file, in a user's paired data.
    """

    name: str
    category: str
    shape: str
    scan: Callable[[], Cloud]
    truth: Callable[[], np.ndarray] | None = None
    missing: Callable[[], np.ndarray] | None = None
    cut_axis: int = 0
    difficulty: str = ""
    previous: "Case | None" = None
    context: Callable[[], SceneContext] | None = None
    truth_file: Path | None = None
