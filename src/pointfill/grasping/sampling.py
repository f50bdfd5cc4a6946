"""Candidate grasps: antipodal pairs of surface samples, and random perturbations of good ones."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pointfill.grasping.hand import PAD_HALF_SIDE
from pointfill.grasping.surfaces import UncertainSurface
from pointfill.meshing.mesh import dot_rows, normalize_rows
from pointfill.ops.jit import kernel

_MAX_CONTACTS, _MAX_PAIRS, _APPROACH_COUNT = 700, 200, 12
_MIN_OPPOSING_COSINE = 0.65
"""Between one contact's normal and the other's reversed: about twice the friction angle."""
_MIN_FINGER_GAP, _MAX_FINGER_GAP = 0.005, 0.025
"""In meters, between each open finger and the object."""
_TRANSLATION_STD, _ROTATION_STD, _WIDTH_STD = 0.003, 0.1, 0.006


class Candidates(NamedTuple):
    """(C, 3, 3) rotations whose columns are the hand's axes, (C, 3) origins and (C,) openings."""

    rotations: np.ndarray
    origins: np.ndarray
    widths: np.ndarray

    def select(self, indices: np.ndarray) -> "Candidates":
        return Candidates(*(values[indices] for values in self))

    def concatenate(self, other: "Candidates") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(self, other, strict=True)))


def sample_antipodal_grasps(
    surface: UncertainSurface, max_width: float, rng: np.random.Generator
) -> Candidates:
    """Pair samples that face away from each other, and approach each pair from all sides."""
    points, normals, pairs = surface.points, surface.normals, np.empty((_MAX_PAIRS, 2), np.int64)
    pair_count = _find_antipodal_pairs(points, normals, max_width - _MIN_FINGER_GAP, pairs)
    first, second = pairs[:pair_count].repeat(_APPROACH_COUNT, axis=0).T
    closing = normalize_rows(normals[first] - normals[second])
    approach = normalize_rows(np.cross(closing, rng.normal(size=closing.shape)))
    depths = rng.uniform(-0.7, 0.7, (len(first), 1)) * PAD_HALF_SIDE
    spans = dot_rows(points[first] - points[second], closing)
    gaps = rng.uniform(_MIN_FINGER_GAP, _MAX_FINGER_GAP, len(spans))
    return Candidates(
        np.stack([closing, np.cross(approach, closing), approach], axis=2),
        (points[first] + points[second]) / 2 + depths * approach,
        np.minimum(spans + 2 * gaps, max_width),
    )


def perturb_grasps(
    candidates: Candidates, count: int, max_width: float, rng: np.random.Generator
) -> Candidates:
    """Return `count` random neighbors of each candidate."""
    rotations, origins, widths = (values.repeat(count, axis=0) for values in candidates)
    turns = Rotation.from_rotvec(rng.normal(0, _ROTATION_STD, origins.shape)).as_matrix()
    return Candidates(
        rotations @ turns,
        rng.normal(origins, _TRANSLATION_STD),
        rng.normal(widths, _WIDTH_STD).clip(_MIN_FINGER_GAP, max_width),
    )


@kernel(fastmath=True)
def _find_antipodal_pairs(
    points: np.ndarray, normals: np.ndarray, max_span: float, pairs: np.ndarray
) -> int:
    """Pair samples with the opposing sample nearest to their ray into the solid, and count them."""
    count = 0
    for i in range(min(len(points), _MAX_CONTACTS)):
        nx, ny, nz = normals[i, 0], normals[i, 1], normals[i, 2]
        best, min_squared_miss = -1, PAD_HALF_SIDE**2
        for j in range(len(points)):
            dx, dy = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
            dz = points[i, 2] - points[j, 2]
            span = nx * dx + ny * dy + nz * dz
            squared_miss = dx * dx + dy * dy + dz * dz - span * span
            if squared_miss < min_squared_miss and 0 < span < max_span:
                cosine = nx * normals[j, 0] + ny * normals[j, 1] + nz * normals[j, 2]
                if -cosine > _MIN_OPPOSING_COSINE:
                    best, min_squared_miss = j, squared_miss
        pairs[count, 0], pairs[count, 1] = i, best
        count += best >= 0
        if count == len(pairs):
            break
    return count
