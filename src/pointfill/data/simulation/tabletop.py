"""Depth images and masks of one target object in clutter.

The target is centered and has a longest side of about 1. Y is up.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, binary_erosion
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from pointfill import ops
from pointfill.data.settings import ViewSettings
from pointfill.data.simulation.clutter import (
    MeshSampler,
    arrange_in_pile,
    arrange_on_table,
    build_container,
)
from pointfill.data.simulation.depth_camera import VirtualCamera, simulate_depth_errors
from pointfill.structures import View

_MIN_POINTS = 150
_MIN_VISIBLE_FRACTION_RANGE = (0.12, 0.35)
"""A view is discarded if less of the target's silhouette is measured than a value in this range."""
_WINDOW = 2.3
"""The side of the image at the target's distance."""
_MULTI_VIEW_PROBABILITY, _IMAGE_CROP_PROBABILITY = 0.16, 0.12
_DEFAULT_SETTINGS = ViewSettings()


@dataclass(frozen=True)
class Capture:
    """The measurements of a scene.

    Attributes:
        points: (N, 3) points that a segmenter assigned to the target.
        views: All points of each camera.
        support: The plane under the target, with the error of a fit.
    """

    points: np.ndarray
    views: list[View]
    support: np.ndarray


def sample_stable_pose(surface: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a (3, 3) rotation of row vectors that rests a shape on a face of its convex hull."""
    planes = ConvexHull(surface - surface.mean(axis=0), qhull_options="QJ").equations
    down = planes[rng.integers(len(planes)), :3]
    for _ in range(3):  # Move to the nearby face that is closest to the centroid.
        down = planes[np.argmax(np.where(planes[:, :3] @ down > 0.8, planes[:, 3], -9)), :3]
    return Rotation.align_vectors([[0, -1, 0]], [down])[0].as_matrix().T


def capture_scene(
    triangles: np.ndarray,
    surface: np.ndarray,
    sample_mesh: MeshSampler,
    is_small: bool,
    rng: np.random.Generator,
    settings: ViewSettings = _DEFAULT_SETTINGS,
    in_pile: bool = False,
) -> Capture | None:
    """Put a target in clutter and measure it. Return None if too little of it is visible.

    Args:
        triangles: (T, 3, 3) the target.
        surface: (M, 3) points on the target.
        sample_mesh: Returns the other objects.
        is_small: Whether the target fits on a table. Relative to their size, larger objects are
            measured from a shorter distance and with smaller errors.
        settings: The probabilities of `totes`, `shelves` and `flying_pixels`.
        in_pile: Arrange the other objects as a pile, not on a table.
    """
    is_multi_view = rng.random() < _MULTI_VIEW_PROBABILITY
    bottom = float(triangles[..., 1].min())
    if in_pile:
        clutter, floor = arrange_in_pile(triangles, sample_mesh, rng)
    elif is_multi_view and rng.random() < 0.5:
        clutter, floor = [], bottom
    else:
        clutter, floor = arrange_on_table(triangles, sample_mesh, rng)
    if is_small:
        selector = rng.random()
        is_shelf = not is_multi_view and selector < settings.shelves
        if is_shelf or 1 - selector < settings.totes * (3 if in_pile else 1):
            clutter.append(build_container(triangles, floor, is_shelf, rng))
    scene = np.concatenate([triangles, *clutter])

    noise_scale = rng.triangular(0.1, 1, 1.6) if is_small else rng.uniform(0.1, 1.1)
    if rng.random() < (0.4 if is_multi_view else 0.07):  # A laser scanner, or a renderer.
        noise_scale = rng.uniform(0.01, 0.2)
    is_target_only = rng.random() < (0.8 if is_multi_view and not clutter else 0.06)
    min_visible_fraction = rng.uniform(*_MIN_VISIBLE_FRACTION_RANGE)
    target_points, views = [], []
    for camera in _sample_cameras(is_small, is_multi_view, rng):
        true_depth, face = camera.render(scene, floor)
        silhouette = (camera.render(triangles, floor)[1] if clutter else face) >= 0
        has_flying_pixels = rng.random() < settings.flying_pixels
        depth, source_pixels = simulate_depth_errors(
            true_depth, camera.pixel, noise_scale, rng, has_flying_pixels
        )
        mask = _add_mask_errors((face >= 0) & (face < len(triangles)), source_pixels, rng)
        is_measured = np.isfinite(depth) & _sample_image_crop(mask, rng)
        if (mask & is_measured).sum() < min_visible_fraction * silhouette.sum() + 1:
            continue
        points = camera.unproject(depth, is_measured)
        if is_multi_view:  # The registration error.
            points += rng.normal(0, 0.004 * noise_scale, 3)
        target_points.append(points[mask[is_measured]])
        views.append(View(target_points[-1] if is_target_only else points, camera.position))
    if not views:
        return None

    points = _trim_mask_bleed(np.concatenate(target_points), surface, floor, rng)
    height = (floor if in_pile else rng.choice([floor, bottom])) + rng.normal(
        0, 0.007 * noise_scale
    )
    normal = np.array([0, 1, 0]) + rng.normal(0, 0.01 * noise_scale, 3)
    support = np.append(normal / np.linalg.norm(normal), -height)
    return Capture(points, views, support) if len(points) >= _MIN_POINTS else None


def _sample_cameras(
    is_small: bool, is_multi_view: bool, rng: np.random.Generator
) -> list[VirtualCamera]:
    """Return one camera on the +Z side, or several on a full circle or on an arc."""
    azimuths = np.zeros(1)
    if is_multi_view:
        count = rng.choice([2, 2, 2, 3, 3, 4, 6])
        arc = 2 * np.pi * rng.choice([1, 1, rng.uniform(0.4, 1), rng.uniform(0.05, 0.4)])
        azimuths = (np.arange(count) + rng.normal(0, 0.15, count)) * arc / count
    min_pixel, window = (0.011, 0.75 * _WINDOW) if is_multi_view else (0.0065, _WINDOW)
    cameras = []
    for azimuth in azimuths:
        elevation = np.radians(rng.triangular(3, 32, 89) if is_small else rng.triangular(0, 20, 70))
        distance = np.exp(rng.uniform(*np.log([2.3, 10] if is_small else [1.8, 5])))
        radius, height = distance * np.cos(elevation), distance * np.sin(elevation)
        position = np.array([radius * np.sin(azimuth), height, radius * np.cos(azimuth)])
        pixel = np.exp(rng.uniform(*np.log([min_pixel, 0.019])))
        cameras.append(VirtualCamera(position, pixel, window))
    return cameras


def _add_mask_errors(
    mask: np.ndarray, source_pixels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return `mask`, often aligned with the noisy depth, and dilated or eroded by up to a pixel."""
    if rng.random() < 0.6:
        mask = mask.take(source_pixels)
    if offset := rng.choice([-1, 0, 0, 1]):
        mask = binary_dilation(mask) if offset > 0 else binary_erosion(mask)
    return mask


def _sample_image_crop(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the pixels inside the image, whose border sometimes cuts through `mask`."""
    if not (mask.any() and rng.random() < _IMAGE_CROP_PROBABILITY):
        return np.ones_like(mask)
    coordinate = np.indices(mask.shape)[rng.integers(2)] * rng.choice([-1, 1])
    return coordinate <= np.quantile(coordinate[mask], rng.uniform(0.55, 0.95))


def _trim_mask_bleed(
    points: np.ndarray, surface: np.ndarray, floor: float, rng: np.random.Generator
) -> np.ndarray:
    """Remove most background and floor points, as imperfectly as mask refinement does."""
    points = points[ops.nearest(points, surface)[0] < rng.uniform(0.035, 0.1) ** 2]
    if rng.random() < 0.8:
        points = points[points[:, 1] > floor + rng.uniform(0.004, 0.03)]
    return points
