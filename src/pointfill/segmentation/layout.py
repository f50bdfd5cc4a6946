"""The result of `segment_scene`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointfill.cloud import Cloud, concatenate_clouds
from pointfill.geometry.filtering import MIN_POINTS
from pointfill.geometry.planes import compute_plane_distances
from pointfill.segmentation.config import CONFIG
from pointfill.structures import View

type Label = int | float


@dataclass(frozen=True)
class ObjectSegment:
    """One object of a scene.

    Attributes:
        indices: Its finite points in `SceneLayout.cloud`, ascending.
        label: The user's label, or else its position in the list, counted from 1.
        points: (M, 3) its points without mask bleed, or a uniform subsample of them.
        center: (3,) the center of the bounding box of `points`.
        size: The longest side of that box.
        views: For each frame with a sensor, the points around the object and its own.
        support: (a, b, c, d) the plane under it, or None if it is suspended or there is none.
        supported_by: The label of the object that it is stacked on, if any.
    """

    indices: np.ndarray
    label: Label
    points: np.ndarray
    center: np.ndarray
    size: float
    views: list[View]
    support: np.ndarray | None = None
    supported_by: Label | None = None

    @property
    def input_points(self) -> np.ndarray:
        """The model's input: `points` without the band where a sensor blurs it into the support."""
        if self.support is None:
            return self.points
        heights = compute_plane_distances(self.support, self.points)
        raised = self.points[heights > CONFIG.foot_height * self.size]
        min_count = max(CONFIG.min_kept_fraction * len(self.points), 4 * MIN_POINTS)
        return raised if len(raised) > min_count else self.points


class SkippedObject(NamedTuple):
    """A label that is not completed. Its points belong to the environment or to another object.

    Attributes:
        reason: A phrase for the user, such as "too few measured points".
    """

    label: Label
    reason: str


@dataclass(frozen=True)
class SceneLayout:
    """A scene's floor, walls and objects.

    Attributes:
        frames: The input clouds, with missing measurements, refined poses and inferred sensors.
        floor: (a, b, c, d) with a unit normal that points up, or None.
        walls: Planes in the same form, with normals that point into the room.
        up: The vertical that the user gave, or else that of a depth image.
        skipped: The labels that are not in `segments`.
        is_single_object: Whether the scan is one object and no scene; see `allow_single_object`.
    """

    frames: list[Cloud]
    floor: np.ndarray | None
    segments: list[ObjectSegment]
    walls: list[np.ndarray] = field(default_factory=list)
    up: np.ndarray | None = None
    skipped: list[SkippedObject] = field(default_factory=list)
    is_single_object: bool = False

    @cached_property
    def cloud(self) -> Cloud:
        """All frames in order. It has a grid and a sensor only if there is one frame."""
        return concatenate_clouds(self.frames)

    @cached_property
    def finite_indices(self) -> list[np.ndarray]:
        """Each object's indices in `cloud.finite()`."""
        x, y, z = np.isfinite(self.cloud.points).T
        ranks = np.cumsum(x & y & z) - 1
        return [ranks[segment.indices] for segment in self.segments]

    @cached_property
    def environment(self) -> list[Cloud]:
        """For each frame, the finite points that belong to no object, with its sensor."""
        return [
            frame.select(ids < 0).finite()
            for frame, ids in zip(self.frames, self._instance_ids, strict=True)
        ]

    @cached_property
    def label_images(self) -> list[np.ndarray | None]:
        """For each frame, (rows, columns) int32 labels with 0 as background; None without a grid.

        Objects are numbered from 1 instead if a label is not a positive integer.
        """
        labels = np.array([segment.label for segment in self.segments])
        if not ((labels >= 1) & (labels < 2**31) & (labels % 1 == 0)).all():
            labels = np.arange(1, len(labels) + 1)
        values = np.append(labels, 0).astype(np.int32)
        return [
            None if frame.grid is None else values[ids].reshape(frame.grid)
            for frame, ids in zip(self.frames, self._instance_ids, strict=True)
        ]

    @cached_property
    def _instance_ids(self) -> list[np.ndarray]:
        """For each frame, each point's index in `segments`, or -1."""
        ends = np.cumsum([len(frame) for frame in self.frames])
        ids = np.full(ends[-1], -1, np.int16)
        for index, segment in enumerate(self.segments):
            ids[segment.indices] = index
        return np.split(ids, ends[:-1])
