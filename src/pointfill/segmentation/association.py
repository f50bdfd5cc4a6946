"""Matching of the same object across frames, by geometry alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.geometry.filtering import sample_distinct_points
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.range_image import RangeImage
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.layout import Label

_SURFACE_POINTS, _PROBE_POINTS = 400, 96

type ObjectView = tuple[np.ndarray, np.ndarray | None]
"""An object's own (N, 3) points in one frame, and that frame's sensor if it is known."""


class Detection(NamedTuple):
    """One object in one frame.

    Attributes:
        indices: Its finite points in the concatenated frames.
        points: (M, 3) those points without mask bleed.
    """

    label: Label
    indices: np.ndarray
    points: np.ndarray
    sensor: np.ndarray | None


@dataclass(frozen=True)
class _Surface:
    """A subsample of an object's view, relative to an origin near the scene."""

    points: np.ndarray
    sensor: np.ndarray | None

    @classmethod
    def from_view(cls, view: ObjectView, origin: np.ndarray) -> "_Surface":
        points = sample_distinct_points(view[0], _SURFACE_POINTS) - origin
        return cls(points.astype(np.float32), None if view[1] is None else view[1] - origin)

    @cached_property
    def spacing(self) -> float:
        return estimate_point_spacing(self.points)

    @cached_property
    def image(self) -> RangeImage | None:
        if self.sensor is None or not self.spacing:
            return None
        return RangeImage(self.points, self.sensor, 2 * self.spacing)


@dataclass(frozen=True)
class _Shape:
    """The views of one object."""

    surfaces: tuple[_Surface, ...]

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate([surface.points for surface in self.surfaces])

    @cached_property
    def center(self) -> np.ndarray:
        return np.asarray(self.points.mean(axis=0))

    @cached_property
    def sides(self) -> np.ndarray:
        """(3,) ascending sides of a box with the same principal variances."""
        offsets = self.points - self.center
        return np.sqrt(12 * np.abs(np.linalg.eigvalsh(offsets.T @ offsets / len(offsets)))) + 1e-20

    def measure_coverage(self, other: "_Shape") -> tuple[float, float]:
        """Return the fractions of `other` on this surface, and on it or close behind it."""
        probes = other.points[:: len(other.points) // _PROBE_POINTS + 1]
        tolerance = CONFIG.match_distance * self.sides[2]
        on_surface = behind = np.exp(-ops.nearest(probes, self.points)[0] / tolerance**2)
        for image in filter(None, (surface.image for surface in self.surfaces)):
            depths = image.compute_depth_behind(probes)
            scores = np.exp(-np.square(depths / (CONFIG.match_depth * self.sides[1])))
            behind = np.maximum(behind, np.where(depths > 0, scores, 0))
        return float(on_surface.mean()), float(behind.mean())


def group_detections(frames: Sequence[Sequence[Detection]]) -> dict[Label, list[Detection]]:
    """Group each frame's detections into objects.

    An object takes its label from the first frame that shows it, or a new one if that is taken.
    Views from opposite sides share no surface, but each lies in the volume that the other occludes.
    """
    detections = [detection for frame in frames for detection in frame]
    if len(frames) == 1 or not detections:
        return {detection.label: [detection] for detection in detections}
    origin, last_label = detections[0].points[0], max(each.label for each in detections)
    groups: dict[Label, list[Detection]] = {}
    shapes: dict[Label, _Shape] = {}
    for frame in frames:
        labels = list(shapes)
        new = [_Shape((_Surface.from_view((d.points, d.sensor), origin),)) for d in frame]
        affinities, overlaps = _compute_affinities(list(shapes.values()), new)
        is_same_label = np.equal.outer(labels, [detection.label for detection in frame])
        affinities += CONFIG.same_label_bonus * is_same_label
        matches = {column: row for row, column in _solve_assignment(affinities)}
        for column, (detection, shape) in enumerate(zip(frame, new, strict=True)):
            if column in matches:
                label = labels[matches[column]]
            elif overlaps[:, column].max(initial=0) > CONFIG.min_fragment_overlap:
                label = labels[overlaps[:, column].argmax()]  # The segmenter split a known object.
            elif (label := detection.label) in groups:
                label = last_label = last_label + 1
            groups.setdefault(label, []).append(detection)
            shapes[label] = _Shape(shapes.get(label, _Shape(())).surfaces + shape.surfaces)
    return groups


def _compute_affinities(
    first: Sequence[_Shape], second: Sequence[_Shape]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the affinity of each pair, and the fraction of its second on its first's surface."""
    affinities, overlaps = np.zeros((2, len(first), len(second)))
    for row, column in np.ndindex(affinities.shape):
        a, b = first[row], second[column]
        if np.linalg.norm(a.center - b.center) < CONFIG.match_radius * (a.sides[2] + b.sides[2]):
            (b_on_a, b_behind_a), (a_on_b, a_behind_b) = (
                a.measure_coverage(b),
                b.measure_coverage(a),
            )
            affinities[row, column] = max(b_on_a, a_on_b) / 2 + np.sqrt(b_behind_a * a_behind_b)
            overlaps[row, column] = b_on_a
    return affinities, overlaps


def _solve_assignment(affinities: np.ndarray) -> list[tuple[int, int]]:
    from scipy.optimize import linear_sum_assignment

    gains = np.maximum(affinities - CONFIG.min_affinity, 0)
    pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    return [(int(row), int(column)) for row, column in pairs if gains[row, column] > 0]
