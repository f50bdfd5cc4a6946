"""The static planes of a scene: floor, ceiling, walls, and fixtures such as totes and shelves."""

from dataclasses import dataclass, field

import numpy as np

from pointfill import ops
from pointfill.geometry.boxes import Box
from pointfill.geometry.clustering import group_indices_by_label, label_components
from pointfill.geometry.vector_math import normalize_vectors
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.planes.detection import PlanarPatch
from pointfill.segmentation.sampling import SceneSample


@dataclass(frozen=True, eq=False)
class Fixture:
    """A container or a raised platform. It is environment if it is much larger than the objects.

    Attributes:
        sides: A container's upright panels, which face its inside. A platform has none.
        boards: Its level panels.
        box: Its upright bounding box.
    """

    sides: list[PlanarPatch]
    boards: list[PlanarPatch]
    box: Box


@dataclass(frozen=True)
class SceneStructure:
    """The static planes of a scene, in its sample's coordinates. Normals face the free space.

    Attributes:
        mats: Wide patches at nearly the floor's level, such as a tray or a marker board.
    """

    floor: PlanarPatch
    ceiling: PlanarPatch | None
    walls: list[PlanarPatch]
    mats: list[PlanarPatch] = field(default_factory=list)
    fixtures: list[Fixture] = field(default_factory=list)

    @property
    def supports(self) -> list[PlanarPatch]:
        """The level patches that objects can rest on."""
        return [self.floor, *self.mats, *(board for f in self.fixtures for board in f.boards)]


def find_structure(
    sample: SceneSample, patches: list[PlanarPatch], floor: PlanarPatch, is_floor_given: bool
) -> SceneStructure:
    """Classify `patches` relative to `floor`.

    If `floor` is a board of a shelf and was not given, the shelf's lowest level replaces it.
    """
    ceiling, walls = find_enclosure(sample, patches, floor)
    if ceiling is not None:  # In a room, cabinets and desks are objects.
        return SceneStructure(floor, ceiling, walls)
    up = floor.normal
    levels = [p for p in list_level_patches(sample, patches, up) if not _is_coplanar(p, floor)]
    containers = _find_containers(sample, patches, [floor, *levels], up)
    for container in containers:
        if floor in container.boards and not is_floor_given:
            levels.append(floor)
            floor = min(container.boards, key=lambda board: board.center @ up)
            levels.remove(floor)
    boards = [board for container in containers for board in container.boards]
    mats, platforms = [], []
    for patch in levels:
        is_long = patch.widths[1] > CONFIG.min_platform_length * patch.resolution
        is_solid = measure_coverage(patch, sample) > CONFIG.min_platform_coverage
        if is_long and is_solid and patch not in boards:
            height = floor.compute_heights(patch.center)
            if abs(height) < CONFIG.max_mat_height * patch.widths[0]:
                mats.append(patch)
            elif height > 0:
                platforms.append(Fixture([], [patch], Box.fit_upright(patch.points, up)))
    return SceneStructure(floor, None, walls, mats, containers + platforms)


def list_level_patches(
    sample: SceneSample, patches: list[PlanarPatch], up: np.ndarray
) -> list[PlanarPatch]:
    """Return the patches that face `up`."""
    if sample.viewpoints is None:
        patches = [patch.orient_toward(up) for patch in patches]
    return [patch for patch in patches if patch.normal @ up > CONFIG.parallel_cosine]


def find_enclosure(
    sample: SceneSample, patches: list[PlanarPatch], floor: PlanarPatch
) -> tuple[PlanarPatch | None, list[PlanarPatch]]:
    """Return the ceiling, if any, and the walls, all oriented toward the floor's center."""
    ceiling, walls = None, []
    inward = [patch.orient_toward(floor.center - patch.center) for patch in patches]
    for original, patch in zip(patches, inward, strict=True):
        if (
            patch.normal @ floor.normal < -CONFIG.parallel_cosine
            and (sample.viewpoints is None or patch is original)
            and floor.compute_heights(patch.center) > 10 * floor.noise
            and patch.area > CONFIG.similar_plane_ratio * floor.area
            and np.mean(patch.compute_band_heights(sample) < -3) < CONFIG.max_above_ceiling
        ):
            ceiling = patch
            break
    for patch in inward:
        if (
            abs(patch.normal @ floor.normal) > CONFIG.upright_sine
            or floor.compute_heights(patch.center) < 0
        ):
            continue
        along = np.cross(patch.normal, floor.normal)
        length, floor_length = (np.sqrt(12) * (p.points @ along).std() for p in (patch, floor))
        behind = np.mean(patch.compute_heights(floor.points) < -3 * patch.noise)
        is_boundary = behind < CONFIG.max_behind_wall and _is_thin(patch, sample, floor.normal)
        is_wall = is_boundary and length > CONFIG.min_wall_length * floor_length
        if ceiling is not None:
            height = floor.compute_heights(ceiling.center)
            top = np.quantile(floor.compute_heights(patch.points), 0.9)
            is_wall |= (
                top > CONFIG.max_room_fraction * height and length > CONFIG.min_wall_length * height
            )
        if is_wall:
            walls.append(patch)
    return ceiling, walls


def measure_coverage(patch: PlanarPatch, sample: SceneSample) -> float:
    """Return the fraction of the area that a patch spans that its inliers cover."""
    return float(np.square(sample.spacings[patch.indices]).sum() / (patch.area + 1e-30))


