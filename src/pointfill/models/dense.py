"""The base of the models that decode a fixed number of points from PCN's encoder."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointfill.geometry.resampling import resample_prediction
from pointfill.models.base import Batch
from pointfill.models.config_checks import check_field_ranges
from pointfill.models.density_filter import DensityFilteredModel
from pointfill.models.layers.losses import chamfer_loss
from pointfill.models.layers.pointnet import EncoderConfig, PointEncoder
from pointfill.models.layers.precision import mixed_precision
from pointfill.structures import Prediction


@dataclass(frozen=True, kw_only=True)
class DenseConfig(EncoderConfig):
    """Settings of every model that regresses a fixed number of points.

    Attributes:
        knee: 0 trains on the paper's Chamfer distance; see `chamfer_loss`.
        precision_weight: See `chamfer_loss`.
        most_stretch: See `remove_sparse_points`; 0 keeps all points.
        bfloat16: Infer in bfloat16 where the CPU has it. Only wide layers get faster.
    """

    knee: float = 0.0
    precision_weight: float = 1.0
    most_stretch: float = 0.0
    bfloat16: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_field_ranges(self, 0, 1, "knee")
        check_field_ranges(self, 0, 1e6, "precision_weight")
        if self.most_stretch:
            check_field_ranges(self, 1, 100, "most_stretch")


def resample_to_count(completions: Tensor, count: int) -> Tensor:
    """Resample (B, N, 3) points to (B, count, 3), deterministically.

    The input points come first, shuffled so that every prefix is a uniform subsample.
    """
    rng = np.random.default_rng(0)
    completions = completions[:, torch.from_numpy(rng.permutation(completions.shape[1])[:count])]
    if count == completions.shape[1]:
        return completions
    upsampled = [
        resample_prediction(Prediction(completion), count, rng).points
        for completion in completions.numpy(force=True)
    ]
    return torch.from_numpy(np.stack(upsampled)).to(completions)


class DenseModel(DensityFilteredModel):
    """A subclass needs only `decode`."""

    config: DenseConfig
    static_loss = True

    def __init__(self, config: DenseConfig) -> None:
        super().__init__(config)
        self.encoder = PointEncoder(config)

    def decode(self, feature: Tensor) -> Tensor:
        """Decode (B, C) global features to (B, N, 3) completions, in the encoder's units."""
        raise NotImplementedError

    def forward(self, scan: Tensor) -> Tensor:
        feature = self.encoder(scan).feature
        return self.encoder.to_frame(self.decode(feature), feature)

    def compute_chamfer_loss(
        self, prediction: Tensor, truth: Tensor, counts: Tensor | None = None
    ) -> Tensor:
        knee, precision_weight = self.config.knee, self.config.precision_weight
        return chamfer_loss(
            prediction, truth, knee=knee, precision_weight=precision_weight, counts=counts
        ).mean()

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        return {"loss": self.compute_chamfer_loss(self(batch["scan"]), batch["whole"])}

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
            completion = self(scan)
        return resample_to_count(completion, points)[:, None].expand(-1, variants, -1, -1)
