"""A scene's solids and environment as a world for a physics simulator."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.planes import compute_plane_distances
from pointfill.io.outputs import ResultTransaction
from pointfill.meshing.mesh import Mesh
from pointfill.meshing.properties import compute_mass_properties
from pointfill.meshing.simulation_formats import (
    MAX_PARTS,
    Body,
    World,
    list_world_files,
    save_world,
)
from pointfill.meshing.static_boxes import fit_surface_boxes, make_support_box

if TYPE_CHECKING:
    from trimesh import Trimesh

KINDS = ("mjcf", "urdf")
DENSITY = 500.0
"""In kg/m³: between an empty box and a full bottle."""
_PLAUSIBLE_SIZES = 0.005, 3.0
"""In meters: the range of the median object's size within which an unknown unit is meters."""
_GRAVITY = 9.81
_MIN_VERTICAL_COSINE = np.cos(np.radians(10))
"""Gravity is along -Z if the ground's normal is this close to Z, and else along that normal."""


def check_simulation(kind: str, density: float = DENSITY) -> None:
    """Raise unless `kind` is `mjcf` or `urdf`, and `density` is positive."""
    if kind not in KINDS:
        raise PointfillError(f"the simulator format must be {' or '.join(KINDS)}, got {kind!r}")
    if not 0 < density < np.inf:
        raise PointfillError(f"density must be positive and finite, got {density}")


def simulation_files(folder: str | Path, kind: str, names: Sequence[str]) -> list[Path]:
    """Every path that `write_simulation` may write."""
    check_simulation(kind)
    return [Path(folder, file) for file in list_world_files(kind, names)]


def write_simulation(
    folder: str | Path,
    kind: str,
    meshes: Sequence["Trimesh"],
    names: Sequence[str],
    floor: np.ndarray | None = None,
    density: float = DENSITY,
    **options: Any,
) -> list[Path]:
    """Write solids as free bodies with convex collision parts, and return the files' paths.

    Only unchanged results of pointfill are replaced.

    Args:
        kind: `mjcf` writes `scene.xml`, and `urdf` a file for each name.
        meshes: Watertight solids.
        floor: (a, b, c, d) the table, with a normal that points up. Without it Z is up, and the
            ground lies under the lowest object.
        density: In kg/m³.
        options: `meters_per_unit`, `environment`, `supports` and `keep_frame`, as for
            `build_world`.
    """
    check_simulation(kind, density)
    transaction = ResultTransaction(folder, f"simulation-{kind}")
    transaction.check(list_world_files(kind, names))
    world = build_world(meshes, names, floor, density, **options)
    with transaction.stage() as staging:
        files = save_world(staging, kind, world)
    return [Path(folder, file) for file in files]


def build_world(
    meshes: Sequence["Trimesh"],
    names: Sequence[str],
    floor: np.ndarray | None = None,
    density: float = DENSITY,
    *,
    meters_per_unit: float | None = None,
    environment: "Trimesh | None" = None,
    supports: Sequence[np.ndarray | None] | None = None,
    keep_frame: bool = False,
) -> World:
    """Free bodies and static boxes, none of which overlaps another.

    Args:
        meters_per_unit: The scale of all coordinates. By default it is 1, and the solids must
            have a plausible size.
        environment: An open mesh of the static surroundings, whose faces point to free space.
        supports: The static plane (a, b, c, d) under each solid, or None. The part under the
            solid gets a box, since the solid hid it from the sensor.
        keep_frame: Keep the input's origin and axes. By default Z is up, and the origin lies on
            the ground under the objects' center.
    """
    from pointfill.meshing import collision

    _check_solids(meshes, names, meters_per_unit)
    scale = meters_per_unit or 1.0
    ground = _find_ground(meshes, floor)
    transform = np.diag([scale, scale, scale, 1.0])
    if not keep_frame:
        transform = transform @ _compute_ground_pose(meshes, ground)

    def transform_mesh(mesh: "Trimesh") -> Mesh:
        vertices = np.asarray(mesh.vertices) @ transform[:3, :3].T + transform[:3, 3]
        return Mesh(vertices, np.asarray(mesh.faces))

    def transform_plane(plane: np.ndarray) -> np.ndarray:
        return _normalize_plane(plane @ np.linalg.inv(transform))

    placed, ground = [transform_mesh(m).orient_outward() for m in meshes], transform_plane(ground)
    planes, boxes = [ground] * len(meshes), []
    for index, support in enumerate(supports or []):
        if support is not None:
            planes[index] = _lower_plane(transform_plane(support), placed[index].vertices)
            boxes.append(make_support_box(placed[index], planes[index]))
    solids = collision.separate_solids(placed, planes)
    parts = [collision.decompose_convex(solid, MAX_PARTS) for solid in solids]
    parts = collision.separate_parts(parts, planes)
    # A support may lie slightly under the floor plane.
    ground[3] -= min(0, *(compute_plane_distances(ground, s.vertices).min() for s in solids))
    if environment is not None:
        boxes += fit_surface_boxes(transform_mesh(environment), solids)

    bodies = []
    for index, solid in enumerate(solids):
        hulls = list(map(collision.from_manifold, parts[index]))
        colors = _transfer_colors(meshes[index].visual, placed[index], solid)
        bodies.append(_build_body(str(names[index]), solid, hulls, colors, density))
    up = np.array([0, 0, 1.0]) if ground[2] > _MIN_VERTICAL_COSINE else ground[:3]
    return World(bodies, collision.carve_boxes(boxes, parts), ground, 0 - _GRAVITY * up, transform)


