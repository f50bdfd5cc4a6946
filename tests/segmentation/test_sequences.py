"""Several posed frames of a table, a tote and a shelf."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scene_fixtures import get_masks, make_cylinder, segment_frame
from scipy.spatial.transform import Rotation

from benchmarks.simulated_scenes import (
    get_view_direction,
    make_box,
    make_shelf,
    make_tote,
    render_frame,
)
from pointfill import PointfillError
from pointfill.segmentation import SegmentationOptions, segment_scene
from pointfill.segmentation.association import Detection, group_detections

HEIGHTS = {"table": [0, 0, 0, 0], "tote": [0.008] * 4, "shelf": [0, 0, 0.3, 0.3]}
POSITIONS = (-0.15, 0.04), (0.02, -0.05), (0.16, 0.05), (-0.05, 0.07)


@cache
def render_sequence(kind):
    objects = [
        make_cylinder(x, y, z, 0.035, 0.11)
        if index % 2
        else make_box((x, y + 0.04, z), (0.09, 0.08, 0.05))
        for index, ((x, z), y) in enumerate(zip(POSITIONS, HEIGHTS[kind], strict=True))
    ]
    fixtures, pitch, yaws, height, distance = {
        "table": ([], 35, (0.3, 1.5, 3.4), 0.05, 0.8),
        "tote": ([make_tote(0.5, 0.16, 0.36)], 62, (0, 1.2, -1.1), 0.05, 0.9),
        "shelf": ([make_shelf(0.7, 0.6, 0.3, [0.3])], 20, (0.05, 0.4, -0.4), 0.25, 1.15),
    }[kind]
    target = np.array([0, height, 0])
    sensors = [target + distance * get_view_direction(pitch, yaw) for yaw in yaws]
    return [render_frame(objects, s, target, fixtures, 2, 320, 0.001) for s in sensors]


def shuffle_masks(frames):
    """Return masks whose labels agree with the truth only in the first frame."""
    return [np.r_[0, np.roll([1, 2, 3, 4], n)][get_masks(f)] for n, f in enumerate(frames)]


def match_to_truth(layout):
    """Return each segment's true object, after checking that it is nearly all of that object."""
    truth = np.where(np.isfinite(layout.cloud.points[:, 0]), layout.cloud.attributes["label"], -1)
    matches = [int(np.median(truth[segment.indices])) for segment in layout.segments]
    for segment, match in zip(layout.segments, matches, strict=True):
        expected = np.flatnonzero(truth == match)
        assert len(np.setxor1d(segment.indices, expected)) < 0.15 * len(expected)
    return matches


@pytest.mark.parametrize("kind", HEIGHTS)
@pytest.mark.parametrize("has_masks", [True, False])
@pytest.mark.parametrize("frame_count", [1, 3])
def test_segment_scene_finds_objects_and_supports_but_no_container(kind, has_masks, frame_count):
    frames = render_sequence(kind)[:frame_count]
    layout = segment_scene(
        frames, SegmentationOptions(masks=shuffle_masks(frames) if has_masks else None)
    )
    matches = match_to_truth(layout)
    assert sorted(matches) == [0, 1, 2, 3]
    assert all(a.points is b.points for a, b in zip(layout.frames, frames, strict=True))
    for segment, match in zip(layout.segments, matches, strict=True):
        height = segment.center[1] - segment.support @ [*segment.center, 1]
        assert height == pytest.approx(HEIGHTS[kind][match], abs=0.003)
        assert len(segment.views) == frame_count
        assert not has_masks or segment.label == match + 1
    assert -0.002 < -layout.floor[3] < min(HEIGHTS[kind]) + 0.002
    # Every measured point is in one object or in the environment, and the label images agree.
    object_count = sum(len(segment.indices) for segment in layout.segments)
    assert object_count + sum(map(len, layout.environment)) == len(layout.cloud.finite())
    labels = np.concatenate([image.ravel() for image in layout.label_images])
    assert all(
        np.array_equal(np.flatnonzero(labels == s.label), s.indices) for s in layout.segments
    )


