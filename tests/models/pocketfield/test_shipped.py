"""The shipped weights, held to within a tenth of their own scores."""

from functools import cache

import numpy as np
import pytest
from quality import compute_mean_scores, find_regressions, make_scan_pairs
from scan_fixtures import render_view
from scipy.spatial import KDTree

import pointfill
from pointfill.data.generated import generate_shape
from pointfill.data.outer_surface import extract_outer_shape
from pointfill.data.simulation.tabletop import capture_scene
from pointfill.evaluation.scan_scores import NEAR_THRESHOLD, score_completion
from pointfill.inference.object_scan import ObjectScan
from pointfill.inference.pipeline import predict_objects

SCORES = {"clean": (0.72, 0.99, 0.98), "rough": (1.36, 0.83, 0.8), "table": (2.41, 0.68, 0.68)}
"""Chamfer distance, precision and recall."""
TABLETOP_KINDS = "package can flask mug bowl fruit power-tool animal jar pot tin figure"


@cache
def complete_tabletop_objects(surroundings=True):
    """(scan, completion, truth) for small objects in clutter, with depth camera errors."""
    rng, model, results = np.random.default_rng(314), pointfill.load_model(), []
    for kind in TABLETOP_KINDS.split():
        shape, capture = extract_outer_shape(generate_shape(kind, rng), rng), None
        while not capture or len(capture.views) > 1:
            capture = capture_scene(
                shape.triangles,
                shape.surface,
                lambda: render_view("can").shape.triangles,
                True,
                rng,
            )
        context = {"views": capture.views, "support": capture.support} if surroundings else {}
        object_scan = ObjectScan.from_cloud(
            pointfill.Cloud(capture.points), capture.views[0].sensor, **context
        )
        results.append(
            (
                capture.points,
                predict_objects(model, [object_scan])[0][0].build_cloud(),
                shape.surface,
            )
        )
    return results


def score_tabletop_objects(surroundings=True):
    rows = [
        score_completion(a, b.points, truth)
        for a, b, truth in complete_tabletop_objects(surroundings)
    ]
    return {c: float(np.nanmean([row[c] for row in rows])) for c in ("cd", "precision", "recall")}


@pytest.mark.parametrize("condition", ["clean", "rough"])
def test_pocketfield_keeps_scores_on_single_objects(condition):
    assert not find_regressions(compute_mean_scores("pocketfield", condition), *SCORES[condition])


def test_pocketfield_keeps_tabletop_scores_and_improves_with_context():
    scores = score_tabletop_objects()
    assert not find_regressions(scores, *SCORES["table"])
    assert scores["cd"] < 0.95 * score_tabletop_objects(surroundings=False)["cd"]


def test_pocketfield_confidence_is_calibrated():
    single_objects = [
        (s, pointfill.complete(s, one_object=True), truth) for s, truth in make_scan_pairs("rough")
    ]
    rng, confidence, is_correct = np.random.default_rng(0), [], []
    for scan, completion, truth in (*complete_tabletop_objects(), *single_objects):
        added = completion.select(rng.integers(len(scan), len(completion), 1000))
        confidence.append(added.attributes["confidence"])
        is_correct.append(
            KDTree(truth).query(added.points)[0] < NEAR_THRESHOLD * np.ptp(truth, axis=0).max()
        )
    confidence, is_correct = np.concatenate(confidence), np.concatenate(is_correct)
    quarters = np.array_split(np.argsort(confidence), 4)
    predicted, actual = (
        [values[q].mean() for q in quarters] for values in (confidence, is_correct)
    )
    # It is fitted on unfamiliar meshes too, so it is slightly underconfident on these kinds.
    excess = np.subtract(predicted, actual)
    assert excess.max() < 0.07 and np.abs(excess).mean() < 0.08
    assert actual[-1] > actual[0] + 0.25


@pytest.mark.parametrize("kind", ["can", "jar"])
def test_pocketfield_completes_cylinders_with_constant_radius(kind):
    view = render_view(kind, 1)
    truth, added = view.shape.surface, pointfill.complete(view.points).points[len(view.points) :]
    band = 0.15 * np.ptp(truth[:, 1])
    radii, true_radii = (np.hypot(*p[np.abs(p[:, 1]) < band, ::2].T) for p in (added, truth))
    assert np.quantile(np.abs(radii / np.median(true_radii) - 1), 0.9) < 0.08
