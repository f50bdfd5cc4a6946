import numpy as np

from pointfill.ops.cpu.tree import build_tree


def sort_points(points):
    return points[build_tree(points[None]).indices[0, : len(points)]]


def test_consecutive_cells_are_adjacent():
    grid = np.random.default_rng(0).permutation(np.indices((16, 16, 16)).reshape(3, -1).T)
    steps = np.abs(np.diff(sort_points(grid.astype(np.float64)), axis=0)).sum(1)
    assert (steps == 1).all()


def test_sort_is_robust_to_outlier():
    points = np.random.default_rng(0).random((4000, 3))
    points[0] = 1e9
    assert np.median(np.linalg.norm(np.diff(sort_points(points), axis=0), axis=1)) < 0.1
