"""The backbone's residual blocks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointfill.models.pocketfield.grids import broadcast_planes, project_volume

_SLABS = 4
_GAIN = 6.0
"""Speeds up Adam on layers that start at zero beside trained ones."""


class ZeroLinear(nn.Linear):
    """A zero-initialized layer, so that checkpoints without it keep their outputs."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)
        nn.init.zeros_(self.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return F.linear(inputs, _GAIN * self.weight)


def scale_initial_weights(layer: nn.Linear, scale: float = 0.5) -> nn.Linear:
    """Scale down the last layer of a residual branch, and return it."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(scale)
    return layer


class ChannelsLastConv2d(nn.Conv2d):
    """A convolution over the two dimensions before the channels."""

    def __init__(self, width: int, columns: int = 3) -> None:
        super().__init__(width, width, (3, columns), padding=(1, columns // 2))

    def forward(self, images: Tensor) -> Tensor:
        flat = super().forward(images.flatten(0, -4).permute(0, 3, 1, 2))
        return flat.permute(0, 2, 3, 1).reshape(images.shape)


class PlaneBlock(nn.Module):
    """Mixes each pixel with its neighbors, its mirror images, and the other planes' lines."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.conv = ChannelsLastConv2d(width)
        self.mirror = nn.Linear(width, width, bias=False)
        self.axis_projection = nn.Linear(2 * width, 2 * width, bias=False)
        self.proj = scale_initial_weights(nn.Linear(width, width))

    def forward(self, planes: Tensor) -> Tensor:
        normed = self.norm(planes)
        across_rows, across_columns = self.mirror(normed).chunk(2, dim=-1)
        mirrored = torch.cat([across_rows.flip(2), across_columns.flip(3)], dim=-1)
        # The rows of plane k and the columns of plane k - 1 follow the same axis.
        shared = torch.cat([normed.sum(3), normed.sum(2).roll(1, 1)], dim=-1) / planes.shape[2]
        rows, columns = self.axis_projection(shared).chunk(2, dim=-1)
        mixed = self.conv(normed) + mirrored + rows[:, :, :, None] + columns.roll(-1, 1)[:, :, None]
        return planes + self.proj(F.silu(mixed))


class VolumeBlock(nn.Module):
    """Mixes each cell with its neighbors, mirror images and pixels, and updates the planes.

    Planes alone do not resolve the depth order of parts along an axis.
    """

    def __init__(self, width: int, plane_width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        # A 3 x 3 x 3 convolution in two factors, which a CPU runs several times as fast.
        self.conv_x, self.conv_yz = ChannelsLastConv2d(width, 1), ChannelsLastConv2d(width)
        self.mirror = nn.Linear(width, width, bias=False)
        self.planes_to_volume = nn.Sequential(
            nn.LayerNorm(plane_width), nn.Linear(plane_width, width)
        )
        self.proj = scale_initial_weights(nn.Linear(width, width))
        self.volume_to_planes = scale_initial_weights(nn.Linear(_SLABS * width, plane_width))

    def forward(self, planes: Tensor, volume: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(volume)
        local_features = self.conv_yz(self.conv_x(normed.flatten(2, 3)).reshape(volume.shape))
        parts = self.mirror(normed).chunk(3, dim=-1)
        mirrored = torch.cat([part.flip(axis) for axis, part in enumerate(parts, 1)], dim=-1)
        mixed = F.silu(local_features + mirrored + broadcast_planes(self.planes_to_volume(planes)))
        return planes + self.volume_to_planes(project_volume(mixed, _SLABS)), volume + self.proj(
            mixed
        )


class TransformerBlock(nn.Module):
    """A pre-norm transformer layer with heads of 32 channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = scale_initial_weights(nn.Linear(width, width))
        self.norm2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 3 * width),
            nn.SiLU(),
            scale_initial_weights(nn.Linear(3 * width, width)),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(tokens)).unflatten(-1, (3, -1, 32)).permute(2, 0, 3, 1, 4)
        attention_output = F.scaled_dot_product_attention(*qkv.unbind())
        tokens = tokens + self.proj(attention_output.transpose(1, 2).flatten(2))
        return tokens + self.mlp(self.norm2(tokens))
