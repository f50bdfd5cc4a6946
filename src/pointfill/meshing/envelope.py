"""Envelopes: solids that enclose an object's true surface with a calibrated probability.

Each node of a grid in the occluded space gets a cost: the negative log probability that the true
surface passes through it. The envelope at threshold t contains all nodes of cost at most t, and
the completion dilated by a tolerance proportional to t. Envelopes are therefore nested, and
conformal prediction maps a coverage to a threshold.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pointfill import ops
from pointfill.errors import PointfillError, check_range
from pointfill.geometry.planes import compute_plane_distances
from pointfill.inference.object_scan import find_free_space_points
from pointfill.inference.pipeline import ObjectCompletion
from pointfill.meshing.isosurface import extract_isosurface
from pointfill.models.base import Model
from pointfill.structures import Field

if TYPE_CHECKING:
    from trimesh import Trimesh

ENCLOSED_FRACTION = 0.98
"""An envelope covers an object if it contains this fraction of the true surface."""
MIN_COVERAGE, MAX_COVERAGE, COVERAGE_STEP = 0.5, 0.99, 0.01
MAX_THRESHOLD = 100.0

# Lengths are fractions of the completion's longest side.
_NODE_SPACING, _SURFACE_SPACING, _MESH_CELL_SIZE = 0.04, 0.015, 0.03
_GRID_PADDING, _MAX_NODE_DISTANCE = 0.25, 0.6
_NODE_RADIUS = 0.042
"""Over half the diagonal of a cell, so that the balls of adjacent nodes leave no gap."""
_TOLERANCE_PER_COST = 0.02
"""At a coverage of 0.9 the tolerance is about 10%, which allows for errors of depth and of pose."""
_BOX_SAMPLE_COUNT = 256
_LOGIT_BIAS, _LOGIT_WEIGHTS = -6.1, np.array([-2.3, 0.28, 0.18, 0.15])
"""A logistic regression on simulated scenes of validation shapes; see `_compute_node_costs`."""
_MIN_INSIDE_LOGIT, _MIN_NEAR_PROBABILITY, _DISTANCE_OFFSET = -8.0, 1e-3, 0.03


class _EnvelopeFamily(NamedTuple):
    """The envelopes of one completion at all thresholds, in its local frame.

    Attributes:
        surface: (S, 3) points on the completion.
        nodes, costs: (N, 3) positions where the object may be, and their (N,) costs.
        size: The completion's longest side.
    """

    surface: np.ndarray
    nodes: np.ndarray
    costs: np.ndarray
    size: float

    def select_balls(self, threshold: float) -> list[tuple[np.ndarray, float]]:
        """Return the centers and the radius of each set of balls whose union is the envelope."""
        balls = [(self.surface, max(_TOLERANCE_PER_COST * threshold, _NODE_RADIUS) * self.size)]
        if len(nodes := self.nodes[self.costs <= threshold]):
            balls.append((nodes, _NODE_RADIUS * self.size))
        return balls


def check_coverage(coverage: float, model: Model) -> float:
    """Return the threshold at which `model` has `coverage`, rounded up to a whole percent."""
    check_range("coverage", coverage, MIN_COVERAGE, MAX_COVERAGE)
    thresholds = getattr(model.config, "envelope_thresholds", None)
    if not thresholds:
        remedy = "use pocketfield" if thresholds is None else "run pointfill evaluate --recalibrate"
        raise PointfillError(f"coverage needs a calibration, and this model has none; {remedy}")
    index = math.ceil((coverage - MIN_COVERAGE) / COVERAGE_STEP - 1e-6)
    if index >= len(thresholds):
        maximum = MIN_COVERAGE + COVERAGE_STEP * (len(thresholds) - 1)
        raise PointfillError(
            f"coverage must be at most {maximum:.2f} with this model's calibration, got "
            f"{coverage}; recalibrate on more objects"
        )
    return thresholds[index]


def build_envelope(completion: ObjectCompletion, mesh: "Trimesh", threshold: float) -> "Trimesh":
    """Return a watertight envelope that contains `mesh`, the solid of `completion`.

    Its `metadata["offset"]` is its maximum distance from that solid.
    """
    frame, family = completion.object_scan.frame, _build_family(completion)
    vertices = frame.to_local(mesh.vertices)
    vertices = vertices[ops.voxel_downsample(vertices, _SURFACE_SPACING * family.size)]
    family = family._replace(surface=np.concatenate([family.surface, vertices]))
    balls = family.select_balls(threshold)
    envelope = extract_isosurface(
        partial(_measure_ball_distances, balls),
        np.min([centers.min(axis=0) - 1.5 * radius for centers, radius in balls], axis=0),
        np.max([centers.max(axis=0) + 1.5 * radius for centers, radius in balls], axis=0),
        _MESH_CELL_SIZE * family.size,
    )
    # A body of negative volume is a cavity.
    bodies = envelope.label_bodies()[envelope.faces[:, 0]]
    is_outer = np.bincount(bodies, envelope.compute_face_volumes())[bodies] > 0
    envelope = envelope.select_faces(is_outer).remove_unreferenced_vertices()
    offset = math.sqrt(ops.nearest(envelope.vertices, vertices)[0].max()) * frame.size
    result = envelope._replace(vertices=frame.to_world(envelope.vertices))
    solid = result.orient_outward().to_trimesh()
    solid.metadata["offset"] = offset
    return solid


def compute_min_threshold(completion: ObjectCompletion, ground_truth: np.ndarray) -> float:
    """Return the conformal score: the minimum threshold whose envelope covers `ground_truth`."""
    family = _build_family(completion)
    targets = completion.object_scan.frame.to_local(ground_truth)
    targets = targets[ops.stratified_sample(targets, min(len(targets), 2000))]
    low, high = 0.0, MAX_THRESHOLD
    while high - low > 0.02:
        middle = (low + high) / 2
        distances = _measure_ball_distances(family.select_balls(middle), targets)
        is_covered = np.mean(distances < 0) >= ENCLOSED_FRACTION
        low, high = (low, middle) if is_covered else (middle, high)
    return round(high, 3)


def compute_conformal_thresholds(scores: Sequence[float]) -> tuple[float, ...]:
    """Return the threshold of each coverage from `MIN_COVERAGE` that `scores` can guarantee."""
    percents = np.arange(round(100 * MIN_COVERAGE), round(100 * MAX_COVERAGE) + 1)
    ranks = -(-(len(scores) + 1) * percents // 100)
    return tuple(np.sort(scores)[ranks[ranks <= len(scores)] - 1].tolist())


def _measure_ball_distances(
    balls: list[tuple[np.ndarray, float]], queries: np.ndarray
) -> np.ndarray:
    """Return the signed distance from each query to the nearest ball."""
    return np.min([np.sqrt(ops.nearest(queries, c)[0]) - radius for c, radius in balls], axis=0)


def _build_family(completion: ObjectCompletion) -> _EnvelopeFamily:
    scan, field = completion.object_scan, completion.prediction.field
    observation = scan.observation
    predicted = scan.constrain_prediction(completion.prediction).points
    surface = np.concatenate([observation.points, predicted])
    size = float(np.ptp(surface, axis=0).max())
    surface = surface[ops.voxel_downsample(surface, _SURFACE_SPACING * size)]
    if field is None:
        return _EnvelopeFamily(surface, surface[:0], np.empty(0), size)

    boxes = np.sort(field.sample_bounds(_BOX_SAMPLE_COUNT, 0), axis=0)
    low = np.minimum(surface.min(axis=0), boxes[0, 0]) - _GRID_PADDING * size
    high = np.maximum(surface.max(axis=0), boxes[-1, 1]) + _GRID_PADDING * size
    low = np.maximum(low, surface.min(axis=0) - _MAX_NODE_DISTANCE * size)
    high = np.minimum(high, surface.max(axis=0) + _MAX_NODE_DISTANCE * size)
    shape = ((high - low) / (_NODE_SPACING * size)).astype(int) + 1
    nodes = (low + np.indices(shape).reshape(3, -1).T * (_NODE_SPACING * size)).astype(np.float32)
    if observation.support is not None:
        nodes = nodes[compute_plane_distances(observation.support, nodes) > 0]
    nodes = nodes[~find_free_space_points(observation.images, nodes, error=0)]
    costs = _compute_node_costs(nodes, surface, field, boxes, size)
    return _EnvelopeFamily(surface, nodes, costs, size)


def _compute_node_costs(
    nodes: np.ndarray, surface: np.ndarray, field: Field, boxes: np.ndarray, size: float
) -> np.ndarray:
    """Return -log P(the true surface passes through a node), and 0 inside the solid.

    The features are the log distance from the predicted surface, the log probability that the
    object's box contains the node, the field's inside logit, and its log probability of a surface
    nearby.

    Args:
        boxes: (K, 2, 3) sampled corners of the object's box, sorted along the first axis.
    """
    distances = np.sqrt(ops.nearest(nodes, surface)[0]) / size
    in_box, half_cell = np.ones(len(nodes)), _NODE_SPACING * size / 2
    for (lows, highs), positions in zip(boxes.T, nodes.T, strict=True):
        above = np.searchsorted(lows, positions + half_cell)
        below = len(boxes) - np.searchsorted(highs, positions - half_cell)
        in_box *= (np.minimum(above, below) + 0.5) / (len(boxes) + 0.5)
    inside, near = np.full((2, len(nodes)), [[_MIN_INSIDE_LOGIT], [_MIN_NEAR_PROBABILITY]])
    in_field = ((nodes > field.low) & (nodes < field.high)).all(axis=1)
    logits, probabilities, _ = field.probe(nodes[in_field])
    inside[in_field] = np.maximum(logits, _MIN_INSIDE_LOGIT)
    near[in_field] = np.maximum(probabilities[:, -1], _MIN_NEAR_PROBABILITY)
    features = [np.log(distances + _DISTANCE_OFFSET), np.log(in_box), inside, np.log(near)]
    return np.where(inside > 0, 0, np.logaddexp(0, -_LOGIT_BIAS - _LOGIT_WEIGHTS @ features))
