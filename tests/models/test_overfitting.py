"""Each of the papers' models, baselines and auxiliary models can learn one batch."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pointfill.data import open_source
from pointfill.models import get_model_class
from pointfill.models.base import collate_examples
from pointfill.training.settings import load_recipe

# Fewer points than the small presets, wherever a config has the setting.
POINT_COUNTS = {
    "scan_points": 64,
    "whole_points": 256,
    "output_points": 256,
    "outputs": 128,
    "children": (4, 4, 4, 4),
    "critical_candidates": 512,
}
STAGES = {1: (256,), 2: (64, 256), 4: (32, 64, 128, 256)}
NAMES = (
    *("hyperpocket", "hyperpocket-rec", "hypercloud", "mspcn", "mspcn-punet"),
    *("fc", "pcn", "folding", "topnet", "atlasnet"),
)
RECIPES = {name: load_recipe(name) for name in NAMES} | {
    "autoencoder": load_recipe("mspcn").requires["task"].recipe,
    "classifier": load_recipe("mspcn-mcs-cls").requires["task"].recipe,
    "sampler": load_recipe("mspcn-lcs-ae").requires["sampler"].recipe,
}


def make_model_and_batch(recipe, dataset, cache, auxiliary_steps=30):
    """A new model, and a batch of two shapes for it."""
    settings = {name: value for name, value in POINT_COUNTS.items() if hasattr(recipe.config, name)}
    if hasattr(recipe.config, "stages"):
        settings["stages"] = STAGES[len(recipe.config.stages)]
    auxiliary_models = {
        n: overfit_batch(h.recipe, dataset, cache, auxiliary_steps)[0]
        for n, h in recipe.requires.items()
    }
    torch.manual_seed(0)
    model = get_model_class(recipe.architecture)(replace(recipe.config, **settings))
    source = open_source(dataset, "train", recipe.views, recipe.config.frame)
    model.before_training(source, auxiliary_models, cache)
    rng = np.random.default_rng(0)
    return model, collate_examples(
        [model.example(source.draw(rng, shape), rng) for shape in (0, 7)]
    )


def overfit_batch(recipe, dataset, cache, steps):
    """The trained model, and its loss at each step."""
    model, batch = make_model_and_batch(recipe, dataset, cache)
    optimizer, losses = torch.optim.Adam(model.parameters(), fused=True), []
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 4e-3 * min((step + 1) / 10, 1 - step / steps)
        optimizer.zero_grad()
        loss = model.loss(batch, 1.0)["loss"]
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return model.eval().requires_grad_(False), losses


@pytest.mark.parametrize("name", RECIPES)
def test_model_overfits_one_batch(name, dataset, tmp_path):
    # A flat grid takes longer to wrap round a shape than free points take to reach it.
    steps = {"folding": 250, "atlasnet": 100}.get(name, 60)
    losses = overfit_batch(RECIPES[name], dataset, tmp_path, steps)[1]
    assert losses[-1] < 0.5 * losses[0]


@pytest.mark.parametrize("name", RECIPES)
def test_loss_in_mixed_precision_is_close_to_float32(name, dataset, tmp_path):
    model, batch = make_model_and_batch(RECIPES[name], dataset, tmp_path, auxiliary_steps=1)
    losses = []
    for enabled in False, True:
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            losses.append(model.loss(batch, 1.0)["loss"])
    losses[1].backward()
    assert losses[1].item() == pytest.approx(losses[0].item(), rel=0.05)
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
