"""Objects from geometry alone: the convex parts above a scene's structure, merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pointfill.geometry.boxes import Box
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import compute_norms
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.instances.merging import agglomerate_parts
from pointfill.segmentation.instances.part_graph import PartGraph, build_part_graph
from pointfill.segmentation.instances.parts import (
    compute_concavities,
    orient_normals,
    split_convex_parts,
)
from pointfill.segmentation.planes.structure import (
    Fixture,
    SceneStructure,
    find_aligned_points,
    find_panel_points,
)
from pointfill.segmentation.sampling import SceneSample


@dataclass(frozen=True)
class Foreground:
    """The points that can belong to objects, and their convex parts as index arrays."""

    sample: SceneSample
    parts: list[np.ndarray]
    graph: PartGraph


def find_objects(
    sample: SceneSample, structure: SceneStructure
) -> tuple[list[SceneSample], SceneSample, SceneStructure]:
    """Segment the objects on a scene's supports.

    Returns:
        The objects, largest first; the points near them that are environment; and `structure`
        without the fixtures that turned out to be objects.
    """
    candidates = select_candidates(sample, structure)
    objects = _segment_objects(candidates, structure, sample)
    fixtures = [fixture for fixture in structure.fixtures if _is_environment(fixture, objects)]
    if len(fixtures) < len(structure.fixtures):
        structure = replace(structure, fixtures=fixtures)
        objects = _segment_objects(candidates, structure, sample)
    is_object = np.isin(candidates.indices, np.concatenate([[], *(o.indices for o in objects)]))
    return objects, candidates.select(~is_object), structure


def select_candidates(sample: SceneSample, structure: SceneStructure) -> SceneSample:
    """Return the downsampled points above the floor and near the outline of a support."""
    sample = sample.select(structure.floor.compute_band_heights(sample) > 1)
    margins = [
        support.compute_outline_distances(sample.points) / support.widths[1]
        for support in structure.supports
    ]
    sample = sample.select(np.min(margins, axis=0) < CONFIG.max_overhang)
    return sample.downsample(CONFIG.max_object_points)


def extract_foreground(
    candidates: SceneSample, structure: SceneStructure, images: Sequence[RangeImage]
) -> Foreground | None:
    """Remove the structure from `candidates`, and split the rest into parts, if there are any."""
    if len(candidates) < CONFIG.min_object_points:
        return None
    floor = structure.floor
    heights, spacings = (
        floor.compute_band_heights(candidates),
        candidates.spacings / candidates.resolutions,
    )
    is_structure = find_aligned_points(candidates, floor, heights)
    is_structure |= (heights < 2 * CONFIG.max_warp) & (
        spacings > CONFIG.max_noise_spacing * np.median(spacings)
    )
    is_structure |= find_panel_points(candidates, structure)
    sample = candidates.select(~is_structure)
    if len(sample) < CONFIG.min_object_points:
        return None
    normals = orient_normals(sample, floor.normal)
    concavities = compute_concavities(sample, normals)
    parts = split_convex_parts(sample, concavities)
    parts = [
        rows
        for rows in parts
        if not _is_structural(sample.select(rows), np.median(sample.spacings[rows]), structure)
    ]
    if not parts:
        return None
    graph = build_part_graph(sample, normals, concavities, parts, structure.supports, images)
    return Foreground(sample, parts, graph)


def _segment_objects(
    candidates: SceneSample, structure: SceneStructure, scene: SceneSample
) -> list[SceneSample]:
    foreground = extract_foreground(candidates, structure, scene.range_images)
    if foreground is None:
        return []
    labels = agglomerate_parts(foreground.graph)
    objects = [
        foreground.sample.select(
            np.concatenate([foreground.parts[index] for index in np.flatnonzero(labels == label)])
        )
        for label in range(labels.max() + 1)
    ]
    return sorted((o for o in objects if _is_object(o, structure, scene)), key=len, reverse=True)


def _is_structural(part: SceneSample, spacing: float, structure: SceneStructure) -> bool:
    """Whether a part is the sensor's rig, a room's tall or far end, or a residue of a plane."""
    floor, ceiling = structure.floor, structure.ceiling
    if np.quantile(floor.compute_band_heights(part), 0.9) < CONFIG.min_part_height:
        return True
    if ceiling is not None:
        height = floor.compute_heights(ceiling.center)
        is_tall = floor.compute_heights(part.points).max() > CONFIG.max_room_fraction * height
        if is_tall or spacing > CONFIG.max_room_spacing * height:
            return True
    if part.rays is not None and part.viewpoints is not None:
        sensor_height = floor.compute_heights(part.viewpoints).mean()
        if compute_norms(part.rays).min() < CONFIG.max_rig_range * sensor_height:
            return True
    width = CONFIG.shell_width * part.resolutions
    for wall in structure.walls:
        is_near = wall.compute_heights(part.points) < 0.5 * width
        if (
            is_near.mean() > CONFIG.shell_fraction
            and np.median(wall.compute_outline_distances(part.points)) < wall.widths[0] / 4
        ):
            return True
    for box in (fixture.box for fixture in structure.fixtures if fixture.sides):
        # Rims, edges of boards and outer faces follow the perimeter, and are long or reach the top.
        outside = box.excess(part.points)
        if np.mean(np.abs(outside[:, :2].max(axis=1)) < width) > CONFIG.shell_fraction:
            coordinates = (part.points - box.centre) @ box.axes.T
            reaches_top = coordinates[:, 2].max() > box.sides[2] / 2 - width[0]
            if reaches_top or np.ptp(coordinates, axis=0).max() > CONFIG.min_edge_length * box.size:
                return True
    return False


def _is_object(candidate: SceneSample, structure: SceneStructure, scene: SceneSample) -> bool:
    """Whether a merged group is large enough, and stands on a support."""
    if len(candidate) < CONFIG.min_object_points:
        return False
    points, floor = candidate.points, structure.floor
    size = Box.fit_upright(points, floor.normal).size
    if any(
        support.compute_outline_distances(points).min() < CONFIG.max_edge_distance * size
        for support in structure.supports
    ):
        return True
    # A dark or grazing table returns no depth. What stands there ends at its plane, whereas the
    # background continues below it.
    heights = floor.compute_heights(points)
    if (
        heights.min() > CONFIG.max_penetration * size
        or size > CONFIG.max_overhang * floor.widths[1]
    ):
        return False
    nearby = (
        compute_norms(scene.points - points[heights.argmin()]) < CONFIG.max_edge_distance * size
    )
    return not (floor.compute_band_heights(scene.select(nearby)) < -3).any()


def _is_environment(fixture: Fixture, objects: Sequence[SceneSample]) -> bool:
    """Whether a fixture is a container that holds an object, or dwarfs the scene's objects.

    A platform must also carry one.
    """
    box = fixture.box
    boxes = [Box.fit_upright(each.points, box.axes[2]) for each in objects]
    if not boxes:
        return False
    sizes, counts = np.array([each.size for each in boxes]), list(map(len, objects))
    centers = np.array([each.centre for each in boxes])
    is_inside = box.contains(centers)
    if fixture.sides and (is_inside & (sizes < CONFIG.max_content_size * box.size)).any():
        return True
    if not fixture.sides:
        is_over = box.excess(centers)[:, :2].max(axis=1) < 0
        if not (is_over & (fixture.boards[0].compute_heights(centers) > 0)).any():
            return False
    typical_size = np.quantile(sizes, 0.5, weights=counts, method="inverted_cdf")
    return bool(box.size > CONFIG.min_fixture_ratio * typical_size)
