"""Files that do not state their layout, and values that are not measurements."""

import json
import struct

import laspy
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from pointfill import Cloud, PointfillError, io

RNG = np.random.default_rng(0)
CUBE, FACES = trimesh.sample.sample_surface(trimesh.creation.box(), 600, seed=0)
BOX = CUBE * [0.2, 0.3, 0.5] + [1, 2, 0.25]
NORMALS = trimesh.creation.box().face_normals[FACES]
BYTES = RNG.integers(0, 256, (600, 3))
FRACTIONS = RNG.random((600, 3))


def simulate_sweep(beams=16, steps=128):
    """Simulate (steps, beams, 3) returns of a spinning lidar 1.7 m above the floor of a box."""
    elevations = np.radians(np.linspace(-25, 10, beams))
    azimuths = np.linspace(0, 2 * np.pi, steps, endpoint=False)[:, None] + 0.01
    x, y = np.cos(azimuths) * np.cos(elevations), np.sin(azimuths) * np.cos(elevations)
    rays = np.stack(np.broadcast_arrays(x, y, np.sin(elevations)), axis=-1)
    return rays * (np.where(rays < 0, [-12, -9, -1.7], [15, 7, 99]) / rays).min(-1, keepdims=True)


@pytest.mark.parametrize("dtype", ["<f4", "<f8"])
@pytest.mark.parametrize(
    "points", [BOX, BOX - BOX.mean(0), 40 * BOX], ids=["box", "centered", "far"]
)
@pytest.mark.parametrize(
    "extras",
    [[], [FRACTIONS[:, :1]], [FRACTIONS], [BYTES], [NORMALS], [BYTES, NORMALS], [BYTES[:, :2]]],
    ids=["xyz", "intensity", "fractions", "bytes", "normals", "nine", "ring"],
)
def test_read_infers_row_width_of_bin(tmp_path, points, extras, dtype):
    np.hstack([points, *extras]).astype(dtype).tofile(tmp_path / "a.bin")
    assert_array_equal(io.read(tmp_path / "a.bin").points, points.astype(dtype))


def test_read_refuses_ambiguous_or_truncated_bin(tmp_path):
    CUBE.astype("f4").tofile(tmp_path / "a.bin")
    with pytest.raises(PointfillError, match="row width is ambiguous"):
        io.read(tmp_path / "a.bin")
    np.hstack([BOX, BYTES]).astype("f4").ravel()[:-4].tofile(tmp_path / "a.bin")
    with pytest.raises(PointfillError, match="truncated"):
        io.read(tmp_path / "a.bin")


@pytest.mark.parametrize("width", [4, 5])
def test_read_sets_sensor_of_lidar_bin_to_origin(tmp_path, width):
    interleaved = np.arange(16).reshape(2, 8).T.ravel()  # The order in which a Velodyne fires.
    points = simulate_sweep()[:, interleaved].reshape(-1, 3)
    table = np.column_stack([points, RNG.random(len(points)), np.tile(interleaved, 128)])
    for rows in (table, table[points[:, 0] > 14]):
        rows[:, :width].astype("f4").tofile(tmp_path / "a.bin")
        cloud = io.read(tmp_path / "a.bin")
        assert (len(cloud), cloud.sensor.tolist()) == (len(rows), [0, 0, 0])


def test_read_sets_no_sensor_for_centered_or_padded_bin(tmp_path):
    np.hstack([CUBE * [4, 2, 1.5], FRACTIONS[:, :1]]).astype("f4").tofile(tmp_path / "a.bin")
    io.write(tmp_path / "b.bin", BOX.astype("f4"))
    assert io.read(tmp_path / "a.bin").sensor is None is io.read(tmp_path / "b.bin").sensor


POINT_IDS = 1000 + np.cumsum(RNG.integers(1, 5, 600))


@pytest.mark.parametrize("trailing_cells", ["", ",kerb", ",200,40,10"])
@pytest.mark.parametrize(
    "point_ids",
    [
        POINT_IDS,
        POINT_IDS[::-1],
        RNG.permutation(POINT_IDS),
        POINT_IDS.clip(1010),
        [f"P{n}" for n in POINT_IDS],
    ],
    ids=["gaps", "descending", "shuffled", "repeats", "names"],
)
def test_read_skips_column_of_point_ids(tmp_path, point_ids, trailing_cells):
    rows = zip(point_ids, *BOX.T, strict=True)
    (tmp_path / "a.csv").write_text(
        "".join(f"{n},{x},{y},{z}{trailing_cells}\n" for n, x, y, z in rows)
    )
    assert_array_equal(io.read(tmp_path / "a.csv").points, BOX)


