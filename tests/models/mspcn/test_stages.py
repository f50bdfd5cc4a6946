from dataclasses import replace

import pytest
import torch

from pointfill.errors import PointfillError
from pointfill.models.mspcn import Mspcn, MspcnConfig
from pointfill.models.mspcn.schedule import get_stage_weights
from pointfill.models.mspcn.upsampling import repulsion_loss
from pointfill.training import train
from pointfill.training.recipe import Recipe

CONFIG = MspcnConfig(
    scan_points=64,
    whole_points=128,
    first_widths=(8, 8),
    second_widths=(16, 24),
    attention_widths=(8,),
    stages=(4, 16, 64, 128),
    decoder_widths=(16,),
    unit_widths=(16,),
    supervision="gt",
    stage_share=0.125,
)


def test_get_stage_weights_releases_stages_on_schedule():
    alphas = [get_stage_weights(CONFIG, eighths / 8) for eighths in (0, 1.9, 2, 2.9, 3, 4, 8)]
    assert alphas == [(1,), (1,), (1, 2), (1, 2), (1, 2, 3), (1, 2, 3, 4), (1, 2, 3, 4)]
    assert get_stage_weights(replace(CONFIG, stage_share=0.0), 0) == (1, 2, 3, 4)


@pytest.mark.parametrize(("progress", "released"), [(0.0, 1), (0.3, 2), (0.4, 3), (1.0, 4)])
def test_loss_skips_unreleased_stages(progress, released):
    model, calls = Mspcn(CONFIG), []
    for unit in model.units:
        unit.register_forward_hook(lambda *_: calls.append(1))
    terms = model.loss({"scan": torch.rand(2, 64, 3), "whole": torch.rand(2, 99, 3)}, progress)
    assert len(calls) == released - 1
    expected = sum(number * terms[f"stage{number}"] for number in range(1, released + 1))
    torch.testing.assert_close(terms["loss"].detach(), expected)


def test_resumed_run_continues_with_same_stages(dataset, tmp_path, monkeypatch):
    released, loss = [], Mspcn.loss

    def record_stage_count(model, batch, progress):
        terms = loss(model, batch, progress)
        released.append(len(terms) - 1)
        return terms

    monkeypatch.setattr(Mspcn, "loss", record_stage_count)
    recipe = Recipe(architecture="mspcn", config=CONFIG, batch_size=1, validation_samples=1)
    # A pause that is due at once ends each call after one step.
    for _ in range(8):
        finished = train(recipe, dataset, tmp_path, max_steps=8, pause_after=1e-9, workers=0)
    assert finished
    assert released == [1, 1, 2, 3, 4, 4, 4, 4]


@pytest.mark.parametrize("unit", ["folding", "punet"])
@pytest.mark.parametrize("stages", [(32,), (4, 64), (4, 12, 24), (2, 4, 8, 32, 128)])
def test_iterate_stages_gives_configured_distinct_points(unit, stages):
    model = Mspcn(replace(CONFIG, stages=stages, unit=unit, unit_widths=(64,)))
    outputs = list(model.iterate_stages(model.encoder(torch.rand(2, 64, 3)).feature))
    assert [output.shape for output in outputs] == [(2, size, 3) for size in stages]
    assert len(outputs[-1][0].unique(dim=0)) == stages[-1]


def test_repulsion_loss_matches_definition_and_spreads_points():
    torch.manual_seed(0)
    points = (0.01 * torch.rand(2, 30, 3, dtype=torch.float64)).requires_grad_()
    radii = torch.cdist(points, points).sort().values[..., 1:5]
    loss = repulsion_loss(points)
    torch.testing.assert_close(loss, (-radii * torch.exp(-(radii**2) / 0.03**2)).mean())
    moved = points - 1e-3 * torch.autograd.grad(loss, points)[0]
    assert (moved.var(1).sum(1) > points.var(1).sum(1)).all()


@pytest.mark.parametrize(
    "setting",
    [{"stages": (256, 1000)}, {"stages": ()}, {"stage_share": 0.25}, {"stage_weights": (1.0,)}],
)
def test_mspcn_config_names_invalid_field(setting):
    with pytest.raises(PointfillError, match=f"config.{next(iter(setting))}"):
        MspcnConfig(**setting)
