"""A triangle mesh as two arrays, which is much cheaper than a `Trimesh`, and its connectivity."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pointfill.geometry import clustering
from pointfill.geometry.vector_math import cross_product
from pointfill.ops.jit import inlined

if TYPE_CHECKING:
    from trimesh import Trimesh


class Mesh(NamedTuple):
    """(V, 3) float64 vertices, and (F, 3) triangles that face outward."""

    vertices: np.ndarray
    faces: np.ndarray

    def volume(self) -> float:
        """The signed volume, which is negative if the triangles face inward."""
        return float(self.compute_face_volumes().sum())

    def compute_face_volumes(self) -> np.ndarray:
        """(F,) signed volumes of the tetrahedra that join each face to one vertex."""
        a, b, c = (self.vertices - self.vertices[self.faces[0, 0]]).take(self.faces.T, axis=0)
        return dot_rows(cross_product(a, b), c) / 6

    def orient_outward(self) -> "Mesh":
        return Mesh(self.vertices, self.faces[:, ::-1].copy()) if self.volume() < 0 else self

    def area_vectors(self) -> np.ndarray:
        """(F, 3) each triangle's normal times its area."""
        a, b, c = self.vertices.take(self.faces.T, axis=0)
        return cross_product(b - a, c - a) / 2

    def vertex_normals(self) -> np.ndarray:
        """(V, 3) unit vectors, or zeros for a vertex without faces."""
        corners, count = self.faces.ravel(), len(self.vertices)
        sums = [np.bincount(corners, column.repeat(3), count) for column in self.area_vectors().T]
        return normalize_rows(np.stack(sums, axis=1))

    def around(self, indices: np.ndarray) -> "Mesh":
        """The mesh with only the faces that use a vertex in `indices`."""
        is_selected = np.zeros(len(self.vertices), bool)
        is_selected[indices] = True
        return self.select_faces(is_selected[self.faces].any(axis=1))

    def select_faces(self, mask: np.ndarray) -> "Mesh":
        """The mesh with only the faces in the (F,) `mask`, and all its vertices."""
        return Mesh(self.vertices, self.faces[mask])

    def label_bodies(self) -> np.ndarray:
        """(V,) the lowest index in each vertex's connected component."""
        return label_components(len(self.vertices), self.faces)

    def remove_unreferenced_vertices(self) -> "Mesh":
        is_used = np.zeros(len(self.vertices), bool)
        is_used[self.faces] = True
        return Mesh(self.vertices[is_used], (np.cumsum(is_used) - 1)[self.faces])

    def to_trimesh(self, colors: np.ndarray | None = None) -> "Trimesh":
        from trimesh import Trimesh

        return Trimesh(self.vertices, self.faces, vertex_colors=colors, process=False)


def concatenate_meshes(meshes: list[Mesh]) -> Mesh:
    offsets = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    faces = [mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=True)]
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(faces))


def label_components(node_count: int, groups: np.ndarray) -> np.ndarray:
    """(node_count,) the lowest index in each node's component. A row of `groups` is linked."""
    neighbors = np.concatenate([np.zeros((node_count, groups.shape[1]), np.int64), groups])
    is_linked = np.ones(neighbors.shape, bool)
    is_linked[:node_count] = False
    return clustering.label_components(neighbors, is_linked)[:node_count]


def get_half_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and end vertex of each half-edge. Side k of face f is half-edge 3 f + k."""
    return faces.ravel(), np.roll(faces, -1, axis=1).ravel()


def compute_edge_keys(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """One int64 for each undirected edge."""
    return np.minimum(starts, ends).astype(np.int64) << 32 | np.maximum(starts, ends)


def find_twins(faces: np.ndarray) -> np.ndarray:
    """(3 F,) the other half-edge on each one's edge, or -1 unless exactly two faces meet there."""
    keys = compute_edge_keys(*get_half_edges(faces))
    order = np.argsort(keys)
    is_repeat = np.pad(np.diff(keys[order]) == 0, 1)
    first = np.flatnonzero(is_repeat[1:-1] & ~is_repeat[:-2] & ~is_repeat[2:])
    twins = np.full(len(keys), -1)
    twins[order[first]], twins[order[first + 1]] = order[first + 1], order[first]
    return twins


@inlined
def compute_triangle_normal(
    a: np.ndarray, b: np.ndarray, c: np.ndarray
) -> tuple[float, float, float]:
    """For kernels: a triangle's normal times twice its area."""
    ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    vx, vy, vz = c[0] - a[0], c[1] - a[1], c[2] - a[2]
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


def dot_rows(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dot_rows(vectors, vectors))


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (compute_norms(vectors)[:, None] + 1e-30)
