import pytest
import torch

from pointfill.models.dense import resample_to_count
from pointfill.models.layers import precision
from pointfill.models.mspcn import Mspcn, MspcnConfig


@pytest.mark.parametrize("count", [1, 100, 400, 2500])
def test_resample_to_count_stays_on_surface_and_is_deterministic(count):
    side = torch.linspace(0, 1, 20)
    sheet = torch.cartesian_prod(side, side, torch.tensor([0.5]))[None]
    points = resample_to_count(sheet, count)[0]
    assert len(points.unique(dim=0)) == count
    assert torch.allclose(points[:, 2], torch.tensor(0.5))
    assert torch.equal(points, resample_to_count(sheet, count)[0])
    if count >= 100:
        assert (points[:100, :2].mean(0) - 0.5).abs().max() < 0.1


@torch.no_grad()
@pytest.mark.parametrize("width", [64, 256], ids=["dense", "piecewise"])
def test_sample_uses_bfloat16_only_where_native(width, monkeypatch):
    torch.manual_seed(0)
    config = MspcnConfig(
        second_widths=(64, 64), stages=(16, 64), decoder_widths=(64,), unit_widths=(width,)
    )
    model, scan = Mspcn(config).eval(), torch.rand(1, 128, 3) - 0.5
    exact = resample_to_count(model(scan), 64)
    results = []
    for native in False, True:
        monkeypatch.setattr(precision, "has_bfloat16", lambda native=native: native)
        results.append(model.sample(scan, 64)[:, 0])
    assert torch.equal(results[0], exact)
    assert results[1].dtype == torch.float32
    assert 0 < (results[1] - exact).abs().max() < 0.02 * exact.abs().max()
