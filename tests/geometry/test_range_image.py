import numpy as np
import pytest
from scan_fixtures import SENSOR, render_view

from pointfill.geometry.local_frame import normalize_scan
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.viewpoint import estimate_sensor_positions


def test_range_image_separates_free_from_occluded_space():
    wall = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 51)] * 2, [0.0]), -1).reshape(-1, 3)
    image = RangeImage(wall, np.array([0, 0, 2.0]), 0.02)
    queries = np.array([[0, 0, 0.3], [0, 0, -0.4], [0.7, 0, -1.0], [0.6, 0, 0], [0, 0, 3.0]])
    behind = image.compute_depth_behind(queries)
    assert behind[:2] == pytest.approx([-0.3, 0.4], abs=0.005)
    assert behind[2] > 1 and np.isinf(behind[3:]).all()
    assert image.is_free_space(queries, 0.01).tolist() == [True, False, False, False, False]


def test_is_free_space_excludes_true_surface():
    view = render_view("chair")
    assert (
        RangeImage(view.points, SENSOR, 0.012).is_free_space(view.shape.surface, 0.015).mean()
        < 0.005
    )


@pytest.mark.parametrize("kind", ["chair", "office-chair", "cycle"])
def test_estimate_sensor_positions_recovers_direction(kind):
    scan = normalize_scan(render_view(kind).points, SENSOR)[1]
    sensors = estimate_sensor_positions(scan.points)
    cosines = sensors @ scan.sensor / np.linalg.norm(sensors, axis=1) / np.linalg.norm(scan.sensor)
    assert cosines[0] > np.cos(np.radians(4))
