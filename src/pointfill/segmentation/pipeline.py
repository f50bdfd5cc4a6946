"""`segment_scene`, the one path from frames to a `SceneLayout`."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.segmentation.alignment import refine_poses
from pointfill.segmentation.classifier import extract_scene_features
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.frames import (
    estimate_image_up,
    is_full_frame,
    prepare_frames,
    sample_frames,
)
from pointfill.segmentation.instances.labels import read_labels
from pointfill.segmentation.labeled import segment_labeled_frames
from pointfill.segmentation.layout import SceneLayout
from pointfill.segmentation.options import SceneHints, SegmentationOptions
from pointfill.segmentation.unlabeled import segment_by_gaps, segment_on_floor

_DEFAULT_OPTIONS = SegmentationOptions()


@np.errstate(invalid="ignore")  # Some drivers mark missing depths as infinite.
def segment_scene(
    frames: Sequence[Cloud], options: SegmentationOptions = _DEFAULT_OPTIONS
) -> SceneLayout:
    """Find the floor, the walls and the objects in frames that share one coordinate system.

    Each label that is not completed is logged as a warning.
    """
    hints, frames = SceneHints.from_options(options), prepare_frames(frames, options)
    labels = read_labels(frames, options)
    frames = refine_poses(frames)
    image_up = estimate_image_up(frames)
    if labels is not None:
        layout = segment_labeled_frames(frames, labels, hints, image_up)
    elif options.allow_single_object and len(frames) == 1 and options.plane is None:
        layout = _segment_scan(frames[0], hints, image_up)
    else:
        layout = _segment_unlabeled_frames(frames, hints, image_up, options.allow_empty)

    if not (layout.segments or layout.is_single_object or options.allow_empty):
        reasons = "".join(f"; label {label}: {reason}" for label, reason in layout.skipped[:3])
        raise PointfillError(f"no label gives an object{reasons}")
    for label, reason in layout.skipped:
        logging.getLogger(__name__).warning("label %s is not completed: %s", label, reason)
    if layout.is_single_object:
        return layout
    frames = list(map(_drop_stale_object_ids, layout.frames))
    return replace(layout, frames=frames, up=image_up if hints.up is None else hints.up)


def _segment_unlabeled_frames(
    frames: list[Cloud], hints: SceneHints, image_up: np.ndarray | None, allow_empty: bool
) -> SceneLayout:
    """Segment what is known to be a scene: on its floor if it has one, or else by gaps."""
    frames, sample = sample_frames(
        frames, CONFIG.sample_size, hints.expand_workspace(CONFIG.workspace_margin)
    )
    if sample is None or len(sample) < CONFIG.min_scene_points:
        if allow_empty:
            return SceneLayout(frames, None, [])
        where = "" if hints.workspace is None else " in the workspace"
        raise PointfillError(
            f"a scene needs at least {CONFIG.min_scene_points} distinct points{where}, "
            f"got {len(sample or ())}"
        )
    scene = segment_on_floor(frames, sample, hints, image_up)
    shows_floor = hints.plane is not None or (hints.workspace is None and is_full_frame(frames[0]))
    if (
        scene
        and scene.layout.segments
        and (shows_floor or hints.up is not None or scene.is_plausible)
    ):
        return scene.layout
    if scene is None or not (shows_floor or scene.is_bare):
        segments = segment_by_gaps(frames, sample, hints, CONFIG.min_scene_gap)
        if len(segments) > 1 or (segments and hints.workspace is not None and scene is None):
            return SceneLayout(frames, None, segments)
    is_empty = (
        scene and not scene.layout.segments and (shows_floor or hints.has_vertical or scene.is_bare)
    )
    if allow_empty:
        return scene.layout if scene and is_empty else SceneLayout(frames, None, [])
    if is_empty:
        raise PointfillError("found a plane, but no object on it")
    if hints.up is not None:
        raise PointfillError(f"found no floor that faces up={hints.up.round(3).tolist()}")
    raise PointfillError(
        "found no floor or table top; give --up or --plane, or for a single object use `complete`"
    )


def _segment_scan(scan: Cloud, hints: SceneHints, image_up: np.ndarray | None) -> SceneLayout:
    """Segment a scan only in the ways that the classifier supports, and else call it one object."""
    features = extract_scene_features(scan)
    has_floor = features.has_floor or is_full_frame(scan)
    may_have_floor = has_floor or features.may_have_floor or features.may_be_room
    single_object = SceneLayout([scan], None, [], is_single_object=True)
    if not (may_have_floor or features.has_separate_objects):
        return single_object
    frames, sample = sample_frames([scan], CONFIG.sample_size)
    if sample is None:
        return single_object
    if may_have_floor and (scene := segment_on_floor(frames, sample, hints, image_up)):
        is_room = features.may_be_room and scene.is_room
        is_close_view = features.may_have_floor and scene.is_plausible and sample.is_wide_angle
        if scene.layout.segments and (has_floor or is_room or is_close_view):
            return scene.layout
        if is_room:
            raise PointfillError(
                "this looks like a room, but no object was found in it; give `scene` an --up,"
                " or for one object give --one-object"
            )
    if features.has_separate_objects:
        segments = segment_by_gaps(frames, sample, hints, CONFIG.min_single_object_gap)
        if len(segments) > 1:
            return SceneLayout(frames, None, segments)
    return single_object


def _drop_stale_object_ids(frame: Cloud) -> Cloud:
    """A frame that is an earlier result has that result's `object` attribute."""
    if not {"object", "observed"} <= frame.attributes.keys():
        return frame
    return replace(frame, attributes={k: v for k, v in frame.attributes.items() if k != "object"})
