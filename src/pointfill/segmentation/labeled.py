"""The layout of a scene whose objects the user has labeled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.segmentation.association import group_detections
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.context import build_segment
from pointfill.segmentation.frames import sample_frames
from pointfill.segmentation.instances.labels import FrameLabels, attach_labels, extract_detections
from pointfill.segmentation.layout import ObjectSegment, SceneLayout, SkippedObject
from pointfill.segmentation.options import SceneHints
from pointfill.segmentation.planes.detection import PlanarPatch, detect_patches, fit_patch_to_plane
from pointfill.segmentation.planes.floor import list_floor_candidates
from pointfill.segmentation.planes.structure import find_enclosure, list_level_patches
from pointfill.segmentation.planes.supports import (
    LocalObject,
    Support,
    apply_supports,
    assign_supports,
    measure_background_fraction,
    measure_object_distances,
    select_common_support,
)
from pointfill.segmentation.sampling import SceneSample

_UNMEASURED = "it is unmeasured, as glass is, or background: its points lie on a floor or a wall"
_OUTSIDE = "it lies outside the workspace"


def segment_labeled_frames(
    frames: list[Cloud], labels: list[FrameLabels], hints: SceneHints, image_up: np.ndarray | None
) -> SceneLayout:
    """Match the labeled objects across frames, and find their supports."""
    frames, sample = sample_frames(frames, CONFIG.labeled_sample_size)
    segments, skipped = _collect_segments(frames, labels)
    skipped += [
        SkippedObject(s.label, _OUTSIDE) for s in segments if not hints.is_in_workspace(s.points)
    ]
    segments = [segment for segment in segments if hints.is_in_workspace(segment.points)]
    layout = SceneLayout(list(map(attach_labels, frames, labels)), None, segments, skipped=skipped)
    if segments and sample:
        layout = _place_objects(layout, sample, hints, image_up)
    if (count := len(layout.segments)) > CONFIG.max_object_count:
        raise PointfillError(f"labels name {count} objects; the limit is {CONFIG.max_object_count}")
    return layout


def _collect_segments(
    frames: Sequence[Cloud], labels: Sequence[FrameLabels]
) -> tuple[list[ObjectSegment], list[SkippedObject]]:
    detections, skipped, start = [], [], 0
    target_count = round(CONFIG.mask_sample_size / len(frames) ** 0.5)
    for index, (frame, frame_labels) in enumerate(zip(frames, labels, strict=True)):
        found, lost = extract_detections(frame, frame_labels, start, target_count)
        prefix = f"in frame {index}, " if len(frames) > 1 else ""
        skipped += [SkippedObject(label, prefix + reason) for label, reason in lost]
        detections.append(found)
        start += len(frame)
    segments = []
    for label, group in group_detections(detections).items():
        indices = np.sort(np.concatenate([each.indices for each in group]), kind="stable")
        points = np.concatenate([each.points for each in group])
        segments.append(build_segment(frames, label, indices, points))
    return segments, skipped


def _place_objects(
    layout: SceneLayout, sample: SceneSample, hints: SceneHints, image_up: np.ndarray | None
) -> SceneLayout:
    """Add the floor, the walls and the supports, and skip the labels that lie on those planes."""
    objects = [LocalObject.from_segment(segment, sample) for segment in layout.segments]
    is_wide = _find_wide_objects(objects)
    compact = [each for each, wide in zip(objects, is_wide, strict=True) if not wide]
    # A segmenter may have masked the table too, so planes are also sought in the wide labels.
    is_object = np.zeros(sum(map(len, layout.frames)), bool)
    for segment, wide in zip(layout.segments, is_wide, strict=True):
        is_object[segment.indices] = not wide
    environment = sample.select(~is_object[sample.indices])
    environment = environment.crop(hints.expand_workspace(CONFIG.workspace_tolerance))
    floor, coarse, patches = _find_floor(sample, environment, compact, hints, image_up)
    if floor is None:
        return layout
    levels = list_level_patches(coarse, patches, floor.normal) if patches else []
    walls = find_enclosure(coarse, patches, floor)[1]

    skipped, kept = list(layout.skipped), []
    for segment, each, wide in zip(layout.segments, objects, is_wide, strict=True):
        if wide:
            is_background = _is_structure(each, floor, levels, walls)
        else:
            fraction = measure_background_fraction(each, [floor, *levels, *walls], environment)
            is_background = fraction > CONFIG.min_unmeasured_fraction
        if is_background:
            skipped.append(SkippedObject(segment.label, _UNMEASURED))
        else:
            kept.append((segment, each))
            is_object[segment.indices] = True
    segments, objects = [segment for segment, _ in kept], [each for _, each in kept]
    object_tops = [p for p in levels if is_object[coarse.indices[p.indices]].mean() > 0.5]
    levels = [p for p in levels if p not in object_tops]
    if any(p.indices is floor.indices for p in object_tops):  # It is the top of a wide object.
        floor = max(levels, key=lambda level: len(level.indices), default=floor)
    if hints.plane is not None:  # A given plane is exact, so nothing near it replaces it.
        levels = [p for p in levels if abs(floor.compute_heights(p.center)) > 3 * p.resolution]
    refit_points = environment if hints.plane is None else None
    supports = assign_supports(objects, floor, levels, refit_points, sample.range_images)
    if not any(supports) and hints.plane is None:
        return replace(layout, segments=segments, skipped=skipped)
    lowest = _lower_floor(floor.plane, objects, supports) if hints.plane is None else floor.plane
    to_world = sample.frame.transform_plane_to_world
    return replace(
        layout,
        floor=to_world(lowest),
        segments=apply_supports(segments, supports, sample),
        walls=[to_world(wall.plane) for wall in walls],
        skipped=skipped,
    )


def _lower_floor(
    floor: np.ndarray, objects: Sequence[LocalObject], supports: Sequence[Support | None]
) -> np.ndarray:
    """Return a floor that is under every supported object, since a simulator's is unbounded."""
    for each, support in zip(objects, supports, strict=True):
        if support and each.measure_clearance(floor) < -CONFIG.max_penetration:
            floor = support.plane
    return floor


