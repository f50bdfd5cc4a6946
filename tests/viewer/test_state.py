"""`FileState` and downloads, without a server or a browser."""

import json
from functools import cache

import numpy as np
import pytest
import trimesh
from scan_fixtures import render_view

import pointfill
from pointfill import Cloud, PointfillError, ops
from pointfill.inference.model_loading import resolve_model
from pointfill.scene import write_scene
from pointfill.viewer.downloads import make_download
from pointfill.viewer.settings import ESTIMATED_UP, NO_MODEL, ViewerSettings
from pointfill.viewer.source import ViewOptions, read_sources
from pointfill.viewer.state import FileState
from pointfill.viewer.summary import format_size, format_status

DEFAULT_SETTINGS = ViewerSettings("pocketfield")


def load_state(*paths, **options):
    (source,) = read_sources(paths, ViewOptions(**options))
    return FileState(source, DEFAULT_SETTINGS, cache(resolve_model))


def save_download(state, settings, directory):
    name, content = make_download(state, settings)
    (directory / name).write_bytes(content)
    return directory / name


def measure_tilt(state, files):
    return np.degrees(
        np.arccos(min(state.get_display_frame(ESTIMATED_UP).frame.axes[2] @ files.floor[:3], 1))
    )


def measure_gap(state, displayed, floor_offset):
    floor = state.get_display_frame(ESTIMATED_UP).get_floor_plane(floor_offset)
    return (displayed.cloud.points @ floor[:3] + floor[3]).min()


@pytest.fixture(scope="module")
def carton(files):
    return load_state(files / "carton.ply")


@pytest.fixture(scope="module")
def frame(files):
    return load_state(files / "depth.png", intrinsics=files.intrinsics, masks=files / "masks.png")


def test_display_frame_is_upright_for_camera_scans_and_their_downloads(
    files, carton, frame, tmp_path
):
    for state in carton, frame, load_state(files / "table.pcd"):
        again = load_state(save_download(state, DEFAULT_SETTINGS, tmp_path))
        assert again.settings.model == NO_MODEL
        assert measure_tilt(state, files) < 3 and measure_tilt(again, files) < 3
        assert np.array_equal(
            again.source.object_indices, state.get_completion(DEFAULT_SETTINGS).object_indices
        )


def test_get_completion_matches_variants(files, carton):
    shown = carton.get_completion(
        DEFAULT_SETTINGS.replace(variant=3, temperature=0.5, points=500)
    ).cloud
    (expected,) = pointfill.variants(files / "carton.ply", 1, temperature=0.5, points=500, seed=3)
    assert np.array_equal(shown.points, expected.points)


def test_use_floor_makes_contact_and_keeps_shape(files, carton):
    free, supported = (
        carton.get_completion(DEFAULT_SETTINGS),
        carton.get_completion(DEFAULT_SETTINGS.replace(use_floor=True)),
    )
    heights = files.compute_heights(supported.cloud.points[supported.added])
    assert "standing" in supported.tags and abs(heights.min()) < 0.01
    assert np.quantile(ops.nearest(supported.cloud.points, free.cloud.points)[0], 0.9) < 0.02**2


def test_use_floor_keeps_variant_and_point_count(carton):
    one, other = (
        carton.get_completion(DEFAULT_SETTINGS.replace(use_floor=True, variant=n, points=300))
        for n in (1, 2)
    )
    assert one.tags == ("variant 1", "standing") and one.added.sum() == 300
    assert not np.allclose(one.cloud.points, other.cloud.points)


def test_use_floor_reaches_far_floor_and_replays_search(carton):
    settings = DEFAULT_SETTINGS.replace(use_floor=True, floor_offset=1.5)
    displayed = carton.get_completion(settings)
    assert "standing" in displayed.tags and abs(measure_gap(carton, displayed, 1.5)) < 0.007
    if displayed.steps:
        assert carton.get_completion(settings.replace(step=1)).tags == ("step 1",)
    assert settings.replace(step=1).replace(floor_offset=1.0).step is None


def test_use_floor_reports_gap_for_model_without_latent_code(carton):
    displayed = carton.get_completion(ViewerSettings("mspcn", use_floor=True, floor_offset=1.5))
    reported_gap = float(displayed.status_message.split()[-2])
    assert "standing" not in displayed.tags
    assert reported_gap == pytest.approx(measure_gap(carton, displayed, 1.5), abs=0.02)


@pytest.mark.parametrize(("use_floor", "file_format"), [(False, "PLY cloud"), (True, "CSV cloud")])
def test_upright_download_reopens_with_z_up(files, tmp_path, use_floor, file_format):
    settings = DEFAULT_SETTINGS.replace(
        floor_offset=0.5, use_floor=use_floor, upright=True, format=file_format
    )
    path = save_download(load_state(files / files.markup_name), settings, tmp_path)
    assert load_state(path).source.up[2] > 0.99


