"""The probability that a grasp's approach is free of collisions and that it then holds."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from pointfill.grasping.hand import (
    APPROACH_DISTANCE,
    FINGER_LENGTH,
    FINGER_THICKNESS,
    FRICTION_COEFFICIENT,
    PAD_HALF_SIDE,
    PALM_FRONT,
    PALM_HALF_THICKNESS,
    PALM_LENGTH,
    PALM_OVERHANG,
)
from pointfill.grasping.sampling import Candidates
from pointfill.grasping.surfaces import UncertainSurface
from pointfill.ops.jit import inlined, kernel

_POSITION_ERROR = 0.0013
"""In meters: the scale of a camera's and a robot's error, which is logistic for its long tails."""
_MAX_CLEARANCE, _BLOCKED = 10 * _POSITION_ERROR, -1.0
_BLOCK_SIZE = 256
_CONTACT_DEPTH = 0.0015
"""In meters: the depth below the first contact over which a pad's pressure falls by 1/e."""
_FULL_CONTACT_AREA = 0.5 * (2 * PAD_HALF_SIDE) ** 2
"""A pad that covers less of the object may miss its true edge."""
_MAX_LEVER_ARM = 0.2
"""In meters: the distance from the center of mass at which a grasp's score falls by 1/e."""
_PALM_BACK = PALM_FRONT - PALM_LENGTH - APPROACH_DISTANCE


class Obstacles(NamedTuple):
    """What the hand must not touch, the grasped object included, in meters.

    Attributes:
        points: (3, N) float32 relative to the object's center of mass.
        offsets: (N, K) float32 outward displacements of each point in each variant.
        max_offsets: (N,) their maximum for each point.
        planes: (P, 4) boundaries of occupied half-spaces, in the same coordinates.
    """

    points: np.ndarray
    offsets: np.ndarray
    max_offsets: np.ndarray
    planes: np.ndarray


