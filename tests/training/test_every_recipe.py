import json
import os
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from pointfill import load_model
from pointfill.training import train
from pointfill.training.recipes import get_builtin_recipes

FULL_SIZE = bool(os.environ.get("POINTFILL_FULL_SIZE"))
"""Set it to keep every layer's width, which takes minutes at the papers' sizes."""


def narrow_layers(config):
    widths = {
        name: min(value, 32) if name.endswith("width") else tuple(min(w, 32) for w in value)
        for name, value in vars(config).items()
        if name.endswith(("width", "widths"))
    }
    return config if FULL_SIZE else replace(config, **widths)


def shrink_recipe(recipe):
    """Keep the stages, losses and auxiliary models, with narrow layers and minimal batches."""
    return replace(
        recipe,
        config=narrow_layers(recipe.config),
        batch_size=2,
        validation_samples=1,
        requires={
            n: replace(h, recipe=shrink_recipe(h.recipe)) for n, h in recipe.requires.items()
        },
    )


@pytest.fixture
def run(tmp_path):
    """A directory that is deleted, since a run at a paper's size fills a gigabyte."""
    yield tmp_path / "run"
    shutil.rmtree(tmp_path / "run", ignore_errors=True)


@pytest.mark.parametrize("name", get_builtin_recipes())
def test_recipe_trains_for_two_steps(name, dataset, run):
    recipe = shrink_recipe(get_builtin_recipes()[name])
    assert recipe.description
    start = run.with_name("teacher") if recipe.teacher else None
    if start:
        train(replace(recipe, teacher=False), dataset, start, max_steps=1, cpu=True)
    assert train(recipe, dataset, run, max_steps=2, start_from=start, workers=0, cpu=True)
    assert (run / "validation.png").exists()
    trained = load_model(run)
    assert trained.config == recipe.config
    torch.manual_seed(recipe.seed)
    fresh = type(trained)(recipe.config)
    pairs = zip(fresh.parameters(), trained.parameters(), strict=True)
    assert any(not torch.equal(before, after) for before, after in pairs)


def test_gpu_recipe_resumes_exactly_on_cpu_and_validates_small_categories(dataset, tmp_path):
    recipe = shrink_recipe(get_builtin_recipes()["pocketfield-gpu"])
    views = replace(recipe.views, small_categories=("chair",))
    config = replace(recipe.config, resolution=16, attention_layers=(1, 1), queries=64)
    recipe = replace(recipe, views=views, config=config, validation_samples=4)
    assert train(recipe, dataset, tmp_path / "once", max_steps=3, cpu=True)
    assert not train(recipe, dataset, tmp_path / "resumed", max_steps=3, pause_after=1e-9, cpu=True)
    assert train(recipe, dataset, tmp_path / "resumed", cpu=True)
    once, resumed = (load_file(tmp_path / n / "state.safetensors") for n in ("once", "resumed"))
    torch.testing.assert_close(resumed, once, rtol=0, atol=0)
    metrics = json.loads((tmp_path / "once/summary.json").read_text())["figures"]
    assert metrics["validation/score/chair_lone"] != metrics["validation/score/chair_scene"]
