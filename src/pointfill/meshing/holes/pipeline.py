"""`repair`: close a mesh's holes, and keep the rest unchanged."""

import os
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pointfill import io, ops
from pointfill.errors import PointfillError
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.io.colors import convert_colors, is_rgb
from pointfill.io.surface import check_faces
from pointfill.meshing.holes.boundaries import find_boundary_loops
from pointfill.meshing.holes.flat_base import add_flat_base, find_open_underside
from pointfill.meshing.holes.ground import find_ground
from pointfill.meshing.holes.model_patches import add_model_patches
from pointfill.meshing.holes.orientation import measure_bodies, orient_bodies, orient_consistently
from pointfill.meshing.holes.seams import bridge_seams, weld_vertices
from pointfill.meshing.holes.smooth_patches import fill_holes
from pointfill.meshing.mesh import Mesh
from pointfill.meshing.placement import estimate_up, parse_placement, place_on_print_bed
from pointfill.models import DEFAULT_MODEL
from pointfill.ops.runtime import inference_context

if TYPE_CHECKING:
    from trimesh import Trimesh

_MAX_SMOOTH_HOLE = 0.15
"""A wider hole, as a fraction of the mesh's size, is closed by the model."""
_MIN_VOLUME_RATIO = 0.6
"""Of the volume with the model's patches to that with flat ones. Less means an inner wall."""
_MAX_SHEET_FRACTION = 0.25
"""A mesh is refused if more of its area belongs to sheets."""
_COLOR_NEIGHBORS = 8
"""The number of boundary vertices whose colors a new vertex interpolates."""


class _InputMesh(NamedTuple):
    mesh: Mesh
    vertex_colors: np.ndarray | None
    face_colors: np.ndarray | None
    unit: str | None


@inference_context()
def repair(
    mesh: Any,
    *,
    flat_base: bool = False,
    remove_ground: bool = False,
    up: Any = None,
    print_height: float | None = None,
    model: ModelLike = DEFAULT_MODEL,
) -> "Trimesh":
    """A scanned mesh with its holes closed. Its own vertices and faces come first, unmoved.

    Small holes get a smooth patch. Large ones, and a missing underside, follow the model.

    Args:
        mesh: A path, a trimesh mesh, or a pair of vertices and faces.
        flat_base: Close the underside with one plane, on which the mesh stands.
        remove_ground: Remove the ground and all floating bodies, and add a flat base.
        up: (3,) the vertical for the other options. By default it is estimated.
        print_height: Stand the result on Z = 0, and scale it to this height in millimeters.
        model: A model that predicts solids.
    """
    up = parse_placement(up, print_height)
    original, colors, face_colors, unit = _read_input(mesh)
    if not len(original.faces) or not np.isfinite(original.vertices).all():
        raise PointfillError(
            f"mesh needs faces and finite vertices, got {len(original.faces):,} faces; "
            "use complete for a cloud"
        )
    local, center, size = _normalize_mesh(original)
    faces, is_kept = weld_vertices(local)
    local = Mesh(local.vertices, orient_consistently(faces[is_kept]))
    if not local.area_vectors().any():
        raise PointfillError(f"mesh has no area: all its {len(faces):,} faces are degenerate")
    local, loops = _orient_outward(local, find_boundary_loops(local.faces))

    is_base = np.zeros(len(loops), bool)
    if remove_ground:
        up, is_kept[is_kept], is_low = ground = find_ground(local, up)
        local = Mesh(original.vertices, local.faces[ground.is_object])
        local, center, size = _normalize_mesh(local)
        loops = find_boundary_loops(local.faces)
        is_base = np.array([is_low[loop].mean() > 0.5 for loop in loops], bool)
    elif flat_base:
        up, is_base = find_open_underside(local, loops, up)
    boundary, open_mesh = np.concatenate([*loops, np.empty(0, int)]), local
    if up is not None and is_base.any():
        local = add_flat_base(local, list(compress(loops, is_base)), up)
    local = _close_holes(local, list(compress(loops, ~is_base)), model)

    added = local.vertices[len(original.vertices) :]
    if colors is not None:
        new_colors = _interpolate_colors(added, local.vertices[boundary], colors[boundary])
        colors = np.concatenate([colors, new_colors])
    vertices = np.concatenate([original.vertices, added * size + center])
    closed = Mesh(vertices, local.faces).to_trimesh(colors)
    if face_colors is not None:
        visual: Any = closed.visual
        new_colors = visual.face_colors[is_kept.sum() :]
        visual.face_colors = np.concatenate([face_colors[is_kept], new_colors])
    if remove_ground:
        closed.remove_unreferenced_vertices()
    if unit is not None:
        closed.metadata["unit"] = unit
    if print_height is not None:
        if up is None:
            from trimesh.sample import sample_surface

            up = estimate_up(local, sample_surface(open_mesh.to_trimesh(), 20_000, seed=0)[0])
        place_on_print_bed(closed, up, print_height)
    return closed


