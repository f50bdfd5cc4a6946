"""The completion pipeline: scan -> `PreparedScene` -> `Model.predict` -> `SceneCompletion`.

The types hold data and the functions are the steps. A single object is a scene with one object.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import torch

from pointfill.cloud import Cloud, concatenate_clouds
from pointfill.errors import PointfillError, check_count, check_range, check_seed
from pointfill.geometry.local_frame import normalize_scan
from pointfill.inference.merging import build_raw_cloud, merge_objects, merge_prediction
from pointfill.inference.model_loading import ModelLike, require_generative_model, resolve_model
from pointfill.inference.object_scan import MAX_ADDED_POINTS, ObjectScan
from pointfill.inference.search import adapt_to_support
from pointfill.inference.stacking import find_loads
from pointfill.inference.views import (
    estimate_support_plane,
    is_view_list,
    merge_views,
)
from pointfill.io import as_cloud, require_lengths
from pointfill.models import DEFAULT_MODEL
from pointfill.models.base import FULL_POINT_COUNT, Model
from pointfill.ops.runtime import inference_context, map_parallel
from pointfill.segmentation import ObjectSegment, SceneLayout, SegmentationOptions, segment_scene
from pointfill.structures import Prediction

MAX_POINTS, MAX_VARIANTS = 5_000_000, 1000
MAX_BATCH, GPU_BATCH = 64, 8
MAX_TOTAL_POINTS = 200_000_000
"""The maximum number of points in all variants of one scan."""


@dataclass(frozen=True)
class CompletionOptions:
    """The validated arguments of `complete` and `variants`."""

    count: int = 1
    temperature: float = 0.0
    points: int | None = None
    seed: int = 0
    sensor: Any = None
    raw: bool = False
    one_object: bool = False
    align: bool = False

    def __post_init__(self) -> None:
        check_count("count (the number of variants)", self.count, 1, MAX_VARIANTS)
        check_range("temperature", self.temperature, 0, 10)
        check_seed(self.seed)
        if self.points is not None:
            check_count("points (the number of points to add)", self.points, 1, MAX_POINTS)


class PreparedScene(NamedTuple):
    """The pipeline's input after segmentation and normalization.

    Attributes:
        scan: The input, with all views concatenated.
        layout: The segmentation, or None if the scan is a single object.
    """

    scan: Cloud
    objects: list[ObjectScan]
    layout: SceneLayout | None = None


@dataclass(frozen=True)
class ObjectCompletion:
    """One object's scan and prediction, from which its cloud and its mesh are built."""

    object_scan: ObjectScan
    prediction: Prediction

    def __post_init__(self) -> None:
        if invalid_count := np.count_nonzero(~np.isfinite(self.prediction.points)):
            raise PointfillError(
                f"the model predicted {invalid_count:,} coordinates that are not finite; "
                "its weights are damaged"
            )

    @inference_context()
    def build_cloud(self, points: int | None = None, seed: int = 0) -> Cloud:
        """Return the scanned points followed by the added ones."""
        return merge_prediction(self.object_scan, self.prediction, points, seed)


