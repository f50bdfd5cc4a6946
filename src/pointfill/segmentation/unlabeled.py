"""The layout of a scene from its geometry alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.geometry.boxes import Box
from pointfill.geometry.filtering import MIN_POINTS
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.context import build_segment
from pointfill.segmentation.instances.gaps import assign_to_clusters, find_separate_clusters
from pointfill.segmentation.instances.geometric import find_objects
from pointfill.segmentation.instances.labels import has_enough_points
from pointfill.segmentation.instances.propagation import propagate_labels
from pointfill.segmentation.layout import ObjectSegment, SceneLayout
from pointfill.segmentation.options import SceneHints
from pointfill.segmentation.planes.detection import PlanarPatch, detect_patches, fit_patch_to_plane
from pointfill.segmentation.planes.floor import select_floor
from pointfill.segmentation.planes.structure import (
    SceneStructure,
    find_structure,
    measure_coverage,
)
from pointfill.segmentation.planes.supports import LocalObject, apply_supports, assign_supports
from pointfill.segmentation.sampling import SceneSample


@dataclass(frozen=True)
class FloorScene:
    """A layout with a floor, and the evidence for it.

    Attributes:
        is_plausible: False for the widest face of one object, or a plane that cuts through it.
        is_bare: Whether nearly all points lie on the floor.
        is_room: Whether there is a ceiling and at least three walls.
    """

    layout: SceneLayout
    is_plausible: bool
    is_bare: bool
    is_room: bool


def detect_structure(
    sample: SceneSample, hints: SceneHints, image_up: np.ndarray | None
) -> tuple[SceneSample, SceneStructure | None]:
    """Return a coarse sample and the static planes in the workspace, if one is a floor."""
    coarse = sample.downsample(CONFIG.plane_points, 2.0)
    if len(coarse) < CONFIG.min_patch_points:
        return coarse, None
    workspace = hints.expand_workspace(CONFIG.workspace_tolerance)
    patches = [
        patch
        for patch in detect_patches(coarse)
        if len(coarse.select(patch.indices).crop(workspace)) >= CONFIG.min_patch_points // 2
    ]
    up, image_up = (None if v is None else sample.frame.axes @ v for v in (hints.up, image_up))
    floor: PlanarPatch | None
    if hints.plane is None:
        floor = select_floor(coarse, patches, up, image_up)
    else:
        floor = fit_patch_to_plane(coarse, sample.frame.transform_plane_to_local(hints.plane))
        if sample.viewpoints is not None:
            floor = floor.orient_toward(sample.viewpoints[0] - floor.center)
        else:
            floor = select_floor(coarse, [floor], None, None) or floor
    if floor is None:
        return coarse, None
    return coarse, find_structure(coarse, patches, floor, hints.plane is not None)


def segment_on_floor(
    frames: list[Cloud], sample: SceneSample, hints: SceneHints, image_up: np.ndarray | None
) -> FloorScene | None:
    """Find the floor and the objects on it and on its fixtures, or return None without a floor."""
    coarse, structure = detect_structure(sample, hints, image_up)
    if structure is None:
        return None
    floor, to_world = structure.floor, sample.frame.transform_plane_to_world
    found, background, structure = find_objects(sample, structure)
    groups = propagate_labels(frames, found, background, floor) if found else []
    segments = _build_segments(frames, groups, hints)
    objects = [LocalObject.from_segment(segment, sample) for segment in segments]
    environment = sample.select(
        ~np.isin(sample.indices, np.concatenate([[-1], *groups]), kind="table")
    )
    refit_points = environment if hints.plane is None else None
    supports = assign_supports(
        objects, floor, structure.supports[1:], refit_points, sample.range_images
    )
    segments = apply_supports(segments, supports, sample)
    walls = [to_world(wall.plane) for wall in structure.walls]
    sizes = [Box.fit_upright(each.points, floor.normal).sides[0] for each in objects]
    return FloorScene(
        SceneLayout(frames, to_world(floor.plane), segments, walls),
        is_plausible=bool(sizes)
        and bool(np.median(sizes) < CONFIG.max_object_to_floor * floor.widths[1])
        and measure_coverage(floor, coarse) > CONFIG.min_floor_coverage,
        is_bare=len(floor.indices) > CONFIG.min_bare_fraction * len(coarse),
        is_room=structure.ceiling is not None and len(walls) >= 3,
    )


def segment_by_gaps(
    frames: list[Cloud], sample: SceneSample, hints: SceneHints, min_gap: float
) -> list[ObjectSegment]:
    """Find the objects that gaps of at least `min_gap` times their size separate."""
    points = sample.crop(hints.workspace).points
    if len(points) < CONFIG.min_cluster_points:
        return []
    uniform = ops.voxel_sample(points, min(len(points) // 5 + 1, CONFIG.plane_points))
    clusters = find_separate_clusters(
        points[np.random.default_rng(0).permutation(uniform)], min_gap
    )
    if not clusters:
        return []
    all_points = np.concatenate([frame.points for frame in frames])
    is_valid = np.isfinite(all_points @ np.ones(3))
    indices = np.flatnonzero(
        is_valid if hints.workspace is None else hints.workspace.contains(all_points)
    )
    labels = assign_to_clusters(sample.frame.to_local(all_points[indices]), clusters)
    return _build_segments(frames, [indices[labels == n] for n in range(len(clusters))], hints)


def _build_segments(
    frames: Sequence[Cloud], groups: Sequence[np.ndarray], hints: SceneHints
) -> list[ObjectSegment]:
    """Return the groups that are in the workspace as segments, labeled from 1."""
    segments: list[ObjectSegment] = []
    for indices in groups:
        if len(indices) >= MIN_POINTS and len(segments) < CONFIG.max_object_count:
            segment = build_segment(frames, len(segments) + 1, indices)
            if has_enough_points(segment.points) and hints.is_in_workspace(segment.points):
                segments.append(segment)
    return segments
