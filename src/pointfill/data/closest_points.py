"""Closest points on a shape's outer surface."""

import numpy as np

from pointfill import ops
from pointfill.ops.jit import kernel

_CANDIDATE_COUNT = 4
Vector = tuple[float, float, float]


def compute_surface_vectors(
    queries: np.ndarray, surface: np.ndarray, face: np.ndarray, triangles: np.ndarray
) -> np.ndarray:
    """Return (Q, 3) vectors to the closest triangle among those of the nearest surface points."""
    candidates = face.take(ops.k_nearest(queries, surface, _CANDIDATE_COUNT)[1])
    return _find_shortest_vectors(np.ascontiguousarray(queries, np.float32), candidates, triangles)


@kernel
def _find_shortest_vectors(
    queries: np.ndarray, candidates: np.ndarray, triangles: np.ndarray
) -> np.ndarray:
    vectors = np.empty_like(queries)
    for q in range(len(queries)):
        query, best = _to_vector(queries[q]), (1e9, 0.0, 0.0)
        for rank, t in enumerate(candidates[q]):
            if rank and (t == candidates[q, 0] or t == candidates[q, rank - 1]):
                continue
            a = _subtract(_to_vector(triangles[t, 0]), query)
            b = _subtract(_to_vector(triangles[t, 1]), query)
            c = _subtract(_to_vector(triangles[t, 2]), query)
            best = _select_shorter(best, _project_origin_to_triangle(a, b, c))
        vectors[q, 0], vectors[q, 1], vectors[q, 2] = best
    return vectors


@kernel
def _project_origin_to_triangle(a: Vector, b: Vector, c: Vector) -> Vector:
    """Return the point of a triangle that is closest to the origin."""
    u, v = _subtract(a, b), _subtract(a, c)
    uu, uv, vv, au, av = _dot(u, u), _dot(u, v), _dot(v, v), _dot(a, u), _dot(a, v)
    area = uu * vv - uv * uv
    s, t = (au * vv - av * uv) / area, (av * uu - au * uv) / area
    if s >= 0 and t >= 0 and s + t <= 1:
        return _subtract(_subtract(a, u, s), v, t)
    return _select_shorter(
        _project_origin_to_edge(a, b),
        _select_shorter(_project_origin_to_edge(b, c), _project_origin_to_edge(c, a)),
    )


@kernel
def _project_origin_to_edge(a: Vector, b: Vector) -> Vector:
    edge = _subtract(a, b)
    return _subtract(a, edge, min(max(_dot(a, edge) / (_dot(edge, edge) + 1e-30), 0.0), 1.0))


@kernel
def _to_vector(row: np.ndarray) -> Vector:
    return np.float64(row[0]), np.float64(row[1]), np.float64(row[2])


@kernel
def _subtract(a: Vector, b: Vector, scale: float = 1.0) -> Vector:
    return a[0] - scale * b[0], a[1] - scale * b[1], a[2] - scale * b[2]


@kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _select_shorter(a: Vector, b: Vector) -> Vector:
    return b if _dot(b, b) < _dot(a, a) else a
