"""Stitching: one object from one scan and another object's part (HyperPocket, Figure 5)."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, check_count
from pointfill.geometry.filtering import sample_distinct_points
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.inference.object_scan import ObjectScan
from pointfill.inference.pipeline import (
    MAX_VARIANTS,
    CompletionOptions,
    ObjectCompletion,
    predict_objects,
    prepare_scene,
)
from pointfill.io import as_cloud
from pointfill.io.precision import get_added_mask
from pointfill.models import DEFAULT_MODEL
from pointfill.models.base import Model
from pointfill.models.latent import HypernetworkModel, require_latent_model
from pointfill.ops.runtime import inference_context
from pointfill.scene.donor import align_donor, is_near_scan, select_donor_part
from pointfill.structures import Prediction

_DONOR_POINTS = 8192
_MISSING_DISTANCE, _MIN_MISSING_POINTS = 0.03, 16


@inference_context()
def stitch(
    seen: Any,
    donor: Any,
    model: ModelLike = DEFAULT_MODEL,
    *,
    points: int | None = None,
    seed: int = 0,
    align: bool | None = None,
    device: str | torch.device | None = None,
) -> Cloud:
    """Complete `seen` with the donor's part.

    A hypernetwork takes that part as its code. Any other model reads it as if it were scanned, and
    completes both parts as one object.

    Args:
        seen: A scan, or a completion, of which the scanned points count.
        donor: The missing part itself, or a whole object that has it.
        align: Whether to rotate and scale the donor onto the scan. By default it keeps its pose if
            it lies at the scan and has about its size. With False, its part does not move at all.

    The other arguments and the result are those of `complete`.
    """
    network = resolve_model(model, device)
    if isinstance(network, HypernetworkModel):
        return _interpolate_latents(seen, donor, [1.0], network, points, seed, align)[0]
    options = CompletionOptions(points=points, seed=seed)
    object_scan, donor = _prepare_pair(as_cloud(seen), donor, network, options, align)
    part = select_donor_part(
        object_scan, donor, _select_distant_points(object_scan, donor), slide=align is not False
    )
    combined = Cloud(
        np.concatenate([object_scan.frame.to_world(object_scan.observation.points), part])
    )
    combined_scan = ObjectScan.from_cloud(combined, kind=network.config.frame)
    prediction = predict_objects(network, [combined_scan], seed=seed)[0][0].prediction
    local_points = object_scan.frame.to_local(combined_scan.frame.to_world(prediction.points))
    return ObjectCompletion(
        object_scan, Prediction(local_points, prediction.confidence)
    ).build_cloud(points, seed)


def interpolate(
    first: Any,
    second: Any,
    count: int = 5,
    model: ModelLike = DEFAULT_MODEL,
    *,
    points: int | None = None,
    seed: int = 0,
    align: bool | None = None,
    device: str | torch.device | None = None,
) -> list[Cloud]:
    """`count` completions of the first's scan, from its own missing part to the second's.

    Both are usually variants of one scan. A bare scan starts from the model's best guess.
    """
    check_count("count", count, 2, MAX_VARIANTS)
    weights = np.linspace(0, 1, count).tolist()
    return _interpolate_latents(
        first, second, weights, resolve_model(model, device), points, seed, align
    )


@inference_context()
def _interpolate_latents(
    first: Any,
    second: Any,
    weights: list[float],
    model: Model,
    points: int | None,
    seed: int,
    align: bool | None,
) -> list[Cloud]:
    first, network = as_cloud(first).finite(), require_latent_model(model, "stitching")
    options = CompletionOptions(len(weights), points=points, seed=seed)
    object_scan, donor = _prepare_pair(first, second, network, options, align)
    encoding = network.encode_scan(object_scan.observation)

    def encode_part(complete_points: np.ndarray) -> torch.Tensor:
        missing = object_scan.frame.to_local(_select_distant_points(object_scan, complete_points))
        return network.encode_missing(encoding, torch.from_numpy(missing).to(network.device))

    start, end = network.draw_codes(encoding, 1, 0.0, torch.Generator())[0], encode_part(donor)
    if get_added_mask(first).any():
        start = encode_part(sample_distinct_points(first.points, _DONOR_POINTS))
    predictions = (network.build(encoding, start.lerp(end, weight), seed) for weight in weights)
    return [
        ObjectCompletion(object_scan, prediction).build_cloud(points, seed)
        for prediction in predictions
    ]


def _prepare_pair(
    first: Cloud, second: Any, model: Model, options: CompletionOptions, align: bool | None
) -> tuple[ObjectScan, np.ndarray]:
    """Return the observed points of `first`, and the points of `second` aligned to them."""
    scanned = first.select(~get_added_mask(first))
    (object_scan,) = prepare_scene(scanned, model, replace(options, one_object=True)).objects
    donor = sample_distinct_points(as_cloud(second).finite().points, _DONOR_POINTS)
    if len(donor) < _MIN_MISSING_POINTS:
        raise PointfillError(
            f"the donor needs {_MIN_MISSING_POINTS} distinct points, got {len(donor)}"
        )
    if align or (
        align is None
        and not is_near_scan(donor, object_scan.frame.to_world(object_scan.observation.points))
    ):
        complete_points = predict_objects(model, [object_scan], seed=options.seed)[0][
            0
        ].prediction.points
        donor = align_donor(donor, object_scan.frame.to_world(complete_points))
    return object_scan, donor


def _select_distant_points(object_scan: ObjectScan, complete_points: np.ndarray) -> np.ndarray:
    """Return the points beyond `_MISSING_DISTANCE` from the scan, or else the farthest."""
    squared = ops.nearest(
        object_scan.frame.to_local(complete_points), object_scan.observation.points
    )[0]
    return complete_points[
        squared >= min(_MISSING_DISTANCE**2, np.sort(squared)[-_MIN_MISSING_POINTS])
    ]
