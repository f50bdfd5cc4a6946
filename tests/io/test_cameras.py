"""Camera files, intrinsics of another image, and lens distortion."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from depth_fixtures import (
    BALL,
    BALL_MM,
    COLUMN,
    LABELS,
    MATRIX,
    ROW,
    SHAPE,
    assert_is_ball,
    save_pixels,
)
from numpy.testing import assert_allclose, assert_array_equal

from pointfill import PointfillError, io

COLUMN_MAJOR = [150, 0, 0, 0, 150, 0, 40, 30, 1]
DOUBLED = [300, 0, 80, 0, 300, 60, 0, 0, 1]
OPEN3D = {"width": 80, "height": 60, "intrinsic_matrix": COLUMN_MAJOR}
NERFSTUDIO = {"fl_x": 150, "fl_y": 150, "cx": 40, "cy": 30, "w": 80, "h": 60}
# "<D>" stands for the distortion coefficients.
FILES_WITH_DISTORTION = {
    "ros1.yaml": f'header:\n  seq: 1\nheight: 60\nwidth: 80\ndistortion_model: "plumb_bob"\n'
    f"D: <D>\nK: {MATRIX}\nroi:\n  x_offset: 0\n  width: 0\n  height: 0\n---\nheight: 1\n",
    "ros2.txt": "height: 60\nwidth: 80\ndistortion_model: plumb_bob\nd: <D>\nk:\n"
    + "".join(f"- {value}\n" for value in MATRIX),
    "calibration.yaml": f"image_width: 160\nimage_height: 120\ncamera_matrix:\n  rows: 3\n"
    f"  data: {DOUBLED}\ndistortion_coefficients:\n  rows: 1\n  data: <D>\n",
    "opencv.yml": "%YAML:1.0\n---\ncameraMatrix: !!opencv-matrix\n   rows: 3\n   dt: d\n"
    "   data: [ 1.5e+02, 0., 40., 0.,\n       150., 30., 0., 0., 1. ]\n"
    "distCoeffs: !!opencv-matrix\n   data: <D>\n",
    "kalibr.yaml": "cam0:\n  camera_model: pinhole\n  intrinsics: [150, 150, 40, 30]\n"
    "  distortion_model: radtan\n  distortion_coeffs: <D>\n  resolution: [80, 60]\n",
    "printed.txt": "Camera matrix:\n[[150. 0. 40.]\n [0. 150. 30.]\n [0. 0. 1.]]\n"
    "Distortion coefficients:\n<D>\n",
    "realsense.json": '{"fx": 150, "fy": 150, "ppx": 40, "ppy": 30, "coeffs": <D>,'
    ' "model": "distortion.brown_conrady"}',
    "prefixed.json": f'{{"data": {{"depth_K": {DOUBLED}, "depth_distortion": <D>,'
    ' "resolution": "160x120"}}',
    "nested.json": f'{{"K": {MATRIX}, "distortion": {{"model": "brown", "coeffs": <D>}}}}',
}
FILES = {
    "quoted.csv": '"150.0","0","40"\n"0","150.0","30"\n"0","0","1"\n',
    "semicolons.csv": "sep=;\r\n150,0;150,0;40,0;30\r\n",
    "commas.csv": "150,0,40\n0,150,30\n0,0,1\n",
    "lists.txt": "[[150, 0, 40],\n [0, 150, 30],\n [0, 0, 1]]  # K",
    "titled.txt": "Calibration of 2 May\n\n150 150 40 30\n",
    "header.csv": "cx,cy,fx,fy,name\n40,30,150,150,left\n",
    "comment.txt": "# fx cx fy cy\n150 40 150 30\n",
    "assignments.txt": "fx = 150\nfy = 150\ncx=40, cy=30\n",
    "viewer.csv": "Frame Info: \nType,Depth\nFormat,Z16\nFrame Number,811\nResolution x,160\n"
    "Resolution y,120\nBytes per pixel,2\n\nIntrinsic:,\nFx,300.0\nFy,300.0\nPPx,80.0\nPPy,60.0\n"
    "Distorsion,Brown Conrady\n",
    "opencv.xml": '<opencv_storage><camera_matrix type_id="opencv-matrix"><rows>3</rows>'
    "<data>150. 0. 40. 0. 150. 30.\n0. 0. 1.</data></camera_matrix></opencv_storage>",
    "strings.json": '{"fx": "150", "fy": "150.0", "cx": 40, "cy": 30}',
    "open3d.json": json.dumps({"extrinsic": [0] * 16, "intrinsic": OPEN3D}),
    "trajectory.json": json.dumps({"parameters": [{"intrinsic": OPEN3D}] * 2}),
    "nerfstudio.json": json.dumps(NERFSTUDIO | {"frames": [{"file_path": "images/1.jpg"}]}),
    "per-frame.json": json.dumps(
        {
            "frames": [
                NERFSTUDIO | {"depth_file_path": "depth/other.png", "fl_x": 99},
                NERFSTUDIO | {"depth_file_path": "depth/ball.png", "file_path": "rgb/0.jpg"},
            ]
        }
    ),
    "angle.json": json.dumps({"camera_angle_x": 2 * np.arctan(40 / 150), "w": 80, "h": 60}),
    "streams.json": json.dumps({"color": OPEN3D | {"width": 160, "height": 120}, "depth": OPEN3D}),
} | {name: text.replace("<D>", "[0, 0, 0, 0, 0]") for name, text in FILES_WITH_DISTORTION.items()}


@pytest.mark.parametrize("name", FILES)
def test_read_parses_camera_file(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    assert_is_ball(io.read(save_pixels(tmp_path / "ball.png", BALL_MM), intrinsics=tmp_path / name))


@pytest.mark.parametrize(
    "intrinsics",
    [
        {"image_width": 160, "image_height": 120, "camera_matrix": {"data": DOUBLED}},
        {"width": 40, "height": 30, "K": [75, 75, 20, 15]},
        {"width": 160, "height": 120, "K": [150 / 80, 150 / 60, 0.5, 0.5]},
        {
            "K": [300, 300, 180, 80],
            "roi": {"x_offset": 100, "y_offset": 20, "width": 160, "height": 120},
        },
        SimpleNamespace(k=np.array(DOUBLED), d=[], width=160, height=120),
    ],
    ids=["larger", "smaller", "normalized", "roi", "message"],
)
def test_from_depth_scales_intrinsics_of_stated_size(intrinsics):
    assert_is_ball(io.from_depth(BALL, intrinsics))


@pytest.mark.parametrize(
    ("intrinsics", "cause"),
    [
        ((1380, 1380, 963, 545), "about 1926 x 1090"),
        ((915, 915, 645, 362), "about 1290 x 724"),
        ((385, 385, 318, 243), "about 636 x 486"),
        ((212, 212, 212, 120), "about 424 x 240"),
        ((0.5, 0.88, 0.5, 0.5), "normalized"),
        ((1.93, 1.93, 424, 240), "millimeters"),
        ({"K": (1380, 1380, 963, 545), "width": 848, "height": 480}, "about 1926 x 1090"),
        ({"K": (385, 385, 318, 243), "width": 640, "height": 480}, r"shape \(480, 640\)"),
        ({"K": (425, 425, 240, 424), "width": 480, "height": 848}, r"shape \(848, 480\)"),
        ({"rgb": {"K": (610, 610, 424, 240)}, "ir": {"K": (425, 425, 424, 240)}}, "rgb, ir"),
        ({"K": (425, 425, 424, 240), "D": [0.9], "distortion_model": "fov"}, "unsupported"),
        ({"K": (425, 425, 424, 240), "D": [0] * 12 + [0.1, 0]}, "unsupported"),
        ({"K": (425, 425, 424, 240), "D": [-9, 0, 0, 0]}, "cannot be inverted"),
        ({"K": (425, 425, 424, 240), "k1": 0.1, "k4": 0.1}, "ambiguous"),
        ({"fx": 425, "fy": 425}, "got no cx, cy"),
        ({"focal": 425}, r"keys \['focal'\]"),
    ],
)
def test_from_depth_refuses_intrinsics_that_cannot_fit(intrinsics, cause):
    with pytest.raises(PointfillError, match=cause):
        io.from_depth(np.ones((480, 848), "f4"), intrinsics)


@pytest.mark.parametrize(
    ("shape", "intrinsics"),
    [
        ((576, 640), (504, 504, 331, 345)),  # An Azure Kinect's principal point is well off center.
        ((300, 400), (570, 570, 120, 200)),
        ((90, 120), {"K": (570, 570, -75, 160), "width": 120, "height": 90}),
    ],
)
def test_from_depth_accepts_off_center_principal_point(shape, intrinsics):
    fx, fy, cx, cy = intrinsics["K"] if isinstance(intrinsics, dict) else intrinsics
    assert_allclose(io.from_depth(np.ones(shape), intrinsics).points[0], [-cx / fx, -cy / fy, 1])


def test_read_camera_refuses_yaml_aliases_that_expand_without_bound(tmp_path):
    lines = ["a0: &a0 [1, 1]"] + [f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]" for i in range(12)]
    (tmp_path / "a.yaml").write_text("\n".join([*lines, "K: *a12"]))
    with pytest.raises(PointfillError, match="nested"):
        io.from_depth(BALL, tmp_path / "a.yaml")


def project_points(points, focal_length, coefficients, is_fisheye=False):
    """Return (N, 2) columns and rows, by the forward models in OpenCV's documentation."""
    x, y = points[:, 0] / points[:, 2], points[:, 1] / points[:, 2]
    r2 = x**2 + y**2
    if is_fisheye:
        k1, k2, k3, k4 = coefficients
        t = np.arctan(np.sqrt(r2))
        scale = (t + k1 * t**3 + k2 * t**5 + k3 * t**7 + k4 * t**9) / np.sqrt(r2).clip(1e-30)
        u, v = scale * x, scale * y
    else:
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = [*coefficients, *[0] * 12][:12]
        scale = (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3) / (1 + k4 * r2 + k5 * r2**2 + k6 * r2**3)
        u = x * scale + 2 * p1 * x * y + p2 * (r2 + 2 * x**2) + s1 * r2 + s2 * r2**2
        v = y * scale + p1 * (r2 + 2 * y**2) + 2 * p2 * x * y + s3 * r2 + s4 * r2**2
    return np.stack([u, v], axis=1) * focal_length + [40, 30]


