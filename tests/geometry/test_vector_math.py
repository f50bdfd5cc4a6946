import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pointfill.geometry.axes import _compute_alignment
from pointfill.geometry.vector_math import (
    compute_centroid,
    cross_product,
    is_inside_cube,
    transform_points,
)

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(3,), (0, 3), (50, 3), (7, 3, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transform_points_matches_numpy(shape, dtype):
    points = np.asfortranarray(RNG.normal(size=shape).astype(dtype))
    matrix, (origin, shift) = RNG.normal(size=(3, 3)), RNG.normal(size=(2, 3))
    moved = transform_points(points, matrix, origin=origin, shift=shift, dtype=dtype)
    assert moved.dtype == dtype
    assert_allclose(moved, (points - origin) @ matrix + shift, atol=1e-6)


def test_transform_points_preserves_millimeters_in_map_coordinates():
    origin = np.array([512_345.0, 5_412_345.0, 310.0])
    assert_allclose(transform_points(origin + 0.001, origin=origin), 0.001, rtol=1e-5)


def test_cross_product_centroid_and_cube_mask_match_numpy():
    a, b = RNG.normal(size=(2, 40, 3))
    assert_allclose(cross_product(a, b), np.cross(a, b))
    assert_allclose(cross_product(a[0], b[0]), np.cross(a[0], b[0]))
    assert_allclose(compute_centroid(a), a.mean(axis=0))
    assert_array_equal(is_inside_cube(a, 1), (np.abs(a) < 1).all(axis=1))


@pytest.mark.parametrize("log2_power", [3, 7])
def test_compute_alignment_matches_numpy(log2_power):
    axes, directions = (v / np.linalg.norm(v, axis=1)[:, None] for v in RNG.normal(size=(2, 37, 3)))
    weights, cosines = RNG.random(37), axes @ directions.T
    sums, gradients = _compute_alignment(axes, directions, weights, log2_power)
    assert_allclose(sums, cosines**2**log2_power @ weights, atol=1e-9)
    assert_allclose(gradients, cosines ** (2**log2_power + 1) * weights @ directions, atol=1e-9)
