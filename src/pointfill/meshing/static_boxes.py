"""Boxes that cover a scene's environment and keep its cavities. Lengths are in meters.

A simulator collides with a mesh's convex hull, which would fill a tote or a shelf. The surface is
therefore split top-down, as in an OBB tree, until each part is flat and fills its box.
"""

import heapq
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from pointfill.geometry.boxes import Box
from pointfill.meshing.mesh import Mesh, compute_norms, normalize_rows

MAX_SURFACE_BOXES = 256
_SAMPLE_COUNT = 20_000
_SPLIT_SAMPLE_COUNT = 300
"""Candidate splits are compared on about this many samples."""
_THICKNESS = 0.01
"""How far a box extends behind the surface. A thinner one lets small objects tunnel through."""
_FLATNESS = 0.008
"""The range of heights within which a patch counts as flat: a depth camera's noise."""
_MIN_FILL_RATIO = 0.8
"""A flat patch that fills less of its rectangle may surround an opening."""
_SUPPORT_MARGIN = 0.01
"""How far a support box extends past its object's footprint."""


class _Samples(NamedTuple):
    """(N, 3) surface points, their (N, 3) unit normals and the (N,) area that each stands for."""

    points: np.ndarray
    normals: np.ndarray
    areas: np.ndarray

    def select(self, indices: np.ndarray | slice) -> "_Samples":
        return _Samples(*(values[indices] for values in self))


def fit_surface_boxes(surface: Mesh, solids: Sequence[Mesh]) -> list[Box]:
    """At most `MAX_SURFACE_BOXES` boxes that cover `surface`, most tightly near `solids`.

    Args:
        surface: An open mesh whose faces point to free space.
    """
    centers = np.array([solid.vertices.mean(axis=0) for solid in solids])
    object_size = np.median([np.ptp(solid.vertices, axis=0).max() for solid in solids])

    def compute_importance(points: np.ndarray) -> np.ndarray:
        distances = np.linalg.norm(points[:, None] - centers, axis=2).min(axis=1)
        return (distances + object_size) ** -3

    tie_breaker = count()
    heap: list[tuple[float, int, _Samples, Box]] = []

    def push_patch(patch: _Samples) -> None:
        box = _fit_box(patch.points)
        error = _compute_excess_volume(box, patch.areas.sum())
        importance = compute_importance(patch.points[:: len(patch.points) // 50 + 1]).max()
        heapq.heappush(heap, (-error * importance, next(tie_breaker), patch, box))

    importance = compute_importance(surface.vertices[surface.faces[:, 0]])
    push_patch(_sample_surface(surface, importance))
    while len(heap) < MAX_SURFACE_BOXES and heap[0][0] < 0:
        _, _, patch, box = heapq.heappop(heap)
        is_first = _choose_split(patch, box)
        push_patch(patch.select(is_first))
        push_patch(patch.select(~is_first))
    return [_thicken_box(box, patch) for _, _, patch, box in heap]


def make_support_box(solid: Mesh, support: np.ndarray) -> Box:
    """A slab under `solid` whose top lies in the plane `support`, where the solid hid it."""
    footprint = Box.fit_upright(solid.vertices, support[:3])
    height = footprint.centre @ support[:3] + support[3]
    sides = np.append(footprint.sides[:2] + 2 * _SUPPORT_MARGIN, _THICKNESS)
    return Box(footprint.centre - (height + _THICKNESS / 2) * support[:3], footprint.axes, sides)


def _sample_surface(surface: Mesh, importance: np.ndarray) -> _Samples:
    """At least one sample of each face, and more in proportion to its area times `importance`."""
    area_vectors = surface.area_vectors()
    areas = compute_norms(area_vectors)
    weights = areas * importance
    counts = np.ceil(_SAMPLE_COUNT * weights / weights.sum()).astype(int)
    rng = np.random.default_rng(0)
    faces = rng.permutation(np.arange(len(areas)).repeat(counts))
    barycentric = rng.dirichlet(np.ones(3), len(faces))
    points = np.einsum("nc,ncd->nd", barycentric, surface.vertices[surface.faces[faces]])
    return _Samples(points, normalize_rows(area_vectors[faces]), areas[faces] / counts[faces])


def _fit_box(points: np.ndarray) -> Box:
    """The box of `points` whose last axis is the normal of their least-squares plane."""
    return Box.fit_upright(points, _compute_principal_axes(points)[0])


def _compute_principal_axes(vectors: np.ndarray) -> np.ndarray:
    """(3, 3) rows in order of increasing variance."""
    offsets = vectors - vectors.mean(axis=0)
    return np.linalg.eigh(offsets.T @ offsets)[1].T


def _compute_volume(box: Box, padding: float = 0.0) -> float:
    return float(np.prod(box.sides + np.array([padding, padding, _THICKNESS])))


def _compute_excess_volume(box: Box, area: float) -> float:
    """The volume of `box` beyond that of a slab of `area`, or 0 if the box needs no split."""
    length, width, height = box.sides
    is_tight = height <= _FLATNESS and area >= _MIN_FILL_RATIO * length * width
    if is_tight or box.size <= 2 * _THICKNESS:
        return 0.0
    return max(_compute_volume(box) - area * _THICKNESS, 0.0)


def _choose_split(patch: _Samples, box: Box) -> np.ndarray:
    """(N,) mask of one side of the split, by position or by normal, with the smallest boxes."""
    normal_axis = _compute_principal_axes(patch.normals)[2]
    offsets = np.column_stack(
        [
            (patch.points - box.centre) @ box.axes.T,
            (patch.normals - patch.normals.mean(axis=0)) @ normal_axis,
        ]
    )
    # The extreme samples keep a small cluster of outliers visible in the subsample.
    extremes = np.concatenate([offsets.argmin(axis=0), offsets.argmax(axis=0)])
    subsample = np.concatenate([extremes, np.arange(min(len(offsets), _SPLIT_SAMPLE_COUNT))])
    points = patch.points[subsample]
    # A subsample's box is too small by its spacing, which would favor narrow strips.
    padding = 2 * box.size / np.sqrt(len(points))

    def compute_cost(is_first: np.ndarray) -> float:
        sides = points[is_first[subsample]], points[~is_first[subsample]]
        return sum(
            _compute_volume(_fit_box(side), padding) if len(side) else np.inf for side in sides
        )

    return min((offsets > 0).T, key=compute_cost)


def _thicken_box(box: Box, patch: _Samples) -> Box:
    """`box`, extended behind the surface, and sideways over the gaps between samples."""
    front = np.copysign(1, patch.normals.sum(axis=0) @ box.axes[2]) * box.axes[2]
    if box.sides[2] <= _FLATNESS:  # Its height is noise, which would make steps between boxes.
        offset = (patch.points.mean(axis=0) - box.centre) @ front
        box = Box(box.centre + offset * front, box.axes, box.sides * [1, 1, 0])
    spacing = np.sqrt(patch.areas.mean())
    growth = np.array([spacing, spacing, _THICKNESS])
    return Box(box.centre - front * _THICKNESS / 2, box.axes, box.sides + growth)
