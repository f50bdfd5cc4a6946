"""A source and models that train in milliseconds and need no compiled kernel."""

import os
import signal
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from pointfill import PointfillError
from pointfill.models import register_model
from pointfill.models.base import Model, ModelConfig
from pointfill.structures import Observation, Sample
from pointfill.training import Helper, Optimizer, Recipe, train


class Boxes:
    """Clouds of different proportions, half seen."""

    categories = ("box",)

    def __init__(self, split, views, frame, count=12):
        rng = np.random.default_rng(len(split))
        self.shapes = rng.uniform(-1, 1, (count, 32, 3)) * rng.uniform(0.2, 1, (count, 1, 3))
        self.noise = 0.01 * views.noise

    def __len__(self):
        return len(self.shapes)

    def surface(self, shape):
        return self.shapes[shape].astype(np.float32)

    def draw(self, rng, shape=None):
        shape = rng.integers(len(self)) if shape is None else shape
        ground_truth = self.surface(shape)
        observed = ground_truth[:16] + rng.normal(0, self.noise, (16, 3)).astype(np.float32)
        return Sample(Observation(observed), ground_truth, shape, 0)


class DamagedBoxes(Boxes):
    def draw(self, rng, shape=None):
        raise PointfillError("box.ply: damaged")


@dataclass(frozen=True, kw_only=True)
class ToyConfig(ModelConfig):
    scan_points: int = 16
    whole_points: int = 8
    width: int = 16
    layers: int = 1
    noisy: bool = True
    bad_from: float = 2.0
    bad_until: float = 2.0


@register_model("toy")
class Toy(Model):
    """Has all that makes resuming hard: dropout, running statistics and a late stage."""

    config_class = ToyConfig

    def __init__(self, config):
        super().__init__(config)
        width = config.width
        noisy = [nn.BatchNorm1d(width), nn.Dropout(0.1)] if config.noisy else []
        hidden = [nn.Linear(width, width) for _ in range(config.layers)]
        self.body = nn.Sequential(nn.Linear(48, width), *noisy, nn.Tanh(), *hidden, nn.Tanh())
        self.head = nn.Linear(width, 3)
        self.late = nn.Linear(width, width)

    def before_training(self, source, helpers, cache):
        (cache / "helpers.txt").write_text(" ".join(helpers))

    def loss(self, batch, progress):
        if progress >= float(os.environ.get("TOY_KILLED_AT", 2)):
            os.kill(os.getpid(), signal.SIGKILL)
        bad = self.config.bad_from <= progress < self.config.bad_until
        features = self.body(batch["scan"].abs().flatten(1) * (torch.nan if bad else 1))
        late = self.late(features)
        size = self.head(features + late if progress >= 0.5 else features).float()
        return {"loss": (size - batch["whole"].abs().amax(1)).square().mean(), "late": late.mean()}

    def sample(self, scan, points, variants=1, *, temperature=0.0, generator=None):
        size = self.head(self.body(scan.abs().flatten(1)))
        return size[:, None, None] * torch.linspace(-1, 1, points)[:, None].expand(variants, -1, 3)

    def validate(self, batch):
        return {"score": self.loss(batch, 0.0)["loss"], "mean": batch["scan"].mean()}


RECIPE = Recipe(
    architecture="toy",
    config=ToyConfig(),
    batch_size=8,
    reuse=3,
    optimizer=Optimizer(kind="muon", learning_rate=0.01, weight_decay=0.01),
    validation_samples=5,
    average=0.9,
    precision="float32",
)


def make_recipe_with_auxiliaries(recipe, **relative_lengths):
    return replace(
        RECIPE, requires={name: Helper(recipe, s) for name, s in relative_lengths.items()}
    )


def train_toy(out, recipe=RECIPE, data=Boxes, **options):
    return train(recipe, data, out, **{"workers": 0, "cpu": True, **options})
