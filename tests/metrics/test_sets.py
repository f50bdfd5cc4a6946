import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist, jensenshannon

from pointfill import PointfillError, metrics
from pointfill.ops import neighbors
from tests.metrics.test_clouds import DEFINITIONS
from tests.ops.support import make_cloud, to_numpy

naive_l2 = DEFINITIONS["chamfer_l2"]


def make_set(clouds, points, seed=0):
    return make_cloud("volume", clouds * points, seed).reshape(clouds, points, 3) - 0.5


def make_single_point_clouds(*coordinates):
    """One-point clouds along x. CD-L2 between two is twice their squared distance."""
    return [[[x, 0, 0]] for x in coordinates]


@pytest.mark.parametrize(("metric", "name"), [("cd_l1", "chamfer_l1"), ("cd_l2", "chamfer_l2")])
def test_pairwise_chamfer_in_several_chunks(to_backend, monkeypatch, metric, name):
    monkeypatch.setattr(neighbors, "_CHUNK_POINTS", 40)
    a, b = make_set(2, 9), make_set(3, 17, 1)
    expected = [[DEFINITIONS[name](x, y) for y in b] for x in a]
    np.testing.assert_allclose(
        to_numpy(metrics.pairwise(to_backend(a), to_backend(b), metric)), expected
    )


def test_pairwise_emd():
    a, b = make_set(2, 5), make_set(3, 5, 1)
    orders = list(itertools.permutations(range(5)))
    expected = [[cdist(x, y)[range(5), orders].mean(1).min() for y in b] for x in a]
    np.testing.assert_allclose(metrics.pairwise(a, b, "emd"), expected, rtol=0.01)


def test_set_metrics_match_their_definitions(to_backend):
    generated, reference = make_set(4, 8), make_set(3, 8, 1)
    matrix = np.array([[naive_l2(x, y) for y in reference] for x in generated])
    pairs = [naive_l2(*pair) for pair in itertools.combinations(generated, 2)]
    steps = [naive_l2(*pair) for pair in itertools.pairwise(generated)]
    generated, reference = to_backend(generated), to_backend(reference)
    expected = len(np.unique(matrix.argmin(1))) / 3, matrix.min(0).mean()
    assert metrics.cov_mmd(generated, reference) == pytest.approx(expected)
    assert metrics.kitti_mmd(generated, reference) == pytest.approx(matrix.min(1).mean())
    assert metrics.tmd(generated) == pytest.approx(2 / 3 * sum(pairs))
    assert metrics.consistency(generated) == pytest.approx(np.mean(steps))


def test_set_metrics_match_analytic_values():
    generated, reference = make_single_point_clouds(0, 1, 3), make_single_point_clouds(1, 7)
    assert metrics.cov_mmd(generated, reference) == (0.5, (0 + 32) / 2)
    assert metrics.mmd(generated, reference, "emd") == (0 + 4) / 2
    assert metrics.kitti_mmd(generated, reference) == pytest.approx((2 + 0 + 8) / 3)
    assert metrics.tmd(generated) == 2 / 2 * (2 + 18 + 8)
    assert metrics.consistency(generated) == (2 + 8) / 2


def test_jsd_matches_scipy():
    axis = np.linspace(-0.5, 0.5, 28)
    cells = [cell for cell in itertools.product(axis, repeat=3) if np.linalg.norm(cell) <= 0.5]
    sets = make_set(3, 60) * [1.2, 0.1, 0.1], make_set(2, 70, 1) * [1.2, 0.1, 0.1]
    nearest = (cdist(clouds.reshape(-1, 3), cells).argmin(1) for clouds in sets)
    counts = [np.bincount(rows, minlength=len(cells)) for rows in nearest]
    assert metrics.jsd(*sets) == pytest.approx(jensenshannon(*counts, base=2) ** 2)


def test_jsd_matches_analytic_values():
    assert metrics.jsd(make_single_point_clouds(0.1, 0.2), make_single_point_clouds(0.2, 0.1)) == 0
    assert metrics.jsd(make_single_point_clouds(0.1), make_single_point_clouds(0.2)) == 1
    assert (
        metrics.jsd(make_single_point_clouds(0.1, 0.2), make_single_point_clouds(0.2, 0.3)) == 0.5
    )


def test_set_metrics_reject_invalid_input():
    with pytest.raises(PointfillError, match="at least 2"):
        metrics.tmd(make_single_point_clouds(0))
    with pytest.raises(PointfillError, match="cd_l1, cd_l2 or emd"):
        metrics.pairwise(make_single_point_clouds(0), make_single_point_clouds(0), "chamfer")


def test_set_metrics_accept_ragged_lists(to_backend):
    arrays = [make_set(1, count, count)[0] for count in (9, 20, 5)]
    clouds = list(map(to_backend, arrays))
    matrix = np.array([[metrics.chamfer_l2(a, b) for b in arrays] for a in arrays])
    np.testing.assert_allclose(
        to_numpy(metrics.pairwise(clouds, clouds[1:])), matrix[:, 1:], atol=1e-6
    )
    assert metrics.tmd(clouds) == pytest.approx(matrix.sum() / 2)
    assert metrics.consistency(clouds) == pytest.approx(matrix.diagonal(1).mean())
    assert metrics.jsd(clouds, np.concatenate(arrays)) == 0