@dataclass(frozen=True)
class SceneCompletion:
    """The pipeline's output for one variant: a completion of each object. Clouds are lazy."""

    completions: list[ObjectCompletion]
    prepared: PreparedScene
    options: CompletionOptions

    @cached_property
    def clouds(self) -> list[Cloud]:
        """Each object's cloud. `options.points` is divided in proportion to the scans' sizes."""
        raw, seed = self.options.raw, self.options.seed
        counts: list[Any] = [None] * len(self.completions)
        if total := self.options.points or raw * FULL_POINT_COUNT:
            ends = np.cumsum([len(scan.cloud) for scan in self.prepared.objects])
            counts = np.diff(ends * total // ends[-1], prepend=0).tolist()

        def build_cloud(index: int) -> Cloud:
            completion, build = (
                self.completions[index],
                build_raw_cloud if raw else merge_prediction,
            )
            return build(completion.object_scan, completion.prediction, counts[index], seed)

        return map_parallel(build_cloud, range(len(self.completions)))

    @cached_property
    def cloud(self) -> Cloud:
        """All objects in one cloud, with the rest of the scan unless `options.raw` is set."""
        if not (layout := self.prepared.layout):
            return self.clouds[0]
        if self.options.raw:
            return replace(concatenate_clouds(self.clouds), sensor=layout.cloud.sensor)
        return merge_objects(layout.cloud.finite(), self.clouds, layout.finite_indices)


def complete(
    scan: Any,
    model: ModelLike = DEFAULT_MODEL,
    *,
    points: int | None = None,
    seed: int = 0,
    sensor: Any = None,
    raw: bool = False,
    one_object: bool = False,
    align: bool = False,
    device: str | torch.device | None = None,
) -> Cloud:
    """Return the model's most likely completion, in the scan's own pose and unit.

    Args:
        scan: A `Cloud`, a path, an (N, 3) array or tensor, or an Open3D or trimesh object. A list
            of them is several registered views of one object, each with its own sensor.
        model: A shipped model's name, a checkpoint, or a loaded model.
        points: The number of points to add. By default they match the scan's density.
        seed: Seeds the sampling of points on the surface.
        sensor: The sensor's position, if the file does not give it.
        raw: Return the network's output without the scan.
        one_object: Treat the scan as one object even if it is classified as a scene.
        align: Refine the poses of several views by ICP. The first view stays fixed.
        device: The network's device. By default a loaded model stays on its own.

    Returns:
        Every finite scanned point, unchanged, followed by the added ones; see `observed`. In a
        scene each object is completed separately, and the attribute `object` is its index.
    """
    options = CompletionOptions(1, 0.0, points, seed, sensor, raw, one_object, align)
    return run_pipeline(scan, resolve_model(model, device), options)[0].cloud


def variants(
    scan: Any,
    count: int = 10,
    model: ModelLike = DEFAULT_MODEL,
    *,
    temperature: float = 1.0,
    points: int | None = None,
    seed: int = 0,
    sensor: Any = None,
    raw: bool = False,
    one_object: bool = False,
    align: bool = False,
    device: str | torch.device | None = None,
) -> list[Cloud]:
    """Sample `count` completions. A lower `temperature` keeps them nearer the most likely one.

    The other arguments are those of `complete`.
    """
    options = CompletionOptions(count, temperature, points, seed, sensor, raw, one_object, align)
    model = require_generative_model(resolve_model(model, device))
    return [result.cloud for result in run_pipeline(scan, model, options)]


def run_pipeline(scan: Any, model: Model, options: CompletionOptions) -> list[SceneCompletion]:
    """Prepare and complete one scan, and return one result for each variant."""
    prepared = prepare_scene(scan, model, options)
    if prepared.layout:
        logging.getLogger(__name__).warning(
            "this is a scene, so each of its %d objects is completed separately; "
            "one_object=True treats it as one object",
            len(prepared.objects),
        )
    return complete_scenes([prepared], model, options)[0]


@inference_context()
def prepare_scene(scan: Any, model: Model, options: CompletionOptions) -> PreparedScene:
    """Read a scan or a list of views, segment it, and normalize each object."""
    scans = scan if is_view_list(scan) else [scan]
    if len(scans) > 1 and options.sensor is not None:
        raise PointfillError(
            f"sensor must be None when scan is a list of views, got {options.sensor}; "
            "set Cloud.sensor on each view"
        )
    cloud, views = merge_views(scans, options.align) if len(scans) > 1 else (as_cloud(scans[0]), [])
    _check_output_size(len(cloud), options)
    require_lengths(cloud)
    if options.sensor is not None:
        cloud = replace(cloud, sensor=options.sensor)
    if len(scans) == 1 and not options.one_object:
        layout = segment_scene([cloud], SegmentationOptions(allow_single_object=True))
        if not layout.is_single_object:
            return prepare_layout(layout, model)
    finite, support = cloud.finite(), estimate_support_plane(views) if len(views) > 1 else None
    frame, observation = normalize_scan(
        finite.points, finite.sensor, model.config.frame, views=views, support=support
    )
    return PreparedScene(cloud, [ObjectScan(finite, frame, observation)])


def prepare_layout(
    layout: SceneLayout, model: Model, loads: Sequence[Sequence[ObjectSegment]] | None = None
) -> PreparedScene:
    """Normalize each object of a scene that is already segmented.

    Args:
        loads: The objects stacked on each segment, if the layout does not hold all of them.
    """
    cloud, kind = layout.cloud, model.config.frame
    pairs = zip(layout.segments, loads or find_loads(layout.segments), strict=True)
    scans = map_parallel(lambda pair: ObjectScan.from_segment(cloud, pair[0], kind, pair[1]), pairs)
    return PreparedScene(cloud, scans, layout)


def complete_scenes(
    scenes: Sequence[PreparedScene],
    model: Model,
    options: CompletionOptions,
    batch: int | None = None,
) -> list[list[SceneCompletion]]:
    """Complete the objects of all scenes in shared batches, and return each scene's variants."""
    objects = [scan for scene in scenes for scan in scene.objects]
    completed = iter(complete_objects(objects, model, options, batch))
    results = []
    for scene in scenes:
        by_variant = zip(*(next(completed) for _ in scene.objects), strict=True)
        results.append([SceneCompletion(list(each), scene, options) for each in by_variant])
    return results


def complete_objects(
    objects: Sequence[ObjectScan],
    model: Model,
    options: CompletionOptions,
    batch: int | None = None,
) -> list[list[ObjectCompletion]]:
    """Return `options.count` completions of each object, each on its support if it has one.

    At temperature 0, a model that cannot read a support is adapted to it instead.
    """
    model = resolve_model(model)

    def adapt_object(scan: ObjectScan) -> list[ObjectCompletion] | None:
        prediction = adapt_to_support(model, scan.observation, options.seed)
        return None if prediction is None else [ObjectCompletion(scan, prediction)] * options.count

    adapted = [None] * len(objects) if options.temperature else map_parallel(adapt_object, objects)
    remaining = [scan for scan, result in zip(objects, adapted, strict=True) if result is None]
    point_count = (options.raw and options.points) or FULL_POINT_COUNT
    predicted = iter(
        predict_objects(
            model, remaining, options.count, options.temperature, options.seed, point_count, batch
        )
    )
    return [result or next(predicted) for result in adapted]


def predict_objects(
    model: Model,
    objects: Sequence[ObjectScan],
    count: int = 1,
    temperature: float = 0.0,
    seed: int = 0,
    points: int = FULL_POINT_COUNT,
    batch: int | None = None,
) -> list[list[ObjectCompletion]]:
    """Run the network, and return `count` completions of each object.

    Args:
        points: The number of points that a point model is asked for.
        batch: The number of objects in one forward pass; see `resolve_batch_size`.
    """
    network = resolve_model(model)

    def predict_batch(scans: Sequence[ObjectScan]) -> list[list[ObjectCompletion]]:
        observations = [scan.model_input for scan in scans]
        predictions = network.predict(observations, points, count, temperature, int(seed))
        return [
            [ObjectCompletion(scan, prediction) for prediction in scan_predictions]
            for scan, scan_predictions in zip(scans, predictions, strict=True)
        ]

    batches = batched(objects, resolve_batch_size(network, batch))
    return [result for results in map_parallel(predict_batch, batches) for result in results]


def resolve_batch_size(model: Model, requested: int | None) -> int:
    """Return `requested`, or by default 1 on a CPU, where batching gains nothing, and else 8."""
    if requested is None:
        return 1 if model.device.type == "cpu" else GPU_BATCH
    check_count("batch (the batch size)", requested, 1, MAX_BATCH)
    return requested


def _check_output_size(scanned_count: int, options: CompletionOptions) -> None:
    variant_size = (options.points or MAX_ADDED_POINTS) + (0 if options.raw else scanned_count)
    if options.count * variant_size > MAX_TOTAL_POINTS:
        raise PointfillError(
            f"{options.count} variants of up to {variant_size:,} points would hold over "
            f"{MAX_TOTAL_POINTS:,} points in all"
        )
