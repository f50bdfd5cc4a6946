from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_fixtures import render_view, similarity_transforms
from scene_fixtures import (
    SENSOR,
    WALLS,
    compute_best_ious,
    drop_camera,
    get_masks,
    make_cylinder,
    make_furniture,
    make_table,
    render_occluded_table,
    render_room_corner,
    render_stacked_cans,
    segment_frame,
    transform_cloud,
)

import pointfill
from benchmarks.simulated_scenes import (
    FLOOR,
    TABLE_HEIGHT,
    UP,
    make_box,
    place_on_floor,
    render_cluttered_table,
    render_frame,
)
from pointfill import Cloud, PointfillError

TABLE = FLOOR - [0, 0, 0, TABLE_HEIGHT]


@settings(max_examples=6)
@given(similarity_transforms(), st.integers(0, 99), st.booleans())
def test_segment_scene_is_invariant_to_order_pose_and_unit(transform, seed, has_sensor):
    rng = np.random.default_rng(seed)
    frame = render_cluttered_table(rng, 5, rng.uniform(25, 70), width=240).finite()
    order = rng.permutation(len(frame))
    moved = transform_cloud(frame, transform).select(order)
    expected, actual = (segment_frame(f if has_sensor else drop_camera(f)) for f in (frame, moved))
    assert np.allclose(expected.floor, TABLE, atol=0.02)
    assert np.allclose(actual.floor[:3], expected.floor[:3] @ transform.rotation, atol=1e-3)
    assert len(actual.segments) == len(expected.segments)
    for first, second in zip(expected.segments, actual.segments, strict=True):
        assert len(np.setxor1d(first.indices, order[second.indices])) < 0.01 * len(first.indices)


@pytest.mark.parametrize("prepare", [lambda frame: frame, drop_camera])
def test_segment_scene_distinguishes_floor_from_walls(prepare):
    layout = segment_frame(prepare(render_room_corner()))
    assert np.allclose(layout.floor, FLOOR, atol=0.005)
    assert len(layout.walls) == 2 and len(layout.segments) == 2
    assert min(compute_best_ious(layout)) > 0.85


@settings(max_examples=4)
@given(similarity_transforms())
def test_segment_scene_distinguishes_floor_from_walls_in_any_pose_and_unit(transform):
    frame = transform_cloud(render_room_corner(), transform)
    for cloud in frame, drop_camera(frame):
        layout = segment_frame(cloud)
        assert layout.floor[:3] @ (UP @ transform.rotation) > 0.9999
        assert abs(layout.floor @ [*transform(np.zeros(3)), 1]) < 0.005 * transform.scale
        assert len(layout.walls) == 2 and len(layout.segments) == 2
        assert min(compute_best_ious(layout)) > 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_segment_scene_distinguishes_floor_from_ceiling(sign):
    parts = [
        make_box((0, 1.3, 0), (5, 2.6, 4)),
        place_on_floor(make_table(), 0.3, 1),
        make_box((-1, 0.3, 0.5), (0.8, 0.6, 0.7)),
    ]
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(np.concatenate(parts)))
    layout = segment_frame(Cloud(sign * trimesh.sample.sample_surface(mesh, 60_000, seed=0)[0]))
    assert np.allclose(layout.floor, sign * FLOOR, atol=0.01)
    assert len(layout.walls) == 4 and len(layout.segments) == 2


@pytest.mark.parametrize("prepare", [lambda frame: frame, drop_camera])
def test_segment_scene_finds_desk_in_front_of_distant_room(prepare):
    desk = make_box((0, TABLE_HEIGHT - 0.015, 0), (0.9, 0.03, 0.7))
    room = [make_box((0, 1.3, -6), (12, 2.6, 0.1)), make_box((0, 2.2, -2), (12, 0.1, 8))]
    room += [make_box((x, 0.5, -4), (0.8, 1, 0.6)) for x in (-1.5, 0, 1.5)]
    room += [make_box((x, 2.0, -4), (0.5, 0.3, 0.5)) for x in (-1, 1)]
    cans = [make_cylinder(x, TABLE_HEIGHT, 0, 0.035, 0.1) for x in (-0.12, 0.1)]
    frame = render_frame(cans, (0, 0.98, 0.7), (0, 0.9, 0), [desk, *room], 12, 320, focal_ratio=0.8)
    layout = segment_frame(prepare(frame))
    assert np.allclose(layout.floor, TABLE, atol=0.01)
    assert len(layout.segments) == 2 and min(compute_best_ious(layout)) > 0.8


