import sys

import mujoco
import numpy as np
import pytest
import trimesh
import yourdfpy
from scipy.spatial.transform import Rotation

from pointfill import PointfillError
from pointfill.meshing import describe_solid, simulation_files, write_simulation
from pointfill.meshing.collision import to_manifold

NAMES = ['a "big" <box> & co', "../it's", "world"]
POSE = np.eye(4)
POSE[:3] = np.c_[Rotation.from_rotvec([2.0, 0.3, -0.5]).as_matrix(), [0.1, -0.2, 0.9]]
FLOOR = np.array([0, 0, 1, 0]) @ np.linalg.inv(POSE)


def make_box(sides, center):
    return trimesh.creation.box(sides).apply_translation(center)


def make_tabletop():
    """Two boxes that overlap each other and the table, and a peg in a ring."""
    ring = trimesh.creation.annulus(0.04, 0.06, 0.03, sections=12)
    meshes = [
        make_box([0.1, 0.1, 0.2], [0, 0, 0.098]),
        make_box([0.1, 0.06, 0.05], [0.095, 0, 0.025]),
        ring.apply_translation([0, 0.3, 0.015]),
        make_box([0.02, 0.02, 0.03], [0, 0.3, 0.015]),
    ]
    meshes[0].visual.vertex_colors = [255, 0, 0, 255]
    return [mesh.apply_transform(POSE) for mesh in meshes]


def test_write_simulation_mjcf_has_no_overlap_and_stays_at_rest(tmp_path):
    names = [*NAMES, "peg"]
    written = write_simulation(tmp_path, "mjcf", make_tabletop(), names, FLOOR, density=800)
    assert set(written) == set(simulation_files(tmp_path, "mjcf", names))
    assert set(written) == {
        path for path in tmp_path.rglob("*.*") if ".pointfill" not in path.parts
    }
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "scene.xml"))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    assert model.body(NAMES[1]).mass[0] == pytest.approx(800 * 0.1 * 0.06 * 0.05)
    assert data.contact.dist.min(initial=0) > -1e-6
    pose = model.numeric("scan_to_world").data.reshape(4, 4)
    assert np.allclose(data.body("peg").xpos, (pose @ POSE @ [0, 0.3, 0.015, 1])[:3])
    assert list(model.geom_rgba[model.body(NAMES[0]).geomadr[0]]) == [1, 0, 0, 1]
    # The ring has a hole for the peg, which its hull would not.
    assert model.body("world_").geomnum[0] > 3 and model.body("peg").geomnum[0] == 2
    start = data.xpos.copy()
    mujoco.mj_step(model, data, 500)
    assert np.abs(data.xpos - start).max() < 0.002


def test_write_simulation_urdf_keeps_object_positions(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "coacd", None)  # Convex objects do without it.
    written = write_simulation(tmp_path, "urdf", make_tabletop()[:2], NAMES[:2], FLOOR)
    assert set(written) <= set(simulation_files(tmp_path, "urdf", NAMES[:2]))
    options = {"build_collision_scene_graph": True, "load_collision_meshes": True}
    robots = [yourdfpy.URDF.load(str(path), **options) for path in written[:2]]
    assert [robot.robot.name for robot in robots] == NAMES[:2]
    assert all(robot.validate() for robot in robots)
    assert robots[1].robot.links[0].inertial.mass == pytest.approx(500 * 0.1 * 0.06 * 0.05)
    for scenes in [r.scene for r in robots], [r.collision_scene for r in robots]:
        a, b = (to_manifold(scene.to_mesh().process()) for scene in scenes)
        assert all(s.volume() > 2e-4 and abs(s.bounding_box()[2]) < 1e-8 for s in (a, b))
        assert (a ^ b).volume() < 1e-10
    with pytest.raises(PointfillError, match=r"\.\[sim\]"):
        write_simulation(tmp_path / "ring", "urdf", make_tabletop()[2:3], ["ring"], FLOOR)
    assert not (tmp_path / "ring").exists()


@pytest.mark.parametrize(("kind", "density"), [("sdf", 1), ("mjcf", 0), ("urdf", np.nan)])
def test_write_simulation_rejects_bad_kind_or_density(tmp_path, kind, density):
    with pytest.raises(PointfillError, match=r"mjcf or urdf|density"):
        write_simulation(tmp_path, kind, make_tabletop()[:1], ["box"], FLOOR, density)


