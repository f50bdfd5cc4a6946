"""An 80 x 60 depth image of a ball, with two labels."""

import numpy as np
from PIL import Image
from scipy.io import savemat

SHAPE = (60, 80)
INTRINSICS = (150, 150, 40, 30)
MATRIX = [150, 0, 40, 0, 150, 30, 0, 0, 1]
ROW, COLUMN = np.mgrid[:60, :80]
RAYS = np.dstack([(COLUMN - 40) / 150, (ROW - 30) / 150, np.ones(SHAPE)])
_SQUARED_NORMS = (RAYS**2).sum(axis=-1)
with np.errstate(invalid="ignore"):
    _DEPTHS = (1 - np.sqrt(1 - _SQUARED_NORMS * (1 - 0.15**2))) / _SQUARED_NORMS
BALL = np.nan_to_num(_DEPTHS).astype("f4")
BALL_MM = np.rint(BALL * 1000).astype("u2")
LABELS = np.where(BALL > 0, 1 + (COLUMN > 45), 0).astype("u1")


def assert_is_ball(cloud):
    expected = (RAYS * _DEPTHS[..., None]).reshape(-1, 3)
    np.testing.assert_allclose(cloud.points, expected, atol=6e-4)
    assert cloud.unit == "m"


def save_pixels(path, pixels):
    """Save an array or a Pillow image in the format of the path's suffix, and return the path."""
    if path.suffix == ".npy":
        np.save(path, pixels)
    elif path.suffix == ".npz":
        np.savez(path, pixels)
    elif path.suffix == ".mat":
        savemat(path, {"pixels": pixels})
    else:
        (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(path)
    return path