@pytest.mark.parametrize("prepare", [lambda frame: frame, drop_camera])
def test_segment_scene_separates_stacked_objects(prepare):
    layout = segment_frame(prepare(render_stacked_cans()))
    assert len(layout.segments) == 3 and min(compute_best_ious(layout)) > 0.8


def test_segment_scene_separates_object_from_table_on_floor():
    can, crate = make_cylinder(0.1, 0.72, 0, 0.06, 0.13), make_box((1.1, 0.2, 0), (0.4,) * 3)
    layout = segment_frame(render_frame([make_table(1.2), can, crate], SENSOR, width=640))
    assert abs(layout.floor[3]) < 0.01 and min(compute_best_ious(layout)) > 0.8
    assert [segment.supported_by for segment in layout.segments] == [None, None, 1]


@pytest.mark.parametrize("kind", ["chair", "table", "office-chair", "sofa", "shelves"])
def test_segment_scene_keeps_furniture_in_one_piece(kind):
    frame = render_frame([place_on_floor(make_furniture(kind), 0.7)], SENSOR, width=320)
    assert compute_best_ious(segment_frame(frame))[0] > 0.85


def test_segment_scene_takes_no_screen_for_wall_and_no_empty_table_for_floor():
    layout = segment_frame(drop_camera(render_occluded_table().frame))
    assert np.allclose(layout.floor, FLOOR, atol=0.01) and not layout.walls
    assert compute_best_ious(layout)[0] > 0.85


@pytest.mark.parametrize("voxel_size", [1e-6, 0.025])
def test_segment_scene_takes_origin_for_sensor_only_if_scene_is_visible_from_it(voxel_size):
    scene = drop_camera(render_room_corner())
    scene = scene.select(pointfill.ops.voxel_downsample(scene.points, voxel_size))
    assert segment_frame(scene).cloud.sensor is None
    at_origin = segment_frame(replace(scene, points=scene.points - SENSOR))
    assert np.array_equal(at_origin.cloud.sensor, [0, 0, 0]) and at_origin.segments[0].views


def test_segment_scene_puts_sensor_of_lidar_file_at_origin(tmp_path):
    frame = render_room_corner()
    lines = frame.points.reshape(*frame.grid, 3)[::3].reshape(-1, 3) - SENSOR
    lines = lines[np.isfinite(lines).all(axis=1)]
    np.c_[lines, np.full(len(lines), 0.5)].astype(np.float32).tofile(tmp_path / "sweep.bin")
    segments = segment_frame(pointfill.read(tmp_path / "sweep.bin")).segments
    assert segments and all(not segment.views[0].sensor.any() for segment in segments)


@pytest.mark.parametrize("pitch, seed", [(90, 0), (60, 1), (35, 2), (20, 3), (10, 4)])
def test_segment_scene_finds_table_among_floor_and_walls_at_any_pitch(pitch, seed):
    frame = render_cluttered_table(np.random.default_rng(seed), 5, pitch, 0.5, width=400)
    unmasked, masked = segment_frame(frame), segment_frame(frame, masks=get_masks(frame))
    for layout in unmasked, masked:
        assert np.allclose(layout.floor, TABLE, atol=0.015)
    is_visible = np.bincount(get_masks(frame).ravel())[1:] > 300
    assert np.mean(np.array(compute_best_ious(unmasked))[is_visible] > 0.6) >= 0.6


def test_segment_scene_takes_small_table_for_floor_and_not_for_load_of_wall():
    fixtures = [make_table(0.5, TABLE_HEIGHT - 0.02), make_box((0, 1, -0.3), (4, 2, 0.1))]
    can = make_cylinder(0, TABLE_HEIGHT, 0, 0.03, 0.08)
    frame = render_frame([can], (0.4, 1.3, 0.8), (0, TABLE_HEIGHT, 0), fixtures, width=320)
    assert np.allclose(segment_frame(frame).floor, TABLE, atol=0.005)


def test_segment_scene_finds_objects_where_table_returns_no_depth():
    cans = [make_cylinder(x, 0, z, 0.03, 0.1) for x, z in [(-0.1, 0.1), (0.1, -0.15)]]
    frame = render_frame(cans, (0, 0.3, 0.7), (0, 0, 0), floor=0.8, width=320)
    frame.points[(frame.attributes["label"] < 0) & (frame.points[:, 2] < 0)] = np.nan
    assert min(compute_best_ious(segment_frame(frame))) > 0.85


