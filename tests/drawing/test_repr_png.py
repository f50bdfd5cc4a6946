from io import BytesIO

import numpy as np
from PIL import Image
from scan_fixtures import render_view

from pointfill import Cloud


def test_repr_png_shows_observed_and_added_points():
    points = render_view("chair").points
    png = Cloud(points, {"observed": points[:, 1] > 0})._repr_png_()
    red, _, blue = np.array(Image.open(BytesIO(png)), int).T
    assert (red > blue + 60).mean() > 0.005 and (blue > red + 60).mean() > 0.005


def test_repr_png_returns_none_without_finite_points():
    assert Cloud(np.full((3, 3), np.nan))._repr_png_() is None
