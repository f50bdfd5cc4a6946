"""Alignment of a donor object to a scan, and selection of the part that the scan lacks."""

from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from pointfill import ops
from pointfill.geometry.local_frame import normalize_scan
from pointfill.inference.object_scan import ObjectScan

_MATCHED_POINTS, _CANDIDATE_COUNT = 256, 4
_SIDES = np.concatenate([np.eye(3), -np.eye(3)])
_COVERAGE_DISTANCE, _MIN_OVERHANG = 0.2, 0.1
_SLIDE_DISTANCES, _CONTACT_DISTANCE = np.arange(0, 0.4, 0.01), 0.035


class _Alignment(NamedTuple):
    error: float
    rotation: np.ndarray
    scale: float
    shift: np.ndarray


def is_near_scan(donor: np.ndarray, scan: np.ndarray) -> bool:
    size, donor_size = (np.sqrt(points.var(axis=0).sum()) for points in (scan, donor))
    return bool(size / 3 < donor_size < 3 * size and ops.nearest(donor, scan)[0].min() < size**2)


def align_donor(donor: np.ndarray, target_points: np.ndarray) -> np.ndarray:
    """Rotate and scale `donor` to match `target_points`, which may be cut off on one side."""
    from scipy.spatial.transform import Rotation

    (source, source_scan), (target, target_scan) = (
        normalize_scan(donor),
        normalize_scan(target_points),
    )
    swaps = np.eye(3)[list(permutations(range(3)))]
    flips = np.array(list(product((1, -1), repeat=3)))
    rotations = (swaps[:, None] * flips[:, None]).reshape(-1, 3, 3)

    def rank_fits(rotations: np.ndarray) -> list[_Alignment]:
        fits = [
            _fit_scale_and_shift(
                source_scan.points, target_scan.points, rotation, target.axes @ source.axes.T
            )
            for rotation in rotations
        ]
        return sorted(fits, key=lambda fit: fit.error)

    # Symmetric objects have an unstable frame, so the best rotations are refined about each axis.
    fits = rank_fits(rotations)
    for step, count in (10, _CANDIDATE_COUNT), (2, 1):
        rotation_vectors = (step * np.arange(-4, 5)[:, None, None] * np.eye(3)).reshape(-1, 3)
        perturbations = Rotation.from_rotvec(rotation_vectors, degrees=True).as_matrix()
        fits = rank_fits(np.concatenate([fit.rotation @ perturbations for fit in fits[:count]]))
    best = fits[0]
    return target.to_world(best.scale * source.to_local(donor) @ best.rotation + best.shift)


def _fit_scale_and_shift(
    donor: np.ndarray, target_points: np.ndarray, rotation: np.ndarray, frame_rotation: np.ndarray
) -> _Alignment:
    """Fit one rotation's scale and shift, trying each side of the target's box as the cut.

    Args:
        frame_rotation: Maps directions from the target's local frame to the donor's.
    """
    target_points, rotated = (
        target_points[: 4 * _MATCHED_POINTS],
        donor[: 4 * _MATCHED_POINTS] @ rotation,
    )
    (low, high), (donor_low, donor_high) = (
        (p.min(axis=0), p.max(axis=0)) for p in (target_points, rotated)
    )
    fits = []
    for cut in (np.zeros(3), *_SIDES):
        scale = (high - low)[cut == 0].sum() / max((donor_high - donor_low)[cut == 0].sum(), 1e-6)
        # The boxes have one center, except along the cut's axis, where their far ends coincide.
        anchor = (1 - cut) / 2
        shift = (
            low + anchor * (high - low) - scale * (donor_low + anchor * (donor_high - donor_low))
        )
        aligned = (scale * rotated + shift).astype(np.float32)
        kept = aligned[aligned @ cut <= (target_points @ cut).max() + 1e-3][:_MATCHED_POINTS]
        pairs = (target_points[:_MATCHED_POINTS], aligned), (kept, target_points)
        error = sum(ops.nearest(*pair)[0].mean() for pair in pairs)
        # A seat and a back fit either way round, but two files usually agree on which way is up.
        keeps_direction = cut @ frame_rotation @ rotation @ cut > 0.9
        fits.append(_Alignment(error * (0.5 if keeps_direction else 1), rotation, scale, shift))
    return min(fits, key=lambda fit: fit.error)


def select_donor_part(
    object_scan: ObjectScan, donor: np.ndarray, distant_points: np.ndarray, slide: bool
) -> np.ndarray:
    """Select the part of `distant_points`, the donor's points away from the scan, to add.

    Of a complete donor, that is the part beyond the side of the scan's box with the most overhang.
    With `slide`, a part that does not touch the scan is moved in from that side until it does.
    """
    scan, part = object_scan.observation.points, object_scan.frame.to_local(distant_points)
    overhangs = part @ _SIDES.T - (scan @ _SIDES.T).max(axis=0)
    side = overhangs.clip(0).mean(axis=0).argmax()
    if overhangs[:, side].max() < _MIN_OVERHANG:
        return distant_points
    if np.median(ops.nearest(scan, object_scan.frame.to_local(donor))[0]) < _COVERAGE_DISTANCE**2:
        part = part[overhangs[:, side] > 0]
    if slide:
        shifted = part[:: len(part) // 2048 + 1] - _SLIDE_DISTANCES[:, None, None] * _SIDES[side]
        near = (
            ops.nearest(shifted.reshape(-1, 3).astype(np.float32), scan)[0] < _CONTACT_DISTANCE**2
        )
        touching = near.reshape(len(_SLIDE_DISTANCES), -1).mean(axis=1) > 0.005
        part = part - _SLIDE_DISTANCES[touching.argmax()] * _SIDES[side]
    return object_scan.frame.to_world(part)
