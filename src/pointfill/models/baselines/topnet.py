"""TopNet (Tchapmi et al., 2019): a rooted tree whose leaves are the points."""

import math
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from pointfill.errors import PointfillError
from pointfill.models.base import ModelConfig
from pointfill.models.config_checks import check_widths
from pointfill.models.dense import DenseConfig, DenseModel
from pointfill.models.layers.mlp import ConditionedMlp, Mlp


@dataclass(frozen=True, kw_only=True)
class TopNetConfig(DenseConfig):
    """The defaults give 16,384 points in eight levels, as in MSPCN's Table 3.

    Attributes:
        children: The children of each node, level by level. Their product is the point count.
        node_size: The features of a node.
        level_widths: The hidden layers of each level's MLP.
    """

    children: tuple[int, ...] = (2, 2, 4, 4, 4, 4, 4, 4)
    node_size: int = 8
    level_widths: tuple[int, ...] = (512, 256, 128)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_widths(self, "children", "node_size", "level_widths")
        if len(self.children) < 2:
            raise PointfillError(f"config.children must have 2 or more levels, got {self.children}")
        if math.prod(self.children) > 2**20:
            raise PointfillError(
                f"config.children must multiply to at most 2**20, got {self.children}"
            )


class TopNet(DenseModel):
    """Each level's MLP turns `[node, global feature]` into the node's children."""

    config_class: ClassVar[type[ModelConfig]] = TopNetConfig
    config: TopNetConfig

    def __init__(self, config: TopNetConfig) -> None:
        super().__init__(config)
        feature, node, hidden = self.encoder.size, config.node_size, config.level_widths
        first, *middle, last = config.children
        self.root = Mlp([feature, *hidden, first * node])
        self.levels = nn.ModuleList(
            ConditionedMlp(node, feature, [*hidden, n * node]) for n in middle
        )
        self.leaves = ConditionedMlp(node, feature, [*hidden, last * 3], coordinate_output=True)

    def decode(self, feature: Tensor) -> Tensor:
        shape = (len(feature), -1, self.config.node_size)
        nodes = self.root(feature).reshape(shape).tanh()
        for level in self.levels:
            nodes = level(nodes, feature).reshape(shape).tanh()
        return self.leaves(nodes, feature).reshape(len(feature), -1, 3)
