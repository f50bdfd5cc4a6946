"""Network inputs that encode the free space and the support around a scan."""

import numpy as np

from pointfill.models.pocketfield.extent import BINS, MAX_MARGIN
from pointfill.structures import Observation

CHANNELS = 5
_FINE_SCALE, _COARSE_SCALE, _HEIGHT_SCALE = 0.03, 0.25, 0.4
"""Scales in the box's longest side: a camera's error, an object's depth, and its height."""
_SECTION = (np.indices((5, 5)).reshape(2, -1).T.astype(np.float32) + 0.5) / 5
_MARGINS = ((np.arange(BINS, dtype=np.float32) + 0.5) / BINS) ** 2 * MAX_MARGIN


def encode_surroundings(scan: Observation, points: np.ndarray, size: float) -> np.ndarray:
    """(CHANNELS, Q) from -1 to 1, and 0 where nothing is known.

    They are the clearance before the depth images at two scales, the height over the support at
    two scales, and whether the point is hidden in every image and over the support.
    """
    channels = np.zeros((CHANNELS, len(points)), np.float32)
    if scan.images:
        behind = np.stack([image.compute_depth_behind(points) for image in scan.images])
        clearance = -np.where(np.isinf(behind), np.inf, behind).min(axis=0) / np.float32(size)
        clearance[np.isinf(clearance)] = 0
        channels[0], channels[1] = (
            np.tanh(clearance / _FINE_SCALE),
            np.tanh(clearance / _COARSE_SCALE),
        )
        channels[4] = behind.min(axis=0) > 0
    if scan.support is not None:
        height = (points @ scan.support[:3] + scan.support[3]) / np.float32(size)
        channels[2] = np.tanh(height / _FINE_SCALE)
        channels[3] = np.sign(height) - np.tanh(height / _HEIGHT_SCALE)
        channels[4] *= height > 0
    return channels


def compute_free_space_profiles(scan: Observation, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return (3, 2, BINS, PROFILE_CHANNELS) features of the space beyond each side of a box.

    The extent head needs them because the grid ends near the box. For the cross-section at each
    bin's margin they are: the excluded fraction, the logarithm of the remaining fraction, the
    occluded fraction, and the fraction below the support.
    """
    points = np.empty((3, 2, BINS, len(_SECTION), 3), np.float32)
    for axis in range(3):
        across = [(axis + 1) % 3, (axis + 2) % 3]
        points[axis][..., across] = low[across] + _SECTION * (high - low)[across]
        points[axis][..., axis] = np.stack([low[axis] - _MARGINS, high[axis] + _MARGINS])[..., None]
    channels = encode_surroundings(scan, points.reshape(-1, 3), float((high - low).max()))
    empty, _, above, _, hidden = channels.reshape(CHANNELS, *points.shape[:-1])
    under = (-above).clip(0)
    excluded = np.maximum(empty, under).mean(axis=-1)
    log_remaining = 0.3 * np.log(1 - 0.97 * excluded)
    return np.stack([excluded, log_remaining, hidden.mean(axis=-1), under.mean(axis=-1)], axis=-1)