def test_scene_matches_scene_json_live_and_saved(files, tmp_path):
    pose = np.eye(4)
    pose[:3, 3] = 1, 2, 3
    frame = pointfill.from_depth(files / "depth.png", files.intrinsics, pose=pose)
    write_scene(tmp_path, pointfill.complete_scene(frame, masks=files / "masks.png"), mesh=True)
    entries = json.loads((tmp_path / "scene.json").read_text())["objects"]
    options = {"intrinsics": files.intrinsics, "masks": files / "masks.png", "pose": [pose]}
    for state in load_state(files / "depth.png", **options), load_state(tmp_path / "scene.ply"):
        assert state.source.labels == ["7", "14"]
        for entry in entries:
            settings = state.settings.replace(label=str(entry["label"]))
            arguments = state, settings, state.get_completion(settings)
            expected = "length {:.3g} m\nwidth {:.3g} m\nheight {:.3g} m\nvolume {:.3g} m³"
            assert format_size(*arguments) == expected.format(
                *entry["box"]["sides"], entry["volume"]
            )
            counts = f"{entry['scanned']:,} scanned, {entry['added']:,} added"
            assert format_status(*arguments).endswith(counts)


def test_pose_and_workspace_combine_frames_into_one_scene(files):
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[:, :3, 3] = 1, 2, 3
    options = {"intrinsics": files.intrinsics, "masks": [files / "masks.png"] * 2, "pose": poses}
    state = load_state(*[files / "depth.png"] * 2, workspace=([0, 0, 0], [1.12, 9, 9]), **options)
    assert state.source.labels == ["7"] and len(state.source.layout.frames) == 2


def test_masked_object_has_true_size_and_volume(files, frame, tmp_path):
    assert frame.source.labels == ["7", "14"]
    settings = DEFAULT_SETTINGS.replace(label="7", format="STL mesh", upright=True)
    sides = frame.get_completion(settings).get_box(0, files.floor[:3]).sides
    assert np.allclose(np.sort(sides), np.sort(files.carton), atol=0.04)
    path = save_download(frame, settings, tmp_path)
    assert path.name == "depth-object-7-completed-solid-upright.stl"
    solid = trimesh.load(path)
    assert solid.volume == pytest.approx(np.prod(files.carton), rel=0.4)
    assert np.allclose(solid.bounds[:, 2], [0, files.carton[1]], atol=0.02)


def test_make_download_writes_visible_points_under_descriptive_name(files, carton, tmp_path):
    displayed = carton.get_completion(DEFAULT_SETTINGS)
    threshold = round(float(np.median(displayed.confidence[displayed.added])) - 0.005, 2)
    path = save_download(
        carton, DEFAULT_SETTINGS.replace(scanned=False, confidence=threshold), tmp_path
    )
    assert path.name == f"carton-completed-added-only-confidence-{round(100 * threshold)}.ply"
    saved = pointfill.read(path)
    assert not saved.attributes["observed"].any() and 0 < len(saved) < displayed.added.sum()
    assert saved.attributes["confidence"].min() >= threshold
    path = save_download(carton, ViewerSettings(NO_MODEL, format="PCD cloud"), tmp_path)
    assert path.name == "carton.pcd"
    assert np.array_equal(pointfill.read(path).points, pointfill.read(files / "carton.ply").points)


def test_get_disabled_reasons_lists_inapplicable_controls(carton, frame):
    def list_disabled(state, settings):
        return set(state.get_disabled_reasons(settings, state.get_completion(settings)))

    assert list_disabled(carton, DEFAULT_SETTINGS) == {
        "label",
        "temperature",
        "step",
        "envelope",
        "grasp",
    }
    assert list_disabled(frame, DEFAULT_SETTINGS) == {
        "temperature",
        "up",
        "floor_offset",
        "use_floor",
        "step",
    }
    assert {"variant", "confidence"} < list_disabled(carton, ViewerSettings("mspcn"))
    with pytest.raises(PointfillError, match="needs a completion"):
        make_download(carton, ViewerSettings(NO_MODEL, format="STL mesh"))


def test_merge_completes_views_as_one_object(tmp_path):
    points = render_view("chair", pixel=0.02).points
    paths = [tmp_path / "left.ply", tmp_path / "right.ply"]
    for path, side, x in zip(paths, (points[:, 0] < 0, points[:, 0] >= 0), (1.2, 1.3), strict=True):
        pointfill.write(path, Cloud(points[side], sensor=[x, 0.9, 1.7]))
    state = load_state(*paths, merge=True)
    assert state.source.name == "left-and-1-more.ply"
    assert np.array_equal(
        state.get_completion(DEFAULT_SETTINGS).cloud.points, pointfill.complete(paths).points
    )


def test_read_sources_names_file_when_masks_do_not_apply(files):
    with pytest.raises(PointfillError, match=r"carton\.ply: .*depth image"):
        load_state(files / "carton.ply", masks=files / "masks.png")
