"""The auxiliary models that select a shape's critical points (MSPCN, Sections 3.2 and 4.1)."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.models.base import Batch, Model, ModelConfig, ProcessLocal
from pointfill.models.config_checks import check_field_ranges, check_widths
from pointfill.models.dense import DenseConfig, DenseModel
from pointfill.models.layers.mlp import Mlp
from pointfill.structures import Sample, SampleSource, take_rows


@dataclass(frozen=True, kw_only=True)
class AuxiliaryConfig(DenseConfig):
    """Settings of the autoencoder, the classifier and the sampler.

    Attributes:
        decoder_widths: The fully connected layers after the encoder.
        outputs: The points that the autoencoder or the sampler makes, or the maximum number
            of the classifier's categories.
        proximity_weight: Multiplies the loss that keeps a sampler's points near the shape.
    """

    scan_points: int = 16384
    decoder_widths: tuple[int, ...] = (1024, 1024)
    outputs: int = 1024
    proximity_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_widths(self, "decoder_widths", "outputs")
        check_field_ranges(self, 0, 1e6, "proximity_weight")


class AuxiliaryModel(DenseModel):
    """MSPCN's encoder and fully connected layers, on the complete shape."""

    config_class: ClassVar[type[ModelConfig]] = AuxiliaryConfig
    config: AuxiliaryConfig
    predicts_points: ClassVar[bool] = True

    def __init__(self, config: AuxiliaryConfig) -> None:
        super().__init__(config)
        outputs = config.outputs * (3 if self.predicts_points else 1)
        widths = [self.encoder.size, *config.decoder_widths, outputs]
        self.decoder = Mlp(widths, coordinate_output=self.predicts_points)

    def decode(self, feature: Tensor) -> Tensor:
        return self.decoder(feature).unflatten(1, (-1, 3))

    def example(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {
            "scan": take_rows(sample.whole, self.config.scan_points),
            "whole": take_rows(sample.whole, self.config.whole_points),
            "category": np.array(sample.category, np.int64),
        }

    validation_example = example

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        terms = self.loss(batch, 1.0)
        return {"score": terms.pop("loss"), **terms}

    def adam_parameters(self) -> Iterator[nn.Parameter]:
        yield from self.decoder.last.parameters()


class AutoEncoder(AuxiliaryModel):
    """Reconstructs the complete shape from its global feature."""


class Classifier(AuxiliaryModel):
    """Predicts the shape's category. `forward` returns the points of the max-pool's maxima."""

    predicts_points: ClassVar[bool] = False

    def before_training(self, source: SampleSource, helpers: dict[str, Model], cache: Path) -> None:
        if not 2 <= len(source.categories) <= self.config.outputs:
            raise PointfillError(
                f"the classifier needs from 2 to config.outputs = {self.config.outputs} "
                f"categories, and the data has {len(source.categories)}"
            )

    def forward(self, scan: Tensor) -> Tensor:
        return scan.take_along_dim(self.encoder(scan).argmax_indices[..., None], 1)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        logits = self.decoder(self.encoder(batch["scan"]).feature)
        is_correct = logits.argmax(1) == batch["category"]
        return {
            "loss": cross_entropy(logits, batch["category"]),
            "accuracy": is_correct.float().mean(),
        }


class Sampler(AuxiliaryModel):
    """Generates a few points that minimize a frozen task network's loss (Dovrat et al., 2019).

    The points are ordered by importance, so that one sampler serves stages of any size.
    """

    def __init__(self, config: AuxiliaryConfig) -> None:
        super().__init__(config)
        self._task = ProcessLocal()

    def before_training(self, source: SampleSource, helpers: dict[str, Model], cache: Path) -> None:
        if "task" not in helpers:
            raise PointfillError(f"the sampler's recipe must require 'task', got {list(helpers)}")
        self._task = ProcessLocal(helpers["task"])

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        generated, shape = self(batch["scan"]), batch["scan"]
        sizes = {max(1, self.config.outputs // divisor) for divisor in (1, 4, 16)}
        subsets = [batch | {"scan": generated[:, :size]} for size in sorted(sizes)]
        task = torch.stack(
            [self._task.value.loss(subset, 1.0)["loss"] for subset in subsets]
        ).mean()
        # The mean and the maximum distance to the shape, and the coverage of the shape.
        (to_shape, _), (from_shape, _) = ops.nearest_both_ways(generated, shape)
        proximity = to_shape.mean() + to_shape.amax(1).mean() + from_shape.mean()
        loss = task + self.config.proximity_weight * proximity
        return {"loss": loss, "task": task, "proximity": proximity}

    def generate(self, surface: np.ndarray) -> np.ndarray:
        """(outputs, 3) points for one (M, 3) shape, the most important first."""
        shape = torch.from_numpy(take_rows(surface, self.config.scan_points)).to(self.device)
        return self(shape[None])[0].numpy(force=True)


def find_max_pool_indices(auxiliary: DenseModel, surface: np.ndarray) -> np.ndarray:
    """Return S^mp: the indices of an (M, 3) surface that are maxima of the last max-pool."""
    encoded = auxiliary.encoder(torch.from_numpy(surface)[None].to(auxiliary.device))
    return np.unique(encoded.argmax_indices.cpu().numpy())
