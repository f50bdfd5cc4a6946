"""`adapt`: the completion that best meets the user's constraints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, check_count
from pointfill.geometry.planes import parse_direction
from pointfill.inference.constraints import Cost, WeightedSum
from pointfill.inference.floor_contact import stretch_to_floor
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.inference.object_scan import MAX_SUPPORT_PENETRATION, ObjectScan
from pointfill.inference.pipeline import CompletionOptions, ObjectCompletion
from pointfill.inference.search import DEFAULT_STARTS, DEFAULT_STEPS, optimize_latent, to_local_cost
from pointfill.io import as_cloud
from pointfill.models import DEFAULT_MODEL
from pointfill.models.latent import require_latent_model
from pointfill.ops.runtime import inference_context
from pointfill.structures import Prediction

_MAX_STARTS, _MAX_STEPS = 256, 10_000
_TOLERANCE = 0.005
"""The largest violation of a constraint by a kept point, as a fraction of the scan's size."""


@dataclass(frozen=True)
class Step:
    """The best candidate after some steps of the search.

    Attributes:
        number: The number of steps taken.
        cost: Its cost, as a fraction of the scan's size.
        build: Returns its completion, which takes as long as `complete`.
    """

    number: int
    cost: float
    build: Callable[[], Cloud]


@inference_context()
def adapt(
    scan: Any,
    constraints: Cost | Sequence[Cost],
    model: ModelLike = DEFAULT_MODEL,
    *,
    starts: int = DEFAULT_STARTS,
    steps: int = DEFAULT_STEPS,
    points: int | None = None,
    seed: int = 0,
    sensor: Any = None,
    up: Any = None,
    device: str | torch.device | None = None,
    watch: Callable[[Step], None] | None = None,
) -> Cloud:
    """The completion of one object that best meets the constraints, whose costs are summed.

    Args:
        starts: The number of initial codes, optimized in one batch. The first is the best guess.
        steps: The maximum number of steps. The search stops early when the cost stops falling.
        up: The vertical, where known. It keeps the object's frame upright.
        watch: Is called before the first step and after each.

    The other arguments and the result are those of `complete`.
    """
    check_count("starts", starts, 1, _MAX_STARTS)
    check_count("steps", steps, 0, _MAX_STEPS)
    CompletionOptions(points=points, seed=seed)
    cost = WeightedSum([constraints] if callable(constraints) else constraints)
    network = require_latent_model(resolve_model(model, device), "adaptation")
    up = None if up is None else parse_direction(up, "up")
    object_scan = ObjectScan.from_cloud(as_cloud(scan), sensor, network.config.frame, up=up)
    frame = object_scan.frame

    def build_cloud(prediction: Prediction) -> Cloud:
        return ObjectCompletion(object_scan, prediction).build_cloud(points, seed)

    def report_step(number: int, relative_cost: float, build: Callable[[], Prediction]) -> None:
        if watch:
            watch(Step(number, relative_cost, inference_context()(lambda: build_cloud(build()))))

    prediction = optimize_latent(
        network,
        object_scan.observation,
        to_local_cost(cost, frame),
        starts,
        steps,
        seed,
        report_step,
    )
    for floor in cost.list_floors():
        prediction = stretch_to_floor(
            prediction, object_scan.observation.points, frame.transform_plane_to_local(floor)
        )
    # Shallow violations are projected, since removing them would leave a hole in the base.
    projected = cost.settle(frame.to_world(prediction.points), MAX_SUPPORT_PENETRATION * frame.size)
    allowed = cost.allows(projected, _TOLERANCE * frame.size)
    if not allowed.any():
        raise PointfillError(f"all {len(allowed)} predicted points violate the constraints")
    return build_cloud(Prediction(frame.to_local(projected), prediction.confidence).select(allowed))
