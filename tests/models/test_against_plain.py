"""The fast paths give the values and gradients of the papers written directly."""

from dataclasses import replace

import pytest
import torch

from benchmarks import plain_models as plain
from pointfill.models.hyperpocket import HyperConfig, HyperPocket
from pointfill.models.layers import mlp
from pointfill.models.mspcn import Mspcn, MspcnConfig, upsampling
from pointfill.ops.cpu import piecewise, streaming
from pointfill.training.recipes import get_builtin_recipes


@pytest.fixture(autouse=True, params=[300, 10_000, 10**9], ids=["rows", "clouds", "unchunked"])
def chunk_size(request, monkeypatch):
    """Chunks of a part of a cloud, of a few clouds, and of everything."""
    monkeypatch.setattr(mlp, "CHUNK_VALUES", request.param)
    monkeypatch.setattr(streaming, "_CACHED_VALUES", request.param)
    torch.manual_seed(0)


def perturb_weights(model):
    """The model in float64, with no bias left at zero to hide a fault."""
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.03 * torch.randn_like(weight)
    return model.double()


def sample_clouds(count):
    return torch.rand(5, count, 3, dtype=torch.float64) - 0.5


def assert_same_loss_and_gradients(model, fast, slow):
    results = []
    for loss in fast, slow:
        torch.manual_seed(1)
        value = loss()
        results.append([value, *torch.autograd.grad(value, list(model.parameters()))])
    assert all(result.abs().max() > 0 for result in results[1])
    torch.testing.assert_close(*results, rtol=1e-6, atol=1e-8)


@pytest.fixture
def hyperpocket():
    widths = {"encoder_widths": (16, 24, 32), "missing_widths": (16, 32), "hyper_widths": (16, 24)}
    config = HyperConfig(
        **widths,
        pooled_width=24,
        scan_code_size=8,
        missing_code_size=4,
        output_points=40,
        free_bits=0.0,
    )
    return perturb_weights(HyperPocket(config))


def test_hyperpocket_loss_and_gradients_match_reference(hyperpocket):
    batch = {"scan": sample_clouds(64), "missing": sample_clouds(48), "whole": sample_clouds(40)}
    assert_same_loss_and_gradients(
        hyperpocket,
        lambda: hyperpocket.loss(batch, 1.0)["loss"],
        lambda: plain.compute_hyperpocket_loss(hyperpocket, batch),
    )


@torch.no_grad()
def test_hyperpocket_variants_match_reference(hyperpocket):
    scan, make_generator = sample_clouds(64)[:1], lambda: torch.Generator().manual_seed(3)
    torch.testing.assert_close(
        hyperpocket.sample(scan, 50, 10, temperature=1.0, generator=make_generator())[0],
        plain.sample_hyperpocket_variants(hyperpocket, scan[0], 50, 10, make_generator()),
    )


@pytest.mark.parametrize("attention", [True, False])
def test_mspcn_loss_and_output_match_reference(attention):
    config = MspcnConfig(
        first_widths=(16, 12),
        second_widths=(24, 20, 32),
        attention=attention,
        attention_radius=0.3,
        attention_neighbors=6,
        attention_widths=(8, 8),
        stages=(8, 32, 64, 192),
        decoder_widths=(24,),
        unit_widths=(16,),
    )
    model = perturb_weights(Mspcn(config))
    batch = {"scan": sample_clouds(64), "whole": sample_clouds(200), "critical1": sample_clouds(8)}
    assert_same_loss_and_gradients(
        model,
        lambda: model.loss(batch, 1.0)["loss"],
        lambda: plain.compute_mspcn_loss(model, batch),
    )
    with torch.no_grad():
        scan = batch["scan"]
        torch.testing.assert_close(model(scan), plain.run_mspcn(model, scan)[0][-1])


@pytest.mark.parametrize(
    "steepness", [0, 1, 30], ids=["none switching", "some switching", "most switching"]
)
@torch.no_grad()
def test_mspcn_piecewise_folding_matches_reference(steepness, monkeypatch):
    """No stage fills its last leaf, and the last unit's traversal restarts midway."""
    monkeypatch.setattr(piecewise, "MIN_WIDTH", 64)
    widths = {"first_widths": (8,), "second_widths": (8, 8), "decoder_widths": (8,)}
    config = MspcnConfig(**widths, stages=(10, 30, 1110, 2220), unit_widths=(64, 128))
    model = perturb_weights(Mspcn(config))
    for unit in model.units:
        unit.fold.point_projection.weight *= steepness
    scan = sample_clouds(20)[:2]
    exact = plain.run_mspcn(model, scan)[0][-1]
    monkeypatch.setattr(upsampling, "apply_in_chunks", None)
    torch.testing.assert_close(model.float()(scan.float()), exact.float(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rows", [1, 5, 12])
@pytest.mark.parametrize("columns", [7, 32, 77])
def test_multiply_matrices_matches_matmul(rows, columns, monkeypatch):
    monkeypatch.setattr(streaming, "_CACHED_VALUES", 0)
    monkeypatch.setattr(torch, "mm", None)
    features, matrix = torch.randn(rows, 40), torch.randn(40, columns)
    torch.testing.assert_close(streaming.multiply_matrices(features, matrix), features @ matrix)


def test_hypernetwork_does_not_overwrite_retained_gradient(hyperpocket):
    def compute_gradient():
        thetas = hyperpocket.hypernetwork(torch.randn(2, 12, dtype=torch.float64))
        return torch.autograd.grad(thetas.sum(), hyperpocket.hypernetwork.heads)[0]

    compute_gradient()
    row = compute_gradient()[3].numpy()
    before = row.copy()
    assert (compute_gradient()[3].numpy() != before).any()
    assert (row == before).all()


@pytest.fixture(params=["hyperpocket", "mspcn"])
def small_preset(request, chunk_size):
    """A shipped model with fewer points, a batch for it, and its plain loss."""
    config, batch = (
        get_builtin_recipes()[request.param].config,
        {"scan": sample_clouds(24), "whole": sample_clouds(40)},
    )
    if request.param == "mspcn":
        model = perturb_weights(Mspcn(replace(config, stages=(8, 16, 32), attention_radius=0.5)))
        return model, batch | {"is_inlier": torch.rand(5, 24) < 0.8}, plain.compute_mspcn_loss
    model = perturb_weights(HyperPocket(replace(config, output_points=16)))
    cut = torch.tensor([1, 0, 1, 1, 0], dtype=torch.uint8)
    return model, batch | {"missing": sample_clouds(16), "cut": cut}, plain.compute_hyperpocket_loss


def test_small_preset_losses_match_reference(small_preset):
    model, batch, plain_loss = small_preset
    assert_same_loss_and_gradients(
        model, lambda: model.loss(batch, 1.0)["loss"], lambda: plain_loss(model, batch)
    )
