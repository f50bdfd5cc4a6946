"""Detection of the straight edge that an occluder leaves in a scan's silhouette.

Such an edge is a plane through the sensor that is tangent to the scan. An object's edges give
such planes too, but their contact points follow one of the frame's axes, while those of an
occlusion edge span two. The result is an input feature of the network, not a decision.
"""

from dataclasses import dataclass

import numpy as np

from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.vector_math import compute_centroid

_MAX_POINTS = 1536
_ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False, dtype=np.float32)
_OUTWARD = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_MIN_TOLERANCE = 0.015
_STRENGTH_SCALE = 0.3


@dataclass(frozen=True)
class OcclusionEdge:
    """The most likely occlusion edge, which hides the side where `points @ normal > offset`.

    Attributes:
        strength: Its score, from 0 to 1.
        sides: (3, 2) the maximum score of any edge toward the low and the high side of each axis.
    """

    normal: np.ndarray
    offset: float
    strength: float
    sides: np.ndarray

    def compute_signed_distances(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal - np.float32(self.offset)


def find_occlusion_edge(points: np.ndarray, sensor: np.ndarray, spacing: float) -> OcclusionEdge:
    area = spacing**2 * max(1.0, len(points) / _MAX_POINTS)
    points, tolerance = points[:_MAX_POINTS], max(_MIN_TOLERANCE, spacing)
    center = compute_centroid(points)
    camera = build_orthonormal_basis(center - sensor + 1e-9).astype(np.float32)
    x, y, depth = camera @ (points - sensor).T
    depth = np.maximum(depth, 0.05)
    slopes = _OUTWARD @ np.stack([x / depth, y / depth])
    max_slopes = slopes.max(axis=1, keepdims=True)
    is_contact = (slopes >= max_slopes - tolerance / depth.mean()).astype(np.float32)

    offsets = points.T - center[:, None]
    moments = is_contact @ np.concatenate([offsets, offsets**2, np.ones_like(offsets[:1])]).T
    counts = moments[:, 6:]
    variances = moments[:, 3:6] / counts - (moments[:, :3] / counts) ** 2
    contact_extent = np.maximum(np.sort(variances, axis=1)[:, 1], 0) ** 0.25
    strengths = np.tanh(
        (contact_extent * counts[:, 0] * (area / tolerance / _STRENGTH_SCALE)) ** 1.5
    )

    normals = np.concatenate([_OUTWARD, -max_slopes], axis=1) @ camera
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    weighted_normals, best = normals * strengths[:, None], strengths.argmax()
    return OcclusionEdge(
        normals[best],
        float(normals[best] @ sensor),
        float(strengths[best]),
        np.stack([-weighted_normals.min(axis=0), weighted_normals.max(axis=0)], axis=1),
    )
