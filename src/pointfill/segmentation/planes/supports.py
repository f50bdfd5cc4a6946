"""The planes that known objects rest on. All coordinates are those of the scene's sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.geometry.boxes import Box
from pointfill.geometry.canonical import sample_canonical_points
from pointfill.geometry.neighborhoods import compute_quantile
from pointfill.geometry.planes import compute_plane_distances, fit_plane
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import compute_norms
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.layout import ObjectSegment
from pointfill.segmentation.planes.detection import PlanarPatch
from pointfill.segmentation.planes.floor import compute_up_prior
from pointfill.segmentation.sampling import SceneSample

_OBJECT_POINTS = 300


@dataclass(frozen=True, eq=False)
class LocalObject:
    """A subsample of an object's points, its center and its size, in a sample's coordinates."""

    points: np.ndarray
    center: np.ndarray
    size: float

    @classmethod
    def from_segment(cls, segment: ObjectSegment, sample: SceneSample) -> "LocalObject":
        frame, points = sample.frame, sample_canonical_points(segment.points, _OBJECT_POINTS)
        return cls(
            frame.to_local(points), frame.to_local(segment.center), segment.size / frame.size
        )

    def measure_clearance(self, plane: np.ndarray) -> float:
        """Return the height of its bottom above a plane, in its own sizes."""
        return compute_quantile(compute_plane_distances(plane, self.points), 0.02) / self.size

    def is_over(self, level: PlanarPatch) -> bool:
        """Whether it is within a level patch's outline, or on a board's unmeasured continuation."""
        distance = level.compute_outline_distances(self.center[None])[0] / self.size
        is_touching = abs(self.measure_clearance(level.plane)) < CONFIG.contact_clearance
        is_board = level.widths[1] > CONFIG.min_board_length * self.size
        return bool(
            distance
            < (CONFIG.min_board_length if is_touching and is_board else CONFIG.max_support_offset)
        )

    def select_nearby(self, sample: SceneSample) -> SceneSample:
        """Return the points of `sample` around it."""
        distances = compute_norms(sample.points - self.center)
        return sample.select(distances < CONFIG.local_radius * self.size)


class Support(NamedTuple):
    """The plane under an object, and the index of the object that provides it, if one does."""

    plane: np.ndarray
    carrier: int | None = None


def measure_object_distances(points: np.ndarray, objects: Sequence[LocalObject]) -> np.ndarray:
    """Return the distance from each of (N, 3) points to the nearest object, in that one's sizes."""
    squared, nearest = ops.nearest(points, np.stack([each.center for each in objects]))
    return np.asarray(np.sqrt(squared) / np.array([each.size for each in objects])[nearest])


def select_common_support(
    sample: SceneSample,
    candidates: Sequence[PlanarPatch],
    objects: Sequence[LocalObject],
    image_up: np.ndarray | None,
) -> PlanarPatch | None:
    """Return the candidate that most objects touch and that is most visible around them."""
    weights = np.exp(-measure_object_distances(sample.points, objects))
    weights /= weights.sum() + 1e-30
    max_depth = CONFIG.max_penetration * np.median([each.size for each in objects])

    def score_candidate(patch: PlanarPatch) -> float:
        clearances = np.array([each.measure_clearance(patch.plane) for each in objects])
        contacts = (clearances > -CONFIG.max_penetration) / (1 + 4 * np.maximum(clearances, 0))
        in_front = weights @ (patch.compute_heights(sample.points) > -max_depth)
        visibility = np.sqrt(weights[patch.indices].sum()) * in_front**2
        return float(contacts.sum() * visibility * compute_up_prior(patch, image_up))

    return max(candidates, key=score_candidate, default=None)


def assign_supports(
    objects: Sequence[LocalObject],
    floor: PlanarPatch,
    levels: Sequence[PlanarPatch],
    environment: SceneSample | None,
    images: Sequence[RangeImage],
) -> list[Support | None]:
    """Give each object the highest plane or object under it, or None if it is seen suspended.

    Args:
        levels: Patches parallel to `floor`. They are bounded by their outlines, and it is not.
        environment: Points from which each plane's height is refitted around an object.
    """
    supports: list[Support | None] = []
    for each in objects:
        plane = _select_level(each, floor, levels, environment)
        if plane is None:
            supports.append(None)
        else:
            supports.append(
                _find_carrier(each, plane, objects) or _infer_support(each, plane, images)
            )
    return supports


