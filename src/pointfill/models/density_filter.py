"""Removal of the sparse points that a continuous decoder places between an object's parts."""

from collections.abc import Sequence

import numpy as np

from pointfill import ops
from pointfill.geometry.resampling import resample_prediction
from pointfill.models.base import Model
from pointfill.structures import Observation, Prediction

_REFERENCE_POINT_COUNT, _NEIGHBOR_COUNT = 4096, 8


def remove_sparse_points(
    prediction: Prediction, count: int, max_spacing_ratio: float
) -> Prediction:
    """Return `count` points, without those over `max_spacing_ratio` times the median spacing.

    A continuous decoder cannot disconnect its output, so it spans gaps with very few points.
    """
    points = prediction.points
    # The caller reports non-finite points.
    if not max_spacing_ratio or not np.isfinite(points).all():
        return prediction
    reference = points[:_REFERENCE_POINT_COUNT]
    squared_distances = ops.k_nearest(points, reference, min(_NEIGHBOR_COUNT, len(reference)))[0][
        :, -1
    ]
    kept = np.flatnonzero(squared_distances <= max_spacing_ratio**2 * np.median(squared_distances))
    return resample_prediction(prediction.select(kept[:count]), count, np.random.default_rng(0))


class DensityFilteredModel(Model):
    """Applies `remove_sparse_points` to predictions, unless `config.most_stretch` is 0."""

    def predict(
        self,
        observations: Sequence[Observation],
        points: int,
        variants: int,
        temperature: float,
        seed: int,
    ) -> list[list[Prediction]]:
        max_ratio = self.config.most_stretch
        oversampled_count = (
            max(_REFERENCE_POINT_COUNT, points + points // 4) if max_ratio else points
        )
        predictions = super().predict(observations, oversampled_count, variants, temperature, seed)
        return [
            [remove_sparse_points(prediction, points, max_ratio) for prediction in scan_variants]
            for scan_variants in predictions
        ]
