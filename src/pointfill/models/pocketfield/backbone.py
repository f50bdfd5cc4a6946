"""A U-Net whose weights three planes have in common, coupled through a coarse volume."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointfill.models.base import Batch
from pointfill.models.pocketfield import grids, surroundings
from pointfill.models.pocketfield.blocks import (
    ChannelsLastConv2d,
    PlaneBlock,
    TransformerBlock,
    VolumeBlock,
    ZeroLinear,
    scale_initial_weights,
)
from pointfill.models.pocketfield.config import PocketfieldConfig
from pointfill.models.pocketfield.extent import BINS, PROFILE_CHANNELS
from pointfill.models.pocketfield.scan_grid import (
    AXIS_CHANNELS,
    GLOBAL_CHANNELS,
    INT8_SCALE,
    VISIBILITY_CHANNELS,
)

_CONDITION_CHANNELS = 3 * AXIS_CHANNELS + GLOBAL_CHANNELS
_VISIBILITY_SLABS = 8


class EncoderFeatures(NamedTuple):
    """The encoder's output.

    Attributes:
        levels: Planes at the full, half and quarter resolution.
        volume: At a quarter of the resolution.
        tokens: (B, T, C) one for each side of the box, then the planes' coarsest pixels.
        sides: (B, 6, C) the first six, normalized.
        profiles: (B, 6, BINS, PROFILE_CHANNELS) the free space past each side.
    """

    levels: list[Tensor]
    volume: Tensor
    tokens: Tensor
    sides: Tensor
    profiles: Tensor

    def select_row(self, index: int) -> "EncoderFeatures":
        parts = [t[index, None] for t in (*self.levels, *self[1:])]
        return EncoderFeatures(parts[:3], *parts[3:])

    @staticmethod
    def concatenate(items: Sequence["EncoderFeatures"]) -> "EncoderFeatures":
        if len(items) == 1:
            return items[0]
        parts = zip(*((*item.levels, *item[1:]) for item in items), strict=True)
        joined = [torch.cat(part) for part in parts]
        return EncoderFeatures(joined[:3], *joined[3:])


class DecoderFeatures(NamedTuple):
    """The field's features, and two auxiliary predictions at half the resolution.

    Attributes:
        planes: At the full resolution.
        volume: At a quarter of it.
        outlines: Planes of the object's outline, as a logit, and its minimum and maximum depth.
        shell: (B, X, Y, Z) logits of the surface passing through each cell.
    """

    planes: Tensor
    volume: Tensor
    outlines: Tensor
    shell: Tensor

    def select_row(self, index: int) -> "DecoderFeatures":
        return DecoderFeatures(*(part[index, None] for part in self))


class SideTokens(nn.Module):
    """A token for each side of the box, from how the planes change along its axis."""

    def __init__(self, width: int, cells: int, token_width: int) -> None:
        super().__init__()
        self.axis_projection = nn.Sequential(
            nn.LayerNorm(2 * width), nn.Linear(2 * width, 24), nn.SiLU()
        )
        self.proj = scale_initial_weights(
            nn.Linear(24 * cells + _CONDITION_CHANNELS, 2 * token_width), 0.3
        )

    def forward(self, planes: Tensor, conditioning: Tensor) -> Tensor:
        # Not `amax`, whose gradient is NaN once it is compiled in bfloat16.
        rows, columns = planes.max(3).values, planes.max(2).values
        axis_features = torch.cat([rows.roll(1, 1), columns.roll(-1, 1)], dim=-1)
        tokens = self.proj(
            torch.cat([self.axis_projection(axis_features).flatten(2), conditioning], dim=-1)
        )
        return tokens.reshape(len(planes), 6, -1)


class Encoder(nn.Module):
    def __init__(self, config: PocketfieldConfig) -> None:
        super().__init__()
        self.resolution, widths, cells = config.resolution, config.widths, config.resolution // 8
        full, half, quarter, eighth = widths
        self.stem = nn.Linear(grids.PLANE_CHANNELS, full)
        self.visibility_projection = nn.Linear(
            _VISIBILITY_SLABS * VISIBILITY_CHANNELS, half, bias=False
        )
        self.voxels = nn.Linear(
            8 * (grids.VOXEL_CHANNELS + VISIBILITY_CHANNELS), config.volume_width
        )
        self.surrounding_planes = ZeroLinear(_VISIBILITY_SLABS * surroundings.CHANNELS, half)
        self.surrounding_voxels = ZeroLinear(8 * surroundings.CHANNELS, config.volume_width)
        self.from_profiles = ZeroLinear(BINS // 2 * PROFILE_CHANNELS, eighth)
        self.pixel_embedding = nn.Linear(2, full, bias=False)
        self.condition_projections = nn.ModuleList(
            nn.Linear(_CONDITION_CHANNELS, w) for w in widths[1:]
        )
        self.down = nn.ModuleList(nn.Linear(4 * widths[n], widths[n + 1]) for n in range(3))
        self.half_stage, self.quarter_stage = PlaneBlock(half), PlaneBlock(quarter)
        self.volume_stage = VolumeBlock(config.volume_width, quarter)
        self.position_embedding = nn.Parameter(0.2 * torch.randn(3, cells, cells, eighth))
        self.side_tokens = nn.Parameter(0.5 * torch.randn(6, eighth))
        self.side_pooling = SideTokens(quarter, 2 * cells, eighth)
        layers = config.attention_layers[0]
        self.attention = nn.Sequential(*(TransformerBlock(eighth) for _ in range(layers)))
        self.norm = nn.LayerNorm(eighth)

    def forward(self, inputs: Batch) -> EncoderFeatures:
        """Encode a batch of `ScanGrid.make_inputs`."""
        scan, axes, cells = inputs["scan"], inputs["axes"], self.resolution // 2

        def dequantize_volume(name: str) -> Tensor:
            return (inputs[name] / INT8_SCALE).mT.unflatten(1, (cells,) * 3)

        visibility = dequantize_volume("visibility")
        global_features = inputs["global_features"][:, None].expand(-1, 3, -1)
        conditioning = torch.cat([axes, axes.roll(-1, 1), axes.roll(1, 1), global_features], dim=-1)

        def downsample(planes: Tensor, level: int) -> Tensor:
            halved = self.down[level](grids.unshuffle_pixels(planes))
            return halved + 0.5 * self.condition_projections[level](conditioning)[:, :, None, None]

        steps = torch.linspace(-1, 1, self.resolution, device=scan.device)
        pixel_coordinates = torch.stack(torch.meshgrid(steps, steps, indexing="ij"), dim=-1)
        rasterized = grids.rasterize_planes(scan, inputs["edge"], self.resolution)
        full = self.stem(rasterized) + self.pixel_embedding(pixel_coordinates)
        plane_terms = self.visibility_projection(
            grids.project_volume(visibility, _VISIBILITY_SLABS)
        )
        voxels = self.voxels(
            grids.unshuffle_voxels(torch.cat([grids.voxelize_points(scan, cells), visibility], -1))
        )
        profiles = scan.new_zeros(len(scan), 6, BINS, PROFILE_CHANNELS)
        if "surroundings" in inputs:
            context, profiles = dequantize_volume("surroundings"), inputs["profiles"].flatten(1, 2)
            plane_terms = plane_terms + self.surrounding_planes(
                grids.project_volume(context, _VISIBILITY_SLABS)
            )
            voxels = voxels + self.surrounding_voxels(grids.unshuffle_voxels(context))
        half = self.half_stage(downsample(full, 0) + plane_terms)
        quarter, volume = self.volume_stage(downsample(half, 1), voxels)
        quarter = self.quarter_stage(quarter)
        pixels = (downsample(quarter, 2) + self.position_embedding).flatten(1, 3)
        # Every other bin, at a third of the strength, is enough for a token and trains stably.
        free_space = self.from_profiles(profiles[:, :, ::2].flatten(2) / 3)
        sides = self.side_tokens + self.side_pooling(quarter, conditioning) + free_space
        tokens = self.attention(torch.cat([sides, pixels], dim=1))
        return EncoderFeatures(
            [full, half, quarter], volume, tokens, self.norm(tokens[:, :6]), profiles
        )


class Decoder(nn.Module):
    def __init__(self, config: PocketfieldConfig) -> None:
        super().__init__()
        widths, blocks, volume_width = config.widths, range(config.blocks), config.volume_width
        full, half, quarter, eighth = widths
        layers = (TransformerBlock(eighth) for _ in range(config.attention_layers[1]))
        self.attention = nn.Sequential(*layers, nn.LayerNorm(eighth))
        self.up = nn.ModuleList(nn.Linear(widths[n + 1], 4 * widths[n]) for n in range(3))
        self.quarter_stage = nn.ModuleList(PlaneBlock(quarter) for _ in blocks)
        self.volume_stage = nn.ModuleList(VolumeBlock(volume_width, quarter) for _ in blocks)
        self.quarter_norm, self.volume_norm = nn.LayerNorm(quarter), nn.LayerNorm(volume_width)
        half_blocks = (PlaneBlock(half) for _ in range(config.blocks + 1))
        self.half_stage = nn.Sequential(*half_blocks, nn.LayerNorm(half))
        self.output_conv = ChannelsLastConv2d(full)
        self.bottleneck = nn.Linear(volume_width, full)
        self.outlines, self.shell = nn.Linear(half, 3), nn.Linear(volume_width, 8)

    def forward(self, encoded: EncoderFeatures) -> DecoderFeatures:
        def upsample(planes: Tensor, level: int) -> Tensor:
            return grids.shuffle_pixels(self.up[level](planes)) + encoded.levels[level]

        cells, volume = encoded.volume.shape[1] // 2, encoded.volume
        planes = upsample(self.attention(encoded.tokens)[:, 6:].unflatten(1, (3, cells, cells)), 2)
        for plane_block, volume_block in zip(self.quarter_stage, self.volume_stage, strict=True):
            planes, volume = volume_block(plane_block(planes), volume)
        half, volume = (
            self.half_stage(upsample(self.quarter_norm(planes), 1)),
            self.volume_norm(volume),
        )
        full = upsample(half, 0)
        return DecoderFeatures(
            full + self.output_conv(F.silu(full)),
            self.bottleneck(volume),
            self.outlines(half).float(),
            grids.shuffle_voxels(self.shell(volume))[..., 0].float(),
        )
