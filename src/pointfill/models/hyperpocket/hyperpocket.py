"""HyperPocket, and HyperPocket(Rec), which lacks the encoder of the missing part."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pointfill import ops
from pointfill.models.base import Batch
from pointfill.models.hyperpocket.base import HyperModel
from pointfill.models.hyperpocket.config import HyperConfig
from pointfill.models.hyperpocket.encoder import (
    Encoder,
    VariationalEncoder,
    compute_variational_loss,
)
from pointfill.models.latent import Encoding
from pointfill.models.layers.box import decode_box_sides
from pointfill.structures import Sample, take_rows

MIN_MISSING_POINTS = 16
_MAX_SCAN_POINTS = 4096


def find_missing_part(
    ground_truth: np.ndarray, scan: np.ndarray, min_distance: float
) -> np.ndarray:
    """Return P_m of a depth view: the points beyond `min_distance`, or else the farthest."""
    squared = ops.nearest(ground_truth, scan)[0]
    far = squared > min_distance**2
    return (
        ground_truth[far]
        if far.sum() >= MIN_MISSING_POINTS
        else ground_truth[squared.argsort()[-MIN_MISSING_POINTS:]]
    )


class HyperPocketRec(HyperModel):
    """One completion for each scan, from z_e alone (Appendix A)."""

    def __init__(self, config: HyperConfig) -> None:
        encoder = Encoder(config, config.encoder_widths, config.scan_code_size)
        super().__init__(config, encoder, config.scan_code_size)

    @property
    def code_size(self) -> int:
        return 0

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        z_e = self.encode_scans(batch["scan"])
        return {"loss": self.compute_reconstruction_loss(z_e, batch["whole"], progress)}


class HyperPocket(HyperModel):
    """Many completions for each scan: z_m describes the missing part and follows a Gaussian."""

    generative: ClassVar[bool] = True

    def __init__(self, config: HyperConfig) -> None:
        encoder = Encoder(config, config.encoder_widths, config.scan_code_size)
        super().__init__(config, encoder, config.scan_code_size + config.missing_code_size)
        self.missing_encoder = VariationalEncoder(
            config, config.missing_widths, config.missing_code_size
        )

    @property
    def code_size(self) -> int:
        return self.config.missing_code_size

    def example(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        arrays = super().example(sample, rng)
        missing = sample.missing
        if missing is None or not len(missing):
            scan = sample.scan.points[:_MAX_SCAN_POINTS]
            missing = find_missing_part(arrays["whole"], scan, self.config.missing_distance)
        indices = rng.permutation(len(missing))[: self.config.missing_points]
        missing = take_rows(missing[indices], self.config.missing_points)
        return arrays | {"missing": missing, "cut": np.array(sample.missing is not None, np.uint8)}

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """The objective J of Section 3."""
        zero_latent_count = int(self.config.best_guesses * len(batch["scan"]))
        if zero_latent_count:
            # Depth views get z_m = 0 first, which leaves z_m to the more ambiguous plane cuts.
            order = batch["cut"].argsort(stable=True)
            batch = {name: values[order] for name, values in batch.items()}
        z_e = self.encode_scans(batch["scan"])
        posterior = self.missing_encoder.compute_posterior(
            self._to_box_units(batch["missing"], z_e)[zero_latent_count:]
        )
        z_m = torch.cat([z_e.new_zeros(zero_latent_count, self.code_size), posterior.sample()])
        z = self.make_decoder_input(z_e, z_m)
        chamfer = self.compute_reconstruction_loss(z, batch["whole"], progress, zero_latent_count)
        return compute_variational_loss(chamfer, posterior, self.config, progress)

    def compute_mean_codes(self, features: Tensor, batch: Batch) -> Tensor:
        return self.missing_encoder.compute_posterior(
            self._to_box_units(batch["missing"], features)
        ).mean

    def encode_missing(self, encoding: Encoding, missing: Tensor) -> Tensor:
        missing = self._to_box_units(missing.to(encoding.features), encoding.features)
        return self.missing_encoder.encode_mean(missing, self.config.missing_points)

    def _to_box_units(self, missing: Tensor, z_e: Tensor) -> Tensor:
        return missing / decode_box_sides(z_e[..., None, :3]) if self.config.box_units else missing

    def adam_parameters(self) -> Iterator[nn.Parameter]:
        yield from super().adam_parameters()
        yield from self.missing_encoder.head.last.parameters()
