import numpy as np
import pytest
from scipy.spatial import KDTree

from pointfill import ops
from pointfill.geometry.resampling import resample_prediction
from pointfill.structures import Prediction


@pytest.mark.parametrize("count", [0, 1, 50, 500, 4000])
def test_resample_prediction_preserves_surface_and_confidence(count):
    rng = np.random.default_rng(0)
    points = (rng.random((500, 3)) * [1, 1, 0]).astype(np.float32)
    result = resample_prediction(Prediction(points, points[:, 0].copy()), count, rng)
    assert len(np.unique(result.points, axis=0)) == count
    assert not result.points[:, 2].any()
    assert np.allclose(result.confidence, result.points[:, 0], atol=0.1)


def test_resample_prediction_leaves_smaller_gaps_than_random_sampling():
    rng = np.random.default_rng(0)
    points = (rng.random((3000, 3)) * [1, 1, 0]).astype(np.float32)
    points = points[ops.voxel_downsample(points, 0.025)]
    dense = resample_prediction(Prediction(points, points[:, 0]), 12_000, rng).points
    positions = rng.uniform(0.1, 0.9, (20_000, 3)) * [1, 1, 0]
    gaps = KDTree(dense).query(positions)[0]
    assert np.quantile(gaps, 0.999) < (np.log(1000) / (np.pi * 12_000)) ** 0.5


@pytest.mark.parametrize("total", [1, 2])
def test_resample_prediction_upsamples_one_or_two_points(total):
    points = np.eye(total, 3, dtype=np.float32)
    for prediction in Prediction(points), Prediction(points, points[:, 0]):
        assert len(resample_prediction(prediction, 30, np.random.default_rng(0)).points) == 30


def test_resample_prediction_preserves_density_without_confidence():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.random((900, 3)), rng.random((100, 3)) + 5]).astype(np.float32)
    assert np.mean(resample_prediction(Prediction(points), 8000, rng).points > 3) == pytest.approx(
        0.1
    )