def score_grasps(
    candidates: Candidates, surface: UncertainSurface, obstacles: Obstacles, max_width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (C,) probabilities of a free approach, and of holding after a free approach."""
    origins = candidates.origins - surface.center_of_mass
    palm_half_width = max_width / 2 + PALM_OVERHANG
    plane_clearances = _compute_plane_clearances(
        candidates._replace(origins=origins), obstacles.planes, palm_half_width
    )
    hands = (
        np.ascontiguousarray(candidates.rotations, np.float32),
        origins.astype(np.float32),
        candidates.widths.astype(np.float32),
    )
    clearances = np.repeat(plane_clearances[:, None], obstacles.offsets.shape[1], axis=1)
    clearances = clearances.astype(np.float32)
    max_distances = obstacles.max_offsets + np.float32(_MAX_CLEARANCE)
    _reduce_clearances(
        *hands,
        np.float32(palm_half_width),
        obstacles.points,
        obstacles.offsets,
        max_distances,
        clearances,
    )
    free = expit(clearances / _POSITION_ERROR).mean(axis=1)

    reachable = np.flatnonzero(free > 0.01)
    contacts = np.zeros((len(reachable), 2, 3))
    _measure_contacts(
        *(values[reachable] for values in hands),
        np.ascontiguousarray((surface.points - surface.center_of_mass).T, np.float32),
        surface.normals,
        surface.normal_errors,
        contacts,
    )
    cosines, normal_errors, counts = contacts.transpose(2, 0, 1)
    cone_margins = math.atan(FRICTION_COEFFICIENT) - np.arccos(cosines.clip(-1, 1))
    pads = ndtr(cone_margins / np.maximum(normal_errors, 1e-3))
    pads *= np.minimum(counts * surface.sample_area / _FULL_CONTACT_AREA, 1)
    holding = np.zeros(len(free))
    holding[reachable] = pads.prod(axis=1)
    return free, holding * np.exp(-np.square(origins / _MAX_LEVER_ARM).sum(axis=1))


def _compute_plane_clearances(
    candidates: Candidates, planes: np.ndarray, palm_half_width: float
) -> np.ndarray:
    """Return the (C,) minimum heights of the approaching hand over the planes, up to a limit."""
    clearances = np.full(len(candidates.widths), _MAX_CLEARANCE)
    for plane in planes:
        x, y, z = (plane[:3] @ candidates.rotations).T
        fingers = -np.abs(x) * (candidates.widths / 2 + FINGER_THICKNESS)
        fingers += (z - np.abs(y)) * PAD_HALF_SIDE - np.maximum(z, 0) * FINGER_LENGTH
        palm = np.minimum(z * PALM_FRONT, z * _PALM_BACK)
        palm -= np.abs(x) * palm_half_width + np.abs(y) * PALM_HALF_THICKNESS
        heights = candidates.origins @ plane[:3] + plane[3] + np.minimum(fingers, palm)
        np.minimum(clearances, heights, out=clearances)
    return clearances


@inlined
def _transform_block(
    points: np.ndarray, start: int, rotation: np.ndarray, origin: np.ndarray, block: np.ndarray
) -> int:
    """Write the (3, N) `points` from `start` on to `block`, in a hand's frame, and count them."""
    stop = start + block.shape[1]
    xs, ys, zs = points[0, start:stop], points[1, start:stop], points[2, start:stop]
    for axis in range(3):
        a, b, c = rotation[0, axis], rotation[1, axis], rotation[2, axis]
        shift, row = a * origin[0] + b * origin[1] + c * origin[2], block[axis]
        for i in range(len(xs)):
            row[i] = a * xs[i] + b * ys[i] + c * zs[i] - shift
    return len(xs)


@inlined
def _measure_hand_distance(x: Any, y: Any, z: Any, width: Any, palm: Any) -> Any:
    """Return the signed Chebyshev distance to the volume that the open hand sweeps, in float32."""
    x, y, pad = abs(x), abs(y), np.float32(PAD_HALF_SIDE)
    half_finger = np.float32(FINGER_THICKNESS / 2)
    across = abs(x - np.float32(0.5) * width - half_finger) - half_finger
    to_fingers = max(across, max(y, z) - pad)
    to_palm = max(x - palm, y - np.float32(PALM_HALF_THICKNESS), z - np.float32(PALM_FRONT))
    return max(min(to_fingers, to_palm), np.float32(_PALM_BACK) - z)


@kernel(fastmath=True)
def _reduce_clearances(
    rotations: np.ndarray,
    origins: np.ndarray,
    widths: np.ndarray,
    palm_half_width: float,
    points: np.ndarray,
    offsets: np.ndarray,
    max_distances: np.ndarray,
    clearances: np.ndarray,
) -> None:
    """Lower (C, K) `clearances` to the distance from each hand to the displaced points.

    A hand that penetrates the undisplaced points gets `_BLOCKED`, without a full pass.
    """
    block, distances = np.empty((3, _BLOCK_SIZE), np.float32), np.empty(_BLOCK_SIZE, np.float32)
    xs, ys, zs = block[0], block[1], block[2]
    for hand in range(len(widths)):
        clearance, width, is_blocked = clearances[hand], widths[hand], clearances[hand, 0] < 0
        for start in range(0, points.shape[1], _BLOCK_SIZE):
            if is_blocked:
                break
            count = _transform_block(points, start, rotations[hand], origins[hand], block)
            limits, near_count = max_distances[start:], 0
            for i in range(count):
                distances[i] = _measure_hand_distance(xs[i], ys[i], zs[i], width, palm_half_width)
                near_count += distances[i] < limits[i]
                is_blocked |= distances[i] < np.float32(-_POSITION_ERROR)
            for i in range(count if near_count and not is_blocked else 0):
                if distances[i] < limits[i]:
                    distance, point_offsets = distances[i], offsets[start + i]
                    for k in range(len(clearance)):
                        clearance[k] = min(clearance[k], distance - point_offsets[k])
        if is_blocked:
            clearance[:] = _BLOCKED


@kernel(fastmath=True)
def _measure_contacts(
    rotations: np.ndarray,
    origins: np.ndarray,
    widths: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    normal_errors: np.ndarray,
    contacts: np.ndarray,
) -> None:
    """Fill (C, 2, 3) `contacts` for each pad.

    The values are the pressure-weighted cosine between the surface normal and the pad's, the
    weighted normal error, and the number of samples that face the pad.
    """
    local, indices = np.empty_like(points), np.empty(points.shape[1], np.int64)
    xs, ys, zs = local[0], local[1], local[2]
    for hand in range(len(widths)):
        rotation, half_width, count = rotations[hand], widths[hand] / 2, 0
        for i in range(_transform_block(points, 0, rotation, origins[hand], local)):
            if max(abs(ys[i]), abs(zs[i])) < np.float32(PAD_HALF_SIDE) and abs(xs[i]) < half_width:
                indices[count], count = i, count + 1
        for pad in range(2 if count else 0):
            sign, first_contact, total = 2 * pad - 1, -half_width, 0.0
            for i in indices[:count]:
                first_contact = max(first_contact, sign * xs[i])
            for i in indices[:count]:
                cosine = 0.0
                for axis in range(3):
                    cosine += sign * rotation[axis, 0] * normals[i, axis]
                pressure = math.exp((sign * xs[i] - first_contact) / _CONTACT_DEPTH)
                contacts[hand, pad, 0] += pressure * cosine
                contacts[hand, pad, 1] += pressure * normal_errors[i]
                contacts[hand, pad, 2] += cosine > 0.5
                total += pressure
            contacts[hand, pad, 0] /= total
            contacts[hand, pad, 1] /= total
