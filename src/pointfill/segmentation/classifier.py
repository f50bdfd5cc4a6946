"""Whether a scan is a scene or one object, by logistic regression on scale-free features.

No single feature separates a furnished floor from an upturned table, or two chairs from a bench
behind a pillar. `python -m benchmarks.scene_classifier DATA --fit` fits the weights. Most scans
are one object, so the features come from a small subsample.
"""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.geometry.canonical import fit_canonical_frame, sample_canonical_points
from pointfill.geometry.clustering import extract_euclidean_clusters
from pointfill.geometry.neighborhoods import estimate_normals, estimate_point_spacing
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.instances.gaps import compute_principal_sides, find_separate_clusters
from pointfill.segmentation.planes.detection import OUTLINE_DIRECTIONS, PlanarPatch, detect_planes
from pointfill.segmentation.sampling import SceneSample, find_finite_indices

# These define the features that the weights were fitted to, and are not thresholds to tune.
_INPUT_POINTS, _DENSITY_POINTS, _SAMPLE_POINTS, _MIN_POINTS = 3000, 1000, 600, 300
_SEED_COUNT, _MAX_PLANES, _NEIGHBOR_COUNT, _RESOLUTION = 24, 3, 10, 0.005
_BORDER_WIDTH, _TYPICAL_HEIGHT = 0.05, 0.25
"""In plane widths: the border along its outline, and the height of objects on a floor."""
_MIN_LOAD_POINTS = 9
_END_FRACTION = 0.25
"""The fraction of a cluster's length that counts as its end."""


class PlaneFeatures(NamedTuple):
    """Features of a plane with a load. The model reads their logarithms."""

    inlier_fraction: float
    aspect_ratio: float  # Its short side over its long side.
    density_concentration: float  # See `SceneFeatures`.
    relative_density: float  # The scan's density on it, over the mean density.
    outline_asymmetry: float  # A camera's field of view gives an asymmetric outline.
    load_margin: float  # How far inside its outline the load is, in its widths.
    joined_border: float  # The fraction of its border that other surfaces join, as a box's do.
    overhang: float  # The fraction of the sample that is above it but outside its outline.
    inner_fraction: float  # The fraction of the load that is well inside its outline.
    load_bulk: float  # The sum of each cluster's width over its length or height. Legs have little.
    height_ratio: float  # The factor between the tallest cluster and the typical height.
    load_asymmetry: float  # The load's distance from itself after half a turn. Legs match.


class ClusterPairFeatures(NamedTuple):
    """Features of the two largest clusters of a scan. The model reads their logarithms."""

    distance: float  # Between their centroids, over the larger size.
    size_ratio: float  # The smaller size over the larger size.
    clustered_fraction: float  # Of the sample. The rest is legs and stems that join the clusters.
    thickness: float  # The flatter one's shortest side over its longest.
    depth: float  # The minimum extent toward the other, over the longest side.
    facing: float  # The mean cosine between their normals and the direction to the other.
    end_facing: float  # The same at their near ends. A surface that an occluder cut has little.
    max_clearance: float  # On the segment between them, over the larger size. A stem has none.


_PLANE_MODEL = PlaneFeatures(4.0, 2.8, 7.3, 2.3, 1.5, 1.9, -1.2, 1.7, 2.3, 1.6, -1.8, 4.3), -33.9
_PAIR_MODEL = ClusterPairFeatures(2.8, 2.1, 1.1, 1.2, 2.3, -2.0, 4.4, 2.2), -5.8
"""The weights, and the minimum sum for a scene, which one single object in 1,000 reaches."""


@dataclass(frozen=True)
class SceneFeatures:
    """What a small subsample shows of a scan.

    Attributes:
        density_concentration: The fraction of the points on the densest 5% of the surface.
        planes: The features of each large plane that has a load.
        pairs: Those of the two largest separate clusters, if there are two.
    """

    density_concentration: float
    planes: list[PlaneFeatures]
    pairs: list[ClusterPairFeatures]

    @property
    def has_floor(self) -> bool:
        return _is_scene(self.planes, *_PLANE_MODEL)

    @property
    def may_have_floor(self) -> bool:
        weights, threshold = _PLANE_MODEL
        return _is_scene(self.planes, weights, threshold - CONFIG.classifier_margin)

    @property
    def has_separate_objects(self) -> bool:
        return _is_scene(self.pairs, *_PAIR_MODEL)

    @property
    def may_be_room(self) -> bool:
        return self.density_concentration > CONFIG.min_room_concentration


def _is_scene(features: list, weights: tuple[float, ...], threshold: float) -> bool:
    return any(compute_log_features(each) @ weights > threshold for each in features)


def compute_log_features(features: PlaneFeatures | ClusterPairFeatures) -> np.ndarray:
    """The offset makes a fraction under 2% count as about zero."""
    return np.log(np.add(features, 0.02))


