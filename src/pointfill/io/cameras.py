"""A camera's intrinsics: whether they fit an image, and the ray of each pixel."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from pointfill.errors import PointfillError
from pointfill.io.distortion import Distortion
from pointfill.io.images import Grid, has_same_aspect

_MAX_HALF_FIELD_OF_VIEW = np.radians(80)  # Wider than any rectilinear lens.
# As fractions of the image's size: a calibrated principal point lies within the first distance of
# the center, and one beyond the second is not an uncropped image's.
_CENTERED_TOLERANCE, _MIN_SUSPECT_OFFSET = 0.04, 0.08
# Twice the principal point over the image's size, if both axes agree: 2 for the top-left quarter.
_MIN_CROP_RATIO, _MAX_CROP_RATIO = 0.3, 2.2
# (width, height) of common depth and color streams.
_COMMON_SIZES = np.array(
    [
        *[(256, 192), (320, 240), (320, 288), (424, 240), (480, 270), (512, 424), (512, 512)],
        *[(640, 360), (640, 400), (640, 480), (640, 576), (848, 480), (960, 540), (1024, 768)],
        *[(1024, 1024), (1280, 720), (1280, 800), (1280, 960), (1280, 1024), (1920, 1080)],
        *[(1920, 1440), (2048, 1536), (2560, 1440), (3840, 2160)],
    ]
)


@dataclass(frozen=True)
class Camera:
    """Pinhole intrinsics in pixels, with what else their source states.

    Attributes:
        shape: (rows, columns) of the images for which the camera was calibrated.
        depth_scale: Depth values per meter.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    skew: float = 0.0
    shape: Grid | None = None
    depth_scale: float | None = None
    distortion: Distortion | None = None

    def scale(self, x_factor: float, y_factor: float) -> "Camera":
        """Return the camera of a resized image, by the convention of ROS's binning."""
        return replace(
            self,
            fx=self.fx * x_factor,
            fy=self.fy * y_factor,
            cx=self.cx * x_factor,
            cy=self.cy * y_factor,
            skew=self.skew * x_factor,
        )

    def fit_image(self, shape: Grid) -> "Camera":
        """Return the camera scaled to an image's shape, or refuse one that cannot belong to it."""
        camera = self
        if self.shape:
            if not has_same_aspect(self.shape, shape):
                raise PointfillError(
                    f"the intrinsics are for images of shape {self.shape}, and the depth image "
                    f"has shape {shape}; give the intrinsics of the depth camera"
                )
            rows, columns = (1, 1) if self._is_normalized(self.shape) else self.shape
            camera = self.scale(shape[1] / columns, shape[0] / rows)
        if cause := camera._find_mismatch(shape):
            raise PointfillError(
                f"the intrinsics (fx {self.fx:g}, fy {self.fy:g}, cx {self.cx:g}, cy {self.cy:g}) "
                f"do not fit a {shape[1]} x {shape[0]} depth image: {cause}"
            )
        return replace(camera, shape=shape)

    def _is_normalized(self, shape: Grid) -> bool:
        """Return whether the values are fractions of the image's size, and not pixels."""
        return 0 < self.cx < 1 and 0 < self.cy < 1 and self._is_too_wide(shape)

    def _is_too_wide(self, shape: Grid) -> bool:
        half_width = max(shape[1] / self.fx, shape[0] / abs(self.fy)) / 2
        return bool(np.arctan(half_width) > _MAX_HALF_FIELD_OF_VIEW)

    def _find_mismatch(self, shape: Grid) -> str | None:
        if self._is_too_wide(shape):
            return (
                "they are normalized or in millimeters, not in pixels; give --intrinsics in "
                "pixels, or a file with width and height for normalized values"
            )
        size = np.array(shape[::-1])
        implied_size = 2 * np.array([self.cx, self.cy])
        ratios = implied_size / size
        offset = ((np.abs(implied_size - size) - 2) / (2 * size)).max()  # Less one pixel.
        is_outside = bool(((ratios < 0) | (ratios > 2)).any())
        is_resized = (
            ratios.min() > 0 and ratios.max() < (1 + 2 * _CENTERED_TOLERANCE) * ratios.min()
        )
        if self.shape:  # A stated size permits a crop, whose principal point can be anywhere.
            is_mismatch = is_resized and not _MIN_CROP_RATIO < ratios.mean() < _MAX_CROP_RATIO
        else:
            size_errors = np.abs(implied_size / _COMMON_SIZES - 1).max(axis=1)
            is_centered_elsewhere = is_resized or size_errors.min() < 2 * _CENTERED_TOLERANCE
            is_mismatch = is_outside or (offset > _MIN_SUSPECT_OFFSET and is_centered_elsewhere)
        if not is_mismatch:
            return None
        return (
            f"their principal point suggests an image of about {implied_size[0]:.0f} x "
            f"{implied_size[1]:.0f}; give --intrinsics a file with the width and height that "
            "they are for (a cropped image's own)"
        )


@lru_cache(maxsize=4)  # A stream of frames has one camera, and undistorting takes a while.
def compute_rays(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y of each pixel's ray (x, y, 1), broadcastable to `camera.shape`."""
    assert camera.shape
    y = (np.arange(camera.shape[0])[:, None] - camera.cy) / camera.fy
    x = (np.arange(camera.shape[1]) - camera.cx - camera.skew * y) / camera.fx
    return camera.distortion.undistort_rays(x, y) if camera.distortion else (x, y)
