from dataclasses import replace

import miniature_datasets
import numpy as np
import pytest
import torch
from training.test_every_recipe import narrow_layers

from pointfill.data.benchmarks import BENCHMARKS
from pointfill.evaluation import PROTOCOLS, evaluate
from pointfill.models import get_model_class
from pointfill.models.checkpoint import read_info
from pointfill.training import train
from pointfill.training.recipes import get_builtin_recipes
from pointfill.training.recipes.benchmarks import RECIPES
from pointfill.training.settings import load_recipe


def test_each_benchmark_has_recipe_with_its_frame_and_point_count():
    for name in BENCHMARKS:
        config = RECIPES[f"paper-{name}"].config
        assert config.frame == "dataset" and config.whole_points == PROTOCOLS[name].points


def test_recipe_trains_and_evaluates_on_its_benchmark(tmp_path):
    miniature_datasets.write_mvp(tmp_path / "mvp")
    light = ["batch_size=2", "validation_samples=1"]
    recipe = load_recipe("paper-mvp", light + [f"requires.task.recipe.{one}" for one in light])
    assert train(recipe, tmp_path / "mvp@chair", tmp_path / "run", max_steps=2, workers=0, cpu=True)
    report = evaluate([tmp_path / "run"], tmp_path / "mvp@chair", baselines=False)
    assert len(report.rows) == 26 and np.isfinite(report.mean(report.methods[0])["dcd"])


HYPERPOCKET_RECIPES = [
    n for n, r in get_builtin_recipes().items() if "paper" in n and "hyper" in r.architecture
]


def make_instrumented_model(name, size):
    """The recipe's model, a batch, and what its encoders and its target network give."""
    torch.manual_seed(0)
    recipe, outputs = get_builtin_recipes()[name], {}
    config = replace(narrow_layers(recipe.config), output_points=24)
    model = get_model_class(recipe.architecture)(config).double()
    for encoder in model.children():
        encoder.register_forward_hook(lambda module, _, output: outputs.update({module: output}))
    target = model.target
    model.target = lambda *given: outputs.setdefault("points", target(*given))
    return (
        model,
        {k: torch.rand(size, 24, 3).double() for k in ("scan", "missing", "whole")},
        outputs,
    )


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("name", HYPERPOCKET_RECIPES)
def test_loss_matches_released_code(name, size):
    model, batch, outputs = make_instrumented_model(name, size)
    loss = model.loss(batch, 0.0)["loss"]
    squared = torch.cdist(outputs["points"], batch["whole"]) ** 2
    expected = 0.05 * (squared.amin(1).sum() + squared.amin(2).sum())
    if model.code_size:
        encoder = getattr(model, "missing_encoder", model.scan_encoder)
        mu, log_spread = outputs[encoder].chunk(2, 1)
        spread = log_spread.exp()  # The release puts it where the log-variance belongs.
        expected = expected + 0.5 * (spread.exp() + mu**2 - 1 - spread).sum() / size
    torch.testing.assert_close(loss, expected)


@torch.no_grad()
def test_validate_scores_squared_chamfer_of_mean_code():
    model, batch, outputs = make_instrumented_model("paper-missingshapenet", 3)
    inputs = []
    model.hypernetwork.register_forward_pre_hook(lambda _, given: inputs.extend(given))
    score = model.validate(batch)["score"]
    torch.testing.assert_close(inputs[0][:, -128:], outputs[model.missing_encoder][:, :128])
    squared = torch.cdist(outputs["points"], batch["whole"]) ** 2
    torch.testing.assert_close(score, squared.amin(1).mean() + squared.amin(2).mean())


@pytest.mark.parametrize(
    ("name", "batch", "epochs", "draws"),
    [
        ("missingshapenet", 5, 230, 4),
        ("missingshapenet-rec", 5, 230, 4),
        ("3d-epn-airplane", 64, 350, 4),
        ("3d-epn-chair", 64, 400, 4),
        ("3d-epn-table", 64, 140, 4),
        ("completion3d", 66, 100, 1),
    ],
)
def test_hyperpocket_recipes_match_released_settings(name, batch, epochs, draws):
    recipe = RECIPES[f"paper-{name}"]
    assert (recipe.batch_size, recipe.epochs, recipe.draws_per_shape) == (batch, epochs, draws)
    assert not (
        recipe.steps or recipe.validation_samples or recipe.views.yaw or recipe.views.mirror
    )
    radii = [recipe.config.get_prior_min_radius(epoch / epochs) for epoch in (0, 50.5, 100)]
    assert radii == [0, 0.5, 1]
    rates = [recipe.schedule.scale(epoch / epochs) for epoch in (40.9, 41.1, 81.9, 82.1)]
    assert rates == pytest.approx([1, 0.01, 0.01, 1e-4] if name == "completion3d" else [1] * 4)


def test_mspcn_strategies_have_equal_budgets_and_paper_schedules():
    recipes = {
        n: r for n, r in get_builtin_recipes().items() if n.startswith("mspcn") and "paper" in n
    }
    assert len({(r.steps, r.epochs, r.batch_size, r.schedule) for r in recipes.values()}) == 1
    tasks = [recipes[f"mspcn-mvcs-{task}-paper"].requires["task"] for task in ("ae", "cls")]
    assert [task.recipe.epochs for task in tasks] == [500, 250]
    rates = [recipes["mspcn-paper"].schedule.scale(step / 90_500) for step in (49_999, 50_001)]
    assert rates == [1, 0.7]


def test_single_category_recipe_trains_on_that_category(tmp_path):
    miniature_datasets.write_epn(tmp_path / "epn")
    recipe = RECIPES["paper-3d-epn-table"]
    recipe = replace(recipe, config=narrow_layers(recipe.config), batch_size=2, epochs=1)
    assert train(recipe, tmp_path / "epn", tmp_path / "run", cpu=True)
    assert "2 steps on epn (1 shapes)" in read_info(tmp_path / "run/model.safetensors").origin
