import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from pointfill.errors import PointfillError
from pointfill.models.hyperpocket import HyperConfig, HyperPocket
from pointfill.models.hyperpocket.encoder import Posterior, compute_variational_loss
from pointfill.models.hyperpocket.hyperpocket import find_missing_part
from pointfill.models.hyperpocket.prior import sample_prior, sample_sphere


def test_default_config_has_released_sizes():
    model = HyperPocket(HyperConfig())
    assert sum(model.target.sizes) == 19_011
    assert round(sum(weight.numel() for weight in model.parameters()) / 1e6, 1) == 43.3


def test_sample_sphere_prefixes_are_uniform():
    sphere = sample_sphere(4, 4096, torch.Generator().manual_seed(0))
    torch.testing.assert_close(sphere.norm(dim=2), torch.ones(4, 4096))
    for count in 256, 4096:
        prefix = sphere[:, :count]
        assert prefix.mean(1).abs().max() < 0.02
        assert (prefix.mT @ prefix / count - torch.eye(3) / 3).abs().max() < 0.02


@pytest.mark.parametrize(
    ("prior", "progress", "min_radius", "fraction_within_half"),
    [
        ("sphere", 0.0, 1.0, 0),
        ("ball", 1.0, 0.0, 1 / 8),
        ("ball_to_sphere", 0.0, 0.0, 1 / 8),
        ("ball_to_sphere", 0.06, 0.6, 0),
        ("ball_to_sphere", 0.1, 1.0, 0),
    ],
)
def test_sample_prior_radii_follow_schedule(prior, progress, min_radius, fraction_within_half):
    config, generator = (
        HyperConfig(prior=prior, prior_anneal_fraction=0.1),
        torch.Generator().manual_seed(0),
    )
    radii = sample_prior(config, 1, 20_000, progress, generator).norm(dim=2)
    assert radii.min() == pytest.approx(min_radius, abs=0.06)
    assert radii.max() == pytest.approx(1, abs=1e-3)
    assert (radii < 0.5).float().mean() == pytest.approx(fraction_within_half, abs=0.01)


def test_true_kl_is_minimal_at_prior_and_released_kl_at_zero_variance():
    stds = torch.tensor([[0.001, 0.05, 0.5, 1.0, 2.0]])
    posterior = Posterior(torch.full_like(stds, 0.3), stds.log())
    torch.testing.assert_close(
        posterior.kl_divergence(), kl_divergence(Normal(0.3, stds), Normal(0, 1))
    )
    assert posterior.kl_divergence().argmin() == 3
    assert posterior.released_kl_divergence().argmin() == 0


def test_variational_loss_applies_warmup_and_free_bits():
    # With unit variance, the two numbers cost 0.005 and 2 nats.
    mean = torch.tensor([[0.1, 2.0]], requires_grad=True)
    config = HyperConfig(kl_weight=3.0, kl_warmup=0.2, free_bits=0.1)

    def compute_terms(progress):
        return compute_variational_loss(torch.ones(()), Posterior(mean, 0 * mean), config, progress)

    losses = [compute_terms(progress)["loss"].item() for progress in (0, 0.1, 0.9)]
    assert losses == pytest.approx([1, 1 + 1.5 * 2.1, 1 + 3 * 2.1])
    assert compute_terms(0.9)["kl"].item() == pytest.approx(2.005)
    assert torch.autograd.grad(compute_terms(0.9)["loss"], mean)[0].tolist() == [[0, 6]]


def test_find_missing_part_selects_distant_points():
    line = np.linspace([0, 0, 0], [1, 0, 0], 101, dtype=np.float32)
    np.testing.assert_array_equal(find_missing_part(line, line[:50], 0.035), line[53:])
    assert len(find_missing_part(line, line, 0.035)) > 0


@pytest.mark.parametrize(
    "setting",
    [{"target_widths": ()}, {"missing_code_size": 0}, {"best_guesses": 1.0}, {"sigma": -1}],
)
def test_hyper_config_names_invalid_field(setting):
    with pytest.raises(PointfillError, match=f"config.{next(iter(setting))}"):
        HyperConfig(**setting)
