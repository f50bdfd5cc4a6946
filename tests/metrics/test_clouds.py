import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, directed_hausdorff

from pointfill import metrics, ops
from tests.ops.support import make_cloud, skip_arrays, to_numpy


def compute_naive_f_score(distances):
    precision, recall = ((distances.min(axis) < 0.01).mean() for axis in (1, 0))
    return 2 * precision * recall / (precision + recall)


def compute_naive_dcd(distances):
    def compute_direction(matrix):
        targets, ratio = list(matrix.argmin(1)), matrix.shape[0] / matrix.shape[1]
        terms = [
            1 - ratio * np.exp(-1000 * row[target] ** 2) / (targets.count(target) + 1e-6)
            for row, target in zip(matrix, targets, strict=True)
        ]
        return np.mean(terms)

    return (compute_direction(distances) + compute_direction(distances.T)) / 2


DEFINITIONS = {
    "chamfer_l1": lambda a, b: (cdist(a, b).min(1).mean() + cdist(b, a).min(1).mean()) / 2,
    "chamfer_l2": lambda a, b: sum((cdist(a, b) ** 2).min(axis).mean() for axis in (0, 1)),
    "f_score": lambda a, b: compute_naive_f_score(cdist(a, b)),
    "dcd": lambda a, b: compute_naive_dcd(cdist(a, b)),
    "hausdorff": lambda a, b: max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0]),
    "uhd": lambda a, b: directed_hausdorff(a, b)[0],
    "fidelity": lambda a, b: cdist(a, b, "sqeuclidean").min(1).mean(),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_each_metric_matches_its_definition(to_backend, name):
    a, b = (np.float32(make_cloud("volume", 2 * n, n) / 20).reshape(2, n, 3) for n in (20, 31))
    actual = to_numpy(getattr(metrics, name)(to_backend(a), to_backend(b)))
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, list(map(DEFINITIONS[name], a, b)), rtol=1e-5)


def test_metrics_match_analytic_values():
    # From a to b the distances are 0 and 4, both to b[0]. From b to a they are 0 and 12, to a[0].
    a, b = [[0, 0, 0], [4, 0, 0]], [[0, 0, 0], [0, 0, 12]]
    assert metrics.chamfer_l1(a, b) == (2 + 6) / 2
    assert metrics.chamfer_l2(a, b) == 8 + 72
    assert metrics.hausdorff(a, b) == 12
    assert metrics.uhd(a, b) == 4
    assert metrics.fidelity(a, b) == 8
    assert metrics.precision_recall(a, b, 4) == (0.5, 0.5)
    assert metrics.f_score(a, b, 5) == pytest.approx(2 / 3)
    assert metrics.f_score(a[1:], b[1:]) == 0
    assert metrics.dcd(a, b) == pytest.approx((1 - 1 / 2 + 1) / 2, abs=1e-6)
    # Crossing over would cost (12 + 4) / 2.
    assert metrics.emd(a, b) == metrics.emd(a, b, 0) == pytest.approx(np.hypot(4, 12) / 2)


@pytest.mark.parametrize("other", ["sphere", "volume"])
def test_emd_matches_pot(other):
    a, b = make_cloud("sphere", 500), make_cloud(other, 500, 1)
    exact = pytest.importorskip("ot").emd2([], [], cdist(a, b))
    assert metrics.emd(a, b, 0) == pytest.approx(exact)
    assert exact * (1 - 1e-9) <= metrics.emd(a, b) <= exact * 1.01


@pytest.mark.parametrize("name", ["chamfer_l1", "chamfer_l2", "dcd", "hausdorff", "emd"])
def test_gradients_match_finite_differences(name):
    rng = np.random.default_rng(0)
    clouds = [torch.tensor(rng.random((*b, 6, 3)) / 20, requires_grad=True) for b in ((2,), ())]
    assert torch.autograd.gradcheck(getattr(metrics, name), clouds)


@pytest.mark.parametrize("name", ["chamfer_l1", "chamfer_l2", "hausdorff", "emd"])
def test_the_gradient_at_zero_distance_is_zero(to_backend, name):
    skip_arrays(to_backend)
    points = np.float32(make_cloud("volume", 5))
    a, b = to_backend(points).requires_grad_(), to_backend(points).requires_grad_()
    distance = getattr(metrics, name)(a, b)
    distance.backward()
    assert distance == 0
    assert not a.grad.any()
    assert not b.grad.any()


@pytest.mark.parametrize("name", ["chamfer_l1", "emd"])
def test_metrics_propagate_nan(name):
    a, b = torch.tensor(make_cloud("volume", 40)).view(2, 2, 10, 3)
    a[1, 3] = torch.nan
    assert getattr(metrics, name)(a, b).isnan().tolist() == [False, True]


def test_half_precision_outputs_are_measured_in_float32():
    a, b = torch.tensor(make_cloud("volume", 40), dtype=torch.bfloat16).view(2, 20, 3)
    with torch.autocast("cpu"):
        distance = metrics.chamfer_l2(a.requires_grad_(), b)
    distance.backward()
    assert distance == metrics.chamfer_l2(a.float(), b.float())
    assert a.grad.any()


@pytest.mark.parametrize("name", DEFINITIONS)
def test_metrics_accept_ragged_lists(to_backend, name):
    a, b = ([np.float32(make_cloud("volume", n, n) / 50) for n in ns] for ns in ((20, 7), (3, 31)))
    actual = to_numpy(getattr(metrics, name)(list(map(to_backend, a)), list(map(to_backend, b))))
    np.testing.assert_allclose(actual, list(map(DEFINITIONS[name], a, b)), rtol=1e-5)


@pytest.mark.parametrize("name", ["chamfer_l1", "emd"])
@pytest.mark.parametrize("sizes", [(4, 6), (5, 5)])
def test_ragged_lists_have_gradients(name, sizes):
    clouds = [torch.tensor(make_cloud("volume", n, seed)) for seed, n in enumerate(2 * sizes)]
    leaves = [cloud.requires_grad_() for cloud in clouds]
    assert torch.autograd.gradcheck(lambda *c: getattr(metrics, name)(c[:2], c[2:]), leaves)


def test_padded_cloud_broadcasts_to_batch():
    single, *batch = np.random.default_rng(0).random((4, 9, 3))
    actual = metrics.chamfer_l1(ops.Padded(single[None], [5]), np.array(batch))
    np.testing.assert_allclose(actual, metrics.chamfer_l1(single[:5], np.array(batch)))
