import numpy as np
from numpy.testing import assert_array_equal
from scipy import ndimage

from pointfill.geometry.morphology import dilate_mask, dilate_mask_with_corners

MASK = np.random.default_rng(0).random((30, 5, 41)) < 0.001


def test_dilate_mask_matches_scipy():
    assert_array_equal(dilate_mask(MASK), ndimage.binary_dilation(MASK))
    assert_array_equal(
        dilate_mask_with_corners(MASK), ndimage.binary_dilation(MASK, np.ones((3, 3, 3)))
    )
