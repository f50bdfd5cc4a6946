"""Scenes of several frames: their poses, their counts and their keyframes."""

import weakref
from dataclasses import replace

import numpy as np
import pytest
from scene_fixtures import get_masks, make_cylinder
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import pointfill
from benchmarks.simulated_scenes import make_box, render_frame
from pointfill import PointfillError
from pointfill.scene.frames import Frame
from pointfill.scene.keyframes import MAX_KEYFRAMES, select_keyframes

BOX = make_box((-0.1, 0.05, 0), (0.12, 0.1, 0.07))
CAN = make_cylinder(0.1, 0, 0, 0.04, 0.15)
POST = make_box((0, 0.15, -0.25), (0.05, 0.3, 0.05))


def render_view(degrees, objects=(BOX, CAN), width=200):
    sensor = (0.55 * np.sin(np.radians(degrees)), 0.45, 0.55 * np.cos(np.radians(degrees)))
    frame = render_frame(objects, sensor, (0, 0.03, 0), [POST], 1.2, width, noise=5e-4)
    return replace(frame, attributes={}, unit="m"), get_masks(frame).astype(np.uint8)


def test_complete_scene_reads_every_view_and_meshes_environment():
    (first, first_masks), (second, second_masks) = render_view(30), render_view(230)
    shuffled = np.array([0, 2, 1], np.uint8)[second_masks]
    scene = pointfill.complete_scene(
        iter([first, second.convert_unit("mm")]), masks=[first_masks, shuffled]
    )
    assert scene.labels == [1, 2] and scene.unit == "m"
    assert [len(each.object_scan.observation.images) for each in scene.completions] == [2, 2]
    assert len(scene.scan) == len(first.finite()) + len(second.finite())
    assert np.mean(scene.label_images[1] == second_masks) > 0.995
    assert scene.meshes[0].volume == pytest.approx(0.12 * 0.1 * 0.07, rel=0.08)
    vertices = scene.environment.vertices
    raised = vertices[vertices[:, 1] > 0.02]
    assert np.abs(raised[:, [0, 2]] - [0, -0.25]).max() < 0.04 and raised[:, 1].max() > 0.25


def test_complete_scene_with_pose_equals_transformed_result():
    frame, masks = render_view(30)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=0).as_matrix(), (3, -2, 1)
    plain = pointfill.complete_scene(frame, masks=masks)
    posed = pointfill.complete_scene([frame], masks=masks, poses=pose)
    assert posed.is_posed and not plain.is_posed
    for expected, actual in zip(plain.objects, posed.objects, strict=True):
        distances = KDTree(expected.apply_pose(pose).points).query(actual.points)[0]
        assert distances.mean() < 0.01 * 0.12


@pytest.mark.parametrize("wrap", [list, iter])
@pytest.mark.parametrize(
    ("frame_count", "options", "message"),
    [
        (
            3,
            {"masks": ["a.png"] * 2},
            "masks must have one entry for each frame, got 2 for 3 frames",
        ),
        (2, {"masks": np.ones((4, 4))}, "masks .* got 1 for 2 frames"),
        (1, {"poses": [np.eye(4)] * 2}, "poses .* got 2 for 1 frame$"),
        (2, {"poses": [np.eye(4), np.diag([2, 2, 2, 1])]}, "pose 2 of 2 is not a rigid transform"),
        (0, {}, "at least one frame"),
    ],
)
def test_complete_scene_names_mismatched_input(wrap, frame_count, options, message):
    with pytest.raises(PointfillError, match=message):
        pointfill.complete_scene(wrap([pointfill.Cloud(np.eye(3))] * frame_count), **options)


def test_select_keyframes_spreads_long_sequence_in_bounded_memory():
    alive = weakref.WeakSet()

    def generate_frames():
        for index in range(500):
            assert len(alive) <= MAX_KEYFRAMES + 1
            alive.add(cloud := pointfill.Cloud(np.eye(3), sensor=(index, 0, 1)))
            yield Frame(cloud, masks=index)

    indices = [frame.masks for frame in select_keyframes(generate_frames())]
    assert len(indices) == MAX_KEYFRAMES and (indices[0], indices[-1]) == (0, 499)
    assert np.diff(indices).max() < 2 * 500 / MAX_KEYFRAMES


@pytest.mark.parametrize(("before", "after"), [([BOX], [BOX, CAN]), ([BOX, CAN], [BOX])])
def test_select_keyframes_drops_frames_before_change(before, after, caplog):
    frames = [Frame(render_view(9 * i, before if i < 6 else after, 120)[0], i) for i in range(14)]
    indices = [frame.masks for frame in select_keyframes(frames)]
    assert min(indices) >= 6 and len(indices) >= 6 and "the scene changed" in caplog.text
