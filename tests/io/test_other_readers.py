"""What pointfill writes, as each format's library read it."""

import subprocess
import sys
from dataclasses import replace

import laspy
import numpy as np
import pye57
import pypcd4
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from pointfill import Cloud, io

POINTS = np.random.default_rng(0).integers(1, 99, (40, 3)) / 8
COLORS = np.random.default_rng(1).integers(0, 256, (40, 3), "u1")
OBSERVED = np.arange(40) < 25


def read_las_colors(path):
    data = laspy.read(path)
    return np.stack([data.red, data.green, data.blue], axis=1) / 257


def read_pcd_colors(path):
    return pypcd4.PointCloud.from_path(path).pc_data["rgb"].copy()[:, None].view("u1")[:, 2::-1]


def read_e57_colors(path):
    with pye57.E57(str(path)) as file:
        scan = file.read_scan(0, colors=True)
    return np.stack([scan["colorRed"], scan["colorGreen"], scan["colorBlue"]], axis=1)


READERS = {
    ".las": read_las_colors,
    ".pcd": read_pcd_colors,
    ".e57": read_e57_colors,
    ".ply": lambda path: trimesh.load(path).colors[:, :3],
    ".pts": lambda path: np.loadtxt(path, skiprows=1, dtype="u1", usecols=(3, 4, 5)),
    ".xyzrgb": lambda path: np.loadtxt(path)[:, 3:] * 255,
}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(
    "color",
    [COLORS, COLORS / 255, COLORS.astype("f4"), COLORS.astype("i8"), COLORS * np.uint16(257)],
    ids=["bytes", "fractions", "floats", "integers", "uint16"],
)
def test_write_scales_colors_to_range_of_format(tmp_path, suffix, color):
    path = tmp_path / f"a{suffix}"
    assert io.write(path, Cloud(POINTS, {"color": color})) == []
    assert_allclose(READERS[suffix](path), COLORS, atol=1e-9)
    if suffix not in (".pts", ".xyzrgb"):
        assert list(io.read(path).attributes).count("color") == 1
        assert_array_equal(io.read(path).attributes["color"], color)


def test_read_takes_xyzrgb_integers_as_normalized(tmp_path):
    (tmp_path / "a.xyzrgb").write_text("0 0 0 1 0 0\n1 2 3 0 1 1\n")
    io.write(tmp_path / "a.pcd", tmp_path / "a.xyzrgb")
    assert read_pcd_colors(tmp_path / "a.pcd").tolist() == [[255, 0, 0], [0, 255, 255]]


@pytest.mark.parametrize("name", ["Classification", "scalar_Classification"])
def test_write_las_fills_standard_dimensions(tmp_path, name):
    intensity = np.linspace(0, 1, 40, dtype="f4")
    attributes = {"observed": OBSERVED, name: np.full(40, 6.0), "intensity": intensity}
    io.write(tmp_path / "a.las", Cloud(POINTS, attributes | {"GpsTime": np.arange(40.0)}))
    data = laspy.read(tmp_path / "a.las")
    assert_array_equal(data.synthetic, ~OBSERVED)
    assert set(data.return_number) == set(data.number_of_returns) == {1}
    assert set(data.classification) == {6} and data.gps_time[-1] == 39
    assert name not in data.point_format.dimension_names
    assert_allclose(data.intensity / 65535, intensity, atol=1e-5)
    assert_array_equal(io.read(tmp_path / "a.las").attributes["intensity"], intensity)


@pytest.mark.parametrize(
    ("code", "keys"),
    [(4547, {1024: 1, 3072: 4547}), (6318, {1024: 2, 2048: 6318}), (7415, None), (4978, None)],
)
def test_write_las_declares_kind_of_epsg_code(tmp_path, code, keys):
    io.write(tmp_path / "a.las", Cloud(POINTS, crs=f"EPSG:{code}"))
    header = laspy.read(tmp_path / "a.las").header
    if keys:
        assert keys.items() <= {(key.id, key.value_offset) for key in header.vlrs[0].geo_keys}
    assert header.parse_crs().to_epsg() == code


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("minor", [0, 1])
def test_write_upgrades_early_las_and_adds_colors(tmp_path, suffix, minor):
    data = laspy.create(point_format=1, file_version="1.1")
    data.xyz = POINTS * 8
    data.write(tmp_path / "a.las")
    content = bytearray((tmp_path / "a.las").read_bytes())
    content[25] = minor
    (tmp_path / "a.las").write_bytes(content)
    scan = io.read(tmp_path / "a.las")
    for extra in ({}, {"color": COLORS}):
        io.write(tmp_path / f"b{suffix}", replace(scan, attributes=scan.attributes | extra))
        assert_array_equal(laspy.read(tmp_path / f"b{suffix}").xyz, data.xyz)
    assert_array_equal(read_las_colors(tmp_path / f"b{suffix}"), COLORS)


@pytest.mark.parametrize("crs", ["EPSG:25832", 'PROJCS["a ]]> <b>",AUTHORITY["EPSG","25832"]]'])
def test_write_e57_stores_crs_and_opens_in_pye57(tmp_path, crs):
    io.write(tmp_path / "a.e57", Cloud(POINTS, {"observed": OBSERVED}, np.ones(3), crs=crs))
    with pye57.E57(str(tmp_path / "a.e57")) as file:
        assert file.root["coordinateMetadata"].value().endswith('AUTHORITY["EPSG","25832"]]')
        assert_array_equal(file.read_scan(0)["cartesianY"], POINTS[:, 1])
    assert io.read(tmp_path / "a.e57").crs == crs


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".glb", ".stl", ".3mf"])
def test_write_mesh_gives_trimesh_closed_colored_mesh(tmp_path, suffix):
    box = trimesh.creation.box([1, 2, 3])
    io.write_mesh(tmp_path / f"a{suffix}", box.vertices, box.faces, np.tile([1, 0.2, 0], (8, 1)))
    restored = trimesh.load_mesh(tmp_path / f"a{suffix}")
    assert restored.is_watertight and restored.volume == pytest.approx(6)
    if suffix not in (".stl", ".3mf"):
        assert restored.visual.vertex_colors[0, :3].tolist() == [255, 51, 0]


FULL_DISK = """
import resource, sys
import numpy as np
from pointfill import PointfillError, io

points = np.random.default_rng(0).random((20_000, 3), "f4")
for suffix in sorted(io.WRITABLE):
    io.write(f"a{suffix}", points[:9])
for max_bytes in (100, 30_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))
    for suffix in sorted(io.WRITABLE):
        try:
            io.write(f"a{suffix}", points)
        except (PointfillError, OSError) as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
def test_write_on_full_disk_gives_one_line_and_keeps_old_file(tmp_path):
    command = [sys.executable, "-B", "-c", FULL_DISK]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    lines = result.stdout.splitlines()
    assert len(lines) == 2 * len(io.WRITABLE)
    assert all("too large" in line or "disk full" in line for line in lines)
    assert [len(io.read(path)) for path in tmp_path.iterdir()] == [9] * len(io.WRITABLE)
