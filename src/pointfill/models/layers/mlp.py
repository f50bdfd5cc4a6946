"""MLPs, and their evaluation in chunks that fit the CPU's cache."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pointfill.models.layers.precision import CoordinateLinear

CHUNK_VALUES = 1 << 19
"""Activations in one chunk. Larger tensors miss the cache and are paged in afresh each time."""


def get_chunk_size(values_per_row: int) -> int:
    """Return the number of rows in one chunk on a CPU."""
    return max(1, CHUNK_VALUES // values_per_row)


def _concatenate_chunks(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)


def apply_in_chunks(
    function: Callable[..., Tensor], width: int, points: Tensor, *global_features: Tensor
) -> Tensor:
    """Compute `function(points, *global_features)`, in chunks of clouds or points on a CPU.

    Args:
        function: A pointwise function that keeps the first two dimensions.
        width: Its maximum number of activations per point.
        points: (B, N, P) features of the points.
        global_features: (B, ...) tensors with one entry per cloud.
    """
    if not points.is_cpu:
        return function(points, *global_features)
    clouds_per_chunk, points_per_chunk = (
        get_chunk_size(points.shape[1] * width),
        get_chunk_size(width),
    )
    groups = zip(
        *(tensor.split(clouds_per_chunk) for tensor in (points, *global_features)), strict=True
    )
    return _concatenate_chunks(
        [
            _concatenate_chunks([function(p, *shared) for p in group.split(points_per_chunk, 1)], 1)
            for group, *shared in groups
        ],
        0,
    )


def initialize_linear(layer: nn.Linear, gain: float = 1.0) -> nn.Linear:
    """Apply Xavier initialization with a zero bias, and return `layer`."""
    nn.init.xavier_uniform_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class Mlp(nn.Module):
    """Linear layers of the given widths, with a ReLU between each two.

    Args:
        widths: The input's width, then each layer's.
        coordinate_input: The input is coordinates, so the first layer keeps full precision.
        coordinate_output: The same for the last layer, which also gets small initial weights.
    """

    def __init__(
        self,
        widths: Sequence[int],
        *,
        coordinate_input: bool = False,
        coordinate_output: bool = False,
    ) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.layers = nn.ModuleList()
        for index, sizes in enumerate(pairwise(widths)):
            last = index == len(widths) - 2
            needs_float32 = (coordinate_input and index == 0) or (coordinate_output and last)
            gain = 2**0.5 if not last else 0.1 if coordinate_output else 1.0
            self.layers.append(
                initialize_linear((CoordinateLinear if needs_float32 else nn.Linear)(*sizes), gain)
            )

    @property
    def last(self) -> nn.Linear:
        layer = self.layers[-1]
        assert isinstance(layer, nn.Linear)
        return layer

    def forward_hidden(self, inputs: Tensor) -> Tensor:
        """Return the input of the last layer."""
        for layer in tuple(self.layers)[:-1]:
            inputs = layer(inputs).relu_()
        return inputs

    def forward(self, inputs: Tensor) -> Tensor:
        return self.last(self.forward_hidden(inputs))


class ConditionedMlp(nn.Module):
    """An MLP over `[point features, global feature]` that never tiles the latter.

    The first layer is the sum of two projections, and the global one is computed once.
    """

    def __init__(
        self,
        point_size: int,
        global_size: int,
        widths: Sequence[int],
        *,
        coordinate_input: bool = True,
        coordinate_output: bool = False,
    ) -> None:
        super().__init__()
        layer_class = CoordinateLinear if coordinate_input else nn.Linear
        self.point_projection = initialize_linear(
            layer_class(point_size, widths[0], bias=False), 2**0.5
        )
        self.global_projection = initialize_linear(nn.Linear(global_size, widths[0]), 0.3)
        self.mlp = Mlp(widths, coordinate_output=coordinate_output)

    def forward(self, points: Tensor, global_feature: Tensor) -> Tensor:
        """(B, N, P) and (B, C) give (B, N, widths[-1])."""

        def apply_pointwise(points: Tensor, shift: Tensor) -> Tensor:
            return self.mlp(self.point_projection(points).add_(shift[:, None]).relu_())

        return apply_in_chunks(
            apply_pointwise, max(self.mlp.widths), points, self.global_projection(global_feature)
        )


def encode_fourier_features(points: Tensor, octaves: int) -> Tensor:
    """Append sines and cosines of `octaves` frequencies: (..., 3) to (..., 3 + 6 * octaves)."""
    if not octaves:
        return points
    angles = torch.cat([points * (torch.pi * 2**octave) for octave in range(octaves)], -1)
    return torch.cat([points, angles.sin(), angles.cos()], -1)


def get_fourier_size(octaves: int) -> int:
    return 3 + 6 * octaves
