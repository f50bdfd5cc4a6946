"""`complete_scene`: segment one or more frames, and complete each object in its surroundings."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from pointfill.errors import check_seed
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.inference.pipeline import CompletionOptions, complete_objects, prepare_layout
from pointfill.models import DEFAULT_MODEL
from pointfill.models.base import Model
from pointfill.ops.runtime import inference_context
from pointfill.scene.frames import load_frames
from pointfill.scene.keyframes import select_keyframes
from pointfill.scene.result import Scene, SceneObject
from pointfill.segmentation import ObjectSegment, SceneLayout, SegmentationOptions, segment_scene

__all__ = ["Scene", "complete_layout", "complete_scene"]


@inference_context()
def complete_scene(
    scene: Any,
    model: ModelLike = DEFAULT_MODEL,
    *,
    sensor: Any = None,
    up: Any = None,
    labels: Any = None,
    masks: Any = None,
    poses: Any = None,
    workspace: Any = None,
    plane: Any = None,
    max_depth: float | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Scene:
    """Find the supports and the objects of a scene, and complete each object so that it fits in.

    Args:
        scene: One frame, such as a `Cloud` from `from_depth` or anything else that `complete`
            takes; or a list or an iterator of frames in one coordinate system. Of more than 12
            frames, keyframes are kept, in bounded memory.
        sensor: The sensor's position, for a single frame whose file does not give it.
        up: The vertical, to within 30 degrees. By default it is estimated.
        labels: The name of an attribute that identifies the objects, or one number for each
            point. For several frames, a list of such arrays.
        masks: For a depth image: an image of labels in which 0 is the background, or a stack of
            binary masks, whose labels are then 1, 2 and so on. An array or a file. For several
            frames, a list with one entry for each; their labels need not agree.
        poses: (F, 4, 4) camera-to-world transforms or a file of them, to apply to the frames.
        workspace: The (low, high) corners of a box. No support or object lies outside it.
        plane: (a, b, c, d) with ax + by + cz + d = 0 on the table. By default it is estimated.
        max_depth: Discard the points that lie farther from their sensor.
    """
    check_seed(seed)
    frames = select_keyframes(load_frames(scene, masks, labels, poses), workspace)
    if labels is not None and not isinstance(labels, str):
        labels = [frame.labels for frame in frames]
    options = SegmentationOptions(
        masks=None if masks is None else [frame.masks for frame in frames],
        labels=labels,
        sensor=sensor,
        up=up,
        plane=plane,
        max_depth=max_depth,
        workspace=workspace,
    )
    layout = segment_scene([frame.cloud for frame in frames], options)
    network = resolve_model(model, device)
    objects = complete_layout(layout, network, seed)
    sources = [poses, model, *(s for f in frames for s in (*f.cloud.source_paths, f.masks))]
    paths = (Path(source) for source in sources if isinstance(source, str | os.PathLike))
    return Scene(layout, objects, network, tuple(dict.fromkeys(filter(os.path.exists, paths))))


def complete_layout(
    layout: SceneLayout,
    model: Model,
    seed: int,
    loads: Sequence[Sequence[ObjectSegment]] | None = None,
) -> list[SceneObject]:
    """Complete each of a layout's segments. `loads` is the argument of `prepare_layout`."""
    scans = prepare_layout(layout, model, loads).objects
    completions = complete_objects(scans, model, CompletionOptions(seed=seed))
    up = None if layout.floor is None else layout.floor[:3]
    return [
        SceneObject(segment, completion, up, seed)
        for segment, (completion,) in zip(layout.segments, completions, strict=True)
    ]
