import numpy as np
import pytest
from scipy.spatial import KDTree

from pointfill.geometry.neighborhoods import compute_neighborhood_pca


@pytest.mark.parametrize("sides", [(1, 1, 1), (1, 1, 0.01), (1, 0, 1), (0, 1, 0)])
def test_compute_neighborhood_pca_matches_lapack(sides):
    points = (np.random.default_rng(0).random((400, 3)) * sides).astype(np.float32)
    centers, variances, axes = compute_neighborhood_pca(points[:50], points, 10)
    neighborhoods = points[KDTree(points).query(points[:50], 10)[1]].astype(float)
    covariances = np.array([np.cov(neighborhood.T, bias=True) for neighborhood in neighborhoods])
    assert np.allclose(centers, neighborhoods.mean(axis=1), atol=1e-6)
    assert np.allclose(variances, np.linalg.eigvalsh(covariances), atol=1e-8)
    assert np.allclose(axes.mT @ (variances[..., None] * axes), covariances, atol=1e-8)
