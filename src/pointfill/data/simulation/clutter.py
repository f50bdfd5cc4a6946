"""Arrangements of other objects around a target object.

The target is centered and has a longest side of about 1. Y is up, and the first camera is on
the +Z side. Each function returns (T, 3, 3) triangles.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from pointfill.data.generated.components import make_box
from pointfill.data.generated.transforms import Mesh, merge_meshes, rotate_mesh

type MeshSampler = Callable[[], Mesh]
"""Returns the triangles of a random upright shape of unit size."""

_ON_OBJECT_PROBABILITY, _UNDER_OBJECT_PROBABILITY = 0.1, 0.07
_WALL_THICKNESS = 0.03


def arrange_on_table(
    target: Mesh, sample_mesh: MeshSampler, rng: np.random.Generator
) -> tuple[list[Mesh], float]:
    """Return objects beside, under and on `target`, mostly in front, and the floor's height."""
    neighbors = []
    floor, top = float(target[..., 1].min()), float(target[..., 1].max())
    if rng.random() < _ON_OBJECT_PROBABILITY:
        base = sample_mesh() * rng.uniform(0.6, 1.6)
        neighbors.append(base + _sample_stacking_offset(floor - base[..., 1].max(), rng))
        floor = float(neighbors[0][..., 1].min())
    if rng.random() < _UNDER_OBJECT_PROBABILITY:
        load = sample_mesh() * rng.uniform(0.4, 1.2)
        neighbors.append(load + _sample_stacking_offset(top - load[..., 1].min(), rng))
    for _ in range(rng.choice(4, p=[0.27, 0.35, 0.23, 0.15])):
        neighbor = sample_mesh() * rng.uniform(0.45, 1.5)
        angle = rng.normal(0, 0.8) if rng.random() < 0.65 else rng.uniform(0, 2 * np.pi)
        direction = np.array([np.sin(angle), 0, np.cos(angle)])
        distance = _compute_contact_distance(target, neighbor, direction) + rng.uniform(0, 0.25)
        neighbors.append(neighbor + direction * distance + [0, floor - neighbor[..., 1].min(), 0])
    return neighbors, floor


def arrange_in_pile(
    target: Mesh, sample_mesh: MeshSampler, rng: np.random.Generator
) -> tuple[list[Mesh], float]:
    """Return rotated objects against the sides and bottom of `target`, and the floor's height."""
    neighbors = []
    for _ in range(rng.integers(2, 6)):
        neighbor = sample_mesh() * rng.uniform(0.5, 1.3) @ Rotation.random(None, rng).as_matrix()
        direction = rng.normal([0, -0.35, 0], [1, 0.5, 1])
        direction /= np.linalg.norm(direction)
        distance = _compute_contact_distance(target, neighbor, direction) * rng.uniform(0.9, 1)
        neighbors.append(neighbor + direction * distance)
    return neighbors, float(target[..., 1].min()) - rng.choice([0, rng.uniform(0, 0.6)])


def build_container(target: Mesh, floor: float, is_shelf: bool, rng: np.random.Generator) -> Mesh:
    """Return the walls around `target` of a tote, or of a shelf compartment open toward +Z."""
    yaw = rng.normal(0, 0.3) if is_shelf else rng.uniform(0, 2 * np.pi)
    vertices = rotate_mesh(target, 1, -yaw).reshape(-1, 3)
    clearances = np.minimum(rng.exponential(0.5, (2, 3)), 1.5) + 0.02
    left, _, back = vertices.min(axis=0) - clearances[0]
    right, top, front = vertices.max(axis=0) + clearances[1]
    x, z = (left, right), (back, front)
    y = (floor, top if is_shelf else floor + rng.uniform(0.3, 1.3))
    walls = [
        make_box((left - _WALL_THICKNESS, left), y, z),
        make_box((right, right + _WALL_THICKNESS), y, z),
        make_box(x, y, (back - _WALL_THICKNESS, back)),
        make_box(x, (top, top + _WALL_THICKNESS), z)
        if is_shelf
        else make_box(x, y, (front, front + _WALL_THICKNESS)),
    ]
    return rotate_mesh(merge_meshes(walls), 1, yaw)


def _compute_contact_distance(target: Mesh, neighbor: Mesh, direction: np.ndarray) -> float:
    """Return the translation of `neighbor` along `direction` at which their projections touch."""
    return (target.reshape(-1, 3) @ direction).max() - (neighbor.reshape(-1, 3) @ direction).min()


def _sample_stacking_offset(height: float, rng: np.random.Generator) -> np.ndarray:
    return np.array([rng.normal(0, 0.08), height, rng.normal(0, 0.08)])
