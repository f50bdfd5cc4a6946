"""`SceneTracker`: keep a completed scene up to date over a stream of posed frames."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, check_seed
from pointfill.geometry.planes import compute_plane_distances
from pointfill.geometry.registration import apply_transform, register_views
from pointfill.geometry.vector_math import is_inside_cube
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.inference.stacking import find_loads
from pointfill.io import as_cloud, read_mask_labels, require_lengths
from pointfill.io.depth import apply_images
from pointfill.models import DEFAULT_MODEL
from pointfill.ops.runtime import inference_context
from pointfill.robotics.association import (
    Association,
    LostTrack,
    associate_segments,
    describe_shape,
    reidentify_tracks,
    split_merged_segments,
)
from pointfill.robotics.point_map import BACKGROUND, UNTRACKED, PointMap
from pointfill.robotics.track import Track
from pointfill.scene.change_detection import FrameSample, has_patch
from pointfill.scene.completion import complete_layout
from pointfill.scene.result import Scene
from pointfill.segmentation import ObjectSegment, SceneLayout, SegmentationOptions, segment_scene
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.options import SceneHints

_TOLERANCE = 0.01
"""The depth and pose error that is no change, as a fraction of the distance from the sensor."""
_MIN_TRACKS_FOR_POSE = 3
"""With fewer objects in view, a pose error cannot be told from an object's motion."""
_MAX_NEW_MASK_FRACTION = 0.04
"""A mask with more points away from all tracked surfaces has the frame segmented."""
_MAX_LOST_TRACKS = 16
_MAX_MISS_COUNT = 2
"""An object found only once, without masks, is dropped when this many frames find none there."""