def _check_solids(
    meshes: Sequence["Trimesh"], names: Sequence[str], meters_per_unit: float | None
) -> None:
    if not meshes or len(meshes) != len(names):
        raise PointfillError(
            f"expected one name for each of at least one mesh, got {len(meshes)} meshes "
            f"and {len(names)} names"
        )
    for mesh, name in zip(meshes, names, strict=True):
        if not mesh.is_watertight:
            raise PointfillError(f"{name}: its mesh is not watertight; `repair` closes it")
    size = np.median([mesh.extents.max() for mesh in meshes])
    if meters_per_unit is None and not _PLAUSIBLE_SIZES[0] <= size <= _PLAUSIBLE_SIZES[1]:
        raise PointfillError(
            f"a simulator needs meters, but the unit is unknown and the median object's size is "
            f"{size:.3g}; give the unit with --unit"
        )


def _normalize_plane(plane: np.ndarray) -> np.ndarray:
    return np.asarray(plane, float) / np.linalg.norm(plane[:3])


def _lower_plane(plane: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """`plane`, or the parallel plane through the lowest vertex if most vertices lie under it."""
    heights = compute_plane_distances(plane, vertices)
    return plane if np.median(heights) > 0 else plane - [0, 0, 0, heights.min()]


def _find_ground(meshes: Sequence["Trimesh"], floor: np.ndarray | None) -> np.ndarray:
    """The floor, lowered under any object on a lower level."""
    if floor is None:
        floor = np.array([0, 0, 1, -min(mesh.bounds[0, 2] for mesh in meshes)])
    ground = _normalize_plane(floor)
    for mesh in meshes:
        ground = _lower_plane(ground, np.asarray(mesh.vertices))
    return ground


def _compute_ground_pose(meshes: Sequence["Trimesh"], ground: np.ndarray) -> np.ndarray:
    """(4, 4) rigid transform that maps `ground` to z = 0 and the objects' center to the Z axis."""
    center = np.mean([mesh.bounds for mesh in meshes], axis=(0, 1))
    pose = np.eye(4)
    pose[:3, :3] = build_orthonormal_basis(ground[:3])
    pose[:3, 3] = *(-pose[:2, :3] @ center), ground[3]
    return pose


def _transfer_colors(visual: Any, source: Mesh, target: Mesh) -> np.ndarray | None:
    """(V, 3) the color of each target vertex's nearest source vertex, if there are colors."""
    if visual.kind != "vertex":
        return None
    return visual.vertex_colors[ops.nearest(target.vertices, source.vertices)[1], :3]


def _build_body(
    name: str, solid: Mesh, parts: list[Mesh], colors: np.ndarray | None, density: float
) -> Body:
    volume, center, inertia = compute_mass_properties(solid.to_trimesh())
    visual, *hulls = (Mesh(mesh.vertices - center, mesh.faces) for mesh in (solid, *parts))
    return Body(name, center, density * volume, density * inertia, visual, colors, hulls)