def _read_input(source: Any) -> _InputMesh:
    from trimesh import Scene, Trimesh

    colors = face_colors = None
    if isinstance(source, Scene):
        source = source.to_mesh()
    elif isinstance(source, str | os.PathLike):
        source = io.read_colored_mesh(source)
    if isinstance(source, Trimesh):
        vertices, faces = np.asarray(source.vertices), np.asarray(source.faces)
        unit = source.metadata.get("unit")
        visual: Any = source.visual
        if visual.kind == "texture":
            visual = visual.to_color()
        if visual.kind == "face":
            face_colors = visual.face_colors
        if visual.kind is not None and visual.vertex_colors.shape == (len(vertices), 4):
            colors = np.array(visual.vertex_colors)
    elif isinstance(source, tuple | list) and len(source) == 2:
        cloud, faces = io.as_cloud(source[0]), np.asarray(source[1])
        vertices, unit = cloud.points, cloud.unit
        if is_rgb(cloud.attributes.get("color")):
            colors = convert_colors(cloud.attributes["color"], np.uint8)
    else:
        raise PointfillError(
            f"mesh must be a path, a Trimesh or (vertices, faces), got {type(source).__name__}"
        )
    check_faces(faces, len(vertices))
    return _InputMesh(Mesh(vertices, faces.astype(np.int64)), colors, face_colors, unit)


def _normalize_mesh(mesh: Mesh) -> tuple[Mesh, np.ndarray, float]:
    """The mesh at the origin with a longest side of 1, and its original center and size."""
    used = mesh.remove_unreferenced_vertices().vertices
    center, size = used.mean(axis=0), float(np.ptp(used, axis=0).max()) or 1.0
    return Mesh((mesh.vertices - center) / size, mesh.faces), center, size


def _orient_outward(mesh: Mesh, loops: list[np.ndarray]) -> tuple[Mesh, list[np.ndarray]]:
    """The mesh with each body facing outward, and its boundary loops in their new directions."""
    oriented = orient_bodies(mesh, measure_bodies(mesh, loops))
    return oriented, loops if oriented is mesh or not loops else find_boundary_loops(oriented.faces)


def _close_holes(mesh: Mesh, loops: list[np.ndarray], model: ModelLike) -> Mesh:
    if not loops:
        return mesh
    seams, loops = bridge_seams(mesh, loops)
    mesh = fill_holes(mesh, seams)
    bodies = measure_bodies(mesh, loops)
    sheet_fraction = bodies.areas @ bodies.is_sheet / bodies.areas.sum()
    if sheet_fraction > _MAX_SHEET_FRACTION:
        raise PointfillError(
            f"{sheet_fraction:.0%} of the mesh is an open sheet that encloses no volume; "
            "use --remove-ground if it is the ground, or --flat-base if it is a relief"
        )
    is_large = np.array([np.ptp(mesh.vertices[i], axis=0).max() > _MAX_SMOOTH_HOLE for i in loops])
    if is_large.any():
        large, small = list(compress(loops, is_large)), list(compress(loops, ~is_large))
        patched, gaps = add_model_patches(mesh, large, resolve_model(model))
        volumes = measure_bodies(patched, gaps + small).volumes
        has_cavity = np.sum(volumes < 0) > np.sum(bodies.volumes < 0)
        if not has_cavity and volumes.sum() > _MIN_VOLUME_RATIO * bodies.volumes.sum():
            mesh, loops = patched, gaps + small
    mesh = fill_holes(mesh, loops)
    # A small sheet gets its outside only when it is closed.
    return _orient_outward(mesh, [])[0] if bodies.is_sheet.any() else mesh


def _interpolate_colors(queries: np.ndarray, points: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Colors at `queries`, weighted by the inverse squared distances to the nearest `points`."""
    if len(queries) == 0:
        return colors[:0]
    squared, nearest = ops.k_nearest(queries, points, min(_COLOR_NEIGHBORS, len(points)))
    weights = 1 / (squared + 1e-12)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.rint(np.einsum("ij,ijk->ik", weights, colors[nearest])).astype(np.uint8)
