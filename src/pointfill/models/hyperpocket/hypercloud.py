"""HyperCloud (Spurek et al., 2020): a variational autoencoder of whole shapes."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pointfill.errors import PointfillError
from pointfill.models.base import Batch
from pointfill.models.hyperpocket.base import HyperModel
from pointfill.models.hyperpocket.config import HyperConfig
from pointfill.models.hyperpocket.encoder import (
    Posterior,
    VariationalEncoder,
    compute_variational_loss,
)
from pointfill.models.latent import Encoding
from pointfill.structures import Observation


@dataclass(frozen=True)
class CloudEncoding(Encoding):
    """`features` holds the posterior's mean, then its log standard deviation."""

    points: Tensor


class HyperCloud(HyperModel):
    """One code encodes the complete shape, so the model reconstructs or generates shapes."""

    generative: ClassVar[bool] = True
    scan_encoder: VariationalEncoder

    def __init__(self, config: HyperConfig) -> None:
        if config.box_units:
            raise PointfillError("config.box_units must be False for HyperCloud, got True")
        encoder = VariationalEncoder(config, config.encoder_widths, config.scan_code_size)
        super().__init__(config, encoder, config.scan_code_size)

    @property
    def code_size(self) -> int:
        return self.config.scan_code_size

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """The objective J_HC of Section 3."""
        posterior = self.scan_encoder.compute_posterior(
            batch["whole"][:, : self.config.scan_points]
        )
        chamfer = self.compute_reconstruction_loss(posterior.sample(), batch["whole"], progress)
        return compute_variational_loss(chamfer, posterior, self.config, progress)

    def generate(
        self,
        shapes: int,
        points: int,
        *,
        temperature: float = 1.0,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """(shapes, points, 3) new objects, from the prior."""
        noise = torch.randn(shapes, self.code_size, generator=generator).to(self.device)
        return self.sample_surfaces(temperature * self.config.sigma * noise, points, generator)

    def sample_batch_codes(
        self, features: Tensor, count: int, temperature: float, generator: torch.Generator | None
    ) -> Tensor:
        mean, log_std = Posterior.from_outputs(features[:, None])
        return mean + log_std.exp() * super().sample_batch_codes(
            features, count, temperature, generator
        )

    def make_decoder_input(self, features: Tensor, codes: Tensor) -> Tensor:
        return codes

    def encode_scan(self, scan: Observation) -> CloudEncoding:
        return CloudEncoding(super().encode_scan(scan).features, self.to_scan_tensor(scan))

    def encode_missing(self, encoding: Encoding, missing: Tensor) -> Tensor:
        assert isinstance(encoding, CloudEncoding)
        complete_shape = torch.cat([encoding.points, missing.to(encoding.points)])
        return self.scan_encoder.encode_mean(complete_shape, self.config.scan_points)
