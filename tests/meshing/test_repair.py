import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pointfill import PointfillError
from pointfill.cli import main
from pointfill.io import write_mesh
from pointfill.meshing import Mesh, repair
from pointfill.meshing.holes.smooth_patches import fill_holes

SPHERE = trimesh.creation.icosphere(4)


def remove_faces(mesh, mask):
    holed = trimesh.Trimesh(mesh.vertices, mesh.faces[~mask])
    holed.remove_unreferenced_vertices()
    return holed


def make_sphere_with_holes(*holes):
    masks = [SPHERE.triangles_center @ axis > np.cos(angle) for axis, angle in holes]
    return remove_faces(SPHERE, np.any(masks, axis=0))


def check_repair(original, closed):
    assert np.array_equal(closed.triangles[: len(original.faces)], original.triangles)
    assert np.array_equal(closed.vertices[: len(original.vertices)], original.vertices)
    centered = closed.vertices - closed.bounds.mean(axis=0)
    assert trimesh.Trimesh(centered.astype(np.float32), closed.faces).is_volume
    return closed.vertices[len(original.vertices) :]


def test_repair_continues_curvature_across_small_hole():
    mesh = make_sphere_with_holes(([0, 0, 1], 0.12))
    added = check_repair(mesh, repair(mesh))
    # A flat patch would lie 0.007 under the sphere.
    assert len(added) and np.abs(np.linalg.norm(added, axis=1) - 1).max() < 0.002


def test_repair_restores_edge_in_large_hole_in_map_coordinates():
    box = trimesh.creation.box([1, 0.7, 0.5]).subdivide_to_size(0.04)
    mesh = remove_faces(box, np.linalg.norm(box.triangles_center - [0, 0.35, 0.25], axis=1) < 0.2)
    offset = np.array([512_345, 5_412_345, 310])
    added = check_repair(mesh.apply_translation(offset), repair(mesh)) - offset
    assert np.mean(np.abs((np.abs(added) - [0.5, 0.35, 0.25]).max(axis=1))) < 0.006


def test_repair_closes_open_box_without_inner_wall():
    box = trimesh.creation.box([1, 0.8, 0.6])
    mesh = remove_faces(box, box.face_normals[:, 2] < -0.9)
    check_repair(mesh, closed := repair(mesh))
    assert 0.95 < closed.volume / box.volume < 1.3


def test_repair_flat_base_is_one_plane_below_mesh():
    mesh = make_sphere_with_holes(([0, 0, -1], 0.9), ([1, 0, 0], 0.1))
    mesh.vertices = Rotation.from_rotvec([1, 2, 3]).apply(np.array(mesh.vertices))
    check_repair(mesh, closed := repair(mesh, flat_base=True))
    base = closed.facets[closed.facets_area.argmax()]
    assert closed.area_faces[base].sum() == pytest.approx(np.pi * np.sin(0.9) ** 2, rel=0.05)
    assert (
        (closed.vertices - closed.triangles[base[0], 0])
        @ closed.facets_normal[closed.facets_area.argmax()]
    ).max() < 1e-6
    with pytest.raises(PointfillError, match="opening"):
        repair(SPHERE, flat_base=True)


def test_repair_closes_many_touching_holes():
    mesh = remove_faces(SPHERE, np.random.default_rng(0).random(len(SPHERE.faces)) < 0.06)
    check_repair(mesh, closed := repair(mesh))
    assert closed.volume == pytest.approx(SPHERE.volume, rel=0.002)


def test_repair_welds_triangle_soup_with_duplicate_and_flipped_faces():
    mesh = make_sphere_with_holes(([0, 0, 1], 0.12))
    triangles = np.array(mesh.triangles[:, ::-1])
    triangles[::7] = triangles[::7, ::-1]
    triangles = np.concatenate([triangles, triangles[:3], triangles[:1, [0, 0, 1]]])
    closed = repair((triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3)))
    assert closed.is_volume and closed.volume == pytest.approx(SPHERE.volume, rel=1e-3)
    assert len(closed.faces) < len(mesh.faces) + 200


def test_repair_keeps_closed_mesh_unchanged():
    closed = repair(SPHERE)
    assert len(check_repair(SPHERE, closed)) == 0 and len(closed.faces) == len(SPHERE.faces)


