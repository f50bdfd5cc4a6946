import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pointfill.geometry.clustering import extract_euclidean_clusters, label_components


def test_label_components_matches_scipy():
    rng = np.random.default_rng(0)
    neighbors, is_linked = rng.integers(500, size=(500, 3)), rng.random((500, 3)) < 0.22
    rows = np.nonzero(is_linked)[0]
    graph = coo_array((np.ones(len(rows)), (rows, neighbors[is_linked])), shape=(500, 500))
    count, expected = connected_components(graph, directed=False)
    assert 20 < count < 400
    assert np.array_equal(
        np.unique(label_components(neighbors, is_linked), return_inverse=True)[1], expected
    )


def test_extract_euclidean_clusters_sorts_by_size_and_drops_small_clusters():
    points = np.outer([0, 1, 10, 11, 12, 30], [1.0, 0, 0])
    assert [rows.tolist() for rows in extract_euclidean_clusters(points, 1.5, 2)] == [
        [2, 3, 4],
        [0, 1],
    ]
