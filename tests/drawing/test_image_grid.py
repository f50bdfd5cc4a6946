import numpy as np
from PIL import Image

from pointfill.drawing.image_grid import Panel, draw_image_grid


def test_draw_image_grid_occludes_far_points_and_ignores_outlier(tmp_path):
    square = np.random.default_rng(0).uniform(-1, 1, (20_000, 3)) * [1, 1, 0]
    behind = np.concatenate([square - [0, 0, 0.1], [[1e6, 0, 0], [np.nan] * 3]])
    cell = [Panel(square * 0.5, (1, 0, 0)), Panel(behind, (0, 0, 1))]
    image = draw_image_grid(tmp_path / "sheet.png", [[cell]], view=np.eye(3), size=64)
    assert image[32, 32].argmax() == 0 and image[10, 32].argmax() == 2
    assert image[0, 0].tolist() == [255] * 3
    assert Image.open(tmp_path / "sheet.png").size == (64, 64)


def test_draw_image_grid_interpolates_mesh_colors_and_occludes_points():
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0.0]])
    colors = np.array([[0.8, 0, 0], [0, 0.8, 0], [0, 0.8, 0], [0.8, 0, 0]])
    square = np.random.default_rng(0).uniform(-0.2, 0.2, (4000, 3)) * [1, 1, 0]
    points = np.concatenate([square + np.array([0, 0.6, 0.1]), square - [0, 0.6, 0.1]])
    cell = [Panel(corners, colors, np.array([[0, 1, 2], [0, 2, 3]])), Panel(points, (0, 0, 1))]
    image = draw_image_grid(None, [[cell]], view=np.eye(3), size=110).astype(float)
    assert image[25, 55].argmax() == 2 and image[85, 55, 2] == 0
    red, green, _ = image[55, [30, 55, 80]].T
    assert np.allclose(green / (red + green), [0.25, 0.5, 0.75], atol=0.02)