@pytest.mark.parametrize("has_masks, error", [(True, 0.004), (True, 0.02), (False, 0.02)])
def test_segment_scene_corrects_pose_errors(has_masks, error):
    exact, rng = render_sequence("table"), np.random.default_rng(0)
    frames = [exact[0]]
    for frame in exact[1:]:
        rotation, translation = (error * v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
        pose = np.eye(4)
        pose[:3] = np.c_[Rotation.from_rotvec(rotation).as_matrix(), translation]
        frames.append(frame.apply_pose(pose))
    layout = segment_scene(
        frames, SegmentationOptions(masks=shuffle_masks(frames) if has_masks else None)
    )
    assert sorted(match_to_truth(layout)) == [0, 1, 2, 3]
    for refined, frame in zip(layout.frames, exact, strict=True):
        errors = (refined.points - frame.points)[frame.attributes["label"] >= 0]
        assert np.linalg.norm(errors, axis=1).max() < 0.002


@pytest.mark.parametrize("has_masks", [True, False])
def test_segment_scene_commutes_with_pose(has_masks):
    frame, pose = render_sequence("shelf")[0], np.eye(4)
    pose[:3] = np.c_[Rotation.from_rotvec([1, 2, 3]).as_matrix(), [4, 5, 6]]
    masks = get_masks(frame) if has_masks else None
    expected, actual = (segment_frame(f, masks) for f in (frame, frame.apply_pose(pose)))
    assert np.array_equal(actual.label_images[0], expected.label_images[0])
    for first, second in zip(expected.segments, actual.segments, strict=True):
        assert np.allclose(second.support @ pose, first.support, atol=1e-5)


@pytest.mark.parametrize("has_masks", [True, False])
def test_segment_scene_ignores_objects_and_supports_outside_workspace(has_masks):
    frame = render_sequence("shelf")[0]
    masks = get_masks(frame) if has_masks else None
    upper = segment_frame(frame, masks, workspace=((-0.3, 0.3, -0.2), (0.3, 0.55, 0.2)))
    assert sorted(match_to_truth(upper)) == [2, 3]
    assert np.allclose(upper.floor, [0, 1, 0, -0.3], atol=0.005)
    assert [label for label, _ in upper.skipped] == ([1, 2] if has_masks else [])
    # The boundary cuts the first object, which stays complete.
    left = segment_frame(frame, masks, workspace=((-0.6, 0, -0.3), (-0.12, 0.25, 0.3)))
    assert match_to_truth(left) == [0]


def test_segment_scene_gives_new_label_if_first_is_taken():
    frames = render_sequence("table")[:2]
    masks = [get_masks(frames[0]) == 1, get_masks(frames[1]) == 3]
    layout = segment_scene(frames, SegmentationOptions(masks=masks))
    assert [segment.label for segment in layout.segments] == [1, 2]
    assert [np.unique(image).tolist() for image in layout.label_images] == [[0, 1], [0, 2]]


def test_segment_scene_joins_split_mask_and_accepts_empty_frame():
    frames = render_sequence("table")
    split = get_masks(frames[1])
    rows, columns = np.nonzero(split == 2)
    split[rows[rows > np.median(rows)], columns[rows > np.median(rows)]] = 9
    blank = replace(frames[2], points=np.full_like(frames[2].points, np.nan))
    options = SegmentationOptions(masks=[get_masks(frames[0]), split, 0 * split])
    layout = segment_scene([*frames[:2], blank], options)
    assert np.array_equal(layout.label_images[1], get_masks(frames[1]))
    assert len(layout.segments) == 4


def test_group_detections_pairs_opposite_sides_and_leaves_new_object():
    front, _, back = (
        [(frame.points[frame.attributes["label"] == n], frame.sensor) for n in range(4)]
        for frame in render_sequence("table")
    )
    frames = [
        [
            Detection(index, np.arange(len(points)), points, sensor)
            for index, (points, sensor) in enumerate(views)
        ]
        for views in (front[:3], back[:0:-1])
    ]
    groups = [tuple(each.label for each in group) for group in group_detections(frames).values()]
    assert [group for group in groups if len(group) > 1] == [(1, 2), (2, 1)]


def test_segment_scene_rejects_mask_count_that_differs_from_frame_count():
    frames = render_sequence("table")
    with pytest.raises(PointfillError, match="expected 3, got 2"):
        segment_scene(frames, SegmentationOptions(masks=shuffle_masks(frames)[:2]))
