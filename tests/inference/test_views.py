from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scan_fixtures import render_view
from scipy.spatial import KDTree

import pointfill
from benchmarks.views import perturb_view
from pointfill import Cloud, PointfillError
from pointfill.cli import main
from pointfill.data.scanner import simulate_depth_scan
from pointfill.inference.model_loading import resolve_model
from pointfill.inference.pipeline import CompletionOptions, prepare_scene
from pointfill.inference.views import estimate_support_plane, merge_views
from pointfill.structures import View


@cache
def render_views(kind, count=6):
    """Clean views from all sides, none from below."""
    shape, rng = render_view(kind, 1).shape, np.random.default_rng(0)
    angles = 2 * np.pi * np.arange(count) / count + 0.4
    sensors = 2.5 * np.stack([np.cos(angles), 0.3 + np.arange(count) % 2 / 2, np.sin(angles)], 1)
    up = np.eye(3)[1]
    return [
        Cloud(simulate_depth_scan(shape.triangles, s, up, 0.011, 5e-4, rng), sensor=s)
        for s in sensors
    ]


def test_complete_adds_underside_and_skips_scanned_creases():
    views, truth = render_views("sofa"), render_view("sofa", 1).shape.surface
    scanned, completion = np.concatenate([view.points for view in views]), pointfill.complete(views)
    assert np.array_equal(completion.points[: len(scanned)], scanned)
    added = completion.points[len(scanned) :]
    hidden = truth[KDTree(scanned).query(truth)[0] > 0.02]
    assert np.mean(KDTree(added).query(hidden)[0] < 0.03) > 0.7
    on_top = added[:, 1] > truth[:, 1].min() + 0.15
    assert np.mean(on_top & (KDTree(hidden).query(added)[0] > 0.05)) < 0.03


def test_merge_views_keeps_attributes_of_some_views():
    first = Cloud(np.zeros((2, 3)), {"intensity": [5, 6]}, sensor=[0, 0, 1])
    second = Cloud([[1, 1, 1], [np.nan] * 3], {"color": np.full((2, 3), 9, np.uint8)})
    merged, views = merge_views([first, second])
    assert merged.attributes["intensity"].tolist() == [5, 6, 0]
    assert merged.attributes["color"][:, 0].tolist() == [0, 0, 9]
    assert merged.sensor is None and len(views) == 1


def test_merge_views_ignores_identical_sensors():
    views = [Cloud(view.points, sensor=np.zeros(3)) for view in render_views("sofa", 2)]
    assert merge_views(views)[1] == []


def test_complete_rejects_different_reference_systems():
    with pytest.raises(PointfillError, match="reference systems"):
        pointfill.complete([Cloud(np.eye(3), crs="A"), Cloud(np.eye(3), crs="B")])


def test_merge_option_matches_complete(tmp_path):
    paths = [tmp_path / f"{n}.pcd" for n in range(2)]
    for path, view in zip(paths, render_views("sofa", 2), strict=True):
        pointfill.write(path, view)
    with pytest.raises(SystemExit) as exit_info:
        main(["complete", *map(str, paths), "--merge", "-o", str(tmp_path / "completion.ply")])
    assert exit_info.value.code == 0
    expected = pointfill.complete([pointfill.read(path) for path in paths])
    assert np.allclose(
        pointfill.read(tmp_path / "completion.ply").points, expected.points, atol=1e-6
    )


def test_estimate_support_plane_needs_ring_of_views_from_above():
    views = merge_views(render_views("package"))[1]
    base_height = render_view("package", 1).shape.surface[:, 1].min()
    assert estimate_support_plane(views) == pytest.approx([0, 1, 0, -base_height], abs=0.02)
    assert estimate_support_plane(views[:2]) is None
    below = View(views[0].points, np.array([0, -2.5, 0]))
    assert estimate_support_plane([*views, below]) is None


@pytest.mark.parametrize("has_sensors", [True, False])
def test_merge_views_aligns_rough_poses_to_within_point_spacing(has_sensors):
    views = render_views("sofa")
    rng = np.random.default_rng(0)
    rough = [views[0], *(perturb_view(view, np.radians(10), 0.05, rng) for view in views[1:])]
    rough = rough if has_sensors else [view.points for view in rough]
    with pytest.raises(PointfillError, match=r"view \d is not registered.*--align"):
        merge_views(rough)
    merged, aligned_views = merge_views(rough, align=True)
    expected = np.concatenate([view.points for view in views])
    assert np.array_equal(merged.points[: len(views[0])], views[0].points)
    assert np.linalg.norm(merged.points - expected, axis=1).max() < 0.011
    assert len(aligned_views) == len(views) * has_sensors
    for aligned, view in zip(aligned_views, views, strict=False):
        assert np.linalg.norm(aligned.sensor - view.sensor) < 0.05


@pytest.mark.parametrize("index", [0, 2])
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda view: perturb_view(view, 1.2, 0.1, np.random.default_rng(0)), "is not registered"),
        (lambda view: perturb_view(view, 0, 3, np.random.default_rng(0)), "is not registered"),
        (lambda view: Cloud(1000 * view.points, sensor=1000 * view.sensor), "units differ"),
        (lambda view: Cloud(view.points / 10), "units differ"),
    ],
    ids=["rotated", "translated", "millimeters", "tenth"],
)
def test_merge_views_names_inconsistent_view(index, corrupt, message):
    views = list(render_views("sofa"))
    views[index] = replace(corrupt(views[index]), source_paths=(Path("odd.ply"),))
    with pytest.raises(PointfillError, match=rf"^view {index + 1} \(odd.ply\).*{message}"):
        merge_views(views)


def test_merge_views_converts_declared_units():
    first, second = (replace(view, unit="m") for view in render_views("sofa")[:2])
    merged, _ = merge_views([first, second.convert_unit("mm")])
    assert merged.unit == "m"
    assert np.allclose(merged.points, np.concatenate([first.points, second.points]))


def test_merge_views_accepts_close_up():
    first, second = render_views("sofa")[:2]
    distances = np.linalg.norm(first.points - np.median(first.points, axis=0), axis=1)
    center = first.points[distances.argmin()]
    close_up = first.select(np.linalg.norm(first.points - center, axis=1) < 0.085)
    assert len(close_up) > 100 and len(merge_views([first, second, close_up])[1]) == 3


def test_model_input_has_central_sensor_only_for_views_from_one_side():
    def prepare_views(views):
        return prepare_scene(views, resolve_model("pocketfield"), CompletionOptions()).objects[0]

    views = render_views("sofa", 12)
    scan = prepare_views(views[:3])
    assert scan.observation.sensor is None
    assert scan.frame.to_world(scan.model_input.sensor) == pytest.approx(views[1].sensor, abs=1e-4)
    assert prepare_views(views[:6:2]).model_input.sensor is None


def test_merge_views_rejects_or_aligns_two_offset_layers_without_sensors():
    points = render_view("chair").points
    shifted = points[1::2] + 0.02
    with pytest.raises(PointfillError, match=r"view 2 is not registered.*--align"):
        merge_views([points[::2], shifted])
    merged, _ = merge_views([points[::2], shifted], align=True)
    assert np.abs(merged.points[-len(shifted) :] - points[1::2]).max() < 0.005
