import os
import struct
import tempfile
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from pointfill import Cloud, PointfillError, io
from pointfill.io.attributes import infer_added_attributes
from pointfill.io.flatten import GEOTIFF, PRECISION
from pointfill.io.precision import narrow_to_float32

MAP_ORIGIN = np.array([637_000.0, 4_500_000.0, 120.0])
TYPED_SUFFIXES = [".ply", ".pcd", ".npz", ".h5", ".e57", ".npy"]
ATTRIBUTE_TYPES = {
    "color": ("u1", (3,)),
    "normal": ("f4", (3,)),
    "intensity": ("u2", ()),
    "label": ("i4", ()),
    "time": ("f8", ()),
    "observed": ("?", ()),
    "completion_confidence": ("f4", ()),
}
quick_settings = settings(max_examples=12)


@st.composite
def generate_clouds(draw):
    count, seed = draw(st.integers(1, 20)), draw(st.integers(0, 999))
    points = np.random.default_rng(seed).normal(size=(count, 3))
    points = draw(st.sampled_from([points + MAP_ORIGIN, points.astype("f4"), points * 1e-7]))
    attributes = {}
    for name in draw(st.lists(st.sampled_from(sorted(ATTRIBUTE_TYPES)), unique=True)):
        dtype, shape = ATTRIBUTE_TYPES[name]
        finite = {"allow_nan": False, "allow_infinity": False} if dtype[0] == "f" else None
        attributes[name] = draw(arrays(dtype, (count, *shape), elements=finite))
    if "observed" in attributes:
        attributes["observed"][:] = True
    return Cloud(points, attributes)


def round_trip_cloud(suffix, cloud):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"scän 1{suffix.upper()}")
        lost = io.write(path, cloud)
        assert os.listdir(directory) == [path.name]  # noqa: PTH208
        return io.read(path), lost


@pytest.mark.parametrize("suffix", sorted(io.WRITABLE))
@quick_settings
@given(cloud=generate_clouds())
def test_write_keeps_or_reports_every_value(suffix, cloud):
    if suffix == ".bin":
        cloud.points = cloud.points.astype("f4").astype("f8")
    restored, lost = round_trip_cloud(suffix, cloud)
    if suffix in (".las", ".laz") and PRECISION in lost:
        extent = np.ptp(cloud.points, axis=0).max()
        np.testing.assert_allclose(
            restored.points, cloud.points, rtol=1e-15, atol=1e-8 * max(extent, 1)
        )
    else:
        assert_array_equal(restored.points, cloud.points)
    if suffix not in (".bin", ".pts", ".xyzn", ".xyzrgb"):
        assert set(lost) <= {PRECISION}
    if suffix == ".xyzrgb" and "color" in cloud.attributes:
        restored.attributes["color"] = np.rint(255 * restored.attributes["color"])
    for name in cloud.attributes.keys() - lost:
        assert_array_equal(restored.attributes[name], cloud.attributes[name])
        if suffix in TYPED_SUFFIXES:
            assert restored.attributes[name].dtype == cloud.attributes[name].dtype


@pytest.mark.parametrize("suffix", TYPED_SUFFIXES[:-1])
def test_write_keeps_nan_unusual_names_and_context(suffix):
    points = np.arange(18.0).reshape(6, 3)
    points[2] = np.nan
    attributes = {
        "größe in m": np.arange(6) * 2**40,
        "x": np.arange(12, dtype="f2").reshape(6, 2),
        "kind": np.array(["a b", "end_header", "=1"] * 2),
    }
    cloud = Cloud(points, attributes, np.array([1.0, 2, 3]), (2, 3), 'PROJCS["a b"]\n' * 90)
    restored, lost = round_trip_cloud(suffix, cloud)
    assert (lost, restored.grid, restored.crs, restored.sensor.tolist()) == (
        [],
        (2, 3),
        cloud.crs,
        [1, 2, 3],
    )
    assert_array_equal(restored.points, points)
    assert {n: v.tolist() for n, v in restored.attributes.items()} == {
        n: v.tolist() for n, v in attributes.items()
    }


def build_completion(scan, added):
    extra = infer_added_attributes(scan, np.zeros(len(added), int))
    attributes = {n: np.concatenate([v, extra[n]]) for n, v in scan.attributes.items()}
    attributes["observed"] = np.arange(len(scan) + len(added)) < len(scan)
    points = np.concatenate([scan.points, added])
    return Cloud(points, attributes, crs=scan.crs, metadata=scan.metadata)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", [0, 3, 7])
def test_write_las_keeps_scanned_bits_and_refines_scale(tmp_path, suffix, point_format):
    rng = np.random.default_rng(0)
    data = laspy.create(point_format=point_format)
    data.header.scales, data.header.offsets = np.full(3, 0.01), MAP_ORIGIN - 1000.3
    data.add_extra_dim(laspy.ExtraBytesParams("Echo width", "f4"))
    data.x, data.y, data.z = (rng.random((50, 3)) + MAP_ORIGIN).T
    data.classification, data["Echo width"] = rng.integers(0, 9, 50), rng.random(50)
    data.write(tmp_path / f"scan{suffix}")
    scan = io.read(tmp_path / f"scan{suffix}")
    completion = build_completion(scan, rng.random((50, 3)) + MAP_ORIGIN)

    assert io.can_hold(suffix, completion)
    assert io.write(tmp_path / f"completion{suffix}", completion) == []
    restored = laspy.read(tmp_path / f"completion{suffix}")
    assert_array_equal(restored.xyz[:50], data.xyz)
    assert np.abs(restored.xyz - completion.points).max() < 1e-4
    assert_array_equal(restored["Echo width"][:50], data["Echo width"])
    assert_array_equal(restored.synthetic, 1 - restored.observed)


