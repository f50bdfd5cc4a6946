"""What training and completion rely on, for each built-in architecture."""

import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from pointfill import PointfillError, load_model
from pointfill.data import open_source
from pointfill.models import get_model_class, list_shipped_models
from pointfill.models.base import collate_examples
from pointfill.models.checkpoint import ModelInfo, read_info, save_model
from pointfill.models.registry import ARCHITECTURES
from pointfill.training.recipes import get_builtin_recipes

BUILT_IN = [name for name, entry in ARCHITECTURES.items() if isinstance(entry, str)]


def iterate_required_recipes(recipe):
    yield recipe
    for auxiliary in recipe.requires.values():
        yield from iterate_required_recipes(auxiliary.recipe)


@pytest.fixture(scope="module", params=BUILT_IN)
def recipe(request):
    """The architecture's first recipe."""
    recipes = [
        one for top in get_builtin_recipes().values() for one in iterate_required_recipes(top)
    ]
    return next(recipe for recipe in recipes if recipe.architecture == request.param)


def build_model(recipe):
    torch.manual_seed(0)
    return get_model_class(recipe.architecture)(recipe.config).eval()


def predict_variants(model, dataset, seed=0):
    source = open_source(dataset, "val", frame=model.config.frame)
    with torch.no_grad():
        predictions = model.predict(
            [source.draw(np.random.default_rng(0)).scan], 300, 2, 1.0, seed
        )[0]
    return [prediction.points for prediction in predictions]


def test_predict_is_unchanged_by_saving_and_loading(recipe, dataset, tmp_path):
    model = build_model(recipe)
    predictions = predict_variants(model, dataset)
    assert len(predictions) == 2
    for points in predictions:
        assert points.dtype == np.float32 and points.shape[1] == 3 and np.isfinite(points).all()
    info = ModelInfo(architecture=recipe.architecture, config=recipe.config)
    save_model(tmp_path / "saved", model.state_dict(), info)
    for again, points in zip(
        predict_variants(load_model(tmp_path / "saved"), dataset), predictions, strict=True
    ):
        np.testing.assert_array_equal(again, points)


def test_loss_has_finite_gradients_in_bfloat16(recipe, dataset, tmp_path):
    model, rng = build_model(recipe).train(), np.random.default_rng(0)
    source = open_source(dataset, "train", recipe.views, recipe.config.frame)
    auxiliary_models = {
        name: build_model(auxiliary.recipe) for name, auxiliary in recipe.requires.items()
    }
    model.before_training(source, auxiliary_models, tmp_path)
    batch = collate_examples([model.example(source.draw(rng), rng) for _ in range(2)])
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.loss(batch, 1.0)["loss"]
    assert loss.dtype == torch.float32
    loss.backward()
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    assert 0 < torch.nn.utils.get_total_norm(gradients) < torch.inf


def test_load_model_rejects_oversized_config_before_allocating(recipe, tmp_path):
    """A tiny file claims a huge value for each integer in turn."""
    config, path = asdict(recipe.config), tmp_path / "oversized"
    for key, value in config.items():
        if type(value) is int or (isinstance(value, tuple) and value):
            huge_value = 2**18 if type(value) is int else [2**18] * len(value)
            metadata = {"format": "pointfill-model", "version": "1"}
            metadata |= {
                "architecture": recipe.architecture,
                "config": json.dumps(config | {key: huge_value}),
            }
            save_file({"weight": torch.ones(1)}, path, metadata)
            with pytest.raises(PointfillError) as caught:
                load_model(path)
            assert "alloc" not in str(caught.value)


def test_shipped_weights_have_license_and_origin():
    for name, path in list_shipped_models().items():
        assert read_info(path).licence and read_info(path).origin
        assert load_model(name).config.frame == "scan"
