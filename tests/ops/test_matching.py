import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pointfill import PointfillError, ops
from tests.ops.support import KINDS, make_cloud, skip_arrays, to_numpy


def check_match(a, b, indices, tolerance):
    assert sorted(indices) == list(range(len(a)))
    costs = cdist(a, b)
    optimum = costs[linear_sum_assignment(costs)].mean()
    rounding = 16 * np.finfo(a.dtype).eps * np.linalg.norm(np.ptp(np.vstack([a, b]), axis=0))
    assert costs[np.arange(len(a)), indices].mean() <= optimum * (1 + tolerance) + rounding


@pytest.mark.parametrize("tolerance", [0, 0.01])
def test_match_batch_is_within_tolerance(to_backend, tolerance):
    a = np.float32([make_cloud(kind, 7) for kind in ("volume", "coincident", "sphere")])
    b = np.float32([make_cloud("volume", 7, 1), a[1], a[2, ::-1]])
    for case in zip(
        a, b, to_numpy(ops.match(to_backend(a), to_backend(b), tolerance)), strict=True
    ):
        check_match(*case, tolerance)


@settings(max_examples=100)
@given(
    st.sampled_from(KINDS),
    st.sampled_from(KINDS),
    st.sampled_from([1, 2, 16, 17, 100, 300]),
    st.sampled_from([0.01, 1e-4]),
    st.sampled_from([np.float32, np.float64]),
)
def test_match_is_within_tolerance_on_degenerate_clouds(kind, other_kind, count, tolerance, dtype):
    a, b = make_cloud(kind, count).astype(dtype), make_cloud(other_kind, count, 1).astype(dtype)
    check_match(a, b, ops.match(a, b, tolerance), tolerance)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_match_terminates_on_non_finite_tensor(to_backend, value):
    skip_arrays(to_backend)
    a, b = np.float32(make_cloud("volume", 12).reshape(2, 6, 3))
    a[2] = value
    assert sorted(ops.match(to_backend(a), to_backend(b)).tolist()) == list(range(6))


def test_match_rejects_invalid_input():
    with pytest.raises(PointfillError, match="3 points one to one with 2"):
        ops.match(np.eye(3), np.eye(3)[:2])
    with pytest.raises(PointfillError, match="tolerance"):
        ops.match(np.eye(3), np.eye(3), -1)
    with pytest.raises(PointfillError, match="up to 16384"):
        ops.match(np.zeros((20_000, 3)), np.zeros((20_000, 3)), 0)
