"""Adaptation of one object to a floor plane that the user has set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.geometry.planes import compute_plane_distances
from pointfill.inference.constraints import AgreeWithScan, StandOnFloor
from pointfill.inference.floor_contact import stretch_to_floor
from pointfill.inference.object_scan import ObjectScan
from pointfill.inference.pipeline import CompletionOptions, ObjectCompletion, predict_objects
from pointfill.inference.search import optimize_latent, to_local_cost
from pointfill.inference.views import merge_views
from pointfill.models.base import Model
from pointfill.models.latent import LatentModel
from pointfill.ops.runtime import inference_context
from pointfill.structures import Prediction

_MAX_CONTACT_GAP = 0.02
"""The largest gap that counts as contact, in scan sizes: a depth camera's error."""
_MAX_DEFORMATION = 0.04
"""The limit, in scan sizes, on the 0.9 quantile of the surface's displacement."""
_FOOT_HEIGHT = 0.1
"""The height, in scan sizes, of the object's lowest part, which is free to change."""
_CONTACT_POINTS = 8


@dataclass(frozen=True)
class FloorAdaptation:
    """The result of `adapt_to_floor`.

    Attributes:
        gap: The height of the completion's lowest points over the floor, in the scan's unit.
        steps: Each builds the best completion after one more step of the search, if there was one.
    """

    completion: ObjectCompletion
    gap: float
    steps: list[Callable[[], ObjectCompletion]]

    @property
    def has_contact(self) -> bool:
        return self.gap < _MAX_CONTACT_GAP * self.completion.object_scan.frame.size


@inference_context()
def adapt_to_floor(
    model: Model,
    views: list[Cloud],
    floor: np.ndarray,
    options: CompletionOptions,
    callback: Callable[[int, ObjectCompletion], None] | None = None,
) -> FloorAdaptation:
    """Complete a scan with the floor as its support.

    If the result has no contact with `floor`, search the latent codes for one that reaches lower
    and is otherwise the same, and stretch its base over the remaining gap. `callback` receives each
    step that lowers the cost.
    """
    cloud, merged_views = merge_views(views)
    object_scan = ObjectScan.from_cloud(
        cloud, None, model.config.frame, views=merged_views, support=floor
    )
    ((first,),) = predict_objects(model, [object_scan], 1, options.temperature, options.seed)
    adaptation = FloorAdaptation(first, _measure_floor_gap(first, floor), [])
    if adaptation.has_contact or not (isinstance(model, LatentModel) and model.code_size):
        return adaptation

    size, costs = object_scan.frame.size, [np.inf]

    def record_step(index: int, cost: float, build: Callable[[], Prediction]) -> None:
        adaptation.steps.append(lambda: ObjectCompletion(object_scan, build()))
        if callback and cost < costs[-1]:
            callback(index, adaptation.steps[-1]())
        costs.append(cost)

    def select_upper_points(completion: ObjectCompletion) -> np.ndarray:
        points = object_scan.frame.to_world(completion.prediction.points)
        return points[compute_plane_distances(floor, points) > adaptation.gap + _FOOT_HEIGHT * size]

    before = select_upper_points(first)
    if not len(before):  # No point of a flat scan is above the foot.
        return adaptation
    constraints = StandOnFloor(floor) + AgreeWithScan(cloud) + AgreeWithScan(before)
    cost_function = to_local_cost(constraints, object_scan.frame)
    found = ObjectCompletion(
        object_scan,
        optimize_latent(
            model, object_scan.observation, cost_function, seed=options.seed, watch=record_step
        ),
    )
    if _measure_deformation(before, select_upper_points(found)) > _MAX_DEFORMATION * size:
        found = first
    local_floor = object_scan.frame.transform_plane_to_local(floor)
    prediction = stretch_to_floor(found.prediction, object_scan.observation.points, local_floor)
    found = ObjectCompletion(object_scan, prediction)
    return FloorAdaptation(found, _measure_floor_gap(found, floor), adaptation.steps)


def _measure_floor_gap(completion: ObjectCompletion, floor: np.ndarray) -> float:
    return float(
        np.sort(compute_plane_distances(floor, completion.build_cloud().points))[_CONTACT_POINTS]
    )


def _measure_deformation(before: np.ndarray, after: np.ndarray) -> float:
    """The Hausdorff distance between two surfaces, without the farthest tenth of each."""
    if not len(after):
        return np.inf
    a, b = before - before[0], after - before[0]
    return max(np.quantile(ops.nearest(p, q)[0], 0.9) for p, q in ((a, b), (b, a))) ** 0.5
