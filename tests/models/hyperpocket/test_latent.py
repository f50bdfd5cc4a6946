from dataclasses import replace

import numpy as np
import pytest
import torch

from pointfill.errors import PointfillError
from pointfill.models.hyperpocket import HyperCloud, HyperConfig, HyperPocket, HyperPocketRec
from pointfill.models.hyperpocket.prior import sample_sphere
from pointfill.models.latent import require_latent_model
from pointfill.models.layers import precision
from pointfill.structures import Observation

CONFIG = HyperConfig(
    scan_points=64,
    missing_points=32,
    encoder_widths=(16, 32),
    missing_widths=(16, 32),
    pooled_width=32,
    scan_code_size=12,
    missing_code_size=4,
    hyper_widths=(32, 16),
)
SCAN = Observation(np.random.default_rng(0).random((64, 3), np.float32) - 0.5)


def make_generator():
    return torch.Generator().manual_seed(0)


@pytest.fixture(params=[HyperPocket, HyperCloud])
def model(request):
    torch.manual_seed(0)
    return request.param(CONFIG).eval()


def test_decode_of_encoded_scan_equals_sample(model):
    encoding, generator = model.encode_scan(SCAN), make_generator()
    codes = model.draw_codes(encoding, 3, 0.7, generator)
    sampled = model.sample(
        torch.from_numpy(SCAN.points)[None], 77, 3, temperature=0.7, generator=make_generator()
    )
    assert sampled.shape == (1, 3, 77, 3)
    torch.testing.assert_close(model.decode(encoding, codes, 77, generator), sampled[0])


def test_decode_is_differentiable_and_equals_map_sphere(model):
    encoding = model.encode_scan(SCAN)
    codes = model.encode_missing(encoding, torch.rand(500, 3))[None].detach().requires_grad_()
    assert codes.shape == (1, model.code_size)
    completions = model.decode(encoding, codes, 50, make_generator())
    assert torch.autograd.grad(completions.sum(), codes)[0].abs().min() > 0
    weights = model.generate_weights(encoding, codes)
    torch.testing.assert_close(
        model.map_sphere(weights, sample_sphere(1, 50, make_generator())[0]), completions
    )


def test_sample_varies_only_at_positive_temperature(model):
    scans = torch.rand(2, 64, 3)
    at_zero, at_one = (model.sample(scans, 20, 2, temperature=t) for t in (0.0, 1.0))
    torch.testing.assert_close(at_zero[:, 0], at_zero[:, 1])
    assert not torch.allclose(at_zero[0], at_zero[1])
    assert not torch.allclose(at_one[:, 0], at_one[:, 1])


def test_hypercloud_generate_needs_no_scan():
    shapes = HyperCloud(CONFIG).generate(3, 40, generator=make_generator())
    assert shapes.shape == (3, 40, 3)
    assert not torch.allclose(shapes[0], shapes[1])


def test_require_latent_model_rejects_rec():
    rec = HyperPocketRec(CONFIG)
    assert not rec.generative
    assert rec.sample(torch.rand(2, 64, 3), 9).shape == (2, 1, 9, 3)
    with pytest.raises(PointfillError, match="stitching needs a model with a latent code"):
        require_latent_model(rec, "stitching")


@torch.no_grad()
def test_sample_in_bfloat16_is_close_to_float32(monkeypatch):
    torch.manual_seed(0)
    model, results = HyperPocket(replace(CONFIG, bfloat16=True)).eval(), []
    for native in False, True:
        monkeypatch.setattr(precision, "has_bfloat16", lambda native=native: native)
        results.append(
            model.sample(torch.from_numpy(SCAN.points)[None], 64, generator=make_generator())
        )
    assert 0 < (results[1] - results[0]).abs().max() < 0.02 * results[0].abs().max()
