"""Depth images in every format and unit, and the options that apply to organized clouds."""

import json

import numpy as np
import OpenEXR
import pytest
from depth_fixtures import (
    BALL,
    BALL_MM,
    COLUMN,
    INTRINSICS,
    LABELS,
    MATRIX,
    ROW,
    assert_is_ball,
    save_pixels,
)
from numpy.testing import assert_array_equal
from scipy.io import savemat

from pointfill import PointfillError, io


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".tiff"])
@pytest.mark.parametrize("background", [0, np.nan, np.inf, 1e10, 3.4e38, 65504, 1000, 10])
def test_read_takes_float_depth_as_meters_without_far_background(tmp_path, suffix, background):
    depth = np.where(BALL > 0, BALL, np.float32(background))
    assert_is_ball(io.read(save_pixels(tmp_path / f"a{suffix}", depth), intrinsics=INTRINSICS))


@pytest.mark.parametrize(
    ("name", "pixels"), [("a.pfm", BALL), ("a.pgm", BALL_MM), ("a.mat", BALL), ("b.mat", BALL_MM)]
)
def test_read_accepts_pfm_pgm_and_mat_depth(tmp_path, name, pixels):
    depth = np.vstack([pixels[:-1], pixels[30]])  # The extra row would show a vertical flip.
    cloud = io.read(save_pixels(tmp_path / name, depth), intrinsics=INTRINSICS)
    assert_array_equal(cloud.points, io.from_depth(depth, INTRINSICS).points)


def test_read_accepts_big_endian_color_pfm(tmp_path):
    pixels = np.dstack([BALL[::-1]] * 3).astype(">f4")
    (tmp_path / "a.pfm").write_bytes(b"PF\n80 60\n1.0\n" + pixels.tobytes())
    assert_is_ball(io.read(tmp_path / "a.pfm", intrinsics=INTRINSICS))


@pytest.mark.parametrize(
    "channels",
    [
        {"Y": BALL},
        {"RGB": np.dstack([BALL] * 3)},
        {"RGBA": np.dstack([BALL] * 3 + [np.ones_like(BALL)])},
        {"RGB": np.ones((60, 80, 3), "f4"), "Z": BALL},
        {"ViewLayer.Depth.Z": np.where(BALL > 0, BALL, 1e10), "ViewLayer.Mist.Z": BALL / 9},
    ],
    ids=lambda channels: "+".join(channels),
)
def test_read_finds_depth_channel_of_exr(tmp_path, channels):
    OpenEXR.File({}, dict(channels)).write(str(tmp_path / "a.exr"))
    assert_is_ball(io.read(tmp_path / "a.exr", intrinsics=INTRINSICS))


def test_read_takes_depth_mask_and_intrinsics_from_one_mat_file(tmp_path):
    path = tmp_path / "meta.mat"
    camera = {"intrinsic_matrix": np.reshape(MATRIX, (3, 3)), "factor_depth": 10_000}
    savemat(path, camera | {"depth": np.rint(BALL * 1e4).astype("u2"), "labels": LABELS})
    cloud = io.read(path, intrinsics=path, mask=path)
    assert_is_ball(cloud)
    assert_array_equal(cloud.attributes["label"], LABELS.ravel())


@pytest.mark.parametrize("role", ["intrinsics", "mask", "color"])
@pytest.mark.parametrize(
    ("name", "content"),
    [("a.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"), ("a.pkl", b"\x80\4\x95\0\0")],
)
def test_from_depth_names_unsupported_format(tmp_path, role, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PointfillError, match=r"7\.3 is not supported|: unsupported"):
        io.from_depth(BALL, **{"intrinsics": INTRINSICS, role: tmp_path / name})


def test_from_depth_keeps_wall_behind_object():
    assert len(io.from_depth(np.where(BALL > 0, BALL, 2.5), INTRINSICS).finite()) == BALL.size


@pytest.mark.parametrize(
    ("depth", "unit", "depth_scale"),
    [(np.rint(BALL * 1000), "mm", 1000), (BALL * 1000, "mm", 1000), (BALL * 100, "cm", 100)],
)
def test_from_depth_requires_unit_of_floats_that_are_not_meters(depth, unit, depth_scale):
    with pytest.raises(PointfillError, match=r"--unit mm.*--depth-scale 1000"):
        io.from_depth(depth, INTRINSICS)
    assert_is_ball(io.from_depth(depth, INTRINSICS, depth_scale))
    assert_is_ball(io.from_depth(depth, INTRINSICS, unit=unit))


@pytest.mark.parametrize("depth", [BALL / 1000, COLUMN**2 / 79**2], ids=["tiny", "normalized"])
def test_from_depth_refuses_tiny_or_normalized_floats_without_unit(depth):
    with pytest.raises(PointfillError, match="must be meters"):
        io.from_depth(depth, INTRINSICS)
    assert np.nanmax(io.from_depth(depth, INTRINSICS, unit="m").points[:, 2]) == depth.max()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("m", 0.85)),
        ({"unit": "m"}, ("m", 0.85)),
        ({"unit": "mm"}, ("m", 0.85)),
        ({"depth_scale": 1}, (None, 850)),
        ({"depth_scale": 10, "unit": "cm"}, ("cm", 85)),
    ],
)
def test_from_depth_sets_unit_of_integer_depth(options, expected):
    cloud = io.from_depth(BALL_MM.astype("i4"), INTRINSICS, **options)
    assert (cloud.unit, np.nanmin(cloud.points[:, 2])) == expected


