"""The PointNet behind E_e and E_m, and the variational part of the latter."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointfill.models.hyperpocket.config import HyperConfig
from pointfill.models.layers.mlp import Mlp, encode_fourier_features, get_fourier_size
from pointfill.models.layers.normalization import FeatureNorm
from pointfill.models.layers.pooling import max_pool


class Encoder(nn.Module):
    """Shared layers, a max-pool and two more layers: (B, N, 3) points give (B, outputs)."""

    def __init__(self, config: HyperConfig, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.octaves = config.octaves
        self.shared = Mlp([get_fourier_size(config.octaves), *widths], coordinate_input=True)
        self.norm = FeatureNorm(widths[-1]) if config.standardise else nn.Identity()
        self.head = Mlp([widths[-1], config.pooled_width, outputs])

    def forward(self, points: Tensor) -> Tensor:
        features = encode_fourier_features(points, self.octaves)
        pooled = max_pool(self.shared.forward_hidden, self.shared.last, features)
        return self.head(self.norm(pooled.values)).to(points.dtype)


class Posterior(NamedTuple):
    """A Gaussian over codes, with a (B, C) mean and log standard deviation."""

    mean: Tensor
    log_std: Tensor

    @classmethod
    def from_outputs(cls, outputs: Tensor) -> "Posterior":
        """From a `VariationalEncoder`'s outputs."""
        mean, log_std = outputs.chunk(2, dim=-1)
        return cls(mean, log_std.clamp(-20, 1))

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def kl_divergence(self) -> Tensor:
        """(B, C) nats from the standard Gaussian."""
        return (self.mean.square() + (2 * self.log_std).exp() - 1) / 2 - self.log_std

    def released_kl_divergence(self) -> Tensor:
        """The same formula with the standard deviation as the log-variance, as released."""
        std = self.log_std.exp()
        return (self.mean.square() + std.exp() - 1 - std) / 2


class VariationalEncoder(Encoder):
    def __init__(self, config: HyperConfig, widths: tuple[int, ...], code_size: int) -> None:
        super().__init__(config, widths, 2 * code_size)
        # A small initial variance lets the decoder learn to use the code before the KL term acts.
        with torch.no_grad():
            self.head.last.weight[code_size:] *= 0.1
            self.head.last.bias[code_size:] = -2.0

    def compute_posterior(self, points: Tensor) -> Posterior:
        return Posterior.from_outputs(self(points))

    def encode_mean(self, points: Tensor, count: int) -> Tensor:
        """Return the posterior mean of one (M, 3) cloud, from `count` of its points.

        A max-pool grows with the number of points, so it must get as many as in training.
        """
        indices = torch.linspace(0, len(points) - 1, count).round().long()
        return self.compute_posterior(points[indices][None]).mean[0]


def compute_variational_loss(
    chamfer: Tensor, posterior: Posterior, config: HyperConfig, progress: float
) -> dict[str, Tensor]:
    """DM + lambda D_KL as `loss`, with its `chamfer` term and a sample's `kl` in nats."""
    nats = posterior.kl_divergence().mean(0)
    if config.kl == "released":
        penalty = posterior.released_kl_divergence().mean(0).sum()
    else:
        penalty = config.get_kl_scale(progress) * nats.clamp_min(config.free_bits).sum()
    loss = chamfer + config.kl_weight * penalty
    return {"loss": loss, "chamfer": chamfer.detach(), "kl": nats.sum().detach()}
