"""Simulated depth camera and LiDAR scans of a single mesh."""

import numpy as np
from scipy.ndimage import gaussian_filter, minimum_filter

from pointfill.data.outer_surface import compute_face_normals
from pointfill.data.settings import ViewSettings
from pointfill.geometry.axes import build_orthonormal_basis
from pointfill.geometry.neighborhoods import compute_quantile
from pointfill.geometry.rasterization import rasterize_triangles
from pointfill.geometry.vector_math import cross_product, transform_points

_UP = np.array([0.0, 1.0, 0.0])
_BORDER_PIXELS = 2


def scan_mesh(
    triangles: np.ndarray, settings: ViewSettings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Scan a centered unit mesh. Return the points, and the sensor position of a single view."""
    up = _UP if rng.random() < 0.8 else sample_direction(rng)
    rough = rng.random() < settings.rough
    noise = settings.noise * (rng.uniform(0.001, 0.006) if rough else rng.uniform(0, 0.0035))
    sensor: np.ndarray | None
    if rng.random() < settings.merged:
        sensor = None
        views = [
            simulate_depth_scan(
                triangles, _sample_sensor_position(up, rng), up, 0.014, noise, rng, rough=rough
            )
            for _ in range(rng.integers(2, 7))
        ]
        points = np.concatenate([view + rng.normal(0, noise / 2, 3) for view in views])
    else:
        sensor = _sample_sensor_position(up, rng)
        points = simulate_depth_scan(
            triangles,
            sensor,
            up,
            rng.uniform(0.0055 if rough else 0.0065, 0.014),
            noise,
            rng,
            rough=rough,
            occluded_fraction=rng.uniform(0.15, 0.6) if rng.random() < settings.occluded else 0.0,
            line_step=int(rng.integers(3, 8)) if rng.random() < settings.lidar else 1,
        )
    if len(points) and rng.random() < settings.sparse:
        points = _subsample_unevenly(points, rng)
    if rough and rng.random() < 0.4:
        points = points[points @ up > (triangles @ up).min() + rng.uniform(0, 0.04)]
    return (
        _add_warp_and_outliers(points, settings.noise, rng) if rough and len(points) else points
    ), sensor


def simulate_depth_scan(
    triangles: np.ndarray,
    sensor: np.ndarray,
    up: np.ndarray,
    pixel_size: float,
    noise: float,
    rng: np.random.Generator,
    *,
    rough: bool = False,
    occluded_fraction: float = 0.0,
    line_step: int = 1,
) -> np.ndarray:
    """Return the (N, 3) points that a pinhole camera at `sensor`, aimed at the origin, measures.

    Args:
        pixel_size: The side of a pixel at the distance of the origin.
        noise: The standard deviation of the depths.
        rough: Add edge noise, depth quantization, and dropout at grazing angles and in patches.
        occluded_fraction: The fraction of the points that an occluder hides.
        line_step: Keep one row in this many, as a LiDAR does.
    """
    distance = np.linalg.norm(sensor)
    forward = -sensor / distance
    right = cross_product(forward, up + rng.normal(0, 0.03, 3))
    right /= np.linalg.norm(right)
    camera, focal = np.stack([cross_product(forward, right), right, forward]), distance / pixel_size
    x, y, depth = (
        transform_points(triangles, camera.T, origin=sensor, dtype=np.float64).reshape(-1, 3).T
    )
    rows, columns = focal * x / depth, focal * y / depth
    top, left = (
        rows.min() - _BORDER_PIXELS - rng.random(),
        columns.min() - _BORDER_PIXELS - rng.random(),
    )
    corners = np.stack([rows - top, columns - left, 1 / depth], axis=1).reshape(-1, 3, 3)
    inverse_depth, face = rasterize_triangles(
        corners,
        int(rows.max() - top) + _BORDER_PIXELS + 1,
        int(columns.max() - left) + _BORDER_PIXELS + 1,
    )
    if rough and rng.random() < 0.75:
        inverse_depth, face = _add_edge_noise(inverse_depth, face, rng)

    covered_pixels = np.flatnonzero(face >= 0)
    row, column = np.divmod(covered_pixels, face.shape[1])
    if not len(row):
        return np.empty((0, 3))
    rays = camera.T @ np.stack([(row + top) / focal, (column + left) / focal, np.ones(len(row))])
    keep = row % line_step == 0
    if occluded_fraction:
        keep &= ~_sample_occlusion_mask(row, column, occluded_fraction, rng)
    if rough:
        normals = compute_face_normals(triangles)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20
        facing = np.abs((normals.T.take(face.take(covered_pixels), axis=1) * rays).sum(axis=0))
        keep &= facing > rng.uniform(0, 0.35) * rng.uniform(0.6, 1.2, len(row))
        patches = _sample_smooth_noise(
            np.stack([row, column], axis=1) * pixel_size, rng.uniform(6, 30), 1, rng
        )
        keep &= patches[:, 0] < rng.uniform(0.7, 2.8)
    depths = 1 / inverse_depth.take(covered_pixels) + rng.normal(0, noise, len(row))
    if rough and noise and rng.random() < 0.3:
        step = noise * rng.uniform(1, 2.5)
        depths = step * np.round(depths / step)
    return (sensor[:, None] + rays * depths).T.compress(keep, axis=0)


def sample_direction(rng: np.random.Generator) -> np.ndarray:
    direction = rng.normal(size=3)
    return direction / np.linalg.norm(direction)


def _sample_sensor_position(up: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    azimuth, elevation = rng.uniform(0, 2 * np.pi), np.radians(rng.triangular(-10, 25, 65))
    horizontal = np.cos(elevation)
    direction = [horizontal * np.cos(azimuth), horizontal * np.sin(azimuth), np.sin(elevation)]
    return direction @ build_orthonormal_basis(up) * np.exp(rng.uniform(np.log(1.3), np.log(4.5)))


def _add_edge_noise(
    inverse_depth: np.ndarray, face: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Jitter the pixel coordinates, and erode the foreground side of depth edges.

    A block-matching sensor distorts silhouettes in this way, and misses thin rods.
    """
    shifts = gaussian_filter(rng.standard_normal((3, *face.shape)), (0, *[rng.uniform(0.7, 2)] * 2))
    shifts /= shifts.std()
    source = np.rint(np.indices(face.shape) + rng.uniform(0, 0.9) * shifts[:2]).astype(int)
    pixels = np.ravel_multi_index(tuple(source), face.shape, mode="clip")
    inverse_depth, face = inverse_depth.ravel()[pixels], face.ravel()[pixels]
    is_edge = minimum_filter(inverse_depth, 3) < 0.97 * inverse_depth
    return inverse_depth, np.where(is_edge & (shifts[2] < rng.uniform(-2.5, 1.5)), -1, face)


def _sample_occlusion_mask(
    row: np.ndarray, column: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of the pixels behind a straight edge, a corner, a bar or a disc."""
    angles = np.array([0, np.pi / 2, -np.pi / 2, np.pi, rng.uniform(0, 2 * np.pi)])
    angle = float(rng.choice(angles, p=[0.42, 0.2, 0.2, 0.04, 0.14]))
    angle += rng.normal(0, 0.08) * int(rng.integers(2))
    across = (row - row.mean()) * np.cos(angle) + (column - column.mean()) * np.sin(angle)
    along = (column - column.mean()) * np.cos(angle) - (row - row.mean()) * np.sin(angle)
    kind = rng.random()
    if kind < 0.08:
        across = np.minimum(across, along * rng.choice([-1, 1]))
    elif kind < 0.14:
        across, fraction = -np.abs(across - rng.choice(across)), fraction / 2
    elif kind < 0.22:
        across = -np.hypot(across - across.max(), along - rng.choice(along))
    return across > compute_quantile(across, 1 - fraction)


def _sample_smooth_noise(
    positions: np.ndarray, frequency: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (N, count) values of smooth random fields of unit variance."""
    phases = rng.normal(0, frequency, (positions.shape[1], 8)).T @ positions.T
    waves = np.sin((phases + rng.uniform(0, 7, (8, 1))).astype(np.float32))
    return waves.T @ rng.choice(np.array([-0.5, 0.5], np.float32), (8, count))


def _subsample_unevenly(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    fraction = min(1.0, np.exp(rng.uniform(np.log(250), np.log(3000))) / len(points))
    unevenness = np.exp(rng.uniform(0, 0.6) * _sample_smooth_noise(points, 3, 1, rng)[:, 0])
    return points[rng.random(len(points)) < fraction * unevenness]


def _add_warp_and_outliers(
    points: np.ndarray, noise: float, rng: np.random.Generator
) -> np.ndarray:
    """Apply a small smooth displacement, and sometimes add uniform outliers."""
    points = points + noise * rng.uniform(0, 0.004) * _sample_smooth_noise(
        points, rng.uniform(3, 25), 3, rng
    )
    if rng.random() < 0.3:
        count, padding = int(rng.uniform(0, 0.06) * len(points)), rng.uniform(0, 0.2)
        outliers = rng.uniform(
            points.min(axis=0) - padding, points.max(axis=0) + padding, (count, 3)
        )
        points = np.concatenate([points, outliers])
    return points
