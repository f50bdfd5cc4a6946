"""The unit that a file declares, on reading and on writing."""

import struct
import sys
import zipfile

import laspy
import numpy as np
import pye57
import pyproj
import pytest
import trimesh
from numpy.testing import assert_allclose

from pointfill import Cloud, PointfillError, io

BOX = trimesh.creation.box([2, 2, 2])
METERS = {"m": 1, "cm": 0.01, "mm": 0.001, "in": 0.0254}


def measure_width_in_meters(cloud):
    return np.ptp(cloud.points[:, 0]) * cloud.meters_per_unit


@pytest.mark.parametrize("unit", METERS)
@pytest.mark.parametrize("suffix", [".3mf", ".glb"])
def test_write_mesh_declares_true_size_to_trimesh(tmp_path, suffix, unit):
    path = tmp_path / f"a{suffix}"
    io.write_mesh(path, BOX.vertices + 1e6, BOX.faces, unit=unit)
    assert_allclose(trimesh.load_scene(path).convert_units("m").extents, 2 * METERS[unit], 1e-6)
    assert_allclose(measure_width_in_meters(io.read_colored_mesh(path)[0]), 2 * METERS[unit], 1e-6)


@pytest.mark.parametrize(("width", "declared"), [(0.156, "meter"), (156, "millimeter")])
def test_write_mesh_without_unit_declares_plausible_3mf_unit(tmp_path, width, declared):
    io.write_mesh(tmp_path / "a.3mf", BOX.vertices * width / 2, BOX.faces)
    assert trimesh.load_scene(tmp_path / "a.3mf").units == declared
    cloud, _ = io.read_colored_mesh(tmp_path / "a.3mf")
    assert (cloud.unit, np.ptp(cloud.points)) == (None, pytest.approx(width))


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ('unit="inch"', ("mm", 50.8)),
        ('unit="micron"', ("mm", 0.002)),
        ('unit="meter"', ("m", 2)),
        ("", ("mm", 2)),
    ],
)
def test_read_applies_unit_of_3mf(tmp_path, declaration, expected):
    BOX.export(tmp_path / "a.3mf")
    with zipfile.ZipFile(tmp_path / "a.3mf") as source:
        model = source.read("3D/3dmodel.model").decode()
    with zipfile.ZipFile(tmp_path / "b.3mf", "w") as archive:
        archive.writestr("3D/3dmodel.model", model.replace('unit="millimeter"', declaration))
    cloud, _ = io.read_colored_mesh(tmp_path / "b.3mf")
    assert (cloud.unit, np.ptp(cloud.points)) == pytest.approx(expected)
    assert_allclose(measure_width_in_meters(io.read(tmp_path / "b.3mf", unit="cm")), 0.02)


def test_read_takes_glb_and_e57_as_meters(tmp_path):
    BOX.export(tmp_path / "a.glb")
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw({f"cartesian{a}": BOX.vertices[:, i] for i, a in enumerate("XYZ")})
    assert io.read(tmp_path / "a.glb").unit == io.read(tmp_path / "a.e57").unit == "m"


@pytest.mark.parametrize("unit", ["mm", None])
@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npz", ".h5", ".las", ".e57"])
def test_write_keeps_unit_or_its_absence(tmp_path, suffix, unit):
    assert io.write(tmp_path / f"a{suffix}", Cloud(BOX.vertices, unit=unit)) == []
    cloud = io.read(tmp_path / f"a{suffix}")
    expected = ("m", 0.002) if unit and suffix == ".e57" else (unit, 2)
    assert (cloud.unit, np.ptp(cloud.points), cloud.crs) == pytest.approx((*expected, None))


def test_write_reports_unit_that_text_cannot_hold(tmp_path):
    cloud = Cloud(BOX.vertices, unit="mm")
    assert io.write(tmp_path / "a.xyz", cloud) == ["unit"] and io.can_hold(".xyz", cloud)


def test_write_declares_unit_of_las_without_crs(tmp_path):
    io.write(tmp_path / "a.las", Cloud(BOX.vertices, unit="in"))
    io.write(tmp_path / "b.las", io.read(tmp_path / "a.las", unit="mm"))
    for name, meters in (("a.las", 0.0254), ("b.las", 0.001)):
        axis = laspy.read(tmp_path / name).header.parse_crs().axis_info[0]
        assert axis.unit_conversion_factor == meters


def write_las(path, record):
    data = laspy.create(point_format=1, file_version="1.4")
    data.header.vlrs.append(record)
    data.xyz = BOX.vertices + 1000
    data.write(path)
    return path


def make_geotiff_record(codes):
    keys = [1, 1, 0, len(codes), *(n for key, code in codes.items() for n in (key, 0, 1, code))]
    return laspy.VLR("LASF_Projection", 34735, record_data=struct.pack(f"<{len(keys)}H", *keys))


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        *[("25832", "m"), ("2263", "us-ft"), ("2992", "ft"), ("2263+6360", "us-ft")],
        *[("4326", None), ("4326+5773", None), ("2991+6360", None)],
    ],
)
def test_read_finds_las_unit_in_wkt_without_pyproj(tmp_path, monkeypatch, version, code, expected):
    wkt = pyproj.CRS(f"EPSG:{code}").to_wkt(version)
    path = write_las(tmp_path / "a.las", laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    monkeypatch.setitem(sys.modules, "pyproj", None)
    assert io.read(path).unit == expected
    near_origin = Cloud(BOX.vertices, crs=wkt)
    if code.startswith("4326"):
        with pytest.raises(PointfillError, match="degrees"):
            io.require_lengths(near_origin)
    else:
        io.require_lengths(near_origin)


@pytest.mark.parametrize(
    ("codes", "with_pyproj", "without_pyproj"),
    [
        ({3072: 2992, 3076: 9002}, "ft", "ft"),
        ({3072: 2263}, "us-ft", None),
        ({3072: 25832, 3076: 9001, 4099: 9003}, None, None),
        ({1024: 1}, None, None),
    ],
)
def test_read_finds_las_unit_in_geotiff_keys(
    tmp_path, monkeypatch, codes, with_pyproj, without_pyproj
):
    path = write_las(tmp_path / "a.las", make_geotiff_record(codes))
    assert io.read(path).unit == with_pyproj
    monkeypatch.setitem(sys.modules, "pyproj", None)
    cloud = io.read(path)
    assert cloud.unit == without_pyproj
    io.require_lengths(cloud)
    assert io.write(tmp_path / "b.laz", cloud) == []


def test_require_lengths_without_pyproj_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyproj", None)
    with pytest.raises(PointfillError, match=r"\[crs\]"):
        io.require_lengths(Cloud(BOX.vertices, crs="EPSG:4326"))


def test_convert_unit_scales_points_sensor_and_pose():
    pose = trimesh.transformations.translation_matrix([0, 0, 500])
    cloud = Cloud(BOX.vertices, unit="mm").apply_pose(pose).convert_unit("m")
    assert_allclose([cloud.points.max(), cloud.sensor[2], cloud.pose[2, 3]], [0.501, 0.5, 0.5])
    with pytest.raises(PointfillError, match="--unit"):
        Cloud(BOX.vertices).convert_unit("m")