@pytest.mark.parametrize("depth", [BALL, BALL_MM.astype("f4")], ids=["meters", "raw"])
@pytest.mark.parametrize("depth_scale", [0.001, 1000])
def test_from_depth_applies_camera_depth_scale_only_to_raw_floats(depth, depth_scale):
    assert_is_ball(io.from_depth(depth, {"K": MATRIX, "depth_scale": depth_scale}))


@pytest.mark.parametrize(
    ("camera", "values_per_meter"),
    [
        ({"cam_K": MATRIX, "depth_scale": 0.1}, 10_000),
        ({"cam_K": MATRIX, "depth_scale": 1.0}, 1000),
        ({"fx": 150, "fy": 150, "cx": 40, "cy": 30, "depth_scale": 0.1}, 10_000),
        ({"1": {"cam_K": [1] * 9}, "7": {"cam_K": MATRIX, "depth_scale": 0.1}}, 10_000),
        ({"1": {"cam_K": MATRIX, "depth_scale": 0.25}}, 4000),
        ({"K": MATRIX, "depth_scale": 5000, "width": 80, "height": 60}, 5000),
        ({"fx": 150, "fy": 150, "ppx": 40, "ppy": 30, "depth_scale": 0.00025}, 4000),
        ({"K": MATRIX, "integer_depth_scale": 0.0005}, 2000),
        ({"camera": {"K": MATRIX, "scale": 6553.5}}, 6553.5),
        ({"camera": {"K": MATRIX}, "scale": 0.33}, 1000),
        ({"Camera.K": MATRIX, "DepthMapFactor": 5000}, 5000),
    ],
)
def test_read_uses_camera_depth_scale_unless_overridden(tmp_path, camera, values_per_meter):
    (tmp_path / "camera.json").write_text(json.dumps(camera))
    depth = save_pixels(tmp_path / "000007.png", np.rint(BALL * values_per_meter).astype("u2"))
    assert_is_ball(io.read(depth, intrinsics=tmp_path / "camera.json"))
    raw = io.read(depth, intrinsics=tmp_path / "camera.json", depth_scale=1)
    assert np.nanmin(raw.points[:, 2]) == pytest.approx(np.rint(0.85 * values_per_meter))


def test_read_applies_mask_color_and_max_depth_to_organized_cloud(tmp_path):
    io.write(tmp_path / "a.pcd", io.from_depth(BALL, INTRINSICS, 1))
    cloud = io.read(tmp_path / "a.pcd", mask=save_pixels(tmp_path / "m.png", COLUMN > 45))
    assert len(cloud.finite()) == (LABELS == 2).sum() and not cloud.attributes
    assert cloud.source_paths == (tmp_path / "a.pcd", tmp_path / "m.png")
    with pytest.raises(PointfillError, match=r"absent\.png: No such file"):
        io.read(tmp_path / "a.pcd", mask=tmp_path / "absent.png")
    color = save_pixels(tmp_path / "c.png", np.dstack([ROW, COLUMN, ROW]).astype("u1"))
    cloud = io.read(tmp_path / "a.pcd", color=color, max_depth=0.9, mask=LABELS)
    assert len(cloud.finite()) == ((BALL > 0) & (BALL <= 0.9)).sum()
    assert cloud.attributes["color"][2 * 80 + 5].tolist() == [2, 5, 2]
    assert_array_equal(cloud.attributes[cloud.metadata["labels"]], LABELS.ravel())


@pytest.mark.parametrize("channel_axis", [0, 2])
def test_from_depth_resizes_color_with_same_aspect(channel_axis):
    color = np.dstack([ROW, COLUMN, ROW]).astype("u1")
    large = np.moveaxis(color.repeat(3, axis=0).repeat(3, axis=1), 2, channel_axis)
    cloud = io.from_depth(BALL, INTRINSICS, color=large)
    assert_array_equal(cloud.attributes["color"], color.reshape(-1, 3))
    with pytest.raises(PointfillError, match="same aspect"):
        io.from_depth(BALL, INTRINSICS, color=color[:45])


@pytest.mark.parametrize("suffix", [".npy", ".ply"])
@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"intrinsics": INTRINSICS}, "takes no intrinsics"),
        ({"depth_scale": 5000}, "depth_scale=5000 needs"),
        ({"mask": LABELS}, "mask needs"),
        ({"color": LABELS}, "color image needs"),
        ({"max_depth": 2}, "max_depth=2 needs"),
        ({"unit": "yd"}, "unit must be one of .* 'yd'"),
    ],
)
def test_read_refuses_option_that_does_not_apply(tmp_path, suffix, option, cause):
    io.write(tmp_path / f"a{suffix}", np.random.default_rng(0).random((600, 3)))
    with pytest.raises(PointfillError, match=cause):
        io.read(tmp_path / f"a{suffix}", **option)
