"""Files that other libraries wrote, and objects in memory."""

import json
import struct

import numpy as np
import pye57
import pypcd4
import pytest
import torch
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat

from pointfill import Cloud, PointfillError, io

POINTS = np.random.default_rng(0).integers(-99, 99, (40, 3)) / 8
COLORS = np.random.default_rng(1).integers(0, 256, (40, 3), "u1")


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_read_and_write_pcd_agree_with_pypcd4(tmp_path, encoding):
    packed = COLORS @ np.array([1 << 16, 1 << 8, 1], "u4")
    reference = pypcd4.PointCloud.from_points(
        [*POINTS.T, packed], ["x", "y", "z", "rgb"], ["f4", "f4", "f4", "u4"]
    )
    reference.save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    cloud = io.read(tmp_path / "a.pcd")
    assert_array_equal(cloud.points, POINTS)
    assert_array_equal(cloud.attributes["color"], COLORS)
    assert cloud.sensor is None
    io.write(tmp_path / "b.pcd", cloud)
    records = pypcd4.PointCloud.from_path(tmp_path / "b.pcd").pc_data
    assert records.tobytes() == reference.pc_data.tobytes()


def test_read_ascii_pcd_keeps_map_coordinates_and_drops_padding(tmp_path):
    (tmp_path / "a.pcd").write_text(
        "FIELDS x y z _\nSIZE 4 4 4 1\nTYPE F F F U\nCOUNT 1 1 1 2\nWIDTH 2\nHEIGHT 1\n"
        "VIEWPOINT 1e+06 0 0 1 0 0 0\nDATA ascii\n4500000.123   0 0 0 0\n4500001.456\t1 1 0 0\n"
    )
    cloud = io.read(tmp_path / "a.pcd")
    assert cloud.points[:, 0].tolist() == [4500000.123, 4500001.456]
    assert (cloud.attributes, cloud.sensor.tolist()) == ({}, [1e6, 0, 0])


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_read_and_write_ply_agree_with_trimesh(tmp_path, encoding):
    trimesh.PointCloud(POINTS, COLORS).export(tmp_path / "a.ply", encoding=encoding)
    cloud = io.read(tmp_path / "a.ply")
    io.write(tmp_path / "b.ply", cloud)
    restored = trimesh.load(tmp_path / "b.ply")
    assert_array_equal(restored.vertices, POINTS)
    assert_array_equal(restored.colors[:, :3], COLORS)


def test_read_mesh_triangulates_big_endian_ply(tmp_path):
    (tmp_path / "a.ply").write_bytes(
        b"ply\nformat binary_big_endian 1.0\nelement vertex 4\nproperty double x\n"
        b"property double y\nproperty double z\nelement face 2\n"
        b"property list uchar int vertex_indices\nend_header\n"
        + struct.pack(">12dB3iB4i", *range(12), 3, 3, 2, 1, 4, 0, 1, 2, 3)
    )
    vertices, faces = io.read_mesh(tmp_path / "a.ply")
    assert vertices.ravel().tolist() == list(range(12))
    assert faces.tolist() == [[3, 2, 1], [0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize("scan_count", [1, 2])
def test_read_applies_e57_poses_like_pye57(tmp_path, scan_count):
    path = tmp_path / "a.e57"
    data = {f"cartesian{axis}": POINTS[:, i] for i, axis in enumerate("XYZ")}
    with pye57.E57(str(path), "w") as file:
        for index in range(scan_count):
            pose = {"rotation": np.full(4, 0.5), "translation": np.array([4.0, 5, index])}
            file.write_scan_raw(data, **pose)
    cloud = io.read(path)
    assert_allclose(cloud.points[-40:], POINTS[:, [2, 0, 1]] + [4, 5, scan_count - 1], atol=1e-12)
    assert cloud.sensor is None if scan_count == 2 else cloud.sensor.tolist() == [4, 5, 0]
    io.write(tmp_path / "b.e57", cloud)
    with pye57.E57(str(tmp_path / "b.e57")) as file:
        restored = file.read_scan(0, ignore_missing_fields=True)
    assert_allclose(restored["cartesianX"], cloud.points[:, 0], atol=1e-12)


def test_read_keeps_normals_of_obj_without_faces(tmp_path):
    (tmp_path / "a.obj").write_text("vn 0 0 1\nv 1 2 3\nvn 1 0 0\nv 4 5 6\n")
    assert io.read(tmp_path / "a.obj").attributes["normal"].tolist() == [[0, 0, 1], [1, 0, 0]]


def test_read_finds_points_and_colors_among_named_arrays(tmp_path):
    arrays = {"xyz": POINTS, "colors": COLORS, "scale": 2.0}
    np.savez(tmp_path / "a.npz", **arrays)
    savemat(tmp_path / "a.mat", {"scan": arrays, "title": "chair"}, do_compression=True)
    for cloud in (io.read(tmp_path / "a.npz"), io.read(tmp_path / "a.mat")):
        assert_array_equal(cloud.points, POINTS)
        assert list(cloud.attributes) == ["color"]


@pytest.mark.parametrize(
    "source",
    [
        POINTS.T,
        POINTS.tolist(),
        torch.tensor(POINTS[None], requires_grad=True).bfloat16(),
        trimesh.PointCloud(POINTS),
        Cloud(POINTS),
    ],
)
def test_as_cloud_converts_objects_in_memory(source):
    assert_array_equal(io.as_cloud(source).points, POINTS)


def test_as_cloud_refuses_batch():
    with pytest.raises(PointfillError, match="batch of 8"):
        io.as_cloud(np.random.default_rng(0).random((8, 512, 3)))


def test_as_cloud_samples_surface_of_sparse_mesh_only():
    assert len(io.as_cloud(trimesh.creation.icosphere(5))) == 10_242
    points = io.as_cloud(trimesh.creation.box()).points
    assert len(points) > 16_000
    assert_allclose(np.abs(points).max(axis=1), 0.5)


def test_read_back_projects_masked_depth_with_open3d_intrinsics(tmp_path):
    Image.fromarray(np.array([[2000, 0, 1000], [500, 65535, 4000]], "u2")).save(tmp_path / "d.png")
    Image.fromarray(np.array([[1, 1, 1], [0, 1, 1]], "u1")).save(tmp_path / "m.png")
    camera = tmp_path / "camera.json"
    camera.write_text(json.dumps({"intrinsic_matrix": [2, 0, 0, 0, 4, 0, 1, 0.5, 1]}))
    cloud = io.read(tmp_path / "d.png", intrinsics=camera, mask=tmp_path / "m.png")
    assert (cloud.grid, cloud.sensor.tolist()) == ((2, 3), [0, 0, 0])
    assert cloud.finite().points.tolist() == [[-1, -0.25, 2], [0.5, -0.125, 1], [2, 0.5, 4]]
    with pytest.raises(PointfillError, match="16-bit"):
        io.read(tmp_path / "m.png", intrinsics=(2, 4, 1, 0.5))