def make_furniture():
    """The surface of a tote and of a board over it, without the parts that two boxes hide."""
    tote = make_box([0.4, 0.3, 0.2], [0, 0, 0.8]).subdivide_to_size(0.02)
    tote.update_faces(tote.face_normals[:, 2] < 0.5)
    tote.invert()
    board = make_box([0.2, 0.3, 0.02], [-0.1, 0, 1.09]).subdivide_to_size(0.02)
    board.update_faces(board.face_normals[:, 2] > 0.5)
    surface = tote + board
    surface.vertices += np.random.default_rng(0).normal(0, 0.0005, surface.vertices.shape)
    surface.update_faces(np.abs(surface.triangles_center[:, :2] - [-0.1, 0]).max(axis=1) > 0.06)
    boxes = [make_box([0.1, 0.1, 0.1], [-0.1, 0, height]) for height in (0.75, 1.15)]
    return surface, boxes, [np.array([0, 0, 1, -height]) for height in (0.7, 1.1)]


@pytest.mark.parametrize("scale", [1, 1000])
def test_write_simulation_keeps_cavities_hidden_supports_and_world_frame(tmp_path, scale):
    surface, boxes, supports = make_furniture()
    options = {
        "environment": surface.apply_scale(scale),
        "supports": [support * [1, 1, 1, scale] for support in supports],
        "meters_per_unit": 1 / scale,
        "keep_frame": True,
    }
    boxes = [box.apply_scale(scale) for box in boxes]
    (path, *_) = write_simulation(tmp_path, "mjcf", boxes, "ab", [0, 0, 1, 0], **options)
    model = mujoco.MjModel.from_xml_path(str(path))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    assert data.contact.dist.min(initial=0) > -1e-4
    # The tote's floor, two walls and the board, from inside the tote and from above.
    for origin, direction, expected in [
        ([0.1, 0, 2], [0, 0, -1], 1.3),
        ([0.1, 0, 0.8], [1, 0, 0], 0.1),
        ([0.1, 0, 0.8], [0, -1, 0], 0.15),
        ([-0.1, 0.1, 2], [0, 0, -1], 0.9),
    ]:
        ray = np.array(origin, float), np.array(direction, float)
        distance = mujoco.mj_ray(model, data, *ray, None, True, -1, np.zeros(1, np.int32))
        assert distance == pytest.approx(expected, abs=0.008)
    mujoco.mj_step(model, data, 500)
    assert np.allclose(data.xpos[1:], [[-0.1, 0, 0.75], [-0.1, 0, 1.15]], atol=0.002)


def test_write_simulation_urdf_environment_covers_surface(tmp_path):
    surface, boxes, _ = make_furniture()
    surface, box = surface.apply_transform(POSE), boxes[0].apply_transform(POSE)
    options = {"environment": surface, "keep_frame": True}
    write_simulation(tmp_path, "urdf", [box], ["environment"], FLOOR, **options)
    robot = yourdfpy.URDF.load(str(tmp_path / "environment.urdf"), build_scene_graph=False)
    distances = []
    for collision in robot.robot.links[0].collisions:
        local = trimesh.transform_points(surface.triangles_center, np.linalg.inv(collision.origin))
        distances.append((np.abs(local) - collision.geometry.box.size / 2).max(axis=1))
    assert np.min(distances, axis=0).max() < 0.003
    assert (tmp_path / "environment_.urdf").exists()


@pytest.mark.parametrize("size", [0.0001, 10, 100])
def test_write_simulation_rejects_implausible_size_without_unit(tmp_path, size):
    meshes = [make_box([size] * 3, [0, 0, 0])]
    with pytest.raises(PointfillError, match="--unit"):
        write_simulation(tmp_path, "mjcf", meshes, ["box"])
    write_simulation(tmp_path, "mjcf", meshes, ["box"], meters_per_unit=0.1 / size)
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "scene.xml"))
    assert model.body("box").mass[0] == pytest.approx(0.5)


def test_describe_solid_matches_analytic_box_in_map_coordinates():
    origin = np.array([512_345, 5_412_345, 310])
    properties = describe_solid(
        make_box([1, 3, 2], [0, 0, 0]).apply_transform(POSE).apply_translation(origin)
    )
    rotation, fitted = POSE[:3, :3], properties["oriented_box"]
    assert properties["volume"] == pytest.approx(6)
    assert np.allclose(properties["centre_of_mass"] - origin, POSE[:3, 3])
    assert np.allclose(properties["inertia"], rotation @ np.diag([13, 5, 10]) @ rotation.T / 2)
    assert np.allclose(fitted["size"], [3, 2, 1])
    assert np.allclose(fitted["centre"] - origin, POSE[:3, 3])
    assert np.allclose(np.abs(fitted["axes"] @ rotation), np.eye(3)[[1, 2, 0]], atol=1e-6)