@pytest.mark.parametrize("count", [9, 700])
def test_fill_holes_covers_planar_star_once(count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radii = 1 + 0.5 * np.cos(3 * angles)
    loop = np.c_[radii * np.cos(angles), radii * np.sin(angles), 0 * angles]
    expected_area = np.cross(loop, np.roll(loop, -1, axis=0))[:, 2].sum() / 2
    patch = fill_holes(Mesh(loop, np.empty((0, 3), int)), [np.arange(count)])
    assert patch.to_trimesh().area == pytest.approx(expected_area, rel=1e-3)


def test_repair_keeps_face_colors():
    mesh = make_sphere_with_holes(([0, 0, 1], 0.12))
    mesh.visual.face_colors = np.random.default_rng(0).integers(0, 256, (len(mesh.faces), 4))
    assert np.array_equal(
        repair(mesh).visual.face_colors[: len(mesh.faces)], mesh.visual.face_colors
    )


def test_repair_command_keeps_colors_and_rejects_cloud(tmp_path, capsys):
    mesh = make_sphere_with_holes(([0, 0, 1], 0.12))
    mesh.visual.vertex_colors = np.where(mesh.vertices[:, 2:] > 0, [200, 0, 0], [0, 0, 200])
    mesh.export(tmp_path / "scan.ply")
    trimesh.PointCloud(mesh.vertices).export(tmp_path / "cloud.ply")

    def run_command(name):
        with pytest.raises(SystemExit) as exit_info:
            main(["repair", str(tmp_path / name), "-o", str(tmp_path / "closed.ply")])
        return exit_info.value.code

    assert run_command("scan.ply") == 0 and "volume 4.1" in capsys.readouterr().out
    closed = trimesh.load(tmp_path / "closed.ply", process=False)
    old, new = np.split(closed.visual.vertex_colors, [len(mesh.vertices)])
    assert np.array_equal(old, mesh.visual.vertex_colors) and (new[:, :3] == [200, 0, 0]).all()
    assert run_command("cloud.ply") == 1 and "needs faces" in capsys.readouterr().err


@pytest.mark.parametrize(
    "mesh",
    [
        7,
        (np.eye(3), [[0, 1, 3]]),
        (np.eye(3) * np.nan, [[0, 1, 2]]),
        (np.zeros((3, 3)), [[0, 1, 2]]),
    ],
)
def test_repair_rejects_invalid_mesh(mesh):
    with pytest.raises(PointfillError):
        repair(mesh)


def make_grid_sheet(count, amplitude=0.0):
    """A square from -2 to 2 that faces Z, with waves of this amplitude."""
    x, y = np.indices((count, count)).reshape(2, -1) * 4 / (count - 1) - 2
    i = np.arange(count * count).reshape(count, count)[:-1, :-1].ravel()
    faces = np.c_[i, i + count, i + count + 1, i, i + count + 1, i + 1].reshape(-1, 3)
    return trimesh.Trimesh(np.c_[x, y, amplitude * np.sin(3 * x) * np.cos(2 * y)], faces)


def transform_sphere(scale, offset, is_inverted=False):
    faces = SPHERE.faces[:, ::-1] if is_inverted else SPHERE.faces
    return trimesh.Trimesh(SPHERE.vertices * scale + offset, faces)


@pytest.mark.parametrize("has_hole", [False, True])
def test_repair_orients_each_body_outward(has_hole):
    second = transform_sphere(0.5, [3, 0, 0], is_inverted=True)
    second = remove_faces(second, second.triangles_center[:, 2] > 0.5 - 0.01 * has_hole)
    closed = repair(SPHERE + second)
    assert closed.is_volume and closed.volume == pytest.approx(1.125 * SPHERE.volume, rel=1e-3)


@pytest.mark.parametrize("is_inverted", [False, True])
def test_repair_keeps_cavity_of_hollow_mesh(is_inverted):
    hollow = transform_sphere(1, 0, is_inverted) + transform_sphere(0.5, 0, not is_inverted)
    assert repair(hollow).volume == pytest.approx(0.875 * SPHERE.volume)


@pytest.mark.parametrize(("gap", "angle"), [(1e-6, 0), (1e-3, 0), (1e-6, 0.02), (0.005, 0.1)])
def test_repair_joins_halves_across_narrow_seam(gap, angle):
    angles = np.linspace(0, np.pi / 2, 12)
    upper = trimesh.creation.revolve(np.c_[np.cos(angles), np.sin(angles)].round(9), sections=40)
    lower = upper.copy().apply_scale([1, 1, -1]).apply_translation([0, 0, -gap])
    lower.vertices = Rotation.from_rotvec([0, 0, angle]).apply(np.array(lower.vertices))
    closed = repair(trimesh.util.concatenate(upper, lower))
    assert closed.is_volume and len(closed.split()) == 1
    assert closed.area == pytest.approx(2 * upper.area, rel=0.01)


@pytest.mark.parametrize(("radius", "height"), [(0.2, 1.0), (0.5, 0.6)])
def test_repair_closes_open_tube_as_one_solid(radius, height):
    cylinder = trimesh.creation.cylinder(radius, height)
    closed = repair(remove_faces(cylinder, np.abs(cylinder.face_normals[:, 2]) > 0.9))
    assert closed.is_volume and len(closed.split()) == 1
    assert closed.volume == pytest.approx(cylinder.volume, rel=0.1)


@pytest.mark.parametrize("amplitude", [0, 0.15])
def test_repair_rejects_open_sheet(amplitude):
    with pytest.raises(PointfillError, match="open sheet"):
        repair(make_grid_sheet(20, amplitude))


def test_repair_flat_base_makes_solid_of_relief():
    closed = repair(make_grid_sheet(20, 0.15), flat_base=True, up=(0, 0, 1))
    assert closed.is_volume and closed.volume == pytest.approx(16 * 0.15, rel=0.1)


def test_repair_keeps_declared_unit(tmp_path):
    box = trimesh.creation.box([2, 2, 2])
    write_mesh(tmp_path / "box.3mf", box.vertices, box.faces, unit="in")
    closed = repair(tmp_path / "box.3mf")
    assert closed.metadata["unit"] == "mm" and closed.extents == pytest.approx(50.8)


@pytest.mark.parametrize("roughness", [0, 0.008])
def test_remove_ground_keeps_object_and_closes_its_base(roughness):
    rng, mesh = np.random.default_rng(0), make_grid_sheet(100)
    x, y, _ = mesh.vertices.T
    heights = np.sqrt((1 - 2 * (x * x + y * y)).clip(0))
    ground = roughness * (rng.normal(size=len(x)) + 2 * x * x)
    mesh.vertices = np.c_[x, y, np.where(heights > 0, heights, ground)]
    mesh.visual.vertex_colors = np.where(heights[:, None] > 0, [200, 0, 0], [0, 200, 0])
    expected = mesh.triangles[mesh.triangles[..., 2].max(axis=1) > 0.1]
    mesh += transform_sphere(0.2, [1, 1, 1]) + transform_sphere(0.05, [-1, 1, 0])
    rotation = Rotation.from_rotvec([1, 2, 3])
    mesh.vertices = rotation.apply(np.array(mesh.vertices))

    closed = repair(mesh, remove_ground=True)
    assert closed.is_volume and closed.body_count == 1
    assert closed.volume == pytest.approx(np.pi / 3, rel=0.06)
    centers = rotation.inv().apply(np.array(closed.triangles_center))
    assert KDTree(centers).query(expected.mean(axis=1))[0].max() < 1e-9
    assert closed.visual.vertex_colors[:, 0].mean() > 100

    placed = repair(mesh, remove_ground=True, print_height=50)
    assert placed.bounds[:, 2] == pytest.approx([0, 50]) and placed.metadata["unit"] == "mm"
    assert placed.area_faces[placed.triangles[..., 2].max(axis=1) < 1e-6].sum() > 3500


def test_remove_ground_rejects_mesh_without_ground():
    with pytest.raises(PointfillError, match="no plane"):
        repair(trimesh.creation.box(), remove_ground=True)


def test_repair_print_height_stands_mesh_on_its_opening():
    mesh = make_sphere_with_holes(([0.6, 0, 0.8], 0.9))
    closed = repair(mesh, print_height=30)
    assert closed.is_volume and closed.bounds[:, 2] == pytest.approx([0, 30])
    assert closed.vertices[len(mesh.vertices) :, 2].max() < 10


def test_repair_neither_welds_nor_flips_inner_side_of_thin_wall():
    wall = transform_sphere(1, 0) + transform_sphere(0.998, 0, is_inverted=True)
    mesh = remove_faces(wall, np.tile(SPHERE.triangles_center[:, 2] < -0.6, 2))
    check_repair(mesh, repair(mesh))
