"""Selection of the floor or table among a scene's planes, before its objects are known."""

import numpy as np

from pointfill.geometry.clustering import group_indices_by_label, label_masked_components
from pointfill.geometry.vector_math import normalize_vectors
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.planes.detection import PlanarPatch
from pointfill.segmentation.sampling import SceneSample


def select_floor(
    sample: SceneSample,
    patches: list[PlanarPatch],
    up: np.ndarray | None,
    image_up: np.ndarray | None,
) -> PlanarPatch | None:
    """Return the patch that supports the most salient points, or None without a candidate.

    Args:
        up: A unit vector that the normal must be close to.
        image_up: The up direction of a depth image, as a prior.
    """
    candidates = list_floor_candidates(sample, patches, up)
    saliency = _compute_saliency(sample)

    def score_candidate(patch: PlanarPatch) -> float:
        load = _measure_load(patch, candidates, sample, saliency) + CONFIG.min_load
        return load * saliency[patch.indices].sum() ** 0.5 * compute_up_prior(patch, image_up)

    return max(candidates, key=score_candidate, default=None)


def list_floor_candidates(
    sample: SceneSample, patches: list[PlanarPatch], up: np.ndarray | None
) -> list[PlanarPatch]:
    """Return the wide patches in each orientation that `up` or the viewpoints allow."""
    wide = [p for p in patches if p.widths[0] > CONFIG.min_support_width * p.resolution]
    if up is not None:
        return [p.orient_toward(up) for p in wide if abs(p.normal @ up) > CONFIG.up_cosine]
    if sample.viewpoints is None:
        return wide + [patch.orient_toward(-patch.normal) for patch in wide]
    return wide


def compute_up_prior(patch: PlanarPatch, image_up: np.ndarray | None) -> float:
    """Objects also touch walls, but cameras are usually upright."""
    return 1.0 if image_up is None else float(CONFIG.image_up_prior ** (patch.normal @ image_up))


def _compute_saliency(sample: SceneSample) -> np.ndarray:
    """Return (N,) weights that add up to 1, highest near the sensor and in the image's center."""
    weights = (sample.resolutions.min() / sample.resolutions) ** CONFIG.range_falloff
    if sample.rays is not None:
        directions = normalize_vectors(sample.rays)
        for frame_id in np.unique(sample.frame_ids):
            rows = sample.frame_ids == frame_id
            deviations = np.square(directions[rows] - directions[rows].mean(axis=0)).sum(axis=1)
            weights[rows] *= np.exp(-deviations / (deviations.mean() + 1e-12))
    return np.asarray(weights / weights.sum())


def _measure_load(
    patch: PlanarPatch, candidates: list[PlanarPatch], sample: SceneSample, saliency: np.ndarray
) -> float:
    """Return the saliency of the clusters that rest on `patch`.

    A load touches its support, lies within its outline and is smaller than it. Other planes of a
    similar length or saliency are no load, nor is what rests on a higher parallel plane, nor what
    is nearer to an opposite one.
    """
    band_heights = patch.compute_band_heights(sample)
    heights, plan = patch.compute_heights(sample.points), sample.points @ patch.axes[1:].T
    headroom = _measure_headroom(patch, candidates)
    is_load = (band_heights > 1.5) & (heights < headroom / 2)
    for other in candidates:
        other_heights = other.compute_band_heights(sample)
        if other.normal @ patch.normal < CONFIG.parallel_cosine:
            length_ratio = other.widths[1] / min(patch.widths[1], headroom)
            saliency_ratio = saliency[other.indices].sum() / saliency[patch.indices].sum()
            if max(length_ratio, saliency_ratio) > CONFIG.similar_plane_ratio:
                is_load &= np.abs(other_heights) > 1.5
        elif patch.compute_heights(other.center) > 3 * patch.noise:
            rows = np.flatnonzero(is_load & (other_heights > -3))
            is_load[rows] = (
                other.compute_outline_distances(sample.points[rows]) > sample.spacings[rows]
            )
    weights = saliency * (patch.compute_outline_distances(sample.points) < sample.spacings)
    load, labels = 0.0, label_masked_components(*sample.graph, is_load)
    for rows in group_indices_by_label(labels, 5)[: CONFIG.max_load_count]:
        bottom, top = heights[rows].min(), heights[rows].max()
        if band_heights[rows].max() > 3:
            clearance = max(bottom - 2 * patch.noise - sample.spacings[rows[0]], 0)
            contact = (1 - clearance / top) ** 4 + CONFIG.min_contact
            size = max(np.ptp(plan[rows], axis=0).max(), top)
            fit = min(CONFIG.max_load_size * patch.widths[1] / size, 1) ** 2
            load += weights[rows].sum() * contact * fit
    return float(load)


def _measure_headroom(patch: PlanarPatch, candidates: list[PlanarPatch]) -> float:
    """Return the distance to a large opposite plane, as in a room, or infinity without one."""
    distances = [
        float(patch.compute_heights(other.center))
        for other in candidates
        if other.normal @ patch.normal < -CONFIG.parallel_cosine
        and other.area > CONFIG.similar_plane_ratio**2 * patch.area
    ]
    return max((d for d in distances if d > 10 * patch.noise), default=np.inf)