PIXELS = np.stack([COLUMN.ravel(), ROW.ravel()], axis=1)
PLUMB_BOB = [-0.28, 0.07, 0.002, -0.004, 0.01]
KINECT = [5.6, 3.7, 1e-4, -5e-5, 0.19, 5.9, 5.6, 1.0]
FISHEYE = [-0.01, 0.04, -0.04, 0.007]


@pytest.mark.parametrize(
    ("fields", "coefficients", "is_fisheye"),
    [
        ({"D": PLUMB_BOB}, PLUMB_BOB, False),
        ({"D": KINECT, "distortion_model": "rational_polynomial"}, KINECT, False),
        ({"dist": [[*KINECT, 0.01, 0, 0, -0.01, 0, 0]]}, [*KINECT, 0.01, 0, 0, -0.01], False),
        ({"k1": 0.2, "k2": 0.1, "p2": 0.01, "camera_model": "OPENCV"}, [0.2, 0.1, 0, 0.01], False),
        (
            {"RadialDistortion": [0.2, 0.1, 0.03], "TangentialDistortion": [0.01, 0]},
            [0.2, 0.1, 0.01, 0, 0.03],
            False,
        ),
        ({"D": FISHEYE, "distortion_model": "equidistant"}, FISHEYE, True),
        ({"D": [0] * 4, "distortion_model": "equidistant"}, [0] * 4, True),
        ({"coeffs": [*FISHEYE, 0], "model": "Kannala Brandt4"}, FISHEYE, True),
        ({"k1": 0.1, "k3": 0.01, "camera_model": "OPENCV_FISHEYE"}, [0.1, 0, 0.01, 0], True),
    ],
)
def test_from_depth_undistorts_rays_and_keeps_pixels_aligned(fields, coefficients, is_fisheye):
    depth = 1 + ROW / 100
    cloud = io.from_depth(depth, {"K": (55, 55, 40, 30)} | fields, color=LABELS)
    assert_allclose(project_points(cloud.points, 55, coefficients, is_fisheye), PIXELS, atol=1e-3)
    assert_array_equal(cloud.points[:, 2], depth.ravel())
    assert_array_equal(cloud.attributes["color"][:, 0], LABELS.ravel())


@pytest.mark.parametrize("name", FILES_WITH_DISTORTION)
def test_from_depth_finds_distortion_in_camera_file(tmp_path, name):
    (tmp_path / name).write_text(FILES_WITH_DISTORTION[name].replace("<D>", str(PLUMB_BOB)))
    cloud = io.from_depth(np.ones(SHAPE), tmp_path / name)
    assert_allclose(project_points(cloud.points, 150, PLUMB_BOB), PIXELS, atol=1e-3)


def test_from_depth_drops_pixels_beyond_invertible_radius():
    cloud = io.from_depth(np.ones(SHAPE), {"K": (55, 55, 40, 30), "D": [-0.3, 0, 0, 0]})
    is_finite = np.isfinite(cloud.points).all(axis=1)
    max_radius = 55 * 2 / 3 / np.sqrt(0.9)  # The maximum of r - 0.3 r^3, in pixels.
    assert_array_equal(is_finite, np.hypot(*(PIXELS - [40, 30]).T) < max_radius)
    assert_allclose(
        project_points(cloud.points, 55, [-0.3])[is_finite], PIXELS[is_finite], atol=1e-3
    )
