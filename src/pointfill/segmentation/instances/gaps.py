"""Objects that only empty space separates, in a scan without a floor."""

import numpy as np

from pointfill import ops
from pointfill.geometry.clustering import extract_euclidean_clusters
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.segmentation.config import CONFIG


def find_separate_clusters(points: np.ndarray, min_gap: float) -> list[np.ndarray]:
    """Cluster uniformly sampled points by single linkage, and return each bulky cluster's points.

    Args:
        min_gap: The distance between any two clusters, in the larger one's sizes.
    """
    groups = extract_euclidean_clusters(points, 3 * estimate_point_spacing(points), 4)
    clusters, count = [points[rows] for rows in groups[: CONFIG.max_object_count]], 0
    while len(clusters) != count:
        count, pending, clusters = len(clusters), clusters, []
        for part in pending:
            for index, cluster in enumerate(clusters):
                max_distance = min_gap * compute_principal_sides(cluster)[2]
                if ops.nearest(part, cluster)[0].min() < max_distance**2:
                    clusters[index] = np.concatenate([cluster, part])
                    break
            else:
                clusters.append(part)
    largest = max(map(len, clusters), default=0)
    min_size = max(CONFIG.min_cluster_points, CONFIG.min_cluster_fraction * largest)
    sides = [(c, compute_principal_sides(c)) for c in clusters if len(c) >= min_size]
    return [
        cluster for cluster, (_, width, length) in sides if width > CONFIG.max_rod_width * length
    ]


def assign_to_clusters(points: np.ndarray, clusters: list[np.ndarray]) -> np.ndarray:
    """Return the index of the cluster nearest to each of (N, 3) points, or -1 if it is far."""
    squared, nearest = ops.nearest(points, np.concatenate(clusters))
    labels = np.repeat(np.arange(len(clusters)), list(map(len, clusters)))[nearest]
    radii = np.array(
        [CONFIG.max_fragment_distance * compute_principal_sides(c)[2] for c in clusters]
    )
    return np.where(squared < radii[labels] ** 2, labels, -1)


def compute_principal_sides(points: np.ndarray) -> np.ndarray:
    """Return the points' extents along their principal axes, ascending."""
    offsets = points - points.mean(axis=0)
    return np.sort(np.ptp(offsets @ np.linalg.eigh(offsets.T @ offsets)[1], axis=0))
