"""What the shipped `hyperpocket` and `mspcn` score on shapes that they never saw."""

import numpy as np
import pytest
from quality import compute_mean_scores, find_regressions, prepare_shape

import pointfill
from pointfill import ops
from pointfill.data import open_source
from pointfill.data.settings import ViewSettings
from pointfill.errors import PointfillError
from pointfill.models import list_shipped_models


def draw_samples(dataset, **views):
    source = open_source(dataset, "test", ViewSettings(**views), "scan")
    return [source.draw(np.random.default_rng(n), n % len(source)) for n in range(8)]


def compute_distances(queries, points):
    return np.sqrt(ops.nearest(queries.astype(float), points.astype(float))[0])


SCORES = {
    ("hyperpocket", "clean"): (1.39, 0.697, 0.688),
    ("hyperpocket", "rough"): (2.51, 0.573, 0.491),
    ("mspcn", "clean"): (1.22, 0.699, 0.753),
    ("mspcn", "rough"): (1.73, 0.616, 0.594),
}
"""The cd, the precision and the recall that the shipped weights were measured to have."""


@pytest.mark.parametrize(("name", "condition"), SCORES)
def test_shipped_model_keeps_its_scores(name, condition):
    assert list_shipped_models()[name].stat().st_size < 5e6
    assert not find_regressions(compute_mean_scores(name, condition), *SCORES[name, condition])


def test_find_regressions_flags_noise_baseline():
    def add_noise(scan):
        return np.concatenate([scan, np.random.default_rng(0).normal(scan, 0.1)])

    assert (
        len(
            find_regressions(
                compute_mean_scores(add_noise, "rough"), *SCORES["hyperpocket", "rough"]
            )
        )
        == 3
    )


def test_hyperpocket_variants_differ_mostly_in_missing_half(dataset):
    observed = missing = 0
    for sample in draw_samples(dataset, plane_cuts=1.0):
        halves = sample.scan.points, sample.missing
        variants = pointfill.variants(halves[0], 10, "hyperpocket", raw=True, points=4096)
        spreads = [
            np.std([compute_distances(h[:512], variant.points) for variant in variants], 0).mean()
            for h in halves
        ]
        observed, missing = observed + spreads[0] / 8, missing + spreads[1] / 8
    assert missing > 0.015
    assert missing > 2 * observed


def test_hyperpocket_chair_variants_add_legs_of_different_lengths():
    surface = prepare_shape("chair").surface
    bottom, height = surface[:, 1].min(), np.ptp(surface[:, 1])
    scan = surface[surface[:, 1] > bottom + 0.4 * height][:4096]
    variants = pointfill.variants(scan, 10, "hyperpocket-chair", one_object=True)
    gaps = np.array([np.sort(v.points[:, 1])[10] - bottom for v in variants]) / height
    assert np.mean(gaps < 0.2) >= 0.7 and np.ptp(gaps) > 0.05


def test_mspcn_gives_any_point_count_and_rejects_variants(dataset):
    scan = draw_samples(dataset)[0].scan.points
    for count in 100, 50_000:
        completion = pointfill.complete(scan, "mspcn", raw=True, points=count)
        assert len(np.unique(completion.points, axis=0)) == count
    with pytest.raises(PointfillError, match="hyperpocket"):
        pointfill.variants(scan, 3, "mspcn")
