"""Pose files, and clouds in the world frame."""

import json
from io import StringIO

import numpy as np
import pytest
from depth_fixtures import BALL, INTRINSICS
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import RigidTransform, Rotation

from pointfill import Cloud, PointfillError, io

ROTATIONS = Rotation.random(4, rng=0)
TRANSLATIONS = np.random.default_rng(0).normal(size=(4, 3))
POSES = RigidTransform.from_components(TRANSLATIONS, ROTATIONS).as_matrix()
TUM = np.column_stack([1.3e9 + np.arange(4), TRANSLATIONS, ROTATIONS.as_quat()])


def format_table(table, **options):
    np.savetxt(text := StringIO(), table, fmt="%.6f", **options)
    return text.getvalue()


FILES = {
    "rows.txt": format_table(POSES.reshape(-1, 4)),
    "blocks.txt": "Poses of run 7\n" + "\n".join(format_table(pose) for pose in POSES),
    "flat.csv": format_table(POSES.reshape(-1, 16), delimiter=","),
    "kitti.txt": format_table(POSES[:, :3].reshape(-1, 12)),
    "three-rows.txt": format_table(POSES[:, :3].reshape(-1, 4)),
    "commas.csv": format_table(POSES.reshape(-1, 4), delimiter=";").replace(".", ","),
    "printed.txt": repr(POSES),
    "open3d.log": "".join(f"{i} {i} {i + 1}\n{format_table(p)}" for i, p in enumerate(POSES)),
    "tum.txt": format_table(TUM, header="ground truth\ntimestamp tx ty tz qx qy qz qw"),
    "bare-tum.txt": format_table(TUM),
    "scalar-first.csv": "x,y,z,qw,qx,qy,qz\n"
    + format_table(TUM[:, [1, 2, 3, 7, 4, 5, 6]], delimiter=","),
    "list.json": json.dumps(POSES.tolist()),
    "named.json": json.dumps({"poses": POSES.reshape(-1, 16).tolist()}),
    "column-major.json": json.dumps(POSES.mT.reshape(-1, 16).tolist()),
    "by-frame.json": json.dumps({str(5 * i): POSES[i].tolist() for i in (0, 2, 3, 1)}),
    "inverse.json": json.dumps([{"world_to_camera": p.tolist()} for p in np.linalg.inv(POSES)]),
    "open3d.json": json.dumps(
        {
            "parameters": [
                {"class_name": "PinholeCameraParameters", "extrinsic": p.T.ravel().tolist()}
                for p in np.linalg.inv(POSES)
            ]
        }
    ),
    "nerfstudio.json": json.dumps(
        {"frames": [{"transform_matrix": (p * [1, -1, -1, 1]).tolist()} for p in POSES]}
    ),
    "list.yaml": f"camera_to_world: {POSES.tolist()}",
}


@pytest.mark.parametrize("name", FILES)
def test_read_poses_parses_text_format(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    assert_allclose(io.read_poses(tmp_path / name), POSES, atol=1e-5)


@pytest.mark.parametrize("poses", [POSES, POSES[0], POSES[:, :3]])
def test_read_poses_parses_arrays(tmp_path, poses):
    np.save(tmp_path / "a.npy", poses)
    np.savez(tmp_path / "a.npz", poses)
    for name in ("a.npy", "a.npz"):
        assert_array_equal(io.read_poses(tmp_path / name), POSES[: 4 if poses.ndim == 3 else 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_table(np.vstack([POSES[0], POSES[1] * [2, 2, 2, 1]])), "pose 2 of 2 .* scales"),
        (format_table(POSES[0] * [1, 1, -1, 1]), "reflection"),
        (format_table(POSES[0] + np.eye(4, k=-3)), "last row"),
        (format_table(POSES[0] * [1, 1, 1, np.nan]), "finite"),
        (format_table(TUM * 2), "norm 2"),
        (format_table(TUM[:, 1:]), r"shape \(4, 7\)"),
        (format_table(POSES.reshape(-1, 4)[:-1]), r"shape \(15, 4\)"),
        (format_table(POSES[0]) + "1 2 3 4 5\n", "line 5: expected 4 numbers"),
        (FILES["flat.csv"][:-40], "line 4: expected 16 numbers"),
        ("0 (1.5) 2 3 0 0 0 1\n", r"line 1: .*\(1.5\)"),
        ("0,1,2,3,0,0,0,1\n1,#DIV/0!,2,3,0,0,0,1\n", "line 2: .*#DIV/0!"),
        ("# none\n", "no poses"),
    ],
    ids=lambda value: value[:12],
)
def test_read_poses_names_cause_of_invalid_pose(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(PointfillError, match=rf"a\.txt: .*{cause}"):
        io.read_poses(tmp_path / "a.txt")


def test_read_poses_refuses_extrinsic_of_unknown_direction(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"extrinsic": POSES[0].tolist()}))
    with pytest.raises(PointfillError, match="'camera_to_world' or 'world_to_camera'"):
        io.read_poses(tmp_path / "a.json")


def test_from_depth_moves_points_and_sensor_to_world_frame():
    local = io.from_depth(BALL, INTRINSICS, max_depth=0.9)
    posed = io.from_depth(BALL, INTRINSICS, max_depth=0.9, pose=POSES[0])
    assert_allclose(posed.points, ROTATIONS[0].apply(local.points) + TRANSLATIONS[0])
    assert_array_equal(posed.sensor, TRANSLATIONS[0])
    assert_array_equal(posed.pose, POSES[0])
    assert (posed.grid, local.pose) == (local.grid, None)


def test_apply_pose_rotates_normals_and_composes():
    cloud = Cloud(np.eye(3), {"normal": np.eye(3, dtype="f4")})
    posed = cloud.apply_pose(POSES[0]).apply_pose(POSES[1])
    expected = POSES[1] @ POSES[0]
    assert_allclose(posed.pose, expected)
    assert_allclose(posed.sensor, expected[:3, 3])
    assert_allclose(posed.attributes["normal"], expected[:3, :3].T, atol=1e-6)


def test_apply_pose_orthonormalizes_rounded_rotation():
    points = Cloud(np.eye(3)).apply_pose(POSES[0].round(3)).points
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(2**0.5, abs=1e-12)


def test_read_restores_pose_and_measures_max_depth_along_camera_axis(tmp_path):
    io.write(tmp_path / "a.ply", io.from_depth(BALL, INTRINSICS, pose=POSES[0]))
    cloud = io.read(tmp_path / "a.ply", max_depth=0.9)
    assert_array_equal(cloud.pose, POSES[0])
    assert len(cloud.finite()) == ((BALL > 0) & (BALL <= 0.9)).sum()
