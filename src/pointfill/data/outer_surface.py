"""The outer surface of a mesh, which a scanner can see, and the interior, which it cannot."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from pointfill.errors import PointfillError
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.filtering import sample_distinct_points
from pointfill.geometry.neighborhoods import compute_neighborhood_pca
from pointfill.geometry.rasterization import rasterize_into_buffers
from pointfill.geometry.vector_math import (
    compute_bounds,
    cross_product,
    is_inside_cube,
    transform_points,
)
from pointfill.ops.jit import inlined, kernel

SURFACE_POINT_COUNT = 16384
SOLID_CELLS = 64
_CELL_CENTERS = (np.arange(SOLID_CELLS, dtype=np.float32) + 0.5) / SOLID_CELLS - 0.5
_PIXELS_PER_UNIT = 150
_DEPTH_TOLERANCE = 0.004
# Slightly off the axes, so that no view grazes the faces of an axis-aligned shape.
_VIEW_AXES = np.array(
    [
        build_orthonormal_basis(np.add(direction, (0.03, 0.05, 0.04)))
        for direction in sorted(product((-1, 0, 1), repeat=3), key=np.count_nonzero)[1:]
    ],
    np.float32,
)


@dataclass(frozen=True)
class Shape:
    """A shape, centered and scaled to a longest side of 1.

    Attributes:
        triangles: (T, 3, 3) float32.
        surface: (SURFACE_POINT_COUNT, 3) float32 points of the outer surface, in random order.
        face: (SURFACE_POINT_COUNT,) the triangle on which each lies.
        solid: Packed bits of a SOLID_CELLS³ grid over the box: whether a cell is hidden from
            every view. Open and overlapping meshes have no other inside.
        sides: (3,) the box's sides.
    """

    triangles: np.ndarray
    surface: np.ndarray
    face: np.ndarray
    solid: np.ndarray
    sides: np.ndarray

    def contains(self, points: np.ndarray) -> np.ndarray:
        fractions = transform_points(points, np.diag(1 / self.sides))
        cells, in_box = (
            ((fractions + 0.5) * SOLID_CELLS).astype(np.int64),
            is_inside_cube(fractions, 0.5),
        )
        bit = np.ravel_multi_index(tuple(cells.T), (SOLID_CELLS,) * 3, mode="clip")
        return in_box & (self.solid[bit >> 3] >> (7 - (bit & 7)) & 1).astype(bool)


def build_surfels(points: np.ndarray) -> np.ndarray:
    """Return two tangent triangles for each point, so that a complete cloud can be rendered."""
    points = sample_distinct_points(points[np.isfinite(points).all(axis=1)], SURFACE_POINT_COUNT)
    if len(points) < 64:
        raise PointfillError(f"expected faces or at least 64 points, got {len(points)} points")
    points = points - points.mean(axis=0)
    _, variances, axes = compute_neighborhood_pca(points, points, 12)
    square = np.array([[1, 0], [0, 1], [-1, 0], [-1, 0], [0, -1], [1, 0]]) @ axes[:, 1:]
    radii = 1.55 * np.sqrt(variances.sum(axis=1))
    return (points[:, None] + radii[:, None, None] * square).reshape(-1, 3, 3)


def extract_outer_shape(triangles: np.ndarray, rng: np.random.Generator) -> Shape:
    """Normalize (T, 3, 3) triangles, and find their outer surface from 26 rendered views."""
    if not np.isfinite(triangles).all():
        triangles = triangles[np.isfinite(triangles).all(axis=(1, 2))]
    areas = np.linalg.norm(compute_face_normals(triangles), axis=1)
    if not areas.sum() > 0:
        raise PointfillError(f"the mesh has no surface: its {len(areas)} faces have zero area")
    triangles, areas = triangles[areas > 0], areas[areas > 0]
    low, high = compute_bounds(triangles)
    size = (high - low).max()
    triangles = ((triangles - (low + high) / 2) / size).astype(np.float32)
    sides = np.maximum((high - low) / size, 1e-3).astype(np.float32)
    views = _render_views(triangles, sides)
    surface, face = _sample_outer_surface(triangles, areas, views, rng)
    solid = np.ones((SOLID_CELLS,) * 3, np.bool_)
    _carve_visible_cells(solid, sides, np.zeros_like(solid), *views)
    return Shape(triangles, surface, face, np.packbits(solid), sides)


class _DepthViews(NamedTuple):
    """Orthographic depth and face buffers of all views, cropped to the box and concatenated."""

    projections: np.ndarray
    """(V, 4, 3) maps of (x, y, z, 1) to (row, column, depth); depth increases toward the view."""
    starts: np.ndarray
    widths: np.ndarray
    depth_buffer: np.ndarray
    face_buffer: np.ndarray


def _render_views(triangles: np.ndarray, sides: np.ndarray) -> _DepthViews:
    heights, widths = (np.abs(_VIEW_AXES[:, :2]) @ sides * _PIXELS_PER_UNIT + 4).astype(np.int64).T
    projections = np.zeros((len(_VIEW_AXES), 4, 3), np.float32)
    projections[:, :3] = _VIEW_AXES.transpose(0, 2, 1) * [_PIXELS_PER_UNIT, _PIXELS_PER_UNIT, 1]
    projections[:, 3, 0], projections[:, 3, 1] = heights // 2, widths // 2
    starts = np.cumsum([0, *(heights * widths)])
    depth_buffer, face_buffer = (
        np.full(starts[-1], -np.inf, np.float32),
        np.full(starts[-1], -1, np.int32),
    )
    corners = np.ones((3 * len(triangles), 4), np.float32)
    corners[:, :3] = triangles.reshape(-1, 3)
    for projection, width, (start, stop) in zip(projections, widths, pairwise(starts), strict=True):
        images = (image[start:stop].reshape(-1, width) for image in (depth_buffer, face_buffer))
        rasterize_into_buffers((corners @ projection).reshape(-1, 3, 3), *images)
    return _DepthViews(projections, starts, widths.copy(), depth_buffer, face_buffer)


def _sample_outer_surface(
    triangles: np.ndarray, areas: np.ndarray, views: _DepthViews, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return uniform points on the visible surface, in random order, and the triangle of each."""
    probabilities = areas.astype(np.float64) / areas.sum(dtype=np.float64)
    chunks, visible_count, sampled_count, count = [], 0, 0, SURFACE_POINT_COUNT // 8
    while visible_count < SURFACE_POINT_COUNT:
        if sampled_count > 36 * SURFACE_POINT_COUNT:
            raise PointfillError(
                f"only {visible_count} of {sampled_count} surface points are visible from outside"
            )
        faces = np.repeat(np.arange(len(areas)), rng.multinomial(count, probabilities))
        points = rng.random((count, 3), np.float32)
        chunk_count = _sample_visible_points(points, faces, triangles, *views)
        chunks.append((points[:chunk_count], faces[:chunk_count]))
        visible_count, sampled_count = visible_count + chunk_count, sampled_count + count
        count = min(
            int(1.04 * (SURFACE_POINT_COUNT - visible_count) * sampled_count / (visible_count + 1))
            + 64,
            4 * SURFACE_POINT_COUNT,
        )
    order = rng.permutation(visible_count)[:SURFACE_POINT_COUNT]
    surface, face = (np.concatenate(part).take(order, axis=0) for part in zip(*chunks, strict=True))
    return surface, face


