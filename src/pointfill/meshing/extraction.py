"""From a completion to a watertight mesh in its local frame, within a budget of faces."""

from dataclasses import replace

import numpy as np

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.inference.pipeline import ObjectCompletion
from pointfill.meshing.distance_grid import INSIDE_LOGIT
from pointfill.meshing.implicit import ImplicitSolid, build_implicit_solid
from pointfill.meshing.isosurface import extract_isosurface
from pointfill.meshing.mesh import Mesh, compute_norms, dot_rows, normalize_rows
from pointfill.meshing.noise import MeasuredSurface
from pointfill.meshing.simplification import simplify_mesh
from pointfill.meshing.smoothing import smooth_folds
from pointfill.structures import Prediction

_THIN_FACES, _BULKY_FACES = 30_000, 11_000
"""The numbers of faces that resolve the model's own detail."""
_THIN_DEPTH, _BULKY_DEPTH = 0.006, 0.012
"""The mean depths of solid behind its surface at which they apply, as fractions of the size."""
_MIN_MODEL_RESOLUTION, _MAX_MODEL_RESOLUTION = 42, 110
"""Cells along the longest side. The model's grid would be finer than its points past the second."""
_GRID_REFINEMENT = 1.3
"""The model's grid is this much finer than those cells, so a predicted wall is one cell thick."""
_FACES_PER_CELL = 2.5
"""Faces for each cell that holds a surface point."""
_SCAN_RESOLUTION = 190
"""Cells along the longest side that resolve a laser scan, if the budget of faces allows them."""
_OVERSAMPLING_RANGE = np.array([1.1, 2.4])
"""Extracted faces for each one in the budget. Simplification takes the excess from flat parts."""
_MIN_CELL_SPACINGS = 0.9
"""In the scan's point spacings: a smaller cell would resolve only noise."""
_UNDERSAMPLED_CELL_SPACINGS = 1.4
"""In an undersampled scan's point spacings: the model's cell. Smaller ones leave holes in walls."""
_MAX_FOLD_DISPLACEMENT, _MAX_ROD_DISPLACEMENT = 1.3, 0.2
"""In cells: how far a vertex may move to smooth a fold, and how far on a rod."""
_ROD_DIAMETER = 2.5
"""In cells: a thinner part is a rod."""
_MIN_BODY_FRACTION = 0.002
"""A separate body is kept if it is the nearest to this fraction of the scanned points."""
_FACES_PER_HANDLE = 20
_MAX_VOLUME_CHANGE = 0.3
"""Simplification has collapsed a solid if its volume changes by this fraction."""
_BASE_OFFSET = 0.25
"""In cells: the height of the first layer of nodes above the support."""


def extract_solid(
    completion: ObjectCompletion,
    measured: MeasuredSurface | None,
    max_faces: int,
    resolution: int | None = None,
    base_plane: np.ndarray | None = None,
) -> tuple[Mesh, ImplicitSolid]:
    """A completion's watertight mesh, and the function that it was extracted from.

    The mesh has no cavities, and no separate bodies that were not scanned.

    Args:
        resolution: Cells along the longest side. By default they resolve the model or, as far as
            `max_faces` allows, the measured surface.
        base_plane: (a, b, c, d) a plane at which to cut the solid, instead of the support.
    """
    size, area, model_cell_size = _measure_prediction(completion.prediction)
    cell_size = model_cell_size
    if resolution is not None:
        cell_size = size / resolution
    elif measured is not None:
        largest, smallest = np.sqrt(_FACES_PER_CELL * area / max_faces / _OVERSAMPLING_RANGE)
        scan_cell_size = float(np.clip(size / _SCAN_RESOLUTION, smallest, largest))
        cell_size = min(cell_size, max(scan_cell_size, _MIN_CELL_SPACINGS * measured.spacing))
    if measured is not None and measured.is_undersampled:
        # The model's grid holds the scan's points, so it must resolve them.
        spacing = max(measured.spacing, size / _SCAN_RESOLUTION)
        model_cell_size = min(model_cell_size, _UNDERSAMPLED_CELL_SPACINGS * spacing)

    while True:
        grid_cell_size = max(cell_size, model_cell_size) / _GRID_REFINEMENT
        solid = build_implicit_solid(completion, measured, cell_size, grid_cell_size)
        if base_plane is not None:
            solid = replace(solid, support=base_plane)
        full = _extract_above_support(solid)
        full = _remove_unscanned_bodies(full, completion.object_scan.observation.points)
        if solid.surfels is not None:  # The grid alone is smooth.
            full = _smooth_thick_parts(full, solid)
        if (mesh := _reduce_faces(full, max_faces)) is not None:
            break
        # Too few faces for its handles or thin walls. Larger cells close and thicken them.
        cell_size *= 1.5
    if (plane := solid.support) is not None:
        heights = mesh.vertices @ plane[:3] + plane[3]
        is_base = heights < 0.5 * _BASE_OFFSET * solid.cell_size
        mesh.vertices[is_base] -= heights[is_base, None] * plane[:3]
    return mesh, solid


