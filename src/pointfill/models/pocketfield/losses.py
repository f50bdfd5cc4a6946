"""Pocketfield's supervised losses and its distillation loss."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from pointfill.models.base import Batch
from pointfill.models.pocketfield.backbone import DecoderFeatures
from pointfill.models.pocketfield.extent import make_margin_targets
from pointfill.models.pocketfield.field import DISTANCE_THRESHOLDS, FieldValues
from pointfill.models.pocketfield.grids import rasterize_outlines, voxelize_points

SURFACE_THICKNESS = 0.7
"""Space within this many percent of the surface counts as inside, so that sheets have volume."""


class NetworkOutputs(NamedTuple):
    """The network's outputs for a batch of examples.

    Attributes:
        sides: (B, 6, C) the tokens that the extent is read from.
        extent: (B, 6, BINS) logits of the margins.
        sensor_error: (B,) logits of the sensor position being wrong.
    """

    field: FieldValues
    features: DecoderFeatures
    sides: Tensor
    extent: Tensor
    sensor_error: Tensor


def compute_supervised_losses(outputs: NetworkOutputs, targets: Batch) -> dict[str, Tensor]:
    values, features = outputs.field, outputs.features
    distance = targets["vectors"].norm(dim=-1)
    within = torch.stack(
        [(2.5 - 2 * distance / threshold).clamp(0, 1) for threshold in DISTANCE_THRESHOLDS], dim=-1
    )
    vector_error = ((values.vector - targets["vectors"]).square().sum(dim=-1) + 1e-4).sqrt()
    side = features.shell.shape[1]
    outlines, shell = (
        rasterize_outlines(targets["whole"], side),
        voxelize_points(targets["whole"], side),
    )
    covered = outlines[..., 0]
    depth_error = (features.outlines[..., 1:] - outlines[..., 1:]).abs().mean(dim=-1)
    return {
        **_compute_cross_entropies(
            outputs,
            targets,
            extent=make_margin_targets(targets["margins"].flatten(1)),
            sensor_error=targets["is_wrong_sensor"].float(),
            inside=(targets["inside"] | (distance < SURFACE_THICKNESS)).float(),
            within=within,
            shell=shell[..., 0],
        ),
        "vector": 1.5
        * _compute_masked_mean(vector_error.log1p(), distance < DISTANCE_THRESHOLDS[-1]),
        "outlines": 0.4 * cross_entropy(features.outlines[..., 0], covered)
        + 0.3 * _compute_masked_mean((10 * depth_error).log1p(), covered > 0),
    }


def compute_distillation_loss(
    outputs: NetworkOutputs, teacher: NetworkOutputs, targets: Batch
) -> Tensor:
    """Match the teacher's probabilities, which give a zero gradient where the two agree."""
    within = teacher.field.within.sigmoid()
    terms = _compute_cross_entropies(
        outputs,
        targets,
        extent=teacher.extent.softmax(dim=-1),
        sensor_error=teacher.sensor_error.sigmoid(),
        inside=teacher.field.inside.sigmoid(),
        within=within,
        shell=teacher.features.shell.sigmoid(),
    )
    vector_error = (
        (outputs.field.vector - teacher.field.vector).square().sum(dim=-1) + 0.25
    ).sqrt()
    terms["vector"] = 1.5 * _compute_masked_mean(vector_error.log1p(), within[..., -1])
    # The extent head forgets fastest and has few targets, so its input tokens are matched too.
    token_error = (outputs.sides.float() - teacher.sides).square().mean(dim=(1, 2))
    terms["extent"] = 3 * terms["extent"] + 4 * _compute_masked_mean(
        token_error, targets["has_extent"]
    )
    return torch.stack(list(terms.values())).sum()


def _compute_cross_entropies(
    outputs: NetworkOutputs, targets: Batch, **probabilities: Tensor
) -> dict[str, Tensor]:
    is_masked = ~targets["known"]
    margins = -(probabilities["extent"] * outputs.extent.log_softmax(dim=-1)).sum(dim=-1)
    extent = (margins * is_masked).sum(dim=1) / is_masked.sum(dim=1).clamp(min=1)
    sensor = cross_entropy(outputs.sensor_error, probabilities["sensor_error"], reduction="none")
    return {
        "extent": 0.5 * _compute_masked_mean(extent, targets["has_extent"]),
        "sensor": 0.15 * _compute_masked_mean(sensor, targets["has_sensor"]),
        "inside": cross_entropy(outputs.field.inside, probabilities["inside"]),
        "within": 2 * cross_entropy(outputs.field.within, probabilities["within"]),
        "shell": 2 * cross_entropy(outputs.features.shell, probabilities["shell"]),
    }


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
