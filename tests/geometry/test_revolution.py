import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pointfill.geometry.local_frame import normalize_scan
from pointfill.geometry.revolution import estimate_revolution_axis

ROTATION = Rotation.from_euler("xyz", [0.4, 1.1, -0.7]).as_matrix()


def sample_half_revolution(radius_at):
    rng = np.random.default_rng(0)
    angles, heights = rng.uniform(0, np.pi, 4000), rng.uniform(0, 1, 4000)
    radii = radius_at(heights) + rng.normal(0, 0.002, 4000)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=1) @ ROTATION


@pytest.mark.parametrize(
    "radius_at",
    [lambda h: 0.2 + 0.45 * h, lambda h: 0.35 + 0.2 * np.sin(5 * h)],
    ids=["shade", "vase"],
)
def test_normalize_scan_finds_revolution_axis_in_any_pose(radius_at):
    points = sample_half_revolution(radius_at)
    frame, scan = normalize_scan(points)
    assert np.abs(frame.axes @ ROTATION[2]).max() > np.cos(np.radians(2))
    np.testing.assert_allclose(
        normalize_scan(points @ ROTATION * 7 + 3)[1].points, scan.points, atol=1e-4
    )


def test_estimate_revolution_axis_rejects_sphere_and_box():
    rng = np.random.default_rng(0)
    positions = rng.normal(size=(300, 3))
    positions /= np.linalg.norm(positions, axis=1, keepdims=True)
    weights, noise = np.full(300, 1 / 300), rng.normal(0, 0.02, (300, 3))
    assert estimate_revolution_axis(positions, positions + noise, weights) is None
    box = positions / np.abs(positions).max(axis=1, keepdims=True)
    assert estimate_revolution_axis(box / 2, np.trunc(box) + noise, weights) is None