def extract_scene_features(cloud: Cloud) -> SceneFeatures:
    """Return the features of a scan. A very small scan has none."""
    points = cloud.points.take(find_finite_indices(cloud, CONFIG.labeled_sample_size), axis=0)
    if len(points) >= _MIN_POINTS:
        points = sample_canonical_points(points, _INPUT_POINTS)
    if len(points) < _MIN_POINTS:
        return SceneFeatures(0.0, [], [])
    sample = _sample_uniformly(points)
    nearest = ops.nearest(sample.frame.to_local(points[:_DENSITY_POINTS]), sample.points)[1]
    densities = np.bincount(nearest, minlength=len(sample)) / len(nearest)
    concentration = float(np.sort(densities)[-len(densities) // 20 :].sum())
    planes = islice(
        detect_planes(sample, len(sample) // 6, _SEED_COUNT, connected=False), _MAX_PLANES
    )
    patches = [PlanarPatch.from_inliers(sample, indices) for indices in planes]
    features = (_describe_plane(p, patches, sample, densities, concentration) for p in patches)
    clusters = find_separate_clusters(sample.points, CONFIG.min_single_object_gap)
    pairs = [_describe_cluster_pair(clusters, sample.points)] if len(clusters) > 1 else []
    return SceneFeatures(concentration, list(filter(None, features)), pairs)


def _sample_uniformly(points: np.ndarray) -> SceneSample:
    count = min(_SAMPLE_POINTS, len(points))
    indices = ops.voxel_sample(fit_canonical_frame(points).to_local(points), count)
    indices = np.random.default_rng(0).permutation(indices)
    frame = fit_canonical_frame(points[indices])
    frame_ids, resolutions = np.zeros(count, int), np.full(count, _RESOLUTION)
    local = frame.to_local(points[indices])
    return SceneSample(frame, local, indices, frame_ids, None, resolutions, _NEIGHBOR_COUNT)


def _describe_plane(
    patch: PlanarPatch,
    patches: list[PlanarPatch],
    sample: SceneSample,
    densities: np.ndarray,
    concentration: float,
) -> PlaneFeatures | None:
    """Return a plane's features, or None if it has no load or is a symmetric part of an object."""
    points, width, spacing = sample.points, patch.widths[0], estimate_point_spacing(sample.points)
    if width <= spacing:
        return None
    heights, margins = (
        patch.compute_heights(points),
        -patch.compute_outline_distances(points) / width,
    )
    is_off, is_inner = np.abs(heights) > 3 * patch.noise, margins > _BORDER_WIDTH
    is_above = is_off & (heights * np.sign(heights[is_off & is_inner]).sum() > 0)
    is_load = is_above & np.all([np.abs(p.compute_band_heights(sample)) > 2 for p in patches], 0)
    if np.count_nonzero(is_load & is_inner) < _MIN_LOAD_POINTS:
        return None
    plan = (points - patch.center) @ patch.axes[1:].T
    positions, rows = np.column_stack([np.abs(heights), plan]) / width, np.flatnonzero(is_load)
    groups = (rows[each] for each in extract_euclidean_clusters(points[rows], 2.5 * spacing, 6))
    if not (loads := [positions[each] for each in groups if is_inner[each].mean() > 0.3]):
        return None
    tops = np.array([load[:, 0].max() for load in loads])
    variances = np.linalg.eigvalsh([np.cov(load[:, 1:].T) for load in loads])
    widths, lengths = np.sqrt(12 * np.abs(variances)).T
    border = points[patch.indices[~is_inner[patch.indices]]]
    outline = (plan[patch.indices] / patch.widths @ OUTLINE_DIRECTIONS).max(axis=0)
    rotated = ops.nearest(positions[is_load & is_inner] * [1, -1, -1], positions[is_above])[0]
    features = PlaneFeatures(
        inlier_fraction=len(patch.indices) / len(points),
        aspect_ratio=width / patch.widths[1],
        density_concentration=concentration,
        relative_density=densities[patch.indices].mean() * len(points),
        outline_asymmetry=np.abs(np.fft.rfft(outline))[3::2].sum() / outline.sum(),
        load_margin=margins[is_load & is_inner].mean(),
        joined_border=np.mean(ops.nearest(border, points[is_off])[0] < (1.8 * spacing) ** 2),
        overhang=np.mean(is_above & (margins < -_BORDER_WIDTH)),
        inner_fraction=is_inner[is_load].mean(),
        load_bulk=np.sum(widths / np.maximum(lengths, tops)),
        height_ratio=max(tops.max() / _TYPICAL_HEIGHT, _TYPICAL_HEIGHT / tops.max()),
        load_asymmetry=min(np.sqrt(rotated).mean(), 3 * _BORDER_WIDTH),
    )
    asymmetry = features.outline_asymmetry + features.load_asymmetry
    return features if asymmetry > CONFIG.min_scene_asymmetry else None


def _describe_cluster_pair(clusters: list[np.ndarray], points: np.ndarray) -> ClusterPairFeatures:
    a, b = sorted(clusters, key=len)[-2:]
    thicknesses, _, lengths = np.transpose([compute_principal_sides(a), compute_principal_sides(b)])
    distance = np.linalg.norm(offset := b.mean(axis=0) - a.mean(axis=0))
    direction, depths, facing, end_facing = offset / distance, [], [], []
    for cluster, along in (a, a @ direction), (b, -b @ direction):
        cosines = np.abs(estimate_normals(cluster, cluster, _NEIGHBOR_COUNT) @ direction)
        depths.append(np.ptp(along))
        facing.append(cosines.mean())
        end_facing.append(cosines[along >= along.max() - _END_FRACTION * np.ptp(along)].mean())
    segment = np.linspace(a.mean(axis=0), b.mean(axis=0), 32)
    return ClusterPairFeatures(
        distance=distance / lengths.max(),
        size_ratio=lengths.min() / lengths.max(),
        clustered_fraction=sum(map(len, clusters)) / len(points),
        thickness=(thicknesses / lengths).min(),
        depth=(depths / lengths).min(),
        facing=np.mean(facing),
        end_facing=np.mean(end_facing),
        max_clearance=ops.nearest(segment, points)[0].max() ** 0.5 / lengths.max(),
    )
