"""Plan ranked, distinct grasps for every object of a completed scene."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pointfill import ops
from pointfill.errors import check_count, check_range
from pointfill.grasping.hand import APPROACH_DISTANCE, FINGER_LENGTH, Grasp, GraspList
from pointfill.grasping.sampling import Candidates, perturb_grasps, sample_antipodal_grasps
from pointfill.grasping.scoring import Obstacles, score_grasps
from pointfill.grasping.surfaces import VARIANT_COUNT, UncertainSurface, sample_uncertain_surface
from pointfill.inference.pipeline import ObjectCompletion
from pointfill.meshing.mesh import Mesh
from pointfill.ops.runtime import map_parallel
from pointfill.segmentation import SceneLayout

if TYPE_CHECKING:
    from trimesh import Trimesh

MAX_GRASPS = 100
MIN_SCORE = 0.6
"""Of the grasps that score over this, about nine in ten hold in simulation. Others are omitted."""
_ELITE_COUNT, _NEIGHBOR_COUNT, _REFINEMENT_ROUNDS = 12, 10, 3
_MIN_SEPARATION, _MAX_AXIS_COSINE = 0.015, 0.9
"""Two grasps are distinct if their origins, in meters, or their orientations differ by this."""
_OBSTACLE_SPACING = 0.006
_OBSTACLE_RADIUS = APPROACH_DISTANCE + 2 * FINGER_LENGTH
_NOISE_BAND = 0.01
"""In meters. Unlabeled points this near a solid or a support are measurements of that surface."""


def check_grasp_options(count: int, gripper_width: float) -> None:
    check_count("count (the number of grasps)", count, 1, MAX_GRASPS)
    check_range("gripper_width (in meters)", gripper_width, 0.01, 0.3)


def plan_grasps(
    completions: Sequence[ObjectCompletion],
    meshes: Sequence["Trimesh"],
    layout: SceneLayout,
    meters_per_unit: float,
    count: int,
    gripper_width: float,
    seed: int = 0,
) -> list[GraspList]:
    """Return up to `count` grasps for each object of `layout`, in the scene's unit."""
    check_grasp_options(count, gripper_width)

    def sample_surface(index: int) -> UncertainSurface:
        mesh = Mesh(np.asarray(meshes[index].vertices), np.asarray(meshes[index].faces))
        return sample_uncertain_surface(completions[index], mesh, meters_per_unit, seed)

    surfaces = map_parallel(sample_surface, range(len(meshes)))
    if not surfaces:
        return []
    points, offsets = _collect_obstacle_points(surfaces, layout, meters_per_unit)

    def plan_object(index: int) -> GraspList:
        segment = layout.segments[index]
        # The top of another object ends at that object's edges, so it is no half-space.
        planes = [layout.floor, segment.support if segment.supported_by is None else None]
        in_meters = [p * [1, 1, 1, meters_per_unit] for p in planes if p is not None]
        grasps = plan_object_grasps(
            surfaces[index], points, offsets, in_meters, count, gripper_width, seed
        )
        return GraspList((_scale_grasp(g, 1 / meters_per_unit) for g in grasps), grasps.reason)

    return map_parallel(plan_object, range(len(surfaces)))


def plan_object_grasps(
    surface: UncertainSurface,
    points: np.ndarray,
    offsets: np.ndarray,
    planes: Sequence[np.ndarray],
    count: int,
    max_width: float,
    seed: int = 0,
) -> GraspList:
    """Plan in meters, by sampling antipodal grasps and refining the best by random search.

    Args:
        points: (N, 3) obstacles, among them the samples of `surface`.
        offsets: (N, VARIANT_COUNT) their outward displacements.
        planes: (a, b, c, d) boundaries of occupied half-spaces.
    """
    rng = np.random.default_rng(seed)
    candidates = sample_antipodal_grasps(surface, max_width, rng)
    if not len(candidates.widths):
        return GraspList(reason=f"too wide for an opening of {1000 * max_width:g} mm")
    obstacles = _crop_obstacles(surface, points, offsets, planes)
    free, holding = score_grasps(candidates, surface, obstacles, max_width)
    for _ in range(_REFINEMENT_ROUNDS):
        elites = _select_distinct(candidates, free * holding, max(_ELITE_COUNT, count), 0.0)
        if not len(elites):
            break
        neighbors = perturb_grasps(candidates.select(elites), _NEIGHBOR_COUNT, max_width, rng)
        new_free, new_holding = score_grasps(neighbors, surface, obstacles, max_width)
        candidates = candidates.concatenate(neighbors)
        free, holding = np.append(free, new_free), np.append(holding, new_holding)
    scores = free * holding
    grasps = GraspList()
    for index in _select_distinct(candidates, scores, count, MIN_SCORE):
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = candidates.rotations[index], candidates.origins[index]
        grasps.append(Grasp(pose, float(candidates.widths[index]), float(scores[index])))
    if not grasps and free.max() < MIN_SCORE:
        grasps.reason = "unreachable: the hand would touch the object or its surroundings"
    elif not grasps:
        grasps.reason = (
            f"too uncertain: the best grasp scores {scores.max():.3f}, under {MIN_SCORE}"
        )
    return grasps