@pytest.mark.parametrize("table", [[POINT_IDS, np.rint(BOX * 1000)], [POINT_IDS % 3, BOX]])
def test_read_refuses_ambiguous_first_column(tmp_path, table):
    np.savetxt(tmp_path / "a.txt", np.column_stack(table))
    with pytest.raises(PointfillError, match="id,x,y,z"):
        io.read(tmp_path / "a.txt")


def test_read_keeps_integer_millimeters_as_coordinates(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.column_stack([np.rint(BOX * 1000), FRACTIONS[:, 0]]))
    assert_array_equal(io.read(tmp_path / "a.txt").points, np.rint(BOX * 1000))


CORRELATED_COLORS = np.rint(FRACTIONS[:, :1] * [200, 160, 120] + BYTES / 10)


@pytest.mark.parametrize("order", ["ic", "ci", "icn", "cin", "cni", "nci"])
@pytest.mark.parametrize(
    "intensity", [FRACTIONS[:, 1], BYTES[:, 0] * 8 - 1024, BYTES[::-1, 0]], ids=["1", "2048", "255"]
)
def test_read_pts_finds_color_and_intensity_in_either_order(tmp_path, order, intensity):
    normals = CUBE / np.linalg.norm(CUBE, axis=1, keepdims=True)
    parts = {"i": intensity, "c": CORRELATED_COLORS, "n": normals}
    table = np.column_stack([BOX, *map(parts.get, order)])
    np.savetxt(tmp_path / "a.pts", table, header="600", comments="")
    attributes = io.read(tmp_path / "a.pts").attributes
    assert_array_equal(attributes["color"], CORRELATED_COLORS)
    assert_array_equal(attributes["intensity"], intensity)


def test_read_pts_finds_leading_color_in_three_rows(tmp_path):
    (tmp_path / "a.pts").write_text("3\n0 0 0 200 40 10 0.25\n1 0 0 20 90 160 0.5\n0 1 0 5 6 7 1\n")
    assert io.read(tmp_path / "a.pts").attributes["color"][0].tolist() == [200, 40, 10]


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_read_pcd_skips_padding_with_zero_count(tmp_path, encoding):
    header = "FIELDS x y z ring _ range\nSIZE 4 4 4 1 1 4\nTYPE F F F U U U\nCOUNT 1 1 1 1 0 1\n"
    body = b"1 2 3 4 5\n" if encoding == "ascii" else struct.pack("<3fBI", 1, 2, 3, 4, 5)
    (tmp_path / "a.pcd").write_bytes(f"{header}POINTS 1\nDATA {encoding}\n".encode() + body)
    cloud = io.read(tmp_path / "a.pcd")
    assert cloud.points.tolist() == [[1, 2, 3]]
    assert {n: v.tolist() for n, v in cloud.attributes.items()} == {"ring": [4], "range": [5]}


def render_ball(distortion=0.0):
    """Return (60, 80, 3) points of a ball, seen from the origin."""
    v, u = (np.mgrid[:60, :80] - np.array([30, 40])[:, None, None]) / 150
    stretch = 1 + distortion * (u * u + v * v)
    rays = np.stack([u * stretch, v * stretch, np.ones_like(u)], axis=-1)
    squares = (rays**2).sum(-1)
    with np.errstate(invalid="ignore"):
        return rays * ((1 - np.sqrt(1 - squares * (1 - 0.15**2))) / squares)[..., None]


ROTATION = trimesh.transformations.euler_matrix(2, 0.4, 1)[:3, :3]
VIEW = render_ball()


@pytest.mark.parametrize(
    ("points", "has_sensor"),
    [
        (VIEW, True),
        (VIEW @ ROTATION, True),
        (VIEW.round(3), True),
        (np.nan_to_num(VIEW), True),
        (render_ball(distortion=0.3), True),
        (simulate_sweep(), True),
        (simulate_sweep().transpose(1, 0, 2), True),
        (VIEW - np.nanmean(VIEW, axis=(0, 1)), False),
        (VIEW - [0, 0, 1], False),
        (VIEW - [0, 0, 2], False),
        (VIEW + np.array([0.3, 0, 0]), False),
        (VIEW @ ROTATION + [4, 1, 0.8], False),
        (simulate_sweep() + np.array([0, 0, 1.7]), False),
    ],
)
def test_read_pcd_trusts_identity_viewpoint_only_in_sensor_frame(tmp_path, points, has_sensor):
    header = (
        f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {points.shape[1]}\nHEIGHT {len(points)}\n"
        "VIEWPOINT 0 0 0 1 0 0 0\nDATA binary\n"
    )
    (tmp_path / "a.pcd").write_bytes(header.encode() + points.astype("<f4").tobytes())
    assert (io.read(tmp_path / "a.pcd").sensor is not None) == has_sensor


