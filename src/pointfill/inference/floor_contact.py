"""Extension of a prediction to a floor that no latent code makes it reach."""

import numpy as np

from pointfill import ops
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.planes import compute_plane_distances
from pointfill.geometry.resampling import resample_prediction
from pointfill.structures import Prediction

_CONTACT_TOLERANCE = 0.005
"""A smaller gap, as a fraction of the scan's size, is contact."""
_CONTACT_QUANTILE = 0.002
"""The fraction of the points that must reach the floor, so that an outlier is not a foot."""
_MIN_BAND_HEIGHT = 0.04
"""The thinnest part that is stretched, as a fraction of the scan's size: several point spacings."""
_OVERSAMPLING, _MAX_BAND_POINTS = 3, 100_000


def stretch_to_floor(prediction: Prediction, scan: np.ndarray, floor: np.ndarray) -> Prediction:
    """Stretch the part of `prediction` below the scan along the floor's normal, until contact.

    A field omits a thin leg whose position is uncertain, even in a box that extends to the floor.
    It does predict where the leg starts, so stretching that part gives the whole leg.

    Args:
        scan: (N, 3) observed points. All arguments are in the scan's local frame.
        floor: (a, b, c, d), with a unit normal that points up.
    """
    heights = compute_plane_distances(floor, prediction.points)
    scan_bottom = compute_plane_distances(floor, scan).min()
    gap = np.quantile(heights, _CONTACT_QUANTILE)
    if min(gap, scan_bottom) < _CONTACT_TOLERANCE:
        return prediction
    top = max(scan_bottom, gap + _MIN_BAND_HEIGHT)
    scale, rng = top / (top - gap), np.random.default_rng(0)
    upper, band = prediction.select(heights >= top), prediction.select(heights < top)
    band_count = min(round(_OVERSAMPLING * scale * len(band.points)), _MAX_BAND_POINTS)
    band = resample_prediction(band, band_count, rng)
    heights = compute_plane_distances(floor, band.points)
    offsets = (scale * (heights - gap)).clip(0) - heights
    stretched = (band.points + np.outer(offsets, floor[:3])).astype(np.float32)
    kept = ops.voxel_downsample(stretched, estimate_point_spacing(prediction.points))
    points, confidence = np.concatenate([upper.points, stretched[kept]]), None
    if upper.confidence is not None and band.confidence is not None:
        # The model's confidence was for a part `scale` times shorter.
        confidence = np.concatenate([upper.confidence, band.confidence[kept] / np.float32(scale)])
    return Prediction(points, confidence).select(rng.permutation(len(points)))