def _collect_obstacle_points(
    surfaces: Sequence[UncertainSurface], layout: SceneLayout, meters_per_unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples of all solids and of the environment near them, and their offsets."""
    solids = np.concatenate([surface.points for surface in surfaces])
    environment = np.concatenate([cloud.points for cloud in layout.environment]) * meters_per_unit
    environment = environment[_is_near_box(environment, solids, _OBSTACLE_RADIUS)]
    if layout.floor is not None:
        heights = environment @ layout.floor[:3] + layout.floor[3] * meters_per_unit
        environment = environment[heights > _NOISE_BAND]
    if len(environment):
        environment = environment[ops.voxel_downsample(environment, _OBSTACLE_SPACING)]
        environment = environment[ops.nearest(environment, solids)[0] > _NOISE_BAND**2]
    offsets = [surface.offsets for surface in surfaces]
    offsets.append(np.zeros((len(environment), VARIANT_COUNT)))
    return np.concatenate([solids, environment]), np.concatenate(offsets, dtype=np.float32)


def _is_near_box(points: np.ndarray, reference: np.ndarray, margin: float) -> np.ndarray:
    """Return the mask of the points within `margin` of the bounding box of `reference`."""
    low, high = reference.min(axis=0), reference.max(axis=0)
    x, y, z = ((points >= low - margin) & (points <= high + margin)).T
    return x & y & z


def _crop_obstacles(
    surface: UncertainSurface,
    points: np.ndarray,
    offsets: np.ndarray,
    planes: Sequence[np.ndarray],
) -> Obstacles:
    center = surface.center_of_mass
    indices = np.flatnonzero(_is_near_box(points, surface.points, _OBSTACLE_RADIUS))
    # Most rejected hands hit the object itself or its neighbors, so those points are tested first.
    indices = indices[np.argsort(~_is_near_box(points[indices], surface.points, 0), kind="stable")]
    offsets = offsets[indices].astype(np.float32, copy=False)
    centered_planes = np.reshape(planes, (-1, 4)).astype(np.float64)
    centered_planes[:, 3] += centered_planes[:, :3] @ center
    return Obstacles(
        np.ascontiguousarray((points[indices] - center).T, np.float32),
        offsets,
        offsets.max(axis=1),
        centered_planes,
    )


def _select_distinct(
    candidates: Candidates, scores: np.ndarray, count: int, min_score: float
) -> np.ndarray:
    """Return up to `count` indices by non-maximum suppression, best first."""
    remaining = np.flatnonzero(scores > min_score)
    remaining = remaining[np.argsort(-scores[remaining], kind="stable")]
    selected: list[int] = []
    while len(remaining) and len(selected) < count:
        selected.append(remaining[0])
        rotations, origins, _ = candidates.select(remaining)
        closing, _, approach = (rotations * rotations[0]).sum(axis=1).T
        is_near = np.linalg.norm(origins - origins[0], axis=1) < _MIN_SEPARATION
        is_parallel = np.minimum(np.abs(closing), approach) > _MAX_AXIS_COSINE
        remaining = remaining[~(is_near & is_parallel)]
    return np.array(selected, np.int64)


def _scale_grasp(grasp: Grasp, factor: float) -> Grasp:
    pose = grasp.pose.copy()
    pose[:3, 3] *= factor
    return Grasp(pose, grasp.width * factor, grasp.score)