def _select_level(
    target: LocalObject,
    floor: PlanarPatch,
    levels: Sequence[PlanarPatch],
    environment: SceneSample | None,
) -> np.ndarray | None:
    patches = [floor, *sorted(filter(target.is_over, levels), key=lambda p: -len(p.indices))]
    clearances = np.array([target.measure_clearance(patch.plane) for patch in patches])
    # A noisy or warped surface gives several close patches. Only the first of them counts.
    tolerance = CONFIG.max_local_offset * floor.resolution / target.size
    is_repeat = np.tril(np.abs(np.subtract.outer(clearances, clearances)) < tolerance, -1).any(1)
    clearances[is_repeat | (clearances < -CONFIG.max_penetration)] = np.inf
    if np.isinf(clearances).all():
        return None
    patch = patches[clearances.argmin()]
    if environment is None:
        return patch.plane
    # One patch may span two levels that are closer than its tolerance, as in a thin tote.
    nearby = target.select_nearby(environment)
    heights = patch.compute_heights(nearby.points)
    nearby = nearby.select(np.abs(heights) < CONFIG.max_local_offset * patch.resolution)
    if len(nearby) < CONFIG.min_patch_points:
        return patch.plane
    heights = patch.compute_heights(nearby.points)
    offset = np.median(heights)
    is_level = abs(fit_plane(nearby.points)[:3] @ patch.normal) > CONFIG.parallel_cosine
    deviation = 1.48 * np.median(np.abs(heights - offset))
    is_significant = abs(offset) > max(
        CONFIG.min_local_offset * patch.resolution, CONFIG.min_step_deviations * deviation
    )
    return patch.plane - [0, 0, 0, offset if is_level and is_significant else 0]


def _find_carrier(
    load: LocalObject, plane: np.ndarray, objects: Sequence[LocalObject]
) -> Support | None:
    """Find an object whose top is level with the bottom of `load` and that lies under it."""
    bottom = float(compute_plane_distances(plane, load.points).min())
    if bottom < CONFIG.contact_clearance * load.size:
        return None
    for index, carrier in enumerate(objects):
        depths = (bottom - compute_plane_distances(plane, carrier.points)) / load.size
        is_level = (
            CONFIG.carrier_top_range[0]
            < compute_quantile(depths, 0.01)
            < CONFIG.carrier_top_range[1]
        )
        if is_level and depths.max() > CONFIG.contact_clearance:
            upper, lower = (Box.fit_upright(each.points, plane[:3]) for each in (load, carrier))
            # One footprint must hold most of the other, unlike that of an object close behind.
            covered = upper.expand(CONFIG.outline_error).excess(carrier.points)
            held = lower.excess(load.points)
            if (
                max(np.mean(d[:, :2].max(axis=1) < 0) for d in (covered, held))
                > CONFIG.min_stack_overlap
            ):
                return Support(plane - [0, 0, 0, bottom], index)
    return None


def _infer_support(
    target: LocalObject, plane: np.ndarray, images: Sequence[RangeImage]
) -> Support | None:
    """Decide from the observed free space under an object whether it reaches down to `plane`."""
    clearance = target.measure_clearance(plane)
    if clearance < CONFIG.contact_clearance:
        return Support(plane)

    def measure_free_fraction(height: float) -> float:
        drops = compute_plane_distances(plane, target.points) - height * target.size
        points, tolerance = (
            target.points - np.outer(drops, plane[:3]),
            CONFIG.outline_error * target.size,
        )
        return float(np.any([i.is_free_space(points, tolerance) for i in images], axis=0).mean())

    if measure_free_fraction(clearance / 2) < CONFIG.min_suspended_fraction:
        return Support(plane) if clearance < CONFIG.max_hidden_height else None
    if measure_free_fraction(clearance - CONFIG.contact_clearance) > CONFIG.max_free_under_board:
        return None
    # It stands on a board whose top was not measured, as on a shelf at the camera's height.
    return Support(plane - [0, 0, 0, compute_plane_distances(plane, target.points).min()])


def apply_supports(
    segments: Sequence[ObjectSegment], supports: Sequence[Support | None], sample: SceneSample
) -> list[ObjectSegment]:
    """Return the segments with their supports, in the scene's coordinates."""
    return [
        segment
        if support is None
        else replace(
            segment,
            support=sample.frame.transform_plane_to_world(support.plane),
            supported_by=None if support.carrier is None else segments[support.carrier].label,
        )
        for segment, support in zip(segments, supports, strict=True)
    ]


def measure_background_fraction(
    target: LocalObject, patches: Sequence[PlanarPatch], environment: SceneSample
) -> float:
    """Return the fraction of an object's points that lie on or behind the surfaces around it."""
    nearby, is_background = target.select_nearby(environment), np.zeros(len(target.points), bool)
    for patch in patches if len(nearby) else ():
        heights = patch.compute_band_heights(nearby)
        is_around = np.mean(np.abs(heights) < CONFIG.max_warp) > CONFIG.min_surrounding_fraction
        # A plane with much visible behind it is no background, but other objects' aligned faces.
        if is_around and np.mean(heights < -3) < CONFIG.max_behind_background:
            offset = np.median(heights[np.abs(heights) < CONFIG.max_warp])
            tolerance = (1 + offset) * patch.band * np.median(nearby.resolutions)
            is_background |= patch.compute_heights(target.points) < tolerance
    return float(is_background.mean())
