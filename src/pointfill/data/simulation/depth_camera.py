"""A simulated consumer depth camera, with the errors of block matching.

Lengths are fractions of the object's size. At a `noise_scale` of 1 the errors match those of real
cameras on a table: about 1.1%, with a correlation length of about 5%.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import distance_transform_cdt, gaussian_filter, minimum_filter

from pointfill.geometry.rasterization import rasterize_triangles
from pointfill.geometry.vector_math import cross_product, transform_points

_MIN_DEPTH = 0.2
_MAX_FLOOR_DISTANCE = 8.0
"""The distance behind the object up to which the floor is rendered."""


@dataclass(frozen=True)
class VirtualCamera:
    """A square pinhole camera that is aimed at the origin, with Y up.

    Attributes:
        position: (3,).
        pixel: The side of a pixel at the distance of the origin.
        window: The side of the image at that distance.
    """

    position: np.ndarray
    pixel: float
    window: float

    @cached_property
    def distance(self) -> float:
        return float(np.linalg.norm(self.position))

    @property
    def resolution(self) -> int:
        return int(self.window / self.pixel)

    @cached_property
    def axes(self) -> np.ndarray:
        """(3, 3) rows: down, right and forward."""
        forward = -self.position / self.distance
        right = cross_product(forward, np.array([1e-6, 1, 0]))
        right /= np.linalg.norm(right)
        return np.stack([cross_product(forward, right), right, forward])

    @cached_property
    def rays(self) -> np.ndarray:
        """(H, W, 3) offset from `position` for each unit of depth."""
        slopes = (np.arange(self.resolution) - self.resolution / 2) * (self.pixel / self.distance)
        down, right, forward = self.axes
        return (slopes[:, None, None] * down + forward) + slopes[:, None] * right

    def render(self, triangles: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the exact depths of `triangles` on the plane Y = `floor`, and face indices."""
        rows, columns, depths = transform_points(triangles, self.axes.T, origin=self.position).T
        inverse_depth = 1 / np.maximum(depths, _MIN_DEPTH)
        scale, center = inverse_depth * (self.distance / self.pixel), self.resolution / 2
        corners = np.stack([rows * scale + center, columns * scale + center, inverse_depth]).T
        inverse_depth, face = rasterize_triangles(corners, self.resolution, self.resolution)
        table = (floor - self.position[1]) / np.minimum(self.rays[..., 1], -1e-3)
        table = table.clip(0, self.distance + _MAX_FLOOR_DISTANCE)
        return np.where(face >= 0, 1 / np.maximum(inverse_depth, 1e-6), table).astype(
            np.float32
        ), face

    def unproject(self, depth: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the (N, 3) float32 points of the pixels in `mask`."""
        rays = self.rays.reshape(-1, 3).compress(mask.ravel(), axis=0)
        return (self.position + rays * depth[mask][:, None]).astype(np.float32)


def simulate_depth_errors(
    true_depth: np.ndarray,
    pixel_size: float,
    noise_scale: float,
    rng: np.random.Generator,
    has_flying_pixels: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Add a camera's errors to `true_depth`. Flying pixels interpolate across depth edges.

    Returns:
        The depths, with NaN for no measurement, and for each pixel the flat index of the pixel
        whose surface it measured.
    """

    def sample_noise(width: float) -> np.ndarray:
        return _sample_smooth_noise(len(true_depth), width / pixel_size, rng)

    jitter, jitter_width = noise_scale * rng.uniform(0, 0.009) / pixel_size, rng.uniform(0.01, 0.03)
    shifted = np.indices(true_depth.shape) + jitter * np.stack(
        [sample_noise(jitter_width), sample_noise(jitter_width)]
    )
    source = np.ravel_multi_index(
        tuple(np.rint(shifted).astype(int)), true_depth.shape, mode="clip"
    )
    sharp_depth = depth = true_depth.take(source)
    if rng.random() < 0.25 * noise_scale:  # Foreground fattening.
        depth = minimum_filter(depth, 2)
    depth = _blur_depth(
        depth, noise_scale * rng.uniform(0.004, 0.026) / pixel_size, has_flying_pixels, rng
    )
    error = rng.uniform(0.005, 0.014) * sample_noise(rng.uniform(0.016, 0.045))
    error += rng.uniform(0, 0.009) * sample_noise(rng.uniform(0.08, 0.25))
    error += rng.uniform(0, 0.004) * rng.standard_normal(true_depth.shape, np.float32)
    depth = depth + noise_scale * error
    if rng.random() < 0.6:
        step = noise_scale * rng.uniform(0.004, 0.028)
        depth = step * np.round(depth / step)
    if rng.random() < 0.65:  # Dropout at grazing angles and silhouettes.
        depth[np.hypot(*np.gradient(sharp_depth)) > pixel_size * np.exp(rng.uniform(0.7, 2.3))] = (
            np.nan
        )
    if rng.random() < 0.6 * noise_scale:  # Dropout in a band around large depth steps.
        steps = np.hypot(*np.gradient(sharp_depth)) > max(rng.uniform(0.04, 0.2), 4 * pixel_size)
        band = (
            rng.uniform(0.01, 0.055)
            / pixel_size
            * (1 + 0.45 * sample_noise(rng.uniform(0.03, 0.12)))
        )
        if steps.any():
            depth[distance_transform_cdt(~steps, "taxicab") < band] = np.nan
    if rng.random() < 0.4:  # Dropout on dark or specular patches.
        depth[sample_noise(rng.uniform(0.02, 0.1)) > rng.uniform(0.9, 2.4)] = np.nan
    if rng.random() < 0.5:  # Dropout in the projector's shadow.
        beside = np.roll(
            sharp_depth, rng.choice([-1, 1]) * int(rng.uniform(0.01, 0.08) / pixel_size), axis=1
        )
        depth[beside < sharp_depth - 0.25] = np.nan
    return depth, source


def _blur_depth(
    depth: np.ndarray, sigma: float, has_flying_pixels: bool, rng: np.random.Generator
) -> np.ndarray:
    """Round corners and join an object to the table. Edges stay sharp without flying pixels."""
    change = gaussian_filter(depth, sigma, truncate=2.5) - depth
    if has_flying_pixels:
        return depth + change * (np.abs(change) < rng.uniform(0.1, 0.6))
    max_change = rng.uniform(0.01, 0.05)
    return depth + change.clip(-max_change, max_change) * (np.abs(change) < 0.3)


def _sample_smooth_noise(resolution: int, width: float, rng: np.random.Generator) -> np.ndarray:
    """Return square Gaussian-filtered noise of unit variance; `width` is sigma, in pixels."""
    knots = np.arange(-2 * width, resolution + 2 * width, max(1.5 * width, 1))
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(resolution), knots) / width) ** 2)
    weights = np.where(weights > 1e-6, weights, 0).astype(np.float32)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return weights @ rng.standard_normal((len(knots),) * 2, np.float32) @ weights.T