@pytest.mark.parametrize("crs", ["EPSG:25832", 'PROJCS["somewhere"]'])
def test_write_las_keeps_crs(crs):
    assert round_trip_cloud(".las", Cloud(np.eye(3) + MAP_ORIGIN, crs=crs))[0].crs == crs


@pytest.mark.parametrize(
    ("codes", "lost"),
    [
        ({1024: 1, 3072: 25832, 3076: 9001}, []),
        ({1024: 1, 3072: 25832, 4096: 5783}, [GEOTIFF]),
        ({1024: 1, 2048: 4326, 3072: 32767, 3075: 1}, [GEOTIFF]),
        ({1024: 1}, []),
    ],
)
def test_write_reports_geotiff_keys_that_only_las_holds(tmp_path, codes, lost):
    keys = [1, 1, 0, len(codes), *(n for key, code in codes.items() for n in (key, 0, 1, code))]
    data = laspy.create(point_format=1)
    packed = struct.pack(f"<{len(keys)}H", *keys)
    data.header.vlrs.append(laspy.VLR("LASF_Projection", 34735, record_data=packed))
    data.xyz = np.eye(3)
    data.write(tmp_path / "a.las")
    scan = io.read(tmp_path / "a.las")
    assert io.write(tmp_path / "b.laz", scan) == []
    assert io.write(tmp_path / "b.ply", io.read(tmp_path / "b.laz")) == lost
    assert io.write(tmp_path / "b.ply", replace(scan, crs="EPSG:4326")) == []


@pytest.mark.parametrize(
    "value",
    [0.1, 1 + 2**-23, 1 + 2**-24, 2.0**127, 2.0**128, 2**-149, 2**-150, 3 * 2**-150, np.inf],
)
@pytest.mark.parametrize("first_value", [0.0, np.int64(-1).view(float)], ids=["finite", "odd NaN"])
def test_narrow_to_float32_narrows_only_exact_values(value, first_value):
    points = np.zeros((20_000, 3))
    points[0, 0], points[-1, 2] = first_value, value
    with np.errstate(all="ignore"):
        assert (narrow_to_float32(points).dtype == np.float32) == (
            float(np.float32(value)) == value
        )
        assert_array_equal(narrow_to_float32(points), points)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npy", ".npz", ".h5", ".e57", ".bin", ".las"])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.fliplr, np.flipud])
def test_write_accepts_any_memory_layout(suffix, layout):
    points = layout(np.random.default_rng(0).integers(99, size=(4000, 3)) / 4 + 1)
    np.testing.assert_allclose(round_trip_cloud(suffix, Cloud(points))[0].points, points, atol=1e-9)


def test_as_cloud_identifies_record_fields_by_name():
    records = np.array([(1, 2, 3), (4, 5, 6)], [("z", "f4"), ("x", "f4"), ("y", "f4")])
    assert io.as_cloud(records).points.tolist() == [[2, 3, 1], [5, 6, 4]]


def test_write_follows_symlink_and_keeps_permissions(tmp_path):
    link, target = tmp_path / "link.npy", tmp_path / "new" / "a.npy"
    link.symlink_to(target)
    io.write(link, np.eye(3))
    target.chmod(0o640)
    io.write(link, np.ones((2, 3)))
    assert link.is_symlink() and len(io.read(target)) == 2
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(("origin", "size"), [(0, b"SIZE 4 4 4"), (2**22, b"SIZE 8 8 8")])
def test_write_pcd_rounds_added_points_only_if_negligible(tmp_path, origin, size):
    added = np.random.default_rng(0).random((50, 3)) + origin
    io.write(tmp_path / "a.pcd", build_completion(Cloud(np.eye(3) + origin), added))
    assert size in (tmp_path / "a.pcd").read_bytes()


def test_can_hold_and_write_report_lost_fields(tmp_path):
    completion = build_completion(Cloud(np.eye(3)), np.ones((1, 3)))
    assert [io.can_hold(s, completion) for s in (".xyz", ".pts", ".bin", ".obj")] == [1, 0, 0, 0]
    assert io.write(tmp_path / "a.xyz", Cloud(np.eye(3), crs="WKT")) == ["reference system"]
    with pytest.raises(PointfillError, match=r"a\.bin.*float32"):
        io.write(tmp_path / "a.bin", np.eye(3) * 0.7 + MAP_ORIGIN)


@pytest.mark.parametrize("suffix", sorted(io.MESH_WRITABLE))
@pytest.mark.parametrize("origin", [np.zeros(3), MAP_ORIGIN])
def test_write_mesh_keeps_map_coordinates(tmp_path, suffix, origin):
    vertices, faces = np.random.default_rng(0).random((4, 3)) + origin, [[0, 1, 2], [0, 2, 3]]
    offset = io.write_mesh(tmp_path / f"a{suffix}", vertices, faces)
    assert offset.any() == (origin.any() and suffix in (".stl", ".glb", ".3mf"))
    restored, triangles = io.read_mesh(tmp_path / f"a{suffix}")
    assert np.abs(restored[triangles] - vertices[faces]).max() < 1e-7
    cloud = io.read(tmp_path / f"a{suffix}")
    assert_array_equal(cloud.points[:4], restored)
    assert len(cloud) == 4 + 16_384
