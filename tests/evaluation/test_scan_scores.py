import math

import numpy as np
import pytest

from pointfill.evaluation.scan_scores import compute_thickness_ratio, score_completion


def make_sheet(columns):
    """Part of a flat unit square, with a point every 1.25%."""
    return np.array([(x / 80, y / 80, 0) for x in columns for y in range(81)])


TRUTH, SCAN = make_sheet(range(81)), make_sheet(range(41))


def test_score_completion_matches_analytic_values():
    scores = score_completion(SCAN, make_sheet(range(61)), TRUTH)
    # Columns 61 to 80 lie 1 to 20 steps from the completion. Of the hidden 42 to 80, it finds 20.
    assert scores["cd"] == pytest.approx(100 * (sum(range(21)) / 80 / 81) / 2)
    assert scores["f1"] == pytest.approx(2 * 61 / (61 + 81))
    assert scores["f2"] == pytest.approx(2 * 62 / (62 + 81))
    assert scores["precision"] == 1 and scores["recall"] == pytest.approx(20 / 39)
    assert scores["fog"] == pytest.approx(0, abs=1e-6)


def test_score_completion_of_scan_has_nan_precision_and_zero_recall():
    scores = score_completion(SCAN, SCAN, TRUTH)
    assert math.isnan(scores["precision"]) and math.isnan(scores["fog"]) and scores["recall"] == 0


def test_score_completion_ignores_duplicates_unit_and_offset():
    wrong = make_sheet(range(50, 60)) + np.array([0, 0, 0.1])
    expected = score_completion(SCAN, np.vstack([SCAN, wrong]), TRUTH)
    duplicated = np.vstack([SCAN] * 9 + [wrong])
    moved = score_completion(*(64 * cloud + 4e6 for cloud in (SCAN, duplicated, TRUTH)))
    assert expected["precision"] == 0 and moved == pytest.approx(expected, abs=1e-6)


def test_thickness_ratio_is_high_for_uniform_noise():
    assert compute_thickness_ratio(np.random.default_rng(0).random((2000, 3))) > 0.6
