"""Consistent and outward orientation of a mesh's faces. The mesh's size is 1."""

from typing import NamedTuple

import numpy as np

from pointfill.meshing.holes.boundaries import compute_area_vector
from pointfill.meshing.mesh import Mesh, compute_norms, dot_rows, find_twins, label_components

_MIN_COMPACTNESS = 0.01
"""The volume over the area to the power 1.5, under which an open body is a sheet. A sphere has
0.094."""
_MIN_SHEET_FLATNESS = 0.5
"""A sheet's projected area is at least this fraction of its area."""
_MAX_OPEN_FRACTION = 0.15
"""A body whose holes have more of its area may be a concave fragment, with a negative volume."""
_CONTAINMENT_SAMPLES, _CONTAINMENT_MARGIN = 8, 0.03


class Bodies(NamedTuple):
    """The connected components of a mesh.

    Attributes:
        labels: (F,) each face's body.
        areas: (B,).
        volumes: (B,) signed, with a flat fan in each hole.
        open_areas: (B,) the total area of each one's holes.
        is_sheet: (B,) mask of the open bodies that enclose almost no volume.
    """

    labels: np.ndarray
    areas: np.ndarray
    volumes: np.ndarray
    open_areas: np.ndarray
    is_sheet: np.ndarray


def measure_bodies(mesh: Mesh, loops: list[np.ndarray]) -> Bodies:
    vertex_labels = mesh.label_bodies()
    used, labels = np.unique(vertex_labels[mesh.faces[:, 0]], return_inverse=True)
    area_vectors = mesh.area_vectors()
    areas = np.bincount(labels, compute_norms(area_vectors))
    volumes = np.bincount(labels, dot_rows(area_vectors, mesh.vertices[mesh.faces[:, 0]])) / 3
    openings, open_areas = np.zeros((len(used), 3)), np.zeros(len(used))
    for loop in loops:
        body, points = np.searchsorted(used, vertex_labels[loop[0]]), mesh.vertices[loop]
        vector = compute_area_vector(points)
        openings[body] += vector
        open_areas[body] += np.linalg.norm(vector)
        volumes[body] += vector @ points.mean(axis=0) / 3
    is_flat = compute_norms(openings) > _MIN_SHEET_FLATNESS * areas
    is_sheet = is_flat & (np.abs(volumes) < _MIN_COMPACTNESS * areas**1.5)
    return Bodies(labels, areas, volumes, open_areas, is_sheet)


def orient_consistently(faces: np.ndarray) -> np.ndarray:
    """The faces, with those flipped that disagree with the majority of their body."""
    starts, twins, count = faces.ravel(), find_twins(faces), len(faces)
    edges = np.flatnonzero(twins > np.arange(len(twins)))
    is_conflict = starts[edges] == starts[twins[edges]]
    if not is_conflict.any():
        return faces
    # Each face has a node as it is and another flipped, so a body's nodes form two components.
    left, right = edges // 3, twins[edges] // 3
    sources = np.concatenate([left, left + count])
    targets = np.concatenate([right + count * is_conflict, right + count * ~is_conflict])
    kept, flipped = label_components(2 * count, np.c_[sources, targets]).reshape(2, -1)
    votes = 2 * count * np.bincount(kept, minlength=2 * count) + np.arange(2 * count)
    return np.where((votes[kept] < votes[flipped])[:, None], faces[:, ::-1], faces)


def orient_bodies(mesh: Mesh, bodies: Bodies) -> Mesh:
    """The mesh with each body facing outward, except the walls of cavities.

    A body inside another is flipped with that one, which keeps a cavity a cavity. A fragment has
    no outside of its own, and is flipped if the total volume is negative.
    """
    is_inverted = (bodies.volumes < 0) & ~bodies.is_sheet
    if not is_inverted.any():
        return mesh
    order = np.argsort(-np.abs(bodies.volumes))
    is_fragment = bodies.open_areas > _MAX_OPEN_FRACTION * bodies.areas
    is_flipped = np.where(is_fragment, bodies.volumes @ ~bodies.is_sheet < 0, is_inverted)
    sizes = np.cumsum(np.bincount(bodies.labels))[:-1]
    faces = np.split(mesh.faces[np.argsort(bodies.labels, kind="stable")], sizes)
    corners = [mesh.vertices[each[:, 0]] for each in faces]
    lows, highs = (np.array([f(c, axis=0) for c in corners]) for f in (np.min, np.max))
    for body in order[1:]:
        overhangs = np.maximum(lows - lows[body], highs[body] - highs).max(axis=1)
        is_candidate = overhangs < _CONTAINMENT_MARGIN
        samples = corners[body][:: len(corners[body]) // _CONTAINMENT_SAMPLES + 1]
        is_candidate &= np.abs(bodies.volumes) > abs(bodies.volumes[body])
        for outer in order[is_candidate[order] & (is_flipped[order] != is_flipped[body])][:1]:
            numbers = compute_winding_numbers(Mesh(mesh.vertices, faces[outer]), samples)
            if np.abs(numbers).mean() > 0.5:
                is_flipped[body] = is_flipped[outer]
    return Mesh(
        mesh.vertices, np.where(is_flipped[bodies.labels, None], mesh.faces[:, ::-1], mesh.faces)
    )


def compute_winding_numbers(mesh: Mesh, queries: np.ndarray) -> np.ndarray:
    """(Q,) generalized winding numbers, from Van Oosterom and Strackee's solid angles."""
    triangles, numbers = mesh.vertices.take(mesh.faces.T, axis=0), []
    for query in queries:
        a, b, c = triangles - query
        p, q, r = compute_norms(a), compute_norms(b), compute_norms(c)
        cosines = p * q * r + dot_rows(a, b) * r + dot_rows(b, c) * p + dot_rows(c, a) * q
        numbers.append(np.arctan2(dot_rows(np.cross(a, b), c), cosines).sum() / (2 * np.pi))
    return np.array(numbers)