class SceneTracker:
    """Completes a scene frame after frame, in bounded memory. An object keeps its label.

    Each object accumulates its views, and is completed again only if it moves or if a frame shows
    more of it. Objects that are out of view or occluded stay in the scene. The arguments are
    those of `complete_scene`; `labels` can only be an attribute's name.
    """

    def __init__(
        self,
        model: ModelLike = DEFAULT_MODEL,
        *,
        sensor: Any = None,
        up: Any = None,
        labels: str | None = None,
        workspace: Any = None,
        plane: Any = None,
        max_depth: float | None = None,
        seed: int = 0,
        device: str | torch.device | None = None,
    ) -> None:
        check_seed(seed)
        if not isinstance(labels, str | None):
            raise PointfillError(
                f"labels must be an attribute's name, got {type(labels).__name__}; "
                "give each frame's masks to update"
            )
        self._model, self._seed, self._sensor = resolve_model(model, device), seed, sensor
        self._options = SegmentationOptions(
            labels=labels,
            up=up,
            plane=plane,
            max_depth=max_depth,
            workspace=workspace,
            allow_empty=True,
        )
        self._workspace = SceneHints.from_options(self._options).workspace
        self._tracks: list[Track] = []
        self._lost_tracks: deque[LostTrack] = deque(maxlen=_MAX_LOST_TRACKS)
        self._miss_counts: dict[float, int] = {}  # By label, for the objects found only once.
        self._map = PointMap()
        self._max_label = self._frame_index = 0
        # The latest floor, walls and skipped labels. Its only frame is empty, and has the unit.
        self._structure: SceneLayout | None = None
        self._scene: Scene | None = None

    @inference_context()
    def update(self, frame: Any, masks: Any = None) -> Scene:
        """Integrate a frame, and return the current scene, which may have no objects.

        If the frame adds nothing, the result is the same `Scene` as before, with its meshes.

        Args:
            frame: A cloud with its sensor, in the same coordinates as the earlier frames, such as
                `from_depth(depth, intrinsics, pose=camera_to_world)`.
            masks: The frame's masks, as for `complete_scene`. Their labels may change freely.
        """
        cloud = self._load_frame(frame)
        mask_labels = self._get_mask_labels(cloud, masks)
        sample = FrameSample.from_cloud(cloud, _TOLERANCE)
        self._frame_index += 1
        previous_tracks, previous_map = self._tracks, self._map
        if not sample.is_empty:
            self._integrate_frame(cloud, sample, masks, mask_labels)
        if self._scene is None or self._tracks != previous_tracks or self._map is not previous_map:
            self._scene = self._build_scene(self._structure or _describe_structure(cloud))
        return self._scene

    def _load_frame(self, frame: Any) -> Cloud:
        cloud = replace(as_cloud(frame), source_paths=())
        require_lengths(cloud)
        if self._sensor is not None:
            cloud = replace(cloud, sensor=self._sensor)
        if cloud.sensor is None:
            raise PointfillError(
                "frame.sensor must be the sensor's position, got None; use from_depth, or give "
                "the frame a pose"
            )
        if self._structure and cloud.unit and (unit := self._structure.frames[0].unit):
            cloud = cloud.convert_unit(unit)
        return apply_images(cloud, None, None, self._options.max_depth)

    def _get_mask_labels(self, cloud: Cloud, masks: Any) -> np.ndarray | None:
        """Return (N,) the caller's label of each point, with negative values as background."""
        if masks is not None:
            image = read_mask_labels(masks, cloud.grid, allow_empty=True).image
            return image.ravel().astype(np.int64) - 1
        name = self._options.labels
        return cloud.attributes.get(name) if isinstance(name, str) else None

    def _integrate_frame(
        self, cloud: Cloud, sample: FrameSample, masks: Any, mask_labels: np.ndarray | None
    ) -> None:
        has_masks = mask_labels is not None
        mask_labels = np.full(len(cloud), -1) if mask_labels is None else mask_labels
        point_labels = np.where(mask_labels[sample.indices] < 0, BACKGROUND, UNTRACKED)
        is_new = self._find_new_points(sample, point_labels)
        needs_segmentation = (
            self._structure is None
            or any(track.has_vanished(sample) for track in self._tracks)
            or self._shows_new_object(sample, is_new, mask_labels if has_masks else None)
        )
        if needs_segmentation:
            if (correction := self._estimate_pose_correction(sample)) is not None:
                cloud, sample = cloud.apply_pose(correction), sample.transform(correction)
            track_labels = self._update_tracks(cloud, sample, masks, has_masks)[sample.indices]
            point_labels = np.where(track_labels > 0, track_labels, point_labels)

        if has_patch(self._map.points, is_free := sample.classify_points(self._map.points)[0]):
            self._map = self._map.remove_points(is_free)
        if needs_segmentation:
            is_new = self._find_new_points(sample, point_labels)
        else:
            is_new &= point_labels == BACKGROUND
        if (needs_segmentation and is_new.any()) or has_patch(sample.points, is_new):
            self._map = self._map.add_points(
                sample.points[is_new], sample.sensor, point_labels[is_new]
            )

    def _find_new_points(self, sample: FrameSample, point_labels: np.ndarray) -> np.ndarray:
        """Return the mask of the sample's unmapped points. Background explains no object's."""
        is_background, known = point_labels == BACKGROUND, self._map
        foreground = known.points[known.labels != BACKGROUND]
        is_new = sample.find_new_points(known.points, is_background)
        return is_new | sample.find_new_points(foreground, ~is_background)

    def _shows_new_object(
        self, sample: FrameSample, is_new: np.ndarray, mask_labels: np.ndarray | None
    ) -> bool:
        """Whether the unmapped points could be a new object, or a new part of a tracked one."""
        is_new = is_new & (self._workspace is None or self._workspace.contains(sample.points))
        if mask_labels is not None:
            labels = mask_labels[sample.indices]
            return any(
                is_new[labels == label].mean() > _MAX_NEW_MASK_FRACTION
                for label in np.unique(labels[is_new & (labels >= 0)])
            )
        assert self._structure is not None
        for plane in (self._structure.floor, *self._structure.walls):
            if plane is not None:
                heights = compute_plane_distances(plane, sample.points)
                is_new &= np.abs(heights) > _TOLERANCE * sample.ranges
        return has_patch(sample.points, is_new)

    def _estimate_pose_correction(self, sample: FrameSample) -> np.ndarray | None:
        """Register the frame to the map around the objects, unless that could hide their motion."""
        if not self._tracks:
            return None
        centers = np.array([track.segment.center for track in self._tracks])
        distance = float(np.median(np.linalg.norm(centers - sample.sensor, axis=1)))
        views = [
            (points[self._find_points_near_tracks(points)], None)
            for points in (self._map.points, sample.points)
        ]
        correction: np.ndarray = register_views(views, CONFIG.max_pose_error * distance)[1]
        displacement = np.linalg.norm(apply_transform(centers, correction) - centers, axis=1).max()
        if displacement < _TOLERANCE * distance:
            return correction
        before, after = (
            [track.has_vanished(each) for track in self._tracks].count(False)
            for each in (sample, sample.transform(correction))
        )
        return correction if after >= max(before, _MIN_TRACKS_FOR_POSE) else None

    def _find_points_near_tracks(self, points: np.ndarray) -> np.ndarray:
        is_near = np.zeros(len(points), bool)
        for track in self._tracks:
            is_near |= is_inside_cube(points - track.segment.center, track.segment.size)
        return is_near

    def _update_tracks(
        self, cloud: Cloud, sample: FrameSample, masks: Any, has_masks: bool
    ) -> np.ndarray:
        """Segment a frame, update the tracks, and return (N,) each point's track label, or 0."""
        options = replace(self._options, masks=None if masks is None else [masks], max_depth=None)
        layout = segment_scene([cloud], options)
        self._structure = _describe_structure(cloud, layout, self._structure)
        self._remove_tracks([track for track in self._tracks if track.has_vanished(sample)])
        associations = associate_segments(layout.segments, self._tracks, sample)
        if (parts := split_merged_segments(layout, associations, has_masks)) is not None:
            layout = segment_scene([cloud], replace(options, masks=None, labels=[parts]))
            associations = associate_segments(layout.segments, self._tracks, sample)
        moved = [track for each in associations if each.has_conflict for track in each.matches]
        self._remove_tracks(moved)

        previous_max_label = self._max_label
        labels = self._complete_segments(cloud, sample, layout.segments, associations)
        self._remove_false_tracks(sample, labels)
        if not has_masks:
            self._miss_counts |= {label: 0 for label in labels if label > previous_max_label}
        point_labels = np.zeros(len(cloud), np.int64)
        for segment, label in zip(layout.segments, labels, strict=True):
            point_labels[segment.indices] = label
        self._remove_tracks(self._tracks[: -CONFIG.max_object_count])
        return point_labels

    def _complete_segments(
        self,
        cloud: Cloud,
        sample: FrameSample,
        segments: Sequence[ObjectSegment],
        associations: Sequence[Association],
    ) -> list[int]:
        """Complete the new and the extended objects, and return each segment's track label."""
        labels: dict[int, int] = {}
        pending: dict[int, tuple[Cloud, ObjectSegment]] = {}
        for index, (segment, association) in enumerate(zip(segments, associations, strict=True)):
            matches = [] if association.has_conflict else association.matches
            if track := next(iter(matches), association.container):
                labels[index] = int(track.segment.label)
                if matches and track.is_extended_by(segment, sample):
                    pending[index] = track.add_view(cloud.select(segment.indices), segment)
            else:
                pending[index] = cloud.select(segment.indices), segment
        if not pending:
            return [labels[index] for index in range(len(segments))]

        assert self._structure is not None
        layout = _assemble_layout(self._structure, list(pending.values()))
        loads = find_loads(segments)
        objects = complete_layout(layout, self._model, self._seed, [loads[i] for i in pending])
        completed = dict(zip(pending, map(Track, objects), strict=True))
        new = [index for index in pending if index not in labels]
        new_labels = self._assign_labels([completed[index] for index in new])
        labels |= dict(zip(new, new_labels, strict=True))

        by_segment_label: dict[float | None, int] = {segments[i].label: labels[i] for i in labels}
        tracks = {track.segment.label: track for track in self._tracks}
        for index, track in completed.items():
            supported_by = by_segment_label.get(segments[index].supported_by)
            segment = replace(track.segment, label=labels[index], supported_by=supported_by)
            tracks[labels[index]] = Track(replace(track.scene_object, segment=segment))
        self._tracks = [tracks[label] for label in sorted(tracks)]
        return [labels[index] for index in range(len(segments))]

    def _assign_labels(self, tracks: Sequence[Track]) -> list[int]:
        """Give a new object a lost track's label, else its mask's if that was never reached."""
        found = reidentify_tracks(tracks, self._lost_tracks, self._frame_index)
        labels = []
        for index, track in enumerate(tracks):
            if index not in found:
                self._max_label = max(self._max_label + 1, int(track.segment.label))
            labels.append(found[index].label if index in found else self._max_label)
        remaining = [lost for lost in self._lost_tracks if lost.label not in labels]
        self._lost_tracks = deque(remaining, maxlen=_MAX_LOST_TRACKS)
        return labels

    def _remove_false_tracks(self, sample: FrameSample, found_labels: Sequence[int]) -> None:
        """Count a miss for each object found only once that is in view and has no segment."""
        counts = {}
        for track in self._tracks:
            if (label := track.segment.label) in self._miss_counts and label not in found_labels:
                counts[label] = self._miss_counts[label] + (track.has_vanished(sample) is False)
        self._miss_counts = counts
        self._remove_tracks(
            [t for t in self._tracks if counts.get(t.segment.label, 0) >= _MAX_MISS_COUNT]
        )

    def _remove_tracks(self, tracks: Sequence[Track]) -> None:
        for track in tracks:
            label, center = int(track.segment.label), track.segment.center
            lost = LostTrack(label, describe_shape(track), center, self._frame_index)
            self._lost_tracks.append(lost)
            is_removed = self._map.labels == label
            indices = track.scene_object.find_surface_points(self._map.points)
            is_removed[indices] |= self._map.labels[indices] <= BACKGROUND
            self._map = self._map.remove_points(is_removed)
        self._tracks = [track for track in self._tracks if track not in tracks]

    def _build_scene(self, structure: SceneLayout) -> Scene:
        layout = _assemble_layout(structure, [(t.scan.cloud, t.segment) for t in self._tracks])
        environment = [
            Cloud(points, sensor=sensor, unit=structure.frames[0].unit)
            for points, sensor in self._map.group_environment()
        ]
        layout = replace(layout, frames=[*layout.frames, *environment])
        return Scene(layout, [track.scene_object for track in self._tracks], self._model)


def _describe_structure(
    cloud: Cloud, layout: SceneLayout | None = None, previous: SceneLayout | None = None
) -> SceneLayout:
    """Return a layout without points or objects. A frame without a floor keeps the previous one."""
    frames = [cloud.select(np.empty(0, int))]
    if layout is None:
        return SceneLayout(frames, None, [])
    planes = previous if previous and layout.floor is None else layout
    return replace(planes, frames=frames, segments=[], skipped=layout.skipped)


def _assemble_layout(
    structure: SceneLayout, objects: Sequence[tuple[Cloud, ObjectSegment]]
) -> SceneLayout:
    """Return a layout whose frames are the objects' clouds."""
    ends = np.cumsum([len(cloud) for cloud, _ in objects], dtype=int)
    segments = [
        replace(segment, indices=np.arange(end - len(cloud), end))
        for (cloud, segment), end in zip(objects, ends, strict=True)
    ]
    frames = [*structure.frames, *(cloud for cloud, _ in objects)]
    return replace(structure, frames=frames, segments=segments)
