import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from scan_fixtures import render_view, similarity_transforms
from scene_fixtures import (
    SENSOR,
    WALLS,
    make_cylinder,
    make_furniture,
    make_table,
    render_room_corner,
    render_stacked_cans,
    segment_frame,
)

import pointfill
from benchmarks.simulated_scenes import (
    TABLE_HEIGHT,
    make_box,
    place_on_floor,
    render_cluttered_table,
    render_frame,
)
from pointfill.data.generated import KINDS
from pointfill.data.scanner import simulate_depth_scan


def classify_cloud(cloud):
    return segment_frame(cloud, allow_single_object=True)


def is_scene(points):
    return not classify_cloud(pointfill.Cloud(points)).is_single_object


@settings(max_examples=4)
@given(similarity_transforms())
def test_classifier_accepts_scenes_in_any_pose_and_unit(transform):
    assert is_scene(transform(render_room_corner().finite().points))
    assert is_scene(transform(render_stacked_cans().finite().points))


@pytest.mark.parametrize(
    "objects",
    [
        [make_table()],
        [make_box((x, 0.25, 0), (0.5, 0.5, 0.5)) for x in (-0.6, 0.6)],
        [
            make_box((x, 0.3 + x / 5, z), (0.6, 0.6 + x / 2.5, 0.6))
            for x in (-1, 0, 1)
            for z in (-1, 0)
        ],
    ],
    ids=["one in the middle", "two of one height", "six boxes"],
)
def test_classifier_accepts_objects_on_floor(objects):
    assert is_scene(render_frame(objects, SENSOR, floor=6, width=200).finite().points)


def test_classifier_accepts_one_object_on_cropped_floor():
    objects, walls = [place_on_floor(make_furniture("chair"), 0.5, 0.3, -0.2)], WALLS[:1]
    sensors = (0, 3, 4), (3, 3, 3), (4, 3, 0)
    views = [
        render_frame(objects, sensor, fixtures=walls, width=200).finite() for sensor in sensors
    ]
    points = np.concatenate([view.points for view in views])
    assert is_scene(points[np.abs(points[:, ::2]).max(axis=1) < 1.7])


@pytest.mark.parametrize("seed", range(3))
def test_segment_scene_finds_table_above_ground_without_sensor(seed):
    frame = render_cluttered_table(
        np.random.default_rng(seed), 6, 45, 0.5, width=240, focal_ratio=1.1
    )
    floor = classify_cloud(pointfill.Cloud(frame.finite().points)).floor
    assert np.allclose(floor, [0, 1, 0, -TABLE_HEIGHT], atol=0.02)


def test_segment_scene_rejects_empty_room():
    rays = np.random.default_rng(0).normal(size=(20_000, 3))
    distances = np.where(rays > 0, [6, 5, 1.5], [-5, -4, -1.2]) / rays
    with pytest.raises(pointfill.PointfillError, match=r"no object.*--one-object"):
        is_scene(rays * distances.min(axis=1, keepdims=True))


@pytest.mark.parametrize("kind", sorted(set(KINDS)))
def test_classifier_rejects_single_objects(kind):
    view = render_view(kind)
    assert not is_scene(view.points) and not is_scene(view.shape.surface)


@pytest.mark.parametrize(
    "triangles",
    [
        make_box((0, 0, 0), (1, 0.002, 1)),
        make_table(),
        make_table(height=0.2, leg=0.12, inset=0.25),
        np.concatenate([make_box((0, 0.3, 0), (1, 0.01, 1)), make_cylinder(0, 0, 0, 0.12, 0.3)]),
    ],
    ids=["patch", "table", "table on stubs", "table on a pedestal"],
)
def test_classifier_rejects_plane_with_legs(triangles):
    rng, mesh = np.random.default_rng(0), trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles))
    from_below = simulate_depth_scan(
        triangles, np.array([0.8, -2, 1]), np.eye(3)[1], 0.01, 0.001, rng
    )
    assert not is_scene(from_below)
    assert not is_scene(trimesh.sample.sample_surface(mesh, 8000, seed=0)[0])


@pytest.mark.parametrize("count", [100, 3000])
def test_classifier_ignores_duplicate_padding(count):
    rng, sensor = np.random.default_rng(0), np.array([0.8, -2, 1])
    points = rng.permutation(
        simulate_depth_scan(make_table(), sensor, np.eye(3)[1], 0.01, 0.001, rng)
    )
    assert not is_scene(np.concatenate([points[:count], points[:20].repeat(200, axis=0)]))


def scan_from_front(triangles):
    rng, sensor = np.random.default_rng(0), np.array([1.0, 1.5, 3])
    return simulate_depth_scan(triangles, sensor, np.eye(3)[1], 0.012, 0.001, rng)


def test_complete_separates_two_chairs():
    chair = 0.9 * make_furniture("chair")
    scan = scan_from_front(
        np.concatenate([place_on_floor(chair, 0.3, -0.75), place_on_floor(chair, 0, 0.75)])
    )
    completion = pointfill.complete(scan)
    assert np.array_equal(completion.points[: len(scan)], scan)
    assert (
        set(completion.attributes["object"]) == {0, 1}
        and np.abs(completion.points[:, 0]).min() > 0.25
    )
    assert "object" not in pointfill.complete(scan, points=10, one_object=True).attributes


def test_classifier_rejects_bench_split_by_occluder():
    scan = scan_from_front(make_box((0, 0, 0), (1.6, 0.4, 0.4)))
    assert not is_scene(scan[(np.abs(scan[:, 0]) > 0.35) & (scan[:, 0] < 0.79)])


def test_segment_scene_uses_labels_stored_by_from_depth():
    depth, mask = np.full((60, 80), 1.0), np.zeros((60, 80), np.uint8)
    mask[10:50, 10:40], mask[10:50, 40:70] = 4, 9
    layout = classify_cloud(pointfill.from_depth(depth, (99, 99, 40, 30), mask=mask))
    assert [(s.label, len(s.indices)) for s in layout.segments] == [(4, 1200), (9, 1200)]
    assert classify_cloud(
        pointfill.from_depth(depth, (99, 99, 40, 30), mask=mask > 0)
    ).is_single_object
