import numpy as np
from scipy.spatial import KDTree

from pointfill.models.pocketfield.tiles import Nodes, find_tiles

SIDE = 16
CELLS = np.indices((SIDE,) * 3).reshape(3, -1).T


def find_exact_tiles(depth, surface_offsets):
    """The tiles of a confident field, from each node's interior depth and offset to the surface."""
    distances = np.linalg.norm(surface_offsets, axis=1)
    nodes = Nodes(
        CELLS, 20 * depth, (distances < 1).astype(float), distances < 0.5, surface_offsets
    )
    return find_tiles(nodes, SIDE)


def test_find_tiles_covers_sphere_without_holes():
    offsets = CELLS - [7.3, 7.6, 7.1]
    radii = np.linalg.norm(offsets, axis=1)
    tiles = find_exact_tiles(5 - radii, offsets * (5 / radii - 1)[:, None])
    assert np.abs(np.linalg.norm(tiles.centers - [7.3, 7.6, 7.1], axis=1) - 5).max() < 0.1
    points = tiles.sample_points(3, np.random.default_rng(0)).reshape(-1, 3)
    sphere = 5 * offsets / radii[:, None] + [7.3, 7.6, 7.1]
    assert KDTree(points).query(sphere)[0].max() < 0.6


def test_find_tiles_finds_sheet_between_nodes():
    heights = CELLS[:, 1] - 6.4
    tiles = find_exact_tiles(-np.abs(heights), -np.outer(heights, [0, 1, 0]))
    assert not tiles.is_boundary.any() and set(tiles.axes) == {1}
    points = tiles.sample_points(2, np.random.default_rng(0)).reshape(-1, 3)
    np.testing.assert_allclose(points[:, 1], 6.4)
    assert len(np.unique(np.floor(2 * points[:, ::2] + 1), axis=0)) == (2 * SIDE) ** 2