def _is_coplanar(patch: PlanarPatch, floor: PlanarPatch) -> bool:
    return patch.indices is floor.indices or bool(
        np.abs(floor.compute_heights(patch.points)).max() < floor.noise
    )


def _is_thin(patch: PlanarPatch, sample: SceneSample, up: np.ndarray) -> bool:
    """False for a face of a solid object, whose top and side faces are seen behind it."""
    depths = -patch.compute_heights(sample.points)
    min_depth = max(3 * patch.noise, CONFIG.max_panel_thickness * patch.widths[1])
    is_behind = (depths > min_depth) & (depths < min_depth + 0.3 * patch.widths[0])
    is_behind &= sample.points @ up > np.quantile(patch.points @ up, 0.2)
    rows = np.flatnonzero(is_behind)
    count = np.sum(
        patch.compute_outline_distances(sample.points[rows]) < 1.5 * sample.spacings[rows]
    )
    return bool(count < CONFIG.max_behind_panel * len(patch.indices))


def _find_containers(
    sample: SceneSample, patches: list[PlanarPatch], levels: list[PlanarPatch], up: np.ndarray
) -> list[Fixture]:
    """Group thin upright panels that meet in concave corners."""
    panels = [
        patch
        for patch in patches
        if abs(patch.normal @ up) < CONFIG.upright_sine
        and patch.widths[1] > CONFIG.min_panel_length * patch.resolution
    ]
    if sample.viewpoints is None:
        panels += [panel.orient_toward(-panel.normal) for panel in panels]
    panels = [panel for panel in panels if _is_thin(panel, sample, up)]
    if len(panels) < 2:
        return []
    is_corner = np.array([[_is_concave_corner(a, b) for b in panels] for a in panels])
    labels = label_components(
        np.tile(np.arange(len(panels)), (len(panels), 1)), is_corner & is_corner.T
    )
    containers = []
    for members in group_indices_by_label(labels, 2):
        sides = [panels[index] for index in members]
        box = _fit_container_box(sides, up)
        boards = [level for level in levels if _spans_container(level, box)]
        # A board reaches the side that is seen edge-on. The floor under the container goes on.
        max_length = (1 + CONFIG.max_corner_gap) * box.size
        panels_inside = sides + [board for board in boards if board.widths[1] < max_length]
        points = np.concatenate([panel.points for panel in panels_inside])
        containers.append(Fixture(sides, boards, Box.fit_to_axes(points, box.axes)))
    return containers


def _fit_container_box(sides: list[PlanarPatch], up: np.ndarray) -> Box:
    """Return the upright box along the largest side. The smallest box of a corner is diagonal."""
    along = normalize_vectors(np.cross(max(sides, key=lambda side: side.area).normal, up))
    axes = np.stack([along, np.cross(up, along), up])
    return Box.fit_to_axes(np.concatenate([side.points for side in sides]), axes)


def _is_concave_corner(first: PlanarPatch, second: PlanarPatch) -> bool:
    """Whether `second` lies in front of `first` and meets it at about a right angle."""
    tolerance = CONFIG.max_corner_gap * first.widths[1]
    return bool(
        abs(first.normal @ second.normal) < 0.5
        and np.quantile(first.compute_heights(second.points), 0.05) > -tolerance / 2
        and ops.nearest(second.points, first.points)[0].min() < tolerance**2
    )


def _spans_container(level: PlanarPatch, box: Box) -> bool:
    """Whether a level patch is a container's bottom or one of its boards."""
    outside = box.excess(level.points)
    is_inside = (outside[:, :2].max(axis=1) < 0) & (
        outside[:, 2] < CONFIG.max_corner_gap * box.size
    )
    if np.count_nonzero(is_inside) < CONFIG.min_patch_points // 2:
        return False
    spans = np.ptp(level.points[is_inside] @ box.axes[:2].T, axis=0) / box.sides[:2]
    return bool(spans[box.sides[:2].argmax()] > CONFIG.min_board_span)


def find_panel_points(sample: SceneSample, structure: SceneStructure) -> np.ndarray:
    """Return the (N,) mask of the points on walls, mats and fixtures, with edges and back faces."""
    panels: list[tuple[PlanarPatch, Box | None]] = [
        (p, None) for p in structure.walls + structure.mats
    ]
    panels += [
        (p, f.box.expand(CONFIG.max_panel_thickness))
        for f in structure.fixtures
        for p in f.sides + f.boards
    ]
    mask = np.zeros(len(sample), bool)
    for panel, box in panels:
        heights = panel.compute_band_heights(sample)
        is_near = (heights < 1) | find_aligned_points(sample, panel, heights)
        is_near &= heights > -max(3, CONFIG.max_panel_thickness * panel.widths[1] / panel.noise)
        rows = np.flatnonzero(is_near & ~mask)
        margin = CONFIG.panel_margin * np.sqrt(panel.area / len(panel.points))
        mask[rows] = panel.compute_outline_distances(sample.points[rows]) < margin
        if box is not None:  # Objects split a container's panel, which spans all of it.
            mask[rows] |= box.contains(sample.points[rows])
    return mask


def find_aligned_points(
    sample: SceneSample, patch: PlanarPatch, band_heights: np.ndarray
) -> np.ndarray:
    """Return the mask of points that are slightly off a patch and parallel to it: its warp."""
    is_parallel = np.abs(sample.normals @ patch.normal) > CONFIG.inlier_cosine
    return np.asarray(is_parallel & (band_heights < CONFIG.max_warp))
