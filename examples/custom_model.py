"""A model of your own, trained and used without editing pointfill.

    pointfill train examples.custom_model:RECIPE --data DATA -o runs/mine --max-minutes 5
    python examples/custom_model.py complete scan.ply -o whole.ply --model runs/mine

A checkpoint never imports code, so the second line runs pointfill's command from this file,
which registers the model first. In Python, import this module before `pointfill.load_model`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import pointfill
from pointfill.models.base import Batch, Model, ModelConfig
from pointfill.training import Optimizer, Recipe


@dataclass(frozen=True, kw_only=True)
class BlobConfig(ModelConfig):
    """Each field is saved with the weights, and `--set config.width=64` changes it."""

    width: int = 128


@pointfill.register_model("blob")
class Blob(Model):
    """Pools the scan into one vector, which maps points of a sphere onto the object."""

    config_class = BlobConfig

    def __init__(self, config: BlobConfig) -> None:
        super().__init__(config)
        width = config.width
        self.encoder = nn.Sequential(nn.Linear(3, width), nn.ReLU(), nn.Linear(width, width))
        self.point_embedding = nn.Linear(3, width)
        self.decoder = nn.Sequential(
            nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 3)
        )

    def sample(
        self,
        scan: Tensor,
        points: int,
        variants: int = 1,
        *,
        temperature: float = 0.0,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        code = self.encoder(scan).amax(dim=1)
        noise = torch.randn(len(scan), variants, points, 3, generator=generator).to(scan.device)
        sphere = nn.functional.normalize(noise, dim=-1)
        # Layers may run in bfloat16, which is too coarse for distances.
        return self.decoder(code[:, None, None] + self.point_embedding(sphere)).float()

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        prediction = self.sample(batch["scan"], self.config.whole_points)[:, 0]
        return {"loss": pointfill.metrics.chamfer_l1(prediction, batch["whole"]).mean()}


RECIPE = Recipe(
    architecture="blob",
    config=BlobConfig(scan_points=256, whole_points=512),
    optimizer=Optimizer(learning_rate=2e-3),
    steps=2000,
)

if __name__ == "__main__":
    from pointfill.cli import main

    main()
