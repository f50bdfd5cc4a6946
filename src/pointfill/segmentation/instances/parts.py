"""Oversegmentation of a surface into locally convex parts, as in LCCP (Stein and others, 2014)."""

import numpy as np

from pointfill.geometry.clustering import group_indices_by_label, label_masked_components
from pointfill.geometry.vector_math import compute_norms, normalize_vectors
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.sampling import SceneSample


def orient_normals(sample: SceneSample, up: np.ndarray) -> np.ndarray:
    """Return normals that face the viewpoints, or else up and away from their cluster's axis."""
    if sample.viewpoints is not None:
        return sample.normals
    labels = label_masked_components(*sample.graph, np.ones(len(sample), bool))
    sums = np.stack([np.bincount(labels, column)[labels] for column in sample.points.T], axis=1)
    offsets = sample.points - sums / np.bincount(labels)[labels, None]
    outward = normalize_vectors(offsets - np.outer(offsets @ up, up)) + up
    is_flipped = np.einsum("ij,ij->i", sample.normals, outward) < 0
    return np.where(is_flipped[:, None], -sample.normals, sample.normals)


def compute_concavities(sample: SceneSample, normals: np.ndarray) -> np.ndarray:
    """Return, for the (N, K) edges, the angle by which the normals lean toward each other."""
    neighbors = sample.graph[0]
    steps = sample.points[neighbors] - sample.points[:, None]
    bends = np.einsum("ijk,ijk->ij", normals[:, None] - normals[neighbors], steps)
    return np.asarray(bends / (compute_norms(steps) + 1e-12))


def split_convex_parts(sample: SceneSample, concavities: np.ndarray) -> list[np.ndarray]:
    """Cut the neighbor graph at concave creases. Return each part's indices, the largest first."""
    neighbors, is_linked = sample.graph
    is_smooth = np.count_nonzero((concavities > CONFIG.crease_angle) & is_linked, axis=1) < 2
    # Sensors blur creases, and one gap in a crease would join two objects, so creases are dilated.
    is_core = is_smooth & (is_smooth[neighbors] | ~is_linked).all(axis=1)
    labels = label_masked_components(neighbors, is_linked, is_core)
    labels[np.bincount(labels)[labels] < CONFIG.min_core_points] = -1
    # The cores grow back up to the creases, and then into them.
    for may_grow in [is_smooth] * 5 + [True] * 4:
        rows = np.flatnonzero((labels < 0) & may_grow)
        offers = np.where(is_linked[rows], labels[neighbors[rows]], -1)
        labels[rows] = offers[np.arange(len(rows)), (offers >= 0).argmax(axis=1)]
    is_left = labels < 0
    labels[is_left] = len(labels) + label_masked_components(neighbors, is_linked, is_left)[is_left]
    return group_indices_by_label(labels, CONFIG.min_part_points)[: CONFIG.max_part_count]
