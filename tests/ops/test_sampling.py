import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pointfill import PointfillError, ops
from tests.ops.support import KINDS, MAP_ORIGIN, make_cloud, skip_arrays, to_numpy


def check_farthest(points, indices):
    """Each sample must be as far from the earlier ones as any point is."""
    assert indices[0] == 0
    assert len(set(indices)) == len(indices)
    min_distances = np.full(len(points), np.inf)
    for row in indices:
        assert min_distances[row] >= min_distances.max() * (1 - 1e-5)
        min_distances = np.minimum(min_distances, ((points - points[row]) ** 2).sum(1))


@pytest.mark.parametrize(("size", "count"), [(1, 1), (20, 20), (4100, 6)])
def test_farthest_points_batch_matches_definition(to_backend, size, count):
    clouds = np.float32([make_cloud(kind, size) for kind in ("volume", "clusters")])
    samples = to_numpy(ops.farthest_points(to_backend(clouds), count))
    assert samples.shape == (2, count)
    for points, indices in zip(clouds, samples, strict=True):
        check_farthest(points, indices)


@settings(max_examples=50)
@given(st.sampled_from(KINDS), st.integers(1, 5000), st.integers(1, 300))
def test_farthest_points_matches_definition_on_degenerate_clouds(kind, size, count):
    points = MAP_ORIGIN + make_cloud(kind, size)
    check_farthest(points, ops.farthest_points(points, min(count, size)))


def test_farthest_points_returns_valid_indices_for_nan_tensor(to_backend):
    skip_arrays(to_backend)
    points = np.float32(make_cloud("volume", 20))
    points[[0, 9]] = np.nan
    assert sorted(ops.farthest_points(to_backend(points), 20).tolist()) == list(range(20))


@settings(max_examples=60)
@given(st.sampled_from(KINDS), st.integers(1, 3000), st.sampled_from([1e-7, 0.03, 0.3, 1, 1e9]))
def test_voxel_downsample_keeps_the_first_row_of_each_voxel(kind, count, size):
    points = MAP_ORIGIN + make_cloud(kind, count)
    first = np.unique(np.floor((points - points.min(0)) / size), axis=0, return_index=True)[1]
    np.testing.assert_array_equal(ops.voxel_downsample(points, size), np.sort(first))


def test_voxel_operators_return_input_array_type(to_backend):
    points = to_backend(np.float32([[0, 0, 0], [0.4, 0, 0], [1.1, 0, 0], [0, 0.9, 0.9], [0, 1, 0]]))
    assert type(ops.voxel_downsample(points, 1)) is type(points)
    assert ops.voxel_downsample(points, 1).tolist() == [0, 2, 4]
    assert ops.voxel_downsample(points[:0], 1).tolist() == []
    assert ops.voxel_sample(points[None], 5).tolist() == [[0, 1, 2, 3, 4]]


@settings(max_examples=100)
@given(st.sampled_from(KINDS), st.integers(1, 2000), st.floats(0, 1))
def test_voxel_sample_returns_count_with_distinct_positions(kind, size, fraction):
    points, count = make_cloud(kind, size), round(size * fraction)
    indices = ops.voxel_sample(points, count)
    assert len(indices) == count
    assert (np.diff(indices) > 0).all()
    assert len(np.unique(points[indices], axis=0)) == min(count, len(np.unique(points, axis=0)))


@pytest.mark.parametrize("outlier", [1, 1e5])
def test_voxel_sample_equalizes_density(outlier):
    points = make_cloud("volume", 20_000) ** 3 * [1, 1, 0]
    points[-1] *= outlier
    sample = points[ops.voxel_sample(points, 400)]
    # 400 cells of a unit square have sides of 0.05. A random sample leaves holes of 0.15 here.
    assert KDTree(sample).query(points[:-1])[0].max() < 0.1


def test_stratified_sample_preserves_density():
    points = np.random.default_rng(0).permutation(
        np.vstack([make_cloud("sphere", 900), 50 + make_cloud("sphere", 100)])
    )
    indices = ops.stratified_sample(points, 50)
    assert len(set(indices)) == 50
    assert (points[indices, 0] > 25).sum() == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.farthest_points(np.eye(3), 4), "4 of 3"),
        (lambda: ops.farthest_points(np.eye(3) * np.nan, 2), "finite"),
        (lambda: ops.voxel_sample(np.eye(3), -1), "-1 of 3"),
        (lambda: ops.voxel_downsample(np.eye(3), 0), "positive"),
        (lambda: ops.voxel_downsample(np.eye(3), 1e-30), "too small"),
        (lambda: ops.voxel_downsample([[0, 0, 0], [0, np.nan, 0]], 1), "finite"),
        (lambda: ops.voxel_downsample(np.zeros((2, 4, 3)), 1), "one cloud"),
    ],
)
def test_sampling_rejects_invalid_input(call, message):
    with pytest.raises(PointfillError, match=message):
        call()
