"""The interface of a model, as training and inference call it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pointfill.models.migration import migrate_tensor_names
from pointfill.structures import FrameKind, Observation, Prediction, Sample, SampleSource, take_rows

Batch = dict[str, Tensor]
"""The arrays of `Model.example`, stacked."""


FULL_POINT_COUNT = 16_384
"""The number of points in a full-resolution prediction."""
TEACHER = "teacher"
"""The name of the auxiliary model that has a run's initial weights, for distillation."""


class ProcessLocal:
    """Wraps a training-time value that is neither saved nor pickled for data workers."""

    def __init__(self, value: Any = None) -> None:
        self.value = value

    def __reduce__(self) -> tuple[type, tuple]:
        return ProcessLocal, ()


def collate_examples(
    examples: Sequence[dict[str, np.ndarray]], device: torch.device | None = None
) -> Batch:
    arrays = {name: np.stack([example[name] for example in examples]) for name in examples[0]}
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Settings that every model has. A checkpoint stores them beside the weights."""

    frame: FrameKind = "scan"
    scan_points: int = 1024
    whole_points: int = 2048


class Model(nn.Module):
    """A completion model. A subclass needs only `loss` and `sample`.

    Every coordinate lies in the scan's frame.
    """

    config_class: ClassVar[type[ModelConfig]] = ModelConfig
    generative: ClassVar[bool] = False
    """Whether sampling gives different completions."""
    static_loss: bool = False
    """Whether `loss` never synchronizes with the host, and runs the same kernels in a `loss_phase`.

    Its steps are then replayed as CUDA graphs.
    """

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def uses_surroundings(self) -> bool:
        """Whether `predict` uses an observation's depth images and support."""
        return False

    def example(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Convert one sample to the arrays that `loss` reads. Their shapes must not vary."""
        indices = take_rows(rng.permutation(len(sample.whole)), self.config.whole_points)
        return {
            "scan": take_rows(sample.scan.points, self.config.scan_points),
            "whole": sample.whole[indices],
        }

    def make_examples(
        self, sample: Sample, rng: np.random.Generator
    ) -> list[dict[str, np.ndarray]]:
        """Return the examples that one sample adds to a replay pool: by default, `example`."""
        return [self.example(sample, rng)]

    def augment(self, batch: Batch) -> Batch:
        """Apply random augmentations to a training batch, on its device."""
        return batch

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Return scalar terms, of which `loss` is minimized. `progress` runs from 0 to 1."""
        raise NotImplementedError

    def loss_phase(self, progress: float) -> Hashable:
        """Return a key that changes whenever a static loss's dependence on `progress` does."""
        return None

    def sample(
        self,
        scan: Tensor,
        points: int,
        variants: int = 1,
        *,
        temperature: float = 0.0,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Complete (B, N, 3) scans into (B, variants, points, 3) completions.

        A temperature of 0 gives the best guess and 1 samples the prior. `generator`
        is a CPU generator. Every prefix of the points must be a uniform subsample.
        """
        raise NotImplementedError

    def predict(
        self,
        observations: Sequence[Observation],
        points: int,
        variants: int,
        temperature: float,
        seed: int,
    ) -> list[list[Prediction]]:
        """Predict `variants` completions of each observation. All inference calls this.

        It calls `sample`. Override it to read more than the points, or to give a confidence.
        """
        predictions = []
        for observation in observations:
            scan = torch.from_numpy(take_rows(observation.points, self.config.scan_points))
            completions = self.sample(
                scan[None].to(self.device),
                points,
                variants,
                temperature=temperature,
                generator=torch.Generator().manual_seed(seed),
            )
            predictions.append(
                [Prediction(completion.float().cpu().numpy()) for completion in completions[0]]
            )
        return predictions

    def before_training(
        self, source: SampleSource, helpers: dict[str, "Model"], cache: Path
    ) -> None:
        """Precompute what `example` needs for the shapes of the training set.

        It runs at every start and resume, and never for the validation set.

        Args:
            source: The training set.
            helpers: The trained models that the recipe requires, by name.
            cache: A directory that is kept on a resume and cleared when the data changes.
        """

    def validation_example(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Convert one sample to the arrays that `validate` reads: `scan` and `whole`."""
        return Model.example(self, sample, rng)

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        """Return a batch's mean metrics. The lowest `score` selects the best weights."""
        from pointfill.metrics import chamfer_l1

        predicted = self.sample(
            batch["scan"], self.config.whole_points, generator=torch.Generator().manual_seed(0)
        )
        return {"score": chamfer_l1(predicted[:, 0].float(), batch["whole"]).mean()}

    def migrate(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Convert weights that an earlier release stored to this model's `state_dict`."""
        return migrate_tensor_names(weights, self)

    def adam_parameters(self) -> Iterable[nn.Parameter]:
        """Matrices that Muon should leave to Adam, such as embeddings and output layers."""
        return ()
