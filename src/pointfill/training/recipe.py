"""The settings of a training run."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal

from pointfill.data.settings import ViewSettings
from pointfill.errors import PointfillError, check_range
from pointfill.models.base import ModelConfig


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """The optimizer's settings.

    Attributes:
        kind: `muon` gives matrices and flattened convolutions to Muon, and leaves Adam the
            small tensors and `Model.adam_parameters`.
        learning_rate: Adam's peak rate.
        betas: Adam's momenta.
        muon_rate: Muon's peak rate.
        muon_momentum: Muon's Nesterov momentum.
        muon_iterations: Newton-Schulz iterations that orthogonalize each update.
        weight_decay: Decoupled, and only for tensors of two or more dimensions.
        tuning: Scales both learning rates in a run that starts from trained weights.
        pairs_boost: Also scales them on a user's paired scans, which differ more from the
            original training data than simulated scans do.
        clip: The maximum global gradient norm, or 0 for no limit.
    """

    kind: Literal["adam", "muon"] = "adam"
    learning_rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    muon_rate: float = 0.01
    muon_momentum: float = 0.95
    muon_iterations: int = 4
    weight_decay: float = 0.0
    tuning: float = 1.0
    pairs_boost: float = 1.0
    clip: float = 1.0

    def __post_init__(self) -> None:
        check_range("optimizer.learning_rate", self.learning_rate, 0, 10)
        check_range("optimizer.muon_rate", self.muon_rate, 0, 10)
        for beta in self.betas:
            check_range("optimizer.betas", beta, 0, 0.999999)
        check_range("optimizer.muon_momentum", self.muon_momentum, 0, 0.999999)
        check_range("optimizer.muon_iterations", self.muon_iterations, 1, 5)
        check_range("optimizer.weight_decay", self.weight_decay, 0, 10)
        check_range("optimizer.tuning", self.tuning, 0, 10)
        check_range("optimizer.pairs_boost", self.pairs_boost, 0, 1000)
        check_range("optimizer.clip", self.clip, 0, 1e12)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The learning rate over a run, in fractions of its budget of steps or minutes.

    Attributes:
        kind: `linear` holds the rate and then lowers it to zero. `steps` cuts the run into
            equal periods and multiplies the rate by `factor` after each, as the papers do.
        warmup: The fraction at the start over which the rate rises.
        decay: The fraction at the end over which a `linear` rate falls; 0 keeps it constant.
        periods: The number of periods of `steps`. The last may be a fraction of one.
        factor: The factor of `steps`.
    """

    kind: Literal["linear", "steps"] = "linear"
    warmup: float = 0.02
    decay: float = 0.7
    periods: float = 10
    factor: float = 0.7

    def __post_init__(self) -> None:
        check_range("schedule.warmup", self.warmup, 0, 1)
        check_range("schedule.decay", self.decay, 0, 1)
        check_range("schedule.periods", self.periods, 1, 100_000)
        check_range("schedule.factor", self.factor, 0, 1)

    def scale(self, progress: float) -> float:
        """Return the factor on the peak rate at the fraction `progress` of the budget."""
        warmup_scale = min(1.0, max(0.01, progress / self.warmup)) if self.warmup else 1.0
        if self.kind == "steps":
            return warmup_scale * self.factor ** min(
                int(progress * self.periods), math.ceil(self.periods) - 1
            )
        return warmup_scale * (min(1.0, max(0.0, 1 - progress) / self.decay) if self.decay else 1.0)


@dataclass(frozen=True)
class Helper:
    """An auxiliary model, trained first for `share` times as long as the model that needs it.

    Where the command gives no budget, a model whose recipe has `epochs` trains for those.
    """

    recipe: "Recipe"
    share: float

    def __post_init__(self) -> None:
        check_range("share", self.share, 0.001, 100)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A model and the way to train it.

    Attributes:
        architecture: A name in the model registry.
        config: An instance of that architecture's `config_class`.
        description: One line for `pointfill models`.
        views: How shapes become partial scans.
        batch_size: Samples in a step, on each process.
        reuse: The number of nearby steps that use each sample.
        reuse_gap: The minimum number of steps between two uses. The device holds up to twice as
            many batches.
        replay_pool: On an NVIDIA GPU with workers, sample batches from a pool of this many of
            the newest examples, in place of `reuse`. 0 always uses the deterministic loader.
        optimizer: See `Optimizer`.
        schedule: See `Schedule`.
        average: The decay of the weights' exponential moving average, which is validated and
            saved. 0 takes the latest weights.
        steps: The budget when the command gives none, or 0 to leave it to `epochs`.
        epochs: The same in passes over the training set, each followed by a validation; or 0.
        draws_per_shape: The samples that an epoch has for each shape.
        category: The one category of a benchmark to train on, unless its directory names some.
        seed: Determines the initial weights and every sample.
        validation_samples: The number of fixed samples that select the best weights; 0 is
            an epoch of the `val` split.
        requires: The auxiliary models, by name. `Model.before_training` gets the
            trained models under the same names. They may require further models.
        teacher: Keep a copy of the weights that the run starts from, as the model `teacher`.
            `pocketfield` distills it on lone scans, so that it learns scenes without forgetting.
        precision: `auto` computes the loss in bfloat16 where the device has it.
        compile: Use `torch.compile` on a GPU.
    """

    architecture: str
    config: ModelConfig
    description: str = ""
    views: ViewSettings = field(default_factory=ViewSettings)
    batch_size: int = 16
    reuse: int = 1
    reuse_gap: int = 8
    replay_pool: int = 0
    optimizer: Optimizer = field(default_factory=Optimizer)
    schedule: Schedule = field(default_factory=Schedule)
    average: float = 0.995
    steps: int = 20_000
    epochs: int = 0
    draws_per_shape: int = 1
    category: str = ""
    seed: int = 0
    validation_samples: int = 96
    requires: dict[str, Helper] = field(default_factory=dict)
    teacher: bool = False
    precision: Literal["auto", "float32"] = "auto"
    compile: bool = False

    def __post_init__(self) -> None:
        check_range("batch_size", self.batch_size, 1, 65_536)
        check_range("reuse", self.reuse, 1, 64)
        check_range("reuse_gap", self.reuse_gap, 1, 1000)
        check_range("replay_pool", self.replay_pool, 0, 10**8)
        check_range("average", self.average, 0, 0.999999)
        check_range("steps", self.steps, 0 if self.epochs else 1, 10**12)
        check_range("epochs", self.epochs, 0, 10**6)
        check_range("draws_per_shape", self.draws_per_shape, 1, 1000)
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("validation_samples", self.validation_samples, 0, 100_000)
        for name in self.requires:
            if not re.fullmatch(r"[\w-]+", name):
                raise PointfillError(f"a key of requires must be a directory name, got {name!r}")
