import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from pointfill import Cloud, PointfillError, ops
from pointfill.ops.cpu import threads
from tests.ops.support import KINDS, MAP_ORIGIN, make_cloud, skip_arrays, to_numpy


def check_k_nearest(queries, points, squared, indices):
    """Ties may resolve either way, so the indices are checked through their distances."""
    squared, indices = (to_numpy(actual).reshape(len(queries), -1) for actual in (squared, indices))
    expected = KDTree(points).query(queries, range(1, indices.shape[1] + 1))[0] ** 2
    np.testing.assert_allclose(squared, expected, rtol=1e-5)
    offsets = queries[:, None] - points[indices]
    np.testing.assert_allclose((offsets**2).sum(-1), expected, rtol=1e-5)
    assert (np.diff(np.sort(indices), axis=1) > 0).all()


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("kind", ["volume", "clusters"])
def test_k_nearest_batch_matches_scipy(to_backend, kind, k):
    queries = np.float32([make_cloud(kind, 19, seed) for seed in (0, 1)])
    points = np.float32([make_cloud(kind, 139, seed) for seed in (0, 2)])
    squared, indices = ops.k_nearest(to_backend(queries), to_backend(points), k)
    assert squared.shape == indices.shape == (2, 19, k)
    assert (to_numpy(squared).dtype, to_numpy(indices).dtype) == (np.float32, np.int64)
    for case in zip(queries, points, squared, indices, strict=True):
        check_k_nearest(*case)


@settings(max_examples=150)
@given(
    st.sampled_from(KINDS),
    st.sampled_from(KINDS),
    st.integers(1, 600),
    st.sampled_from([1, 2, 15, 16, 17, 255, 256, 257, 1000, 4096, 4097]),
    st.sampled_from([1, 1, 2, 12, 40]),
    st.sampled_from([np.float32, np.float64]),
)
def test_k_nearest_matches_scipy_on_degenerate_clouds(
    query_kind, point_kind, count, size, k, dtype
):
    queries = make_cloud(query_kind, count, 1).astype(dtype)
    points = make_cloud(point_kind, size).astype(dtype)
    check_k_nearest(queries, points, *ops.k_nearest(queries, points, min(k, size)))


@pytest.mark.parametrize("kind", ["sphere", "outlier"])
def test_nearest_matches_scipy_with_four_tree_levels(kind):
    queries, points = make_cloud(kind, 2000, 1), make_cloud(kind, 70_000)
    check_k_nearest(queries, points, *ops.nearest(queries, points))


def test_nearest_keeps_precision_in_map_coordinates(to_backend):
    points = MAP_ORIGIN + make_cloud("volume", 50) / 100
    points[0] = 0  # As scanners write a missing return; it defeats centering in float32.
    squared, indices = ops.nearest(to_backend(points + 1e-5), to_backend(points))
    np.testing.assert_array_equal(to_numpy(indices), np.arange(50))
    np.testing.assert_allclose(to_numpy(squared), 3e-10, rtol=1e-3)


