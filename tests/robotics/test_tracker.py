import json
from dataclasses import replace

import numpy as np
import pytest
from scene_fixtures import get_masks, make_cylinder

import pointfill
from benchmarks.simulated_scenes import make_box, render_frame
from benchmarks.tracking import ErrorCounter, generate_sequence
from pointfill import Cloud, PointfillError
from pointfill.robotics import point_map, track
from pointfill.scene import write_scene

BOX = make_box((-0.12, 0.05, 0), (0.12, 0.1, 0.07))
CAN = make_cylinder(0.12, 0, 0, 0.035, 0.15)
CUBE = make_box((0, 0.03, 0.16), (0.06, 0.06, 0.06))


def render_view(objects, degrees=20, target=(0, 0.03, 0), seed=0):
    """Return a frame and its masks."""
    sensor = (0.55 * np.sin(np.radians(degrees)), 0.45, 0.55 * np.cos(np.radians(degrees)))
    frame = render_frame(objects, sensor, target, floor=1.2, width=200, noise=5e-4, seed=seed)
    return replace(frame, attributes={}, unit="m"), get_masks(frame).astype(np.uint8)


def get_centers(scene):
    return {label: box.centre for label, box in zip(scene.labels, scene.boxes, strict=True)}


@pytest.mark.parametrize("has_masks", [True, False])
def test_update_keeps_labels_while_objects_move_appear_and_vanish(has_masks):
    tracker, errors = pointfill.SceneTracker(), ErrorCounter()
    for truth in generate_sequence(8, period=2, width=200):
        scene = tracker.update(truth.cloud, truth.masks if has_masks else None)
        errors.check_scene(scene, truth._replace(age=2))
    assert len(errors.labels) == 5 and len(scene.labels) == 4
    assert not any(errors.counts.values()), errors.counts


def test_update_completes_only_changed_objects():
    tracker = pointfill.SceneTracker()
    frame, masks = render_view([BOX, CAN])
    first = tracker.update(frame, 7 * masks)
    expected = pointfill.complete_scene(frame, masks=7 * masks)
    assert first.labels == [7, 14]
    assert np.array_equal(first.objects[0].points, expected.objects[0].points)
    assert tracker.update(*render_view([CAN, BOX], seed=1)) is first

    moved = tracker.update(*render_view([CAN + np.array([0.025, 0, 0]), BOX]))
    assert moved.labels == [7, 14] and moved.meshes[0] is first.meshes[0]
    assert get_centers(moved)[14][0] == pytest.approx(0.145, abs=0.008)
    for indices, cloud in zip(moved.indices, moved.objects, strict=True):
        assert np.array_equal(moved.cloud.points[indices], cloud.points[: len(indices)])

    # An object out of view stays, and one that comes back gets its label again.
    assert tracker.update(*render_view([], target=(0.9, 0, 0.3))).labels == [7, 14]
    empty = tracker.update(*render_view([]))
    assert empty.labels == empty.meshes == [] and len(empty.cloud) == len(empty.scan)
    assert empty.environment.vertices[:, 1].max() < 0.012
    for _ in range(3):
        tracker.update(*render_view([]))
    assert tracker.update(*render_view([CUBE, CAN - np.array([0.2, 0, 0])])).labels == [14, 15]


def test_update_accumulates_views_within_limits(monkeypatch):
    monkeypatch.setattr(track, "_MAX_VIEW_COUNT", 2)
    monkeypatch.setattr(track, "_MAX_POINT_COUNT", 1500)
    monkeypatch.setattr(point_map, "_MAX_POINT_COUNT", 30_000)
    tracker = pointfill.SceneTracker()
    for degrees in (0, 90, 180, 270):
        scene = tracker.update(*render_view([BOX], degrees))
    (segment,), (box,) = scene.layout.segments, scene.boxes
    assert segment.label == 1 and len(segment.views) == 2 and len(segment.points) == 1500
    assert len(scene.scan) <= 30_000 + 1500
    assert np.ptp(segment.points, axis=0) == pytest.approx([0.12, 0.1, 0.07], abs=0.01)
    assert box.sides == pytest.approx([0.12, 0.07, 0.1], abs=0.008)


def test_update_corrects_pose_error_and_divides_merged_masks():
    tracker, error = pointfill.SceneTracker(), np.eye(4)
    error[:3, 3] = 0.015, 0.008, -0.01
    first = tracker.update(*render_view([BOX, CAN, CUBE]))
    frame, masks = render_view([BOX, CAN, CUBE], seed=1)
    for frame_masks in (masks, np.minimum(masks, 1)):
        scene = tracker.update(frame.apply_pose(error), frame_masks)
        assert scene.labels == first.labels
        assert all(a is b for a, b in zip(scene.completions, first.completions, strict=True))


def test_write_scene_accepts_tracked_scenes(tmp_path):
    tracker = pointfill.SceneTracker()
    for objects in ([CUBE], []):
        write_scene(tmp_path, tracker.update(*render_view(objects)), mesh=True)
        index = json.loads((tmp_path / "scene.json").read_text())
        assert len(index["objects"]) == len(objects) and (tmp_path / index["environment"]).exists()


def test_update_rejects_frame_without_sensor_and_accepts_blank_frame():
    tracker = pointfill.SceneTracker()
    with pytest.raises(PointfillError, match=r"frame\.sensor"):
        tracker.update(np.random.default_rng(0).random((500, 3)))
    blank = Cloud(np.full((1200, 3), np.nan), sensor=np.zeros(3), grid=(30, 40))
    assert tracker.update(blank).labels == []