@pytest.mark.parametrize("corner", ["{0}", "{0}//-1", "{0}/-1", "{0}/-1/-1"])
def test_read_mesh_resolves_negative_obj_indices(tmp_path, corner):
    face = "vt 0 0\nvn 0 0 1\nf " + " ".join(corner.format(n) for n in (-3, -2, -1))
    text = "".join(f"v {x} 0 0\nv {x + 1} 0 0\nv {x} 1 0\n{face}\n" for x in (0, 5))
    (tmp_path / "a.obj").write_text(text)
    vertices, faces = io.read_mesh(tmp_path / "a.obj")
    assert (faces.tolist(), vertices[3].tolist()) == ([[0, 1, 2], [3, 4, 5]], [5, 0, 0])


@pytest.mark.parametrize(
    ("extension", "name"),
    [("KHR_draco_mesh_compression", "Draco"), ("EXT_meshopt_compression", "meshopt")],
)
@pytest.mark.parametrize("key", ["extensionsRequired", "extensionsUsed"])
def test_read_names_compression_of_glb(tmp_path, extension, name, key):
    document = {
        "asset": {"version": "2.0"},
        key: [extension],
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [{"componentType": 5126, "count": 162, "type": "VEC3"}],
    }
    text = json.dumps(document).ljust(512).encode()
    head = struct.pack("<4s3I4s", b"glTF", 2, 20 + len(text), len(text), b"JSON")
    (tmp_path / "a.glb").write_bytes(head + text)
    with pytest.raises(PointfillError, match=f"compressed with {name}"):
        io.read(tmp_path / "a.glb")


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".xyz", ".npy"])
@pytest.mark.parametrize("value", [3.4e38, -3.4028235e38, 9.97e36, 1.797e308, -9999])
def test_as_cloud_masks_no_data_values(tmp_path, suffix, value):
    points = BOX.copy()
    points[:50, 2] = value
    io.write(tmp_path / f"a{suffix}", Cloud(points))
    for source in (tmp_path / f"a{suffix}", points):
        assert_array_equal(io.as_cloud(source).finite().points, BOX[50:])
    assert points[0, 2] == value


def test_as_cloud_masks_minus_9999_beside_nan():
    points = BOX.copy()
    points[:50, 2], points[50] = -9999, np.nan
    assert_array_equal(io.as_cloud(points).finite().points, BOX[51:])


def test_as_cloud_keeps_minus_9999_among_similar_values():
    assert len(io.as_cloud(np.arange(-10_020.0, -9_990).reshape(-1, 3)).finite()) == 10


def test_read_mesh_drops_faces_of_no_data_vertices(tmp_path):
    (tmp_path / "a.obj").write_text("v 3.4e38 0 0\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\nf 2 3 4\n")
    vertices, faces = io.read_mesh(tmp_path / "a.obj")
    assert vertices[faces].tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 0]]]
    cloud = io.read(tmp_path / "a.obj")
    assert cloud.points.max() == 1
    in_memory = trimesh.load(tmp_path / "a.obj", process=False)
    assert_array_equal(io.as_cloud(in_memory).points, cloud.points)


def test_read_mesh_keeps_mirrored_part_outward(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box([1, 2, 3]), transform=np.diag([-1.0, 1, 1, 1]))
    scene.export(tmp_path / "a.glb")
    assert trimesh.Trimesh(*io.read_mesh(tmp_path / "a.glb")).volume == pytest.approx(6)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:6318", 'GEOGCS["WGS 84"]', None])
def test_require_lengths_refuses_degrees(tmp_path, crs):
    io.write(tmp_path / "a.las", Cloud(BOX * [1.3e-5, 9e-6, 1] + [8, 47, 400], crs=crs))
    assert_allclose(laspy.read(tmp_path / "a.las").x, 8, atol=1e-4)
    with pytest.raises(PointfillError, match="degrees"):
        io.require_lengths(io.read(tmp_path / "a.las"))
    io.require_lengths(Cloud(BOX + np.array([8, 47, 400]), crs=crs and "EPSG:4547"))


def test_read_gives_normals_only_if_mesh_file_has_them(tmp_path):
    """This depends on trimesh's private cache."""
    triangle = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvn 0 0.6 0.8\n"
    (tmp_path / "a.obj").write_text(triangle + "f 1//1 2//1 3//1\n")
    (tmp_path / "b.obj").write_text(triangle + "f 1 2 3\n")
    assert_allclose(io.read(tmp_path / "a.obj").attributes["normal"][0], [0, 0.6, 0.8])
    assert "normal" not in io.read(tmp_path / "b.obj").attributes