def _measure_prediction(prediction: Prediction) -> tuple[float, float, float]:
    """The longest side, the approximate area, and the cell size that resolves the prediction."""
    size = float(np.ptp(np.ascontiguousarray(prediction.points.T), axis=1).max())
    smallest, largest = size / _MAX_MODEL_RESOLUTION, size / _MIN_MODEL_RESOLUTION
    area, volume = len(ops.voxel_downsample(prediction.points, largest)) * largest**2, 0.0
    if (field := prediction.field) is not None:
        volume = np.mean(field.inside > INSIDE_LOGIT) * np.prod(field.high - field.low)
    depth = volume / area / size
    faces = np.interp(depth, [_THIN_DEPTH, _BULKY_DEPTH], [_THIN_FACES, _BULKY_FACES])
    return size, area, float(np.sqrt(_FACES_PER_CELL * area / faces).clip(smallest, largest))


def _extract_above_support(solid: ImplicitSolid) -> Mesh:
    low, high = solid.grid.bounds
    low, high, seeds = low - solid.cell_size, high + solid.cell_size, solid.find_seed_points()
    if (plane := solid.support) is None:
        return extract_isosurface(solid.compute_distances, low, high, solid.cell_size, seeds)

    # The grid's layers are parallel to the support, so that the base is exactly flat.
    axes = build_orthonormal_basis(plane[:3].astype(np.float64))
    center, half_sides = axes @ (low + high) / 2, np.abs(axes) @ (high - low) / 2
    low, high = center - half_sides, center + half_sides
    low[2] = -plane[3] + (_BASE_OFFSET - 1) * solid.cell_size
    high[2] = max(high[2], low[2])

    def compute_distances(positions: np.ndarray) -> np.ndarray:
        distances = solid.compute_distances(positions @ axes.astype(np.float32))
        return np.maximum(distances, -positions[:, 2] - plane[3])

    vertices, faces = extract_isosurface(
        compute_distances, low, high, solid.cell_size, seeds @ axes.T
    )
    return Mesh(vertices @ axes, faces)


def _smooth_thick_parts(mesh: Mesh, solid: ImplicitSolid) -> Mesh:
    """Smooth the folds, except on rods. Those fold at every edge, and would shrink to lines."""
    vertices = smooth_folds(mesh, _MAX_FOLD_DISPLACEMENT * solid.cell_size).vertices
    offsets = (vertices - mesh.vertices) / solid.cell_size
    moved = np.flatnonzero(compute_norms(offsets) > _MAX_ROD_DISPLACEMENT)
    if len(moved):
        starts, directions = mesh.vertices[moved], normalize_rows(offsets[moved])
        targets = (starts + _ROD_DIAMETER * solid.cell_size * directions).astype(np.float32)
        is_rod = solid.compute_distances(targets) > 0
        is_rod &= dot_rows(directions, mesh.around(moved).vertex_normals()[moved]) < 0
        # A spur that the blend made has no surface point on it, and may shrink.
        points = np.concatenate([solid.prediction.points, *(solid.surfels or ())[:1]])
        is_rod &= ops.nearest(vertices[moved].astype(np.float32), points)[0] < solid.cell_size**2
        limited = starts + _MAX_ROD_DISPLACEMENT * solid.cell_size * directions
        vertices[moved[is_rod]] = limited[is_rod]
    return Mesh(vertices, mesh.faces)


def _remove_unscanned_bodies(mesh: Mesh, scanned_points: np.ndarray) -> Mesh:
    if not len(mesh.faces):
        raise PointfillError("the object has no solid, since it lies below its support plane")
    bodies = mesh.label_bodies()
    if not bodies.any():
        return mesh
    face_bodies = bodies[mesh.faces[:, 0]]
    volumes = np.bincount(face_bodies, mesh.compute_face_volumes())
    nearest = ops.nearest(scanned_points, mesh.vertices.astype(np.float32))[1]
    counts = np.bincount(bodies[nearest], minlength=len(volumes))
    is_kept = (volumes > 0) & (counts >= _MIN_BODY_FRACTION * len(scanned_points))
    is_kept[volumes.argmax()] = True
    return mesh.select_faces(is_kept[face_bodies]).remove_unreferenced_vertices()


def _reduce_faces(full: Mesh, max_faces: int) -> Mesh | None:
    """The mesh with at most `max_faces`, or None if that would collapse its shape."""
    if len(full.faces) <= max_faces:
        return full
    handle_count = 1 - len(full.vertices) / 2 + len(full.faces) / 4  # By Euler's formula.
    if handle_count * _FACES_PER_HANDLE > max_faces:
        return None
    mesh = simplify_mesh(full, max_faces)
    is_collapsed = abs(mesh.volume() / full.volume() - 1) > _MAX_VOLUME_CHANGE
    return None if is_collapsed or len(mesh.faces) > max_faces else mesh
