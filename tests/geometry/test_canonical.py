import numpy as np
from hypothesis import given, settings
from scan_fixtures import render_view, similarity_transforms

from pointfill.geometry.canonical import fit_canonical_frame, sample_canonical_indices


def sample_indices(points, count):
    return sample_canonical_indices(points, fit_canonical_frame(points), count)


@settings(max_examples=10)
@given(similarity_transforms())
def test_sample_canonical_indices_is_invariant_to_order_pose_and_unit(transform):
    points = render_view("chair").points.astype(float)
    order = np.random.default_rng(0).permutation(len(points))
    actual = order[sample_indices(transform(points)[order], 500)]
    assert len(np.intersect1d(actual, sample_indices(points, 500))) >= 498


def test_sample_canonical_indices_is_uniform_and_skips_duplicates():
    points = np.random.default_rng(0).random((4000, 3)).repeat(5, axis=0)
    sample = points[sample_indices(points, 2000)]
    assert len(np.unique(sample, axis=0)) == 2000
    assert np.allclose(sample.mean(axis=0), 0.5, atol=0.03)
