import json
from pathlib import Path

import numpy as np
import pytest
import typer
from scipy import stats

from experiments.__main__ import EXPERIMENTS, run_experiments
from experiments.data import MIXED_SCANS, CachedSource, list_scan_cases
from experiments.measurements import NearestLatent
from experiments.recipes import RECIPES, replace_seed
from experiments.significance import compute_final_gain, compute_paired_difference
from experiments.tables import ModelRow
from pointfill.data import prepare
from pointfill.evaluation.methods import Request
from pointfill.models import get_model_class


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("experiments")
    prepare(None, directory, generated=36)
    return directory


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_experiment_rows_have_equal_training_settings(name):
    experiment = EXPERIMENTS[name]
    recipes = [RECIPES[row.recipe] for row in experiment.rows.values() if isinstance(row, ModelRow)]
    assert len({(r.views, r.batch_size, r.reuse, r.optimizer, r.schedule) for r in recipes}) == 1
    assert len({(r.config.frame, r.config.scan_points, r.average) for r in recipes}) == 1
    for recipe in recipes:
        assert all(helper.recipe.seed == 5 for helper in replace_seed(recipe, 5).requires.values())
    sides = {side for claim in experiment.claims for side in (claim.lower, claim.higher)}
    assert {side for side in sides if isinstance(side, str)} <= set(experiment.rows)


def test_claims_hold_for_published_values():
    checked = 0
    for experiment in EXPERIMENTS.values():
        for claim in experiment.claims:
            published = experiment.published.get(claim.metric, {})
            if {claim.lower, claim.higher} <= set(published):
                assert published[claim.lower] < published[claim.higher] * (1 + claim.tolerance)
                checked += 1
    assert checked


def test_rec_and_hyperpocket_recipes_differ_only_in_architecture():
    rec, full = RECIPES["rec-cuts"], RECIPES["hyperpocket-cuts"]
    assert rec.config == full.config and rec.architecture != full.architecture


def test_nearest_latent_retrieves_shape_of_training_scan(dataset):
    recipe = RECIPES["hyperpocket"]
    model = get_model_class(recipe.architecture)(recipe.config).eval()
    cases = list_scan_cases(dataset, "train", 5)
    request = Request(cases[2], cases[2].scan(), 2048, 3, 0)
    retrieved = NearestLatent(model, cases).complete(request)
    assert len(retrieved) == 3
    np.testing.assert_array_equal(retrieved[0], cases[2].truth())


def test_manual_lists_every_claim():
    page = (Path(__file__).parents[2] / "docs/experiments.md").read_text(encoding="utf-8")
    assert all(
        claim.text in page for experiment in EXPERIMENTS.values() for claim in experiment.claims
    )


def test_cached_source_splits_are_disjoint_and_repeatable(dataset):
    sources = [CachedSource(dataset, split, MIXED_SCANS) for split in ("train", "val", "holdout")]
    shapes = [source.surface(i).tobytes() for source in sources for i in range(len(source))]
    assert len(set(shapes)) == len(shapes) > 20
    first, second = sources[0], CachedSource(dataset, "train", MIXED_SCANS)
    second.get_sample(0, 0)
    np.testing.assert_array_equal(*(s.get_sample(1, 2).scan.points for s in (first, second)))


def test_compute_paired_difference_matches_paired_t_test():
    lower = np.add.outer([0.0, 5, 9], np.linspace(5, 15, 20))
    higher = lower + np.array([[1.0], [1.2], [0.9]])
    interval = stats.ttest_rel(higher.mean(1), lower.mean(1)).confidence_interval()
    difference = compute_paired_difference(lower, higher)
    assert difference.mean - difference.half_width == pytest.approx(interval.low)
    assert difference.verdict == "held"
    assert compute_paired_difference(higher, lower).verdict == "failed"
    assert compute_paired_difference(np.full((1, 1), -20), lower).verdict == "held"
    for uncertain in higher + np.resize([-4, 4], 20), higher + np.c_[[-1, 0, 1]]:
        assert compute_paired_difference(lower, uncertain).verdict == "not significant"
    assert compute_paired_difference(lower, higher[:1]).verdict == "needs a second seed"


def test_compute_final_gain_measures_last_quarter():
    assert compute_final_gain({100: 3.0, 200: 2.5, 300: 2.0, 400: 1.9}) == pytest.approx(0.05)
    assert compute_final_gain({100: 3.0, 200: 2.0, 300: 2.1, 400: 2.2}) == 0
    assert compute_final_gain({300: 2.0, 400: 2.0}) == np.inf


def test_run_experiments_reuses_runs_and_resumes(dataset, tmp_path, capsys):
    options = {"data": dataset, "out": tmp_path / "out", "steps": 2, "limit": 3, "seeds": 2}
    run_experiments(names=["hyperpocket-figure6"], **options)
    runs = sorted((tmp_path / "out/runs").iterdir())
    assert [json.loads((directory / "summary.json").read_text())["step"] for directory in runs] == [
        2,
        2,
    ]
    weights = [(directory / "model.safetensors").read_bytes() for directory in runs]
    assert weights[0] != weights[1]
    page = (tmp_path / "out/claims.md").read_text(encoding="utf-8")
    (line,) = (line for line in page.splitlines() if line.startswith("| Two cuts"))
    assert line.endswith("† |") and "| MSPCN beats PCN | 9.39; 9.64 |  |  | not run |" in page

    assert capsys.readouterr().out.count("training hyperpocket") == 2
    run_experiments(names=["hyperpocket-figure6"], **options)
    assert "training" not in capsys.readouterr().out
    assert (tmp_path / "out/claims.md").read_text(encoding="utf-8") == page
    with pytest.raises(typer.Exit):
        run_experiments(**options | {"steps": 3})
    assert "holds runs with steps 2" in capsys.readouterr().err
