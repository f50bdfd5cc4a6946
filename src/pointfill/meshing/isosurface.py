"""The zero level set of a signed distance function as a watertight mesh.

The method is Nielson's dual marching cubes: a vertex for each sheet of surface in a cell, and a
quad across each grid edge whose ends differ in sign. Cells are visited by continuation from seed
cells, so time and memory grow with the surface's area and not with the grid's volume.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pointfill.geometry.vector_math import cross_product, transform_points
from pointfill.meshing.key_index import KeyIndex, unravel_indices
from pointfill.meshing.mesh import Mesh, compute_norms, label_components, normalize_rows

type DistanceFunction = Callable[[np.ndarray], np.ndarray]
"""Maps (N, 3) float32 positions to (N,) signed distances, which are negative inside."""

_COARSE_STRIDE = 4
"""In cells: the spacing of the nodes at which the surface is searched for."""
_MAX_BATCH_SIZE = 1 << 19
"""Positions in one call of the function, which bounds the memory that it needs."""
_MAX_PROJECTION = 0.5
"""In cells: how far a vertex may move onto the level set without folding its faces."""
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
"""Corner `c` of a cell is bit `c` of its sign code. Edge `4 a + k` runs along axis `a`."""
_EDGES = np.array([(c, c + bit) for bit in (4, 2, 1) for c in range(8) if not c & bit])
_FACE_CORNERS = np.array([_CORNERS[:, axis] == side for axis in range(3) for side in (0, 1)])
"""(6, 8) masks. Face `2 a + s` lies on side `s` of axis `a`."""


class _CellTables(NamedTuple):
    """The topology of a cell for each of the 256 sign codes.

    Attributes:
        sheet_indices: (256, 12) the sheet of surface that crosses each edge, or -1.
        crossed_faces: (256, 6) mask of the faces that the surface crosses.
        tunnel_faces: (256,) the face that one sheet crosses twice, or -1.
    """

    sheet_indices: np.ndarray
    crossed_faces: np.ndarray
    tunnel_faces: np.ndarray


class _SparseGrid:
    """A function's values at the nodes that were requested, which have flat row-major keys.

    A cell has the key of its lowest corner. The outermost nodes are always outside.
    """

    def __init__(
        self, function: DistanceFunction, low: np.ndarray, high: np.ndarray, cell_size: float
    ) -> None:
        self.function, self.cell_size = function, cell_size
        self.origin = np.asarray(low, np.float64) - cell_size
        self.shape = np.ceil((high - self.origin) / cell_size).astype(np.int64) + 2
        self.strides = np.array([self.shape[1] * self.shape[2], self.shape[2], 1])
        self._nodes, self._values = KeyIndex(), np.empty(0, np.float32)

    def evaluate_function(self, coordinates: np.ndarray) -> np.ndarray:
        """The function's values at (N, 3) grid coordinates, in cells."""
        positions = transform_points(coordinates, self.cell_size * np.eye(3), shift=self.origin)
        batches = np.array_split(positions, len(positions) // _MAX_BATCH_SIZE + 1)
        values = np.concatenate([self.function(batch) for batch in batches])
        return (values / self.cell_size).astype(np.float32)

    def unravel_keys(self, keys: np.ndarray) -> np.ndarray:
        return unravel_indices(keys, tuple(self.shape))

    def evaluate_nodes(self, keys: np.ndarray) -> np.ndarray:
        """The values at the nodes with these keys. The function is evaluated once at each."""
        indices = self._nodes.add_keys(keys)
        if len(new_keys := self._nodes.keys[len(self._values) :]):
            coordinates = self.unravel_keys(new_keys)
            values = self.evaluate_function(coordinates)
            for axis, size in zip(coordinates.T, self.shape, strict=True):
                border = np.flatnonzero((axis == 0) | (axis == np.float32(size - 1)))
                values[border] = np.maximum(values[border], 0.5)
            self._values = np.concatenate([self._values, values])
        return self._values[indices]


def extract_isosurface(
    function: DistanceFunction,
    low: np.ndarray,
    high: np.ndarray,
    cell_size: float,
    seed_points: np.ndarray | None = None,
) -> Mesh:
    """The boundary of the region where `function` is negative, as a closed manifold mesh.

    The faces point outward. The mesh is empty if no such region is found.

    Args:
        function: It is called several times. Within a cell of its zero set, its gradient should
            have a norm of about 1 or less.
        low, high: (3,) corners of the box to search. The grid has a node at `low`. A region that
            extends past the box is closed within one cell of it.
        cell_size: The grid's spacing. Parts thinner than this may get holes.
        seed_points: (N, 3) points on the surface. A body is found if it crosses the cell of one.
            Without them the box is searched, and a body under four cells thick may be missed.
    """
    grid = _SparseGrid(function, low, high, cell_size)
    if seed_points is None:
        seed_cells = _find_coarse_crossings(grid)
    else:
        coordinates = ((seed_points - grid.origin) / cell_size).astype(np.int64)
        seed_cells = coordinates.clip(0, grid.shape - 2) @ grid.strides
    cells, codes = _trace_surface(grid, seed_cells)
    if np.isin(codes, (0, 255)).all():
        return Mesh(np.empty((0, 3)), np.empty((0, 3), np.int64))
    vertices, quads = _build_quads(grid, cells, _remove_tunnels(grid, cells, codes))
    vertices = _project_vertices(grid, vertices, quads)
    return Mesh(
        vertices.astype(np.float64) * cell_size + grid.origin, _triangulate_quads(vertices, quads)
    )


@cache
def _build_cell_tables() -> _CellTables:
    """On a face with two diagonal inside corners, the inside is connected."""
    is_inside = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    is_crossed = is_inside[:, _EDGES[:, 0]] != is_inside[:, _EDGES[:, 1]]
    outside_corners = np.where(is_inside[:, _EDGES[:, 0]], _EDGES[:, 1], _EDGES[:, 0])
    on_face = is_crossed[:, None] & _FACE_CORNERS[:, _EDGES].all(axis=2)
    crossing_counts = on_face.sum(axis=2)
    is_linked = on_face[..., None] & on_face[:, :, None]
    shares_corner = outside_corners[:, None, :, None] == outside_corners[:, None, None]
    is_linked &= (crossing_counts == 2)[..., None, None] | shares_corner
    codes, _, first, second = np.nonzero(is_linked)
    labels = label_components(256 * 12, 12 * codes[:, None] + np.c_[first, second]).reshape(256, 12)
    sheet_indices = np.full((256, 12), -1)
    for row, label, mask in zip(sheet_indices, labels, is_crossed, strict=True):
        row[mask] = np.unique(label[mask], return_inverse=True)[1]
    on_first_sheet = (on_face & (sheet_indices[:, None] == 0)).sum(axis=2)
    is_tunnel = on_first_sheet == 4
    tunnel_faces = np.where(is_tunnel.any(axis=1), is_tunnel.argmax(axis=1), -1)
    return _CellTables(sheet_indices, crossing_counts > 0, tunnel_faces)


def _get_face_offsets(grid: _SparseGrid) -> np.ndarray:
    """(6,) what to add to a cell's key for its neighbor across each face."""
    return np.outer(grid.strides, [-1, 1]).ravel()


def _find_coarse_crossings(grid: _SparseGrid) -> np.ndarray:
    """The cells along each edge of a coarser grid whose ends differ in sign."""
    x, y, z = (np.append(np.arange(0, size - 1, _COARSE_STRIDE), size - 1) for size in grid.shape)
    keys = (x[:, None, None] * grid.shape[1] + y[:, None]) * grid.shape[2] + z
    is_inside, cells = grid.evaluate_nodes(keys) < 0, []
    for axis in range(3):
        starts = grid.unravel_keys(np.delete(keys, -1, axis)[np.diff(is_inside, axis=axis)])
        along = starts[:, None] + np.outer(np.arange(_COARSE_STRIDE), np.eye(3, dtype=int)[axis])
        cells.append((np.minimum(along.astype(np.int64), grid.shape - 2) @ grid.strides).ravel())
    return np.concatenate(cells)


def _trace_surface(grid: _SparseGrid, seed_cells: np.ndarray) -> tuple[KeyIndex, np.ndarray]:
    """The seeds and all the crossed cells that are connected to one, and their sign codes."""
    cells, codes = KeyIndex(), np.empty(0, np.uint8)
    cells.add_keys(np.sort(seed_cells))  # Sorted cells make the mesh's arrays cache-friendly.
    while len(frontier := cells.keys[len(codes) :]):
        values = grid.evaluate_nodes(frontier[:, None] + _CORNERS @ grid.strides)
        new_codes = np.packbits(values < 0, bitorder="little")
        codes = np.concatenate([codes, new_codes])
        neighbors = frontier[:, None] + _get_face_offsets(grid)
        cells.add_keys(neighbors[_build_cell_tables().crossed_faces.take(new_codes, axis=0)])
    return cells, codes


def _remove_tunnels(grid: _SparseGrid, cells: KeyIndex, codes: np.ndarray) -> np.ndarray:
    """The codes, with the other diagonal connected on a face that is a tunnel in both its cells.

    Such a face would give an edge with four faces.
    """
    tunnel_faces = _build_cell_tables().tunnel_faces[codes]
    candidates = np.flatnonzero(tunnel_faces >= 0)
    faces = tunnel_faces[candidates]
    neighbors = cells.add_keys(cells.keys[candidates] + _get_face_offsets(grid)[faces])
    codes = codes.copy()
    codes[candidates[tunnel_faces[neighbors] == faces ^ 1]] ^= 255
    return codes


def _build_quads(
    grid: _SparseGrid, cells: KeyIndex, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) vertices in grid coordinates, at the means of their edges' zeros, and (Q, 4) quads."""
    sheet_indices = _build_cell_tables().sheet_indices
    sheet_counts = (sheet_indices.max(axis=1) + 1)[codes]
    first_vertices = np.cumsum(sheet_counts) - sheet_counts
    quads, crossings = [], []
    for axis in range(3):
        crossed_cells = np.flatnonzero(sheet_indices[codes, 4 * axis] >= 0)
        nodes = cells.keys[crossed_cells]
        start, end = grid.evaluate_nodes(np.stack([nodes, nodes + grid.strides[axis]]))
        coordinates = grid.unravel_keys(nodes)
        coordinates[:, axis] += (start / (start - end)).clip(0.02, 0.98)
        crossings.append(coordinates)
        # The four cells round the edge, counterclockwise, and the edge's index in each.
        shifts = np.roll([[0, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1]], axis, axis=1)
        edges = 4 * axis + np.delete(shifts, axis, axis=1) @ [2, 1]
        ring = cells.add_keys(nodes - (shifts @ grid.strides)[:, None])
        corners = first_vertices[ring] + sheet_indices[codes[ring], edges[:, None]]
        quads.append(np.where(start < 0, corners, corners[::-1]).T)
    all_quads = np.concatenate(quads)
    return _build_quad_averager(all_quads) @ np.concatenate(crossings), all_quads


def _build_quad_averager(quads: np.ndarray) -> csr_array:
    """The (V, Q) matrix that gives each vertex the mean of its quads' values."""
    corners = quads.ravel()
    weights = (1 / np.bincount(corners)).astype(np.float32)[corners]
    return csr_array((weights, corners, np.arange(0, len(corners) + 1, 4))).T


def _project_vertices(grid: _SparseGrid, vertices: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Equalize the vertices' spacing, then take one Newton step along their normals."""
    averager = _build_quad_averager(quads)
    a, b, c, d = vertices.take(quads.T, axis=0)
    vertices = (vertices + averager @ ((a + b + c + d) / 4)) / 2
    normals = normalize_rows(averager @ cross_product(c - a, d - b))
    steps = grid.evaluate_function(vertices).clip(-_MAX_PROJECTION, _MAX_PROJECTION)
    return vertices - steps[:, None] * normals


def _triangulate_quads(vertices: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """(2 Q, 3) triangles, from each quad's shorter diagonal."""
    a, b, c, d = vertices.take(quads.T, axis=0)
    is_rotated = compute_norms(b - d) < compute_norms(a - c)
    quads = np.where(is_rotated[:, None], np.roll(quads, 1, axis=1), quads)
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
