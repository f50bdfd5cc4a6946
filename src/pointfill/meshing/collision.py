"""Solids, their convex parts and static boxes, cut so that none overlaps another.

Lengths are in meters. A plane is (a, b, c, d) with a unit normal that points up.
"""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
from manifold3d import Manifold, Mesh64

from pointfill.errors import import_extra
from pointfill.geometry.boxes import Box
from pointfill.meshing.mesh import Mesh, normalize_rows
from pointfill.meshing.simplification import simplify_mesh

_DECOMPOSITION_FACE_COUNT = 1000
_MIN_HULL_FILL_RATIO = 0.8
"""A solid that fills this fraction of its convex hull has that hull as its only part."""
_CONCAVITY_THRESHOLDS = 0.12, 0.2, 0.4
"""CoACD's thresholds, in halves of the solid's size. The first with few enough parts is used."""
_RELATIVE_CLEARANCE = 1e-4
"""The gap between two parts that were cut apart, as a fraction of their size."""
_MIN_PART_FRACTION = 1e-4
"""Of an object's volume. Simulators reject a degenerate part."""
_MIN_BOX_SIDE = 0.002


def to_manifold(mesh: Mesh) -> Manifold:
    vertices, faces = np.array(mesh.vertices, float, order="C"), mesh.faces
    return Manifold(Mesh64(vertices, np.array(faces, np.uint64, order="C")))


def from_manifold(solid: Manifold) -> Mesh:
    mesh = solid.to_mesh64()
    return Mesh(np.array(mesh.vert_properties)[:, :3], np.array(mesh.tri_verts, np.int64))


def separate_solids(meshes: Sequence[Mesh], planes: Sequence[np.ndarray]) -> list[Mesh]:
    """Each solid without what lies under its plane or inside a smaller solid."""
    solids = list(map(_trim_below, map(to_manifold, meshes), planes))
    for small, large in combinations(np.argsort([solid.volume() for solid in solids]), 2):
        if _do_bounds_overlap(solids[small], solids[large]):
            difference = solids[large] - solids[small]
            # Two coincident objects are left to `separate_parts`.
            if difference.volume() > 0.1 * solids[large].volume():
                solids[large] = difference
    return [from_manifold(solid) for solid in solids]


def decompose_convex(mesh: Mesh, max_parts: int) -> list[Manifold]:
    """The convex hull of a nearly convex solid, and CoACD's decomposition of any other."""
    coarse = simplify_mesh(mesh, _DECOMPOSITION_FACE_COUNT)
    hull = Manifold.hull_points(coarse.vertices)
    if mesh.volume() >= _MIN_HULL_FILL_RATIO * hull.volume():
        return [hull]
    coacd = import_extra("coacd", "sim")
    coacd.set_log_level("error")
    for threshold in _CONCAVITY_THRESHOLDS:
        # The default search, and merging the parts, each take tens of seconds.
        parts = coacd.run_coacd(
            coacd.Mesh(*coarse),
            threshold=threshold,
            preprocess_mode="off",
            resolution=500,
            mcts_nodes=4,
            mcts_iterations=40,
            mcts_max_depth=3,  # With less, a ring is sliced into ever thinner rings.
            merge=False,
        )
        if len(parts) <= max_parts:
            return [Manifold.hull_points(vertices) for vertices, _ in parts]
    return [hull]


def separate_parts(
    objects: Sequence[list[Manifold]], planes: Sequence[np.ndarray]
) -> list[list[Manifold]]:
    """Each object's convex parts, trimmed at its plane and at the other objects' parts."""
    trimmed = [
        [_trim_below(part, plane) for part in parts]
        for parts, plane in zip(objects, planes, strict=True)
    ]
    for first, second in combinations(trimmed, 2):
        for i, j in product(range(len(first)), range(len(second))):
            if _do_bounds_overlap(first[i], second[j]):
                first[i], second[j] = _cut_apart(first[i], second[j])
    min_volumes = [_MIN_PART_FRACTION * sum(part.volume() for part in parts) for parts in trimmed]
    return [
        [part for part in parts if part.volume() > min_volume]
        for parts, min_volume in zip(trimmed, min_volumes, strict=True)
    ]


def carve_boxes(boxes: Sequence[Box], objects: Sequence[list[Manifold]]) -> list[Box]:
    """`boxes`, of which each that overlaps an object's parts is split around the overlap."""
    carved = list(boxes)
    for parts in objects:
        vertices = np.concatenate([from_manifold(part).vertices for part in parts])
        carved = [piece for box in carved for piece in _carve_box(box, parts, vertices)]
    return carved


def _carve_box(box: Box, parts: list[Manifold], vertices: np.ndarray) -> list[Box]:
    """Up to six boxes that fill `box` except for the bounds of its overlap with `parts`."""
    low, high = -box.sides / 2, box.sides / 2
    local = (vertices - box.centre) @ box.axes.T
    if (local.min(axis=0) >= high).any() or (local.max(axis=0) <= low).any():
        return [box]
    cube = Manifold.cube(tuple(box.sides), center=True)
    to_local = np.column_stack([box.axes, -box.axes @ box.centre])
    overlaps = [cube ^ part.transform(to_local) for part in parts]
    bounds = np.reshape([each.bounding_box() for each in overlaps if each.volume() > 0], (-1, 3))
    if not len(bounds):
        return [box]
    pieces = []
    for axis in 2, 0, 1:
        below, above = high.copy(), low.copy()
        below[axis], above[axis] = bounds[:, axis].min(), bounds[:, axis].max()
        pieces += [(low.copy(), below), (above, high.copy())]
        low[axis], high[axis] = below[axis], above[axis]
    return [
        Box(box.centre + (start + end) / 2 @ box.axes, box.axes, end - start)
        for start, end in pieces
        if (end - start).min() >= _MIN_BOX_SIDE
    ]


def _trim_below(solid: Manifold, plane: np.ndarray) -> Manifold:
    return solid.trim_by_plane(plane[:3], -plane[3])


def _do_bounds_overlap(a: Manifold, b: Manifold) -> bool:
    lows, highs = np.array([a.bounding_box(), b.bounding_box()]).reshape(2, 2, 3).swapaxes(0, 1)
    return bool((lows.max(axis=0) < highs.min(axis=0)).all())


def _cut_apart(a: Manifold, b: Manifold) -> tuple[Manifold, Manifold]:
    """Cut two convex parts across the face normal of minimum penetration depth."""
    first, second = from_manifold(a), from_manifold(b)
    normals = normalize_rows(np.concatenate([first.area_vectors(), -second.area_vectors()]))
    normals = normals[np.abs(normals).max(axis=1) > 0.5]
    ends = (normals @ first.vertices.T).max(axis=1)
    starts = (normals @ second.vertices.T).min(axis=1)
    best = np.argmin(ends - starts)
    if ends[best] < starts[best]:
        return a, b
    # The cut runs through the overlap, so that it removes neither part entirely.
    normal = normals[best]
    offset = (
        min(ends[best], (second.vertices @ normal).max())
        + max(starts[best], (first.vertices @ normal).min())
    ) / 2
    gap = _RELATIVE_CLEARANCE * np.ptp(first.vertices, axis=0).max()
    return a.trim_by_plane(-normal, gap - offset), b.trim_by_plane(normal, offset + gap)
