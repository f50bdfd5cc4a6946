"""Folding (Yang et al., 2018) and AtlasNet (Groueix et al., 2018): surfaces from flat grids."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from pointfill.errors import PointfillError
from pointfill.models.base import ModelConfig
from pointfill.models.config_checks import check_widths
from pointfill.models.dense import DenseConfig, DenseModel
from pointfill.models.layers.grid import make_folding_grid
from pointfill.models.layers.mlp import ConditionedMlp

_GRID_GAIN = 2.0


@dataclass(frozen=True, kw_only=True)
class FoldingConfig(DenseConfig):
    """Settings of Folding and AtlasNet.

    Attributes:
        output_points: The points of all the grids together.
        fold_widths: The hidden layers of each fold.
        patches: The number of grids, each with separate folds.
    """

    output_points: int = 16384
    fold_widths: tuple[int, ...] = (512, 512)
    patches: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_widths(self, "output_points", "fold_widths", "patches")
        if self.output_points % self.patches:
            raise PointfillError(
                f"config.output_points must be a multiple of config.patches = {self.patches}, "
                f"got {self.output_points}"
            )


class GridModel(DenseModel):
    config_class: ClassVar[type[ModelConfig]] = FoldingConfig
    config: FoldingConfig
    grid: Tensor

    def __init__(self, config: FoldingConfig) -> None:
        super().__init__(config)
        grid = make_folding_grid(config.output_points // config.patches, 0.5)
        self.register_buffer("grid", grid, persistent=False)

    def _build_folds(self, inputs: int) -> nn.ModuleList:
        """For each patch, an MLP from `[point, global feature]` to 3D."""
        widths = [*self.config.fold_widths, 3]
        folds = [
            ConditionedMlp(inputs, self.encoder.size, widths, coordinate_output=True)
            for _ in range(self.config.patches)
        ]
        # Otherwise the global feature dominates, and the initial grid collapses to one point.
        for fold in folds:
            nn.init.normal_(fold.point_projection.weight, std=_GRID_GAIN)
        return nn.ModuleList(folds)


class Folding(GridModel):
    """A grid folded into 3D, and then folded again."""

    def __init__(self, config: FoldingConfig) -> None:
        super().__init__(config)
        self.first_folds, self.second_folds = self._build_folds(2), self._build_folds(3)

    def decode(self, feature: Tensor) -> Tensor:
        grid = self.grid.expand(len(feature), -1, -1)
        pairs = zip(self.first_folds, self.second_folds, strict=True)
        return torch.cat([second(first(grid, feature), feature) for first, second in pairs], 1)


class AtlasNet(GridModel):
    """Several patches, each folded once. Training draws its points anywhere on them."""

    def __init__(self, config: FoldingConfig) -> None:
        super().__init__(config)
        self.charts = self._build_folds(2)

    def decode(self, feature: Tensor) -> Tensor:
        grid = self.grid.expand(len(feature), -1, -1)
        patches = [
            chart(torch.rand_like(grid) - 0.5 if self.training else grid, feature)
            for chart in self.charts
        ]
        return torch.cat(patches, 1)
