"""The multi-stage point completion network."""

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from pointfill.models.base import Batch, Model, ModelConfig
from pointfill.models.dense import DenseModel
from pointfill.models.mspcn.cache import CriticalSets
from pointfill.models.mspcn.config import MspcnConfig
from pointfill.models.mspcn.critical import find_auxiliary_model
from pointfill.models.mspcn.first_stage import FirstStage
from pointfill.models.mspcn.noise import replace_with_noise
from pointfill.models.mspcn.schedule import get_stage_weights
from pointfill.models.mspcn.upsampling import FoldingUnit, PuNetUnit, repulsion_loss
from pointfill.structures import Sample, SampleSource, take_rows


class Mspcn(DenseModel):
    """A fully connected first stage, then a cascade of upsampling units (Figure 2).

    With one stage it is the FC baseline, and with two and no attention it is PCN.
    """

    config_class: ClassVar[type[ModelConfig]] = MspcnConfig
    config: MspcnConfig

    def __init__(self, config: MspcnConfig) -> None:
        super().__init__(config)
        feature, sizes = self.encoder.size, config.stages
        self.first_stage = FirstStage([feature, *config.decoder_widths], sizes[0], config.smooth)
        self.units = nn.ModuleList()
        for index in range(len(sizes) - 1):
            width = config.unit_widths[min(index, len(config.unit_widths) - 1)]
            # Points lie on a surface, so their spacing falls with the root of their number.
            span = config.grid_span * (sizes[0] / sizes[index]) ** 0.5
            unit = FoldingUnit if config.unit == "folding" else PuNetUnit
            ratio = sizes[index + 1] // sizes[index]
            self.units.append(unit(feature, width, ratio, span, config.octaves))
        self.critical_sets: CriticalSets | None = None

    def iterate_stages(self, feature: Tensor) -> Iterator[Tensor]:
        """Each stage's (B, N_i, 3) points, Y_i. A stage is computed only when it is asked for."""
        return (self.encoder.to_frame(points, feature) for points in self._run_cascade(feature))

    def _run_cascade(self, feature: Tensor) -> Iterator[Tensor]:
        points = self.first_stage(feature)
        yield points
        for unit in self.units:
            points = unit(points, feature)
            yield points

    def decode(self, feature: Tensor) -> Tensor:
        *_, last = self._run_cascade(feature)
        return last

    def before_training(self, source: SampleSource, helpers: dict[str, Model], cache: Path) -> None:
        if self.config.supervision != "gt" and len(self.config.stages) > 1:
            auxiliary = find_auxiliary_model(self.config, helpers)
            self.critical_sets = CriticalSets(source, self.config, auxiliary, cache)

    def example(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        config = self.config
        noise_fraction = (
            rng.uniform(0, config.max_noise_fraction)
            if rng.random() < config.noisy_scan_fraction
            else 0.0
        )
        scan, is_inlier = replace_with_noise(
            take_rows(sample.scan.points, config.scan_points), noise_fraction, rng
        )
        arrays = {
            "scan": scan,
            "is_inlier": is_inlier,
            "whole": take_rows(sample.whole, config.whole_points),
        }
        if sets := self.critical_sets:
            for stage, indices in enumerate(sets.get_indices(sample.shape), 1):
                arrays[f"critical{stage}"] = sample.whole[take_rows(indices, sets.sizes[stage - 1])]
                arrays[f"count{stage}"] = np.array(len(indices))
        return arrays

    def loss_phase(self, progress: float) -> Hashable:
        return get_stage_weights(self.config, progress)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """The sum of alpha_i L_i over the released stages (Eq. 6 and 7)."""
        config, encoded = self.config, self.encoder(batch["scan"])
        terms, total = {}, torch.zeros((), device=encoded.feature.device)
        # The weights come first: `zip` then stops before it asks for an unreleased stage.
        released = zip(
            get_stage_weights(config, progress), self.iterate_stages(encoded.feature), strict=False
        )
        for stage, (alpha, points) in enumerate(released, 1):
            truth = batch.get(f"critical{stage}", batch["whole"])
            term = self.compute_chamfer_loss(points, truth, batch.get(f"count{stage}"))
            terms[f"stage{stage}"] = term.detach()
            if stage > 1 and config.unit == "punet":
                term = term + config.repulsion_weight * repulsion_loss(points)
            total = total + alpha * term
        if config.noise_weight and encoded.logits is not None:
            term = binary_cross_entropy_with_logits(
                encoded.logits, batch["is_inlier"].to(encoded.logits)
            )
            terms["noise"] = term.detach()
            total = total + config.noise_weight * term
        return {"loss": total, **terms}

    def adam_parameters(self) -> Iterator[nn.Parameter]:
        yield from self.first_stage.mlp.last.parameters()