def test_segment_scene_finds_flat_and_touching_objects():
    objects = [
        make_box((-0.17, 0.008, 0.08), (0.16, 0.016, 0.04)),
        make_cylinder(0, 0, 0, 0.04, 0.12),
        make_box((0.1, 0.04, 0), (0.12, 0.08, 0.1)),
    ]
    frame = render_frame(objects, (0.05, 0.5, 0.7), (0, 0, 0), [], 1.6, noise_scale=0.5)
    assert min(compute_best_ious(segment_frame(frame))) > 0.7


def test_segment_scene_takes_marker_board_for_environment():
    board = make_box((0, 0.006, 0), (0.5, 0.012, 0.4))
    cans = [make_cylinder(x, y, 0, 0.035, 0.1) for x, y in [(-0.1, 0.012), (0.1, 0.012), (0.33, 0)]]
    layout = segment_frame(render_frame(cans, (0, 0.6, 0.7), (0.05, 0, 0), [board], 1.5))
    assert len(layout.segments) == 3 and min(compute_best_ious(layout)) > 0.75


def test_segment_scene_uses_given_plane_with_either_sign():
    frame = render_stacked_cans()
    for cloud, masks in (frame, None), (drop_camera(frame), None), (frame, get_masks(frame)):
        layout = segment_frame(cloud, plane=(0, -2, 0, 0.004), masks=masks)
        assert np.allclose(layout.floor, [0, 1, 0, -0.002]) and len(layout.segments) == 3


def test_segment_scene_separates_objects_without_floor():
    frame = render_room_corner()
    layout = segment_frame(drop_camera(frame.select(frame.attributes["label"] >= 0)))
    assert layout.floor is None and min(compute_best_ious(layout)) > 0.95


def test_segment_scene_selects_floor_by_up():
    crate = make_box((0, 0.8, -1.35), (0.4, 0.4, 0.4))
    frame = render_frame([crate], SENSOR, (0, 0.6, -1), WALLS[:1], width=240)
    assert segment_frame(frame, up=(0, 0.2, 3)).floor[2] > 0.999
    assert segment_frame(frame, up=(0, 1, 0.2)).floor[:3] @ UP > 0.999


def test_segment_scene_returns_empty_layout_if_allowed():
    frame = render_frame([], SENSOR, width=160)
    for masks in None, np.zeros(frame.grid):
        layout = segment_frame(frame, masks, allow_empty=True)
        assert not layout.segments and not layout.label_images[0].any()
        assert len(layout.environment[0]) == len(frame.finite())


def test_segment_scene_names_cause_of_error():
    ball, corner = np.random.default_rng(0).normal(size=(5000, 3)), render_room_corner()
    for scene, options, message in [
        (Cloud(ball / np.linalg.norm(ball, axis=1, keepdims=True)), {}, "no floor"),
        (Cloud(ball * [1, 0, 0]), {}, "no floor"),
        (Cloud(render_view("chair").points), {}, "no floor"),
        (render_frame([], SENSOR, fixtures=WALLS, width=160), {}, "no object"),
        (Cloud(np.ones((999, 3))), {}, "distinct points, got 1"),
        (Cloud(np.full((999, 3), np.nan)), {}, "distinct points, got 0"),
        (corner, {"labels": "class"}, "no attribute 'class'"),
        (corner, {"labels": np.zeros(5)}, r"shape \(5,\)"),
        (corner, {"labels": np.arange(len(corner))}, "the limit is 100"),
        (corner, {"masks": np.zeros(corner.grid)}, "empty"),
        (drop_camera(corner), {"masks": get_masks(corner)}, "depth image"),
        (corner, {"masks": get_masks(corner), "labels": "label"}, "one of them"),
        (corner, {"plane": (0, 0, 0, 1)}, "plane has no direction"),
        (corner, {"up": (0, 0, 0)}, "up has no direction"),
        (corner, {"max_depth": 0.1}, r"no measurement lies within max_depth=0\.1"),
        (corner, {"workspace": ((0, 0, 0), (1, 1))}, "workspace must be 6 finite numbers"),
        (corner, {"workspace": ((0, 0, 0), (1, -1, 1))}, "low < high"),
        (corner, {"workspace": ((9, 9, 9), (10, 10, 10))}, "in the workspace, got 0"),
    ]:
        with pytest.raises(PointfillError, match=message):
            segment_frame(scene, **options)
