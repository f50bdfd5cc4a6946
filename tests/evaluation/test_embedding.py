import numpy as np

from pointfill.evaluation.embedding import Space


def test_between_cuts_is_relative_to_mean_distance_between_objects():
    # Two objects at 0 and 10 when cut one way, and at 1 and 13 when cut the other way.
    positions = np.array([0.0, 10, 1, 13])
    ratios = Space(abs(positions[:, None] - positions)).between_cuts
    np.testing.assert_allclose(ratios, np.array([1, 3]) / np.mean([13, 9]))
