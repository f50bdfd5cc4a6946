import numpy as np
import pytest

from pointfill.models.density_filter import remove_sparse_points
from pointfill.structures import Prediction


@pytest.mark.parametrize("count", [100, 9000])
def test_remove_sparse_points_removes_bridge_and_keeps_count(count):
    rng = np.random.default_rng(0)
    across = np.r_[rng.uniform(0, 1, 2500), rng.uniform(1, 2, 60), rng.uniform(2, 3, 2500)]
    points = rng.permutation(np.c_[across, rng.random(len(across)), 0 * across]).astype(np.float32)
    kept = remove_sparse_points(Prediction(points), count, 2.0).points
    assert len(np.unique(kept, axis=0)) == count
    assert not (np.abs(kept[:, 0] - 1.5) < 0.35).any()
    assert (kept[:, 0] < 1.5).mean() == pytest.approx(0.5, abs=0.15)