def _find_wide_objects(objects: Sequence[LocalObject]) -> list[bool]:
    sizes = np.array([each.size for each in objects])
    reference = np.quantile(sizes, 0.25, method="lower")
    return list(sizes > CONFIG.min_wide_ratio * reference)


def _find_floor(
    sample: SceneSample,
    environment: SceneSample,
    objects: Sequence[LocalObject],
    hints: SceneHints,
    image_up: np.ndarray | None,
) -> tuple[PlanarPatch | None, SceneSample, list[PlanarPatch]]:
    """Return the objects' main support, and a sample that is dense near them with its patches."""
    coarse, patches = environment, []
    if len(environment) >= CONFIG.min_patch_points:
        distances = measure_object_distances(environment.points, objects)
        size = np.median([each.size for each in objects])
        limits = CONFIG.max_object_resolution * size * np.maximum(distances, 1)
        coarse = replace(environment, resolutions=np.minimum(environment.resolutions, limits))
        coarse = coarse.downsample(CONFIG.labeled_plane_points, 2 + np.minimum(distances, 6))
        patches = detect_patches(coarse)
    axes = environment.frame.axes
    if hints.plane is not None:
        plane = environment.frame.transform_plane_to_local(hints.plane)
        above = np.median([each.center for each in objects], axis=0)
        above = above if environment.viewpoints is None else environment.viewpoints[0]
        floor = fit_patch_to_plane(sample, plane)
        return floor.orient_toward(above - floor.center), coarse, patches
    up, image_up = (None if v is None else axes @ v for v in (hints.up, image_up))
    candidates = list_floor_candidates(coarse, patches, up)
    if not candidates:
        return None, coarse, patches
    return select_common_support(coarse, candidates, objects, image_up), coarse, patches


def _is_structure(
    target: LocalObject, floor: PlanarPatch, levels: list[PlanarPatch], walls: list[PlanarPatch]
) -> bool:
    """Whether a wide label lies on walls, or at or below the floor without resting on a level."""

    def measure_fraction(patches: Sequence[PlanarPatch]) -> float:
        is_on = [
            np.abs(p.compute_heights(target.points)) < CONFIG.max_warp * p.noise for p in patches
        ]
        return float(np.any(is_on, axis=0).mean())

    lower = [level for level in levels if floor.compute_heights(level.center) < -floor.noise]
    is_resting = any(
        abs(target.measure_clearance(level.plane)) < CONFIG.max_penetration
        and measure_fraction([level]) < CONFIG.min_surrounding_fraction
        for level in (floor, *lower)
    )
    return (
        measure_fraction(walls if is_resting else [floor, *lower, *walls])
        > CONFIG.min_structure_fraction
    )