@pytest.mark.parametrize(("size", "radius", "k"), [(150, 0.2, 6), (150, 0, 2), (3, 9, 5)])
def test_ball_query_matches_naive(to_backend, size, radius, k):
    queries, points = 1.5 * make_cloud("volume", 30, 1), make_cloud("volume", size)
    expected = []
    for distances in cdist(queries, points):
        inside = [row for row in distances.argsort()[:k] if distances[row] <= radius]
        expected.append(inside + [distances.argmin()] * (k - len(inside)))
    actual = ops.ball_query(
        to_backend(np.float32(queries)), to_backend(np.float32(points)), radius, k
    )
    np.testing.assert_array_equal(to_numpy(actual), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ball_query_includes_boundary(to_backend, dtype):
    points = to_backend(np.array([[3, 0, 0], [0, 2, 0], [0, 0, 0]], dtype))
    assert ops.ball_query(points[2:], points, 2, 3).tolist() == [[2, 1, 2]]


@pytest.mark.parametrize("k", [1, 3])
def test_k_nearest_gradients_match_dense_matrix(to_backend, k):
    skip_arrays(to_backend)
    rng = np.random.default_rng(0)
    queries, points = (to_backend(rng.random((2, n, 3))).requires_grad_() for n in (14, 9))
    weights = to_backend(rng.normal(size=(2, 14, k)))
    dense = (queries[:, :, None] - points[:, None]).square().sum(-1).topk(k, largest=False)[0]
    actual = ops.k_nearest(queries, points, k)[0]
    torch.testing.assert_close(
        *(torch.autograd.grad(squared, (queries, points), weights) for squared in (actual, dense))
    )


def test_nearest_has_second_derivatives():
    clouds = [torch.tensor(make_cloud("volume", n, n), requires_grad=True) for n in (4, 5)]
    assert torch.autograd.gradgradcheck(lambda a, b: ops.nearest(a, b)[0], clouds)


def test_nearest_both_ways_broadcasts_single_cloud(to_backend):
    single, batch = make_cloud("volume", 9), make_cloud("volume", 21, 1).reshape(3, 7, 3)
    forward, backward = ops.nearest_both_ways(to_backend(single), to_backend(batch))
    for n, cloud in enumerate(batch):
        check_k_nearest(single, cloud, forward[0][n], forward[1][n])
        check_k_nearest(cloud, single, backward[0][n], backward[1][n])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("k", [1, 3])
def test_k_nearest_rejects_non_finite_array_and_propagates_nan_tensor(to_backend, value, k):
    clouds = np.float32(make_cloud("volume", 40).reshape(2, 20, 3))
    clouds[1, 7, 2] = value
    if to_backend is np.asarray:
        with pytest.raises(PointfillError, match="finite"):
            ops.k_nearest(clouds, clouds, k)
        return
    squared, indices = map(to_numpy, ops.k_nearest(to_backend(clouds), to_backend(clouds), k))
    check_k_nearest(clouds[0], clouds[0], squared[0], indices[0])
    assert np.isnan(squared[1]).all()
    assert ((indices >= 0) & (indices < 20)).all()


def test_k_nearest_accepts_empty_queries(to_backend):
    squared, indices = ops.k_nearest(to_backend(np.zeros((0, 3))), to_backend(np.eye(3)), 2)
    assert squared.shape == indices.shape == (0, 2)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        Cloud,
        lambda points: points.astype(np.int32),
        lambda points: points.astype(">f4"),
        lambda points: np.repeat(points, 2, axis=1)[:, ::2],
        lambda points: np.broadcast_to(points, points.shape),
        lambda points: torch.tensor(points, dtype=torch.bfloat16),
    ],
)
def test_nearest_accepts_any_layout_and_dtype(convert):
    queries, points = np.float32(make_cloud("volume", 20)), make_cloud("lattice", 40)
    check_k_nearest(queries, points, *ops.nearest(queries, convert(points)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.nearest(np.zeros((4, 2)), np.eye(3)), "shape"),
        (lambda: ops.nearest([[1, 2, 3], [4]], np.eye(3)), "shape"),
        (lambda: ops.nearest(np.eye(3), np.zeros((0, 3))), "among 0 points"),
        (
            lambda: ops.nearest(np.zeros((2, 1, 3)), np.zeros((3, 1, 3))),
            "batch sizes must be equal",
        ),
        (lambda: ops.nearest_both_ways(np.eye(3), np.zeros((0, 3))), "no points"),
        (lambda: ops.k_nearest(np.eye(3), np.eye(3), 4), "4 neighbors among 3"),
        (lambda: ops.k_nearest(np.eye(3), np.eye(3), 0), "0 neighbors"),
        (lambda: ops.ball_query(np.eye(3), np.eye(3), -1, 2), "radius"),
        (lambda: ops.nearest([np.eye(3), np.eye(3)[:0]], np.eye(3)), "no points"),
        (lambda: ops.nearest([np.eye(3), torch.eye(3)], np.eye(3)), "all arrays"),
        (lambda: ops.nearest(ops.Padded(np.eye(3)[None], [4]), np.eye(3)), "too large"),
        (lambda: ops.farthest_points(np.eye(3), 2, start=3), "too large"),
        (lambda: ops.voxel_sample([np.eye(3), np.eye(3)[:2]], 1), "of one size"),
    ],
)
def test_operators_reject_invalid_input(call, message):
    with pytest.raises(PointfillError, match=message):
        call()


def test_arrays_do_not_import_torch():
    script = (
        "import sys, numpy; from pointfill import metrics;"
        "metrics.chamfer_l1(numpy.eye(3), numpy.eye(3)); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_torch_compile_does_not_trace_operator():
    def compute_loss(a, b):
        return ops.nearest(2 * a, b)[0].sum()

    a, b = torch.rand(2, 9, 3, generator=torch.Generator().manual_seed(0)).requires_grad_()
    actual = torch.autograd.grad(torch.compile(compute_loss, backend="eager")(a, b), (a, b))
    torch.testing.assert_close(actual, torch.autograd.grad(compute_loss(a, b), (a, b)))


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([0, 1, 15, 16, 17, 256, 257, 700, 4200]), min_size=6, max_size=6),
    st.sampled_from([1, 3, 20]),
)
def test_padded_batch_matches_individual_clouds(lengths, k):
    clouds = [np.float32(make_cloud("sphere", n, seed)) for seed, n in enumerate(lengths)]
    queries, points = ops.Padded.from_clouds(clouds[:3]), ops.Padded.from_clouds(clouds[3:])
    with mock.patch.object(threads, "get_thread_count", lambda: 3):
        actual, samples = ops.k_nearest(queries, points, k), ops.farthest_points(points, 30)
    for a, b, squared, indices, sample in zip(clouds, clouds[3:], *actual, samples, strict=False):
        valid = np.s_[: len(a), : len(b)]
        if len(a) and len(b):
            check_k_nearest(a, b, squared[valid], indices[valid])
            assert sample[: len(b)].tolist() == ops.farthest_points(b, min(len(b), 30)).tolist()
        squared[valid], indices[valid] = 0, -1
        assert not squared.any() and (indices == -1).all() and (sample[len(b) :] == -1).all()


def test_ball_query_pads_short_cloud_with_nearest_point(to_backend):
    line = np.float32([[n, 0, 0] for n in range(4)])
    actual = ops.ball_query(
        [to_backend(line[1:2]), to_backend(line[:2])],
        [to_backend(line[:2]), to_backend(line)],
        9,
        5,
    )
    assert actual[0].tolist() == [[1, 0, 1, 1, 1], [-1] * 5]
    assert actual[1, 0].tolist() == [0, 1, 2, 3, 0]
