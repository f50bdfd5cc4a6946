"""PCN's encoder of two PointNet layers, with MSPCN's attention unit (Figure 3a and 3b)."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pointfill.errors import PointfillError
from pointfill.models.base import ModelConfig
from pointfill.models.config_checks import check_field_ranges, check_widths
from pointfill.models.layers.aggregation import LocalAggregation
from pointfill.models.layers.box import compute_box_sides, decode_box_sides, encode_box_sides
from pointfill.models.layers.mlp import (
    ConditionedMlp,
    Mlp,
    encode_fourier_features,
    get_fourier_size,
)
from pointfill.models.layers.normalization import FeatureNorm
from pointfill.models.layers.pooling import max_pool

MIN_ATTENTION_WEIGHT = 1e-3


@dataclass(frozen=True, kw_only=True)
class EncoderConfig(ModelConfig):
    """The defaults are PCN's sizes.

    Attributes:
        box_units: Normalize input and output points by the scan's box; see `layers.box`.
        octaves: Frequencies of the sines and cosines that are appended to x, y and z.
        first_widths: The first PointNet layer.
        second_widths: The second; its last width is the global feature's length.
        standardise: Normalize the global feature's channels, by running statistics.
        attention: Weight each point before the last max-pool.
        attention_radius: The radius of the attention unit's ball query.
        attention_neighbors: The maximum number of points in each ball.
        attention_widths: The local aggregation's width, then the layers before the softplus.
    """

    scan_points: int = 2048
    whole_points: int = 16384
    box_units: bool = False
    octaves: int = 0
    first_widths: tuple[int, ...] = (128, 256)
    second_widths: tuple[int, ...] = (512, 512, 1024)
    standardise: bool = False
    attention: bool = False
    attention_radius: float = 0.1
    attention_neighbors: int = 16
    attention_widths: tuple[int, ...] = (64, 64)

    def __post_init__(self) -> None:
        check_widths(self, "scan_points", "whole_points", "first_widths", "second_widths")
        check_widths(self, "attention_neighbors", "attention_widths")
        check_field_ranges(self, 0, 12, "octaves")
        check_field_ranges(self, 1e-4, 100, "attention_radius")
        if len(self.second_widths) < 2:
            raise PointfillError(
                f"config.second_widths must have 2 or more layers, got {self.second_widths}"
            )


class AttentionUnit(nn.Module):
    """Ball query, local aggregation and shared layers: the argument of each point's softplus."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.aggregate = LocalAggregation(
            config.first_widths[-1],
            config.attention_widths[0],
            config.attention_radius,
            config.attention_neighbors,
        )
        self.score = Mlp([*config.attention_widths, 1], coordinate_output=True)
        nn.init.ones_(self.score.last.bias)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        return self.score(self.aggregate(points, features))[..., 0]


def compute_attention_weights(logits: Tensor) -> Tensor:
    # The floor keeps a weight from underflowing to zero, where it could never recover.
    return softplus(logits) + MIN_ATTENTION_WEIGHT


class EncoderOutput(NamedTuple):
    """The encoding of (B, N, 3) points.

    Attributes:
        feature: (B, size) global feature. With `box_units`, it starts with the encoded box sides.
        argmax_indices: (B, C) indices of the points that the last max-pool selected.
        logits: (B, N) arguments of `compute_attention_weights`, where there is attention.
    """

    feature: Tensor
    argmax_indices: Tensor
    logits: Tensor | None


class PointEncoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.octaves, self.box_units = config.octaves, config.box_units
        width, channels = config.first_widths[-1], config.second_widths[-1]
        self.size = channels + 3 * config.box_units
        self.pointnet1 = Mlp(
            [get_fourier_size(config.octaves), *config.first_widths], coordinate_input=True
        )
        self.pointnet2 = ConditionedMlp(width, width, config.second_widths, coordinate_input=False)
        self.attention = AttentionUnit(config) if config.attention else None
        self.norm = FeatureNorm(channels) if config.standardise else nn.Identity()

    def forward(self, points: Tensor) -> EncoderOutput:
        inputs, logits = self._encode_coordinates(points), None
        pointnet2, mlp = self.pointnet2, self.pointnet2.mlp

        def compute_hidden(features: Tensor, shift: Tensor) -> Tensor:
            return mlp.forward_hidden(pointnet2.point_projection(features).add_(shift).relu_())

        if self.attention is None:
            # Only the two max-pools read `pointnet1`, so only their maxima need gradients.
            shift = pointnet2.global_projection(
                max_pool(self.pointnet1.forward_hidden, self.pointnet1.last, inputs).values
            )
            pooled = max_pool(
                lambda x, s: compute_hidden(self.pointnet1(x), s), mlp.last, inputs, shift
            )
        else:
            features = self.pointnet1(inputs)
            logits = self.attention(points, features)
            shift = pointnet2.global_projection(features.amax(1))
            pooled = max_pool(
                compute_hidden, mlp.last, features, shift, scores=compute_attention_weights(logits)
            )
        feature = self.norm(pooled.values)
        if self.box_units:
            feature = torch.cat([encode_box_sides(compute_box_sides(points)), feature], 1)
        return EncoderOutput(feature, pooled.argmax_indices, logits)

    def compute_point_weights(self, points: Tensor) -> Tensor:
        """(B, N) attention weights of (B, N, 3) points."""
        if self.attention is None:
            raise PointfillError("the model has no attention unit: config.attention is False")
        return compute_attention_weights(
            self.attention(points, self.pointnet1(self._encode_coordinates(points)))
        )

    def to_frame(self, points: Tensor, feature: Tensor) -> Tensor:
        """Undo the box normalization of a decoder's (B, N, 3) points."""
        return points * decode_box_sides(feature[:, None, :3]) if self.box_units else points

    def _encode_coordinates(self, points: Tensor) -> Tensor:
        units = compute_box_sides(points)[:, None] if self.box_units else 1
        return encode_fourier_features(points / units, self.octaves)
