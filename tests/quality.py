"""Fixed scans of generated shapes, clean and rough, and a model's mean scores on them."""

from dataclasses import replace
from functools import cache

import numpy as np

import pointfill
from pointfill.data.generated import generate_shape
from pointfill.data.outer_surface import extract_outer_shape
from pointfill.data.scanner import scan_mesh
from pointfill.evaluation.scan_scores import score_completion
from pointfill.evaluation.simulated import PLAIN_VIEWS

KINDS = ("chair", "table", "sofa", "dresser", "bed", "car", "bin", "vessel", "mug", "white-goods")
VIEWS = {"clean": PLAIN_VIEWS, "rough": replace(PLAIN_VIEWS, rough=1.0)}
TOLERANCE = 0.1


@cache
def prepare_shape(kind):
    rng = np.random.default_rng([2718, KINDS.index(kind)])
    return extract_outer_shape(generate_shape(kind, rng), rng)


@cache
def make_scan_pairs(condition):
    """(scan, truth) for each kind. As in most files, the scan does not say where its sensor was."""
    rng = np.random.default_rng(list(VIEWS).index(condition))
    shapes = map(prepare_shape, KINDS)
    return [(scan_mesh(s.triangles, VIEWS[condition], rng)[0], s.surface) for s in shapes]


def compute_mean_scores(model, condition):
    """`cd`, `precision` and `recall`, as `evaluate` gives them.

    Args:
        model: What `complete` takes, or a function from a scan to completed points.
    """

    def complete(scan):
        return pointfill.complete(scan, model, one_object=True).points

    complete = model if hasattr(model, "__code__") else complete
    rows = [
        score_completion(scan, complete(scan), truth) for scan, truth in make_scan_pairs(condition)
    ]
    return {c: float(np.nanmean([row[c] for row in rows])) for c in ("cd", "precision", "recall")}


def find_regressions(scores, cd, precision, recall):
    """Return the scores that are worse than these by more than `TOLERANCE`."""
    is_met = {
        "cd": scores["cd"] <= (1 + TOLERANCE) * cd,
        "precision": scores["precision"] >= (1 - TOLERANCE) * precision,
        "recall": scores["recall"] >= (1 - TOLERANCE) * recall,
    }
    return {name: scores[name] for name in is_met if not is_met[name]}