def compute_face_normals(triangles: np.ndarray) -> np.ndarray:
    """Return (T, 3) normals, each twice as long as its triangle's area."""
    return cross_product(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


@inlined
def _is_visible(
    view: int, x: float, y: float, z: float, face: int, views: tuple[np.ndarray, ...]
) -> bool:
    projections, starts, widths, depth_buffer, face_buffer = views
    half, tolerance = np.float32(0.5), np.float32(_DEPTH_TOLERANCE)
    row = np.int64(
        projections[view, 3, 0]
        + half
        + projections[view, 0, 0] * x
        + projections[view, 1, 0] * y
        + projections[view, 2, 0] * z
    )
    column = np.int64(
        projections[view, 3, 1]
        + half
        + projections[view, 0, 1] * x
        + projections[view, 1, 1] * y
        + projections[view, 2, 1] * z
    )
    depth = (
        tolerance
        + projections[view, 0, 2] * x
        + projections[view, 1, 2] * y
        + projections[view, 2, 2] * z
    )
    pixel = np.uint64(starts[view] + row * widths[view] + column)
    return depth > depth_buffer[pixel] or (face >= 0 and face_buffer[pixel] == face)


@kernel(_nrt=False, fastmath={"contract"})
def _sample_visible_points(
    points: np.ndarray, faces: np.ndarray, triangles: np.ndarray, *views: np.ndarray
) -> int:
    """Map the uniform numbers in `points` onto `faces`, in place, and return the visible count.

    The visible points and their faces are moved to the front of the arrays.
    """
    visible_count, last_view, count = 0, 0, len(_VIEW_AXES)
    for i in range(len(points)):
        t, root = faces[i], np.sqrt(points[i, 0])
        c = root * points[i, 1]
        for axis in range(3):
            corner = triangles[t, 0, axis]
            along, across = triangles[t, 1, axis] - corner, triangles[t, 2, axis] - corner
            points[visible_count, axis] = corner + (root - c) * along + c * across
        for step in range(count):
            # Consecutive points are usually visible in the same view, so it is tested first.
            view = np.uint32((last_view + step) % count)
            if _is_visible(
                view,
                points[visible_count, 0],
                points[visible_count, 1],
                points[visible_count, 2],
                t,
                views,
            ):
                faces[visible_count], visible_count, last_view = (
                    t,
                    visible_count + 1,
                    (last_view + step) % count,
                )
                break
    return visible_count


@kernel(_nrt=False, fastmath={"contract"})
def _carve_visible_cells(
    solid: np.ndarray, sides: np.ndarray, tested: np.ndarray, *views: np.ndarray
) -> None:
    """Clear the cells of `solid` that are visible in any view.

    A hidden cell must be tested against every view. Only the grid's outer layer, a coarse lattice
    and the neighbors of cleared cells are therefore tested, which skips most of the interior.
    """
    n, count, last_view = SOLID_CELLS, len(_VIEW_AXES), np.uint32(0)
    # One sweep from each end lets the cleared space grow in every direction.
    for start, stop, step in ((0, n, 1), (n - 1, -1, -1)):
        for i in range(start, stop, step):
            x = _CELL_CENTERS[i] * sides[0]
            for j in range(start, stop, step):
                y, outermost = _CELL_CENTERS[j] * sides[1], min(i, j) == 0 or max(i, j) == n - 1
                solid_row, tested_row = solid[i, j], tested[i, j]
                beside, below = solid[(i - step) % n, j], solid[i, (j - step) % n]
                test_all, previous_hidden = outermost or (i | j) % 4 == 0, False
                for cell in range(start, stop, step):
                    k = np.uint32(cell)
                    if not tested_row[k] and (
                        test_all or not (previous_hidden & beside[k] & below[k])
                    ):
                        tested_row[k], z = True, _CELL_CENTERS[k] * sides[2]
                        if _is_visible(last_view, x, y, z, -1, views):
                            solid_row[k] = False
                        else:
                            for view in range(np.uint32(count)):
                                if _is_visible(view, x, y, z, -1, views):
                                    solid_row[k], last_view = False, np.uint32(view)
                                    break
                    previous_hidden = solid_row[k]
