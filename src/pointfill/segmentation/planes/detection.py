"""Detection of planar patches by sequential RANSAC."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from pointfill.geometry.clustering import group_indices_by_label, label_masked_components
from pointfill.geometry.neighborhoods import compute_quantile
from pointfill.geometry.planes import compute_plane_distances, fit_plane
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.sampling import SceneSample

_ANGLES = np.radians(np.arange(0, 360, 15))
OUTLINE_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_MIN_FIT_POINTS, _MAX_REFITS, _QUICK_POINTS, _QUICK_SEEDS = 8, 6, 1000, 32


@dataclass(frozen=True, eq=False)
class PlanarPatch:
    """A plane, and the points of a sample that lie on it.

    Attributes:
        indices: The inliers' indices in the sample.
        points: (M, 3) the inliers.
        center: (3,) their centroid.
        axes: (3, 3) rows: the normal, then the short and the long direction.
        widths: (2,) the short and the long side of a rectangle with the same variances.
        band: Half the thickness of the layer that holds the inliers, in resolutions.
        resolution: The inliers' median resolution.
    """

    indices: np.ndarray
    points: np.ndarray
    center: np.ndarray
    axes: np.ndarray
    widths: np.ndarray
    band: float
    resolution: float

    @classmethod
    def from_inliers(cls, sample: SceneSample, indices: np.ndarray) -> "PlanarPatch":
        points, resolutions = sample.points[indices], sample.resolutions[indices]
        center = points.mean(axis=0, dtype=np.float64)
        offsets = points - center
        variances, axes = np.linalg.eigh(offsets.T @ offsets / len(indices))
        # Noise varies across a plane, so the estimate comes from its tail: 1.28 deviations.
        deviation = compute_quantile(np.abs(offsets @ axes[:, 0]) / resolutions, 0.8) / 1.28
        band = float(np.clip(CONFIG.band_deviations * deviation, *CONFIG.band_range))
        widths = np.sqrt(12 * np.abs(variances[1:]))
        return cls(
            indices, points, center, axes.T, widths, band, compute_quantile(resolutions, 0.5)
        )

    @property
    def normal(self) -> np.ndarray:
        return np.asarray(self.axes[0])

    @property
    def plane(self) -> np.ndarray:
        return np.append(self.normal, -self.normal @ self.center)

    @property
    def area(self) -> float:
        """The area that it spans, including the holes that occluders leave."""
        return float(self.widths.prod())

    @property
    def noise(self) -> float:
        """`band` as a length."""
        return self.band * self.resolution

    def orient_toward(self, direction: np.ndarray) -> "PlanarPatch":
        """Return the patch with its normal on the side of `direction`."""
        return self if self.normal @ direction >= 0 else replace(self, axes=-self.axes)

    def compute_heights(self, points: np.ndarray) -> np.ndarray:
        """Return the signed distances of (..., 3) points from the plane."""
        return np.asarray(points @ self.normal - self.center @ self.normal)

    def compute_band_heights(self, sample: SceneSample) -> np.ndarray:
        """Return the signed distances of a sample's points from the plane, in bands."""
        return np.asarray(self.compute_heights(sample.points) / (self.band * sample.resolutions))

    def compute_outline_distances(self, points: np.ndarray) -> np.ndarray:
        """Return how far (N, 3) points project outside its convex hull; negative inside."""
        directions, offsets = self._outline
        return np.asarray((directions.T @ points.T - offsets[:, None]).max(axis=0))

    @cached_property
    def _outline(self) -> tuple[np.ndarray, np.ndarray]:
        directions = (self.axes[1:].T @ OUTLINE_DIRECTIONS).astype(np.float32)
        return directions, np.sort(self.points @ directions, axis=0)[-1 - len(self.points) // 100]


def detect_planes(
    sample: SceneSample, min_size: int, seed_count: int, *, connected: bool
) -> Iterator[np.ndarray]:
    """Yield the inliers of each plane that has at least `min_size`, roughly the largest first.

    The hypotheses are the tangent planes of the first `seed_count` points. An inlier's normal must
    agree with the plane's, so a plane takes no points of the surfaces that it cuts.

    Args:
        connected: Fit each plane to its largest connected fragment, so that unrelated surfaces
            cannot tilt it.
    """
    points, normals = sample.points, sample.normals
    tolerances = (CONFIG.inlier_distance * sample.resolutions).astype(np.float32)
    seed_normals = normals[:seed_count]
    offsets = np.einsum("ij,ij->i", seed_normals, points[:seed_count])
    # A seed's normal is noisy, so its votes have a wider tolerance than a fitted plane's inliers.
    votes = np.abs(points @ seed_normals.T - offsets) < 1.6 * tolerances[:, None]
    votes &= np.abs(normals @ seed_normals.T) > CONFIG.inlier_cosine
    counts, is_unassigned = votes.sum(axis=0), np.ones(len(points), bool)

    def find_inliers(indices: np.ndarray) -> np.ndarray:
        plane = fit_plane(points[indices])
        is_inlier = np.abs(compute_plane_distances(plane, points)) < tolerances
        return np.asarray(is_inlier & (np.abs(normals @ plane[:3]) > CONFIG.inlier_cosine))

    for _ in range(CONFIG.max_plane_attempts):
        if counts[seed := counts.argmax()] < max(min_size // 2, _MIN_FIT_POINTS):
            return
        is_inlier, indices = votes[:, seed] & is_unassigned, np.empty(0, int)
        for _ in range(_MAX_REFITS):
            fragments = (
                _split_fragments(sample, is_inlier) if connected else [np.flatnonzero(is_inlier)]
            )
            previous_count, indices = len(indices), fragments[0]
            if (
                len(indices) < _MIN_FIT_POINTS
                or abs(len(indices) / max(previous_count, 1) - 1) < 0.05
            ):
                break
            is_inlier = find_inliers(indices) & is_unassigned
        if len(indices) >= min_size:
            indices = _join_coplanar_fragments(sample, fragments)
            yield indices
        is_unassigned[indices] = False
        counts -= votes[indices].sum(axis=0)
        counts[seed] = 0


def _split_fragments(sample: SceneSample, mask: np.ndarray) -> list[np.ndarray]:
    """Return the connected components of `mask`, the largest first. There is at least one."""
    indices = np.flatnonzero(mask)
    labels = label_masked_components(*sample.graph, mask)[indices]
    return [indices[rows] for rows in group_indices_by_label(labels, _MIN_FIT_POINTS)] or [
        indices[:1]
    ]


def _join_coplanar_fragments(sample: SceneSample, fragments: list[np.ndarray]) -> np.ndarray:
    """Occluders split a plane. Join the first fragment with the large ones that fit it as well."""
    plane = fit_plane(sample.points[fragments[0]])
    large = [f for f in fragments if len(f) >= CONFIG.min_fragment_fraction * len(fragments[0])]
    errors = [
        np.abs(compute_plane_distances(plane, sample.points[f]) / sample.resolutions[f]).mean()
        for f in large
    ]
    max_error = (
        CONFIG.max_fragment_error * errors[0] + CONFIG.band_range[0] / CONFIG.band_deviations
    )
    return np.concatenate([f for f, error in zip(large, errors, strict=True) if error <= max_error])


def detect_patches(sample: SceneSample) -> list[PlanarPatch]:
    """Return a sample's large planes. Normals face the viewpoints, if there are any."""
    planes = detect_planes(sample, CONFIG.min_patch_points, CONFIG.plane_seed_count, connected=True)
    return [
        PlanarPatch.from_inliers(sample, rows).orient_toward(sample.normals[rows].sum(axis=0))
        for rows in planes
    ]


def select_off_plane_points(sample: SceneSample, plane_count: int) -> SceneSample:
    """Return the points that are on none of the largest planes, by a quick search."""
    coarse = sample.select(np.arange(min(len(sample), _QUICK_POINTS)))
    planes = detect_planes(coarse, CONFIG.min_patch_points, _QUICK_SEEDS, connected=False)
    is_kept = np.ones(len(sample), bool)
    for inliers in islice(planes, plane_count):
        is_kept &= (
            np.abs(PlanarPatch.from_inliers(coarse, inliers).compute_band_heights(sample)) > 2
        )
    return sample.select(is_kept)


def fit_patch_to_plane(sample: SceneSample, plane: np.ndarray) -> PlanarPatch:
    """Return the patch of a given plane. If no points lie on it, it spans the whole sample."""
    heights = compute_plane_distances(plane, sample.points)
    indices = np.flatnonzero(np.abs(heights) < CONFIG.inlier_distance * sample.resolutions)
    band = CONFIG.band_range[0]
    if len(indices) >= _MIN_FIT_POINTS:
        band = PlanarPatch.from_inliers(sample, indices).band
    else:
        indices = np.arange(len(sample))
    projected = replace(sample, points=sample.points - np.outer(heights, plane[:3]))
    return replace(PlanarPatch.from_inliers(projected, indices), band=band).orient_toward(plane[:3])
