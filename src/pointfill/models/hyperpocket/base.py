"""The base class of HyperPocket, HyperPocket(Rec) and HyperCloud."""

from collections.abc import Hashable, Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pointfill import ops
from pointfill.metrics import chamfer_l2
from pointfill.models.base import Batch, ModelConfig
from pointfill.models.density_filter import DensityFilteredModel, remove_sparse_points
from pointfill.models.hyperpocket.config import HyperConfig
from pointfill.models.hyperpocket.encoder import Encoder
from pointfill.models.hyperpocket.hypernetwork import Hypernetwork, TargetNetwork
from pointfill.models.hyperpocket.prior import sample_prior
from pointfill.models.latent import Encoding, HypernetworkModel
from pointfill.models.layers.box import compute_box_sides, decode_box_sides, encode_box_sides
from pointfill.models.layers.losses import chamfer_loss
from pointfill.models.layers.precision import mixed_precision
from pointfill.structures import Observation, Prediction, Sample, take_rows


class HyperModel(DensityFilteredModel, HypernetworkModel):
    """An encoder of the scan, a hypernetwork and its target network."""

    config_class: ClassVar[type[ModelConfig]] = HyperConfig
    config: HyperConfig
    static_loss = True

    def __init__(self, config: HyperConfig, scan_encoder: Encoder, decoder_input_size: int) -> None:
        super().__init__(config)
        self.scan_encoder = scan_encoder
        self.target = TargetNetwork(config.target_widths)
        decoder_input_size += 3 * config.box_units
        self.hypernetwork = Hypernetwork(decoder_input_size, config.hyper_widths, self.target)

    def encode_scans(self, scan: Tensor) -> Tensor:
        """z_e = E_e(P_e) for (B, N, 3) scans. With `box_units`, the box sides come first."""
        if not self.config.box_units:
            return self.scan_encoder(scan)
        sides = compute_box_sides(scan)
        return torch.cat([encode_box_sides(sides), self.scan_encoder(scan / sides[:, None])], 1)

    def predict_target_weights(self, z: Tensor) -> Tensor:
        """theta = D(z), for (K, D) inputs of the hypernetwork."""
        weights = self.hypernetwork(z)
        if self.config.box_units:
            return self.target.scale_outputs(weights, decode_box_sides(z[:, :3]))
        return weights

    def sample_batch_codes(
        self, features: Tensor, count: int, temperature: float, generator: torch.Generator | None
    ) -> Tensor:
        """(B, count, code_size) codes for scans with (B, D) features."""
        noise = torch.randn(len(features), count, self.code_size, generator=generator)
        return temperature * self.config.sigma * noise.to(features)

    def make_decoder_input(self, features: Tensor, codes: Tensor) -> Tensor:
        """z = (z_e, z_m), for (K, D) features and (K, code_size) codes."""
        return torch.cat([features, self.config.code_gain * codes], 1)

    def loss_phase(self, progress: float) -> Hashable:
        return self.config.get_prior_min_radius(progress), self.config.get_kl_scale(progress)

    def compute_reconstruction_loss(
        self, z: Tensor, ground_truth: Tensor, progress: float, zero_latent_count: int = 0
    ) -> Tensor:
        """DM(P, T_D(z)(u)), weighted. The first `zero_latent_count` have z_m = 0."""
        config = self.config
        device = (
            None if ground_truth.is_mps else ground_truth.device
        )  # Apple's GPUs have no float64.
        prior = sample_prior(config, len(z), config.output_points, progress, device=device)
        prediction = self.target(self.predict_target_weights(z), prior.to(ground_truth))
        if not config.knee:
            # The release sums over the points and over the batch, and averages only the KL term.
            (to_truth, _), (to_prediction, _) = ops.nearest_both_ways(prediction, ground_truth)
            return config.chamfer_weight * (to_truth.sum() + to_prediction.sum())
        recall_weights = ground_truth.new_full((len(z), 1), config.reach)
        recall_weights[:zero_latent_count].fill_(config.zero_latent_recall_weight)
        distance = chamfer_loss(
            prediction,
            ground_truth,
            knee=config.knee,
            precision_weight=config.precision_weight,
            recall_weight=recall_weights,
        )
        return config.chamfer_weight * distance.mean()

    def validation_example(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return (super().validation_example if self.config.knee else self.example)(sample, rng)

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        """With the paper's loss, as in its release: CD-L2, decoded from the mean code."""
        if self.config.knee:
            return super().validate(batch)
        features = self.encode_scans(batch["scan"])
        z = self.make_decoder_input(features, self.compute_mean_codes(features, batch))
        completions = self.sample_surfaces(
            z, self.config.output_points, torch.Generator().manual_seed(0)
        )
        return {"score": chamfer_l2(completions, batch["whole"]).mean()}

    def compute_mean_codes(self, features: Tensor, batch: Batch) -> Tensor:
        """(B, code_size) means of the posteriors of a batch of `example`s."""
        return self.sample_batch_codes(features, 1, 0.0, torch.Generator())[:, 0]

    def sample(
        self,
        scan: Tensor,
        points: int,
        variants: int = 1,
        *,
        temperature: float = 0.0,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        with mixed_precision(scan.device, self.config.bfloat16):
            features = self.encode_scans(scan)
        codes = self.sample_batch_codes(features, variants, temperature, generator)
        z = self.make_decoder_input(features.repeat_interleave(variants, 0), codes.flatten(0, 1))
        return self.sample_surfaces(z, points, generator).unflatten(0, (len(scan), variants))

    def build(self, encoding: Encoding, code: Tensor, seed: int = 0) -> Prediction:
        prediction = super().build(encoding, code, seed)
        return remove_sparse_points(prediction, len(prediction.points), self.config.most_stretch)

    def sample_surfaces(self, z: Tensor, points: int, generator: torch.Generator | None) -> Tensor:
        """(K, points, 3) completions for K inputs of the hypernetwork. Their rows correspond."""
        prior = sample_prior(self.config, 1, points, generator=generator)
        return self.map_sphere(self.predict_target_weights(z), prior[0])

    def to_scan_tensor(self, scan: Observation) -> Tensor:
        return torch.from_numpy(take_rows(scan.points, self.config.scan_points)).to(self.device)

    def encode_scan(self, scan: Observation) -> Encoding:
        return Encoding(self.encode_scans(self.to_scan_tensor(scan)[None])[0])

    def draw_codes(
        self,
        encoding: Encoding,
        count: int,
        temperature: float = 1.0,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        return self.sample_batch_codes(encoding.features[None], count, temperature, generator)[0]

    def generate_weights(self, encoding: Encoding, codes: Tensor) -> Tensor:
        return self.predict_target_weights(self._expand_decoder_input(encoding, codes))

    def map_sphere(self, weights: Tensor, sphere: Tensor) -> Tensor:
        return self.target(weights, sphere.to(weights).expand(len(weights), -1, -1))

    def decode(
        self,
        encoding: Encoding,
        codes: Tensor,
        points: int,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        return self.sample_surfaces(self._expand_decoder_input(encoding, codes), points, generator)

    def _expand_decoder_input(self, encoding: Encoding, codes: Tensor) -> Tensor:
        return self.make_decoder_input(encoding.features.expand(len(codes), -1), codes)

    def adam_parameters(self) -> Iterator[nn.Parameter]:
        yield self.hypernetwork.heads
