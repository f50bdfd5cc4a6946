"""Match a frame's segments to tracks by overlap, and moved objects to lost tracks by shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointfill.geometry.filtering import sample_distinct_points
from pointfill.robotics.track import MAX_CONFLICT_FRACTION, Track
from pointfill.scene.change_detection import FrameSample
from pointfill.segmentation import ObjectSegment, SceneLayout

_SEGMENT_POINT_COUNT = 1024
_SURFACE_MARGIN = 0.1
"""The error of a completed surface, as a fraction of the object's size."""
_MIN_MATCH_OVERLAP = 0.4
_MIN_PART_OVERLAP = 0.7
"""An unmatched segment with this much of its points on a track's surface is a part of it."""
_MIN_SPLIT_FRACTION = 0.2
"""The least fraction of a segment that is split off as a new object."""
_RECENT_FRAME_COUNT = 2
_MAX_RECENT_SHAPE_DISTANCE, _MAX_SHAPE_DISTANCE = 0.3, 0.1
"""Relative to the descriptor's norm. If one object vanishes as another appears, they are probably
the same, even if their completions differ. After a longer absence the shapes must agree."""
_POSITION_WEIGHT = 0.1
"""Shape distance that is forgiven where the new position overlaps the old one."""


class Association(NamedTuple):
    """How one segment relates to the tracks.

    Attributes:
        matches: The tracks whose best segment it is, best first.
        container: If there are none, the track of which it is a part, if any.
        has_conflict: Whether it fills space that the matched tracks' views saw to be free.
    """

    matches: list[Track]
    container: Track | None
    has_conflict: bool


class LostTrack(NamedTuple):
    """What is kept of a vanished object, to give its label back when it appears elsewhere."""

    label: int
    descriptor: np.ndarray
    center: np.ndarray
    frame_index: int


def associate_segments(
    segments: Sequence[ObjectSegment], tracks: Sequence[Track], sample: FrameSample
) -> list[Association]:
    """Return each segment's association with the tracks."""
    if not segments or not tracks:
        return [Association([], None, False) for _ in segments]
    points = [sample_distinct_points(each.points, _SEGMENT_POINT_COUNT) for each in segments]
    on_surface, coverage = np.zeros((2, len(segments), len(tracks)))
    for i, j in np.ndindex(on_surface.shape):
        segment, track = segments[i], tracks[j]
        distance = np.linalg.norm(segment.center - track.segment.center)
        if distance < segment.size + track.segment.size:
            on_surface[i, j] = _find_surface_points(track, points[i]).mean()
            coverage[i, j] = track.measure_coverage(points[i], sample)
    best_segments = (on_surface + coverage).argmax(axis=0)
    is_overlapping = np.maximum(on_surface, coverage) > _MIN_MATCH_OVERLAP

    associations = []
    for i, segment_points in enumerate(points):
        order = np.argsort(-on_surface[i])
        matches = [tracks[j] for j in order if best_segments[j] == i and is_overlapping[i, j]]
        is_part = not matches and on_surface[i, order[0]] > _MIN_PART_OVERLAP
        related = [tracks[order[0]]] if is_part else matches
        conflicts = [track.measure_conflict(segment_points, sample) for track in related]
        has_conflict = min(conflicts, default=0) > MAX_CONFLICT_FRACTION
        container = related[0] if is_part and not has_conflict else None
        associations.append(Association(matches, container, has_conflict))
    return associations


def split_merged_segments(
    layout: SceneLayout, associations: Sequence[Association], has_masks: bool
) -> np.ndarray | None:
    """Divide the segments that cover several tracks, or a track and a new object that touches it.

    Returns:
        (N,) new labels for the layout's points, with -1 as background, or None if none is divided.
    """
    labels, next_label = np.full(len(layout.cloud), -1), 1
    for segment, (matches, _, has_conflict) in zip(layout.segments, associations, strict=True):
        parts = np.zeros(len(segment.indices), int)
        may_hold_new_object = has_conflict and not has_masks
        if len(matches) + may_hold_new_object > 1:
            points = layout.cloud.points[segment.indices]
            parts = np.argmin([track.compute_distances(points) for track in matches], axis=0)
            is_new = ~np.any([_find_surface_points(track, points) for track in matches], axis=0)
            if may_hold_new_object and is_new.mean() > _MIN_SPLIT_FRACTION:
                parts[is_new] = len(matches)
        labels[segment.indices] = next_label + parts
        next_label += int(parts.max()) + 1
    return labels if next_label - 1 > len(layout.segments) else None


def describe_shape(track: Track) -> np.ndarray:
    """Return lengths that no rigid motion changes: the surface's principal spreads and radii."""
    points = track.scene_object.completion.prediction.points
    offsets = (points - points.mean(axis=0)) * track.scan.frame.size
    spreads = np.sqrt(np.linalg.eigvalsh(offsets.T @ offsets / len(offsets)).clip(0))
    radii = np.quantile(np.linalg.norm(offsets, axis=1), [0.1, 0.5, 0.9])
    return np.concatenate([2 * spreads, radii])


def reidentify_tracks(
    tracks: Sequence[Track], lost_tracks: Sequence[LostTrack], frame_index: int
) -> dict[int, LostTrack]:
    """Return, by index in `tracks`, the lost track that each new object continues, if any."""
    if not tracks or not lost_tracks:
        return {}
    from scipy.optimize import linear_sum_assignment

    costs = np.empty((len(tracks), len(lost_tracks)))
    for i, track in enumerate(tracks):
        descriptor = describe_shape(track)
        for j, lost in enumerate(lost_tracks):
            difference = np.linalg.norm(descriptor - lost.descriptor) / np.linalg.norm(descriptor)
            offset = np.linalg.norm(track.segment.center - lost.center) / track.segment.size
            if frame_index - lost.frame_index <= _RECENT_FRAME_COUNT:
                costs[i, j] = difference - _MAX_RECENT_SHAPE_DISTANCE
                costs[i, j] -= _POSITION_WEIGHT / (1 + offset**2)
            else:
                costs[i, j] = difference - _MAX_SHAPE_DISTANCE
    rows, columns = linear_sum_assignment(np.minimum(costs, 0))
    return {i: lost_tracks[j] for i, j in zip(rows, columns, strict=True) if costs[i, j] < 0}


def _find_surface_points(track: Track, points: np.ndarray) -> np.ndarray:
    return track.compute_distances(points) < _SURFACE_MARGIN * track.segment.size
