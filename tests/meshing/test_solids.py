from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import trimesh
from scan_fixtures import render_view
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

import pointfill
from benchmarks.solid_shapes import compute_mesh_distances, is_watertight_as_stl, render_views
from pointfill import Cloud, PointfillError
from pointfill.data.simulation.depth_camera import VirtualCamera, simulate_depth_errors
from pointfill.inference.object_scan import ObjectScan
from pointfill.inference.pipeline import (
    CompletionOptions,
    ObjectCompletion,
    predict_objects,
    run_pipeline,
)
from pointfill.meshing import complete_mesh, make_mesh, mesh_of, mesh_of_parts
from pointfill.meshing.mesh import normalize_rows
from pointfill.meshing.noise import measure_surface
from pointfill.structures import View

BOX = trimesh.creation.box([1, 0.7, 0.5])
SPHERE = normalize_rows(np.random.default_rng(0).normal(size=(12_000, 3)))


@cache
def complete_box(model="pocketfield"):
    views = render_views(BOX, 3, np.random.default_rng(0))
    return run_pipeline(views, pointfill.load_model(model), CompletionOptions())[0].completions[0]


def make_figure():
    """A rippled cone on a flat base, with Y up."""
    heights = np.linspace(0, 1, 120)
    radii = 0.3 - 0.18 * heights + 0.008 * np.sin(70 * heights)
    figure = trimesh.creation.revolve(np.r_[[[0, 0]], np.c_[radii, heights], [[0, 1]]], sections=64)
    figure.vertices = figure.vertices[:, [1, 2, 0]] - [0, 0.5, 0]
    return figure


def measure_weight(points):
    scan = ObjectScan.from_cloud(Cloud(points))
    measured = measure_surface(scan, scan.cloud)
    return 0 if measured is None else measured.probe_weights.mean()


def test_mesh_of_follows_clean_scan_with_full_confidence():
    solid = mesh_of(complete_box())
    assert is_watertight_as_stl(solid) and solid.body_count == 1 and len(solid.faces) <= 100_000
    assert solid.volume == pytest.approx(BOX.volume, rel=0.1)
    points = complete_box().object_scan.cloud.points
    assert np.mean(compute_mesh_distances(solid, points) < 0.005) > 0.99
    confidence, heights = solid.vertex_attributes["confidence"], solid.vertices[:, 1]
    assert confidence.min() >= 0 and confidence.max() <= 1
    assert confidence[heights > 0.34].mean() > 0.98
    assert 0.6 < solid.metadata["confidence"] <= 1


def test_complete_mesh_keeps_detail_of_misregistered_views_without_sensors():
    figure, rng = make_figure(), np.random.default_rng(0)
    views = render_views(figure, 6, rng, 0.004, 0.0006, (25, -25))
    solid = complete_mesh(np.concatenate([v.points + rng.normal(0, 0.0005, 3) for v in views]))
    samples = trimesh.sample.sample_surface(figure, 3000, seed=0)[0]
    assert compute_mesh_distances(solid, samples).mean() < 0.0005
    assert is_watertight_as_stl(solid) and solid.euler_number == 2
    assert np.mean(solid.face_adjacency_angles > np.radians(60)) < 0.001


def test_mesh_of_resolution_follows_face_budget():
    counts = [len(mesh_of(complete_box(), faces).faces) for faces in (20_000, 130_000)]
    assert counts[0] == 20_000 and 100_000 < counts[1] <= 130_000


@pytest.mark.parametrize("faces", [20, 500])
def test_complete_mesh_keeps_thin_parts_watertight_with_few_faces(faces):
    solid = complete_mesh(render_view("chair").points, faces=faces)
    assert is_watertight_as_stl(solid) and 0.8 * faces <= len(solid.faces) <= faces


def test_mesh_of_accepts_model_without_field():
    completion = complete_box()
    pointwise = ObjectCompletion(completion.object_scan, replace(completion.prediction, field=None))
    solid = mesh_of(pointwise)
    assert solid.volume == pytest.approx(mesh_of(completion).volume, rel=0.05)
    assert solid.metadata["confidence"] is None and not solid.vertex_attributes
    assert is_watertight_as_stl(mesh_of(complete_box("hyperpocket")))


def test_mesh_of_parts_shares_faces_between_objects():
    mesh = mesh_of_parts([complete_box()] * 2, 600)
    assert len(mesh.faces) == 600
    assert len(mesh.vertex_attributes["confidence"]) == len(mesh.vertices)


def test_mesh_of_noisy_scan_rests_on_support_and_avoids_free_space():
    camera = VirtualCamera(np.array([2.0, 2.2, 3.0]), 0.01, 2.3)
    true_depths, faces = camera.render(np.array(BOX.triangles, np.float32), -0.35)
    depths = simulate_depth_errors(true_depths, 0.01, 1.0, np.random.default_rng(1))[0]
    positions, is_valid = camera.position + camera.rays * depths[..., None], np.isfinite(depths)
    points, views = positions[is_valid & (faces >= 0)], [View(positions[is_valid], camera.position)]
    colors = np.where(points[:, :1] > 0, [1.0, 0, 0], [0, 0, 1.0])
    cloud = Cloud(points, {"color": colors}, camera.position)
    scan = ObjectScan.from_cloud(cloud, views=views, support=np.array([0, 1, 0, 0.35]))
    completion = predict_objects(pointfill.load_model("pocketfield"), [scan])[0][0]
    solid = mesh_of(completion)
    assert measure_surface(scan, scan.cloud) is None and is_watertight_as_stl(solid)
    assert solid.bounds[0, 1] == pytest.approx(-0.35, abs=1e-5)
    assert solid.area_faces[solid.triangles[..., 1].max(axis=1) < -0.3499].sum() > 0.05
    assert (solid.visual.vertex_colors[solid.vertices[:, 0] > 0.3, :3] == [255, 0, 0]).all()
    confidence, is_front = solid.vertex_attributes["confidence"], solid.vertex_normals[:, 2] > 0.9
    assert confidence[is_front].mean() > confidence[solid.vertex_normals[:, 2] < -0.9].mean()

    field = completion.prediction.field
    field.inside = np.full_like(field.inside, 5)
    assert mesh_of(completion).contains([[0, 0.41, 0.2], [0, 0, 0]]).tolist() == [False, True]


def test_measure_surface_trusts_edges_but_not_noise_waves_or_depth_steps():
    rng = np.random.default_rng(0)
    points = trimesh.sample.sample_surface(BOX, 60_000, seed=0)[0]
    noise = rng.normal(size=points.shape)
    assert measure_weight(points) == measure_weight(points + 0.0005 * noise) == 1
    assert measure_weight(points[:1500]) == 1
    assert measure_weight(points + 0.003 * noise) == 0
    x, y = np.indices((200, 200)).reshape(2, -1) / 200
    waves = 0.004 * np.sin(90 * x) * np.sin(70 * y) + rng.normal(0, 0.001, len(x))
    assert measure_weight(np.c_[x, y, np.round(20 * x) / 80]) == 0
    assert measure_weight(np.c_[x, y, np.round(160 * (x / 5 + waves)) / 160]) == 0


def test_flat_base_is_stable():
    solid = complete_mesh(SPHERE[SPHERE[:, 2] > -0.8] * [1, 0.8, 1.3], flat_base=True, faces=2000)
    down = solid.facets_normal[solid.facets_area.argmax()]
    offsets = solid.vertices - solid.center_mass
    depths = offsets @ down
    footprint = offsets[depths > depths.max() - 1e-5] @ np.linalg.svd(down[None])[2][1:].T
    assert is_watertight_as_stl(solid) and down[2] < -0.99
    assert -ConvexHull(footprint).equations[:, 2].max() > 0.15 * depths.max()


@pytest.mark.parametrize(
    ("view_count", "rotation_vector", "has_sensors", "has_up"),
    [
        (1, [0, 0, 0], False, False),
        (6, [1, 2, 3], True, False),
        (6, [1, 2, 3], False, False),
        (1, [1, 2, 3], True, True),
    ],
)
def test_print_height_stands_figure_on_its_base(view_count, rotation_vector, has_sensors, has_up):
    matrix = 0.156 * Rotation.from_rotvec(rotation_vector).as_matrix().T
    views = render_views(make_figure(), view_count, np.random.default_rng(0), elevations=(0,))
    views = [
        Cloud(v.points @ matrix, sensor=v.sensor @ matrix if has_sensors else None) for v in views
    ]
    up = matrix[1] if has_up else None
    solid = complete_mesh(views, faces=3000, up=up, print_height=80, one_object=True)
    assert is_watertight_as_stl(solid) and solid.metadata["unit"] == "mm"
    assert solid.bounds[:, 2] == pytest.approx([0, 80], abs=1e-6)
    assert solid.area_faces[solid.triangles[..., 2].max(axis=1) < 1e-3].sum() > 100
    lower, upper = (solid.vertices[abs(solid.vertices[:, 2] - z) < 8, :2] for z in (10, 70))
    assert np.ptp(lower, axis=0).max() > 1.4 * np.ptp(upper, axis=0).max()
    if view_count > 1:
        assert np.abs(upper.min(axis=0) + upper.max(axis=0)).max() < 3


@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 0), (2.5, (512_345, 5_412_345, 310))])
def test_make_mesh_is_independent_of_offset_and_unit(scale, offset):
    vertices, faces = make_mesh(np.r_[SPHERE, [[9, 9, 9]]] * scale + offset, 48)
    mesh = trimesh.Trimesh((vertices - offset) / scale, faces)
    assert is_watertight_as_stl(mesh) and mesh.euler_number == 2
    assert mesh.volume == pytest.approx(4 * np.pi / 3, rel=0.01)


def test_make_mesh_keeps_bowl_hollow():
    shell = SPHERE[SPHERE[:, 0] < 0]
    bowl = make_mesh(np.r_[shell, 0.93 * shell[::-1]]).to_trimesh()
    assert is_watertight_as_stl(bowl) and bowl.volume < 0.3 * 2 * np.pi / 3


def test_make_mesh_keeps_thin_parts_thin():
    truth = render_view("chair").shape.surface
    mesh = make_mesh(truth).to_trimesh()
    assert is_watertight_as_stl(mesh)
    assert np.mean(compute_mesh_distances(mesh, truth) < 0.01) > 0.97
    assert np.mean(KDTree(truth).query(mesh.vertices)[0] < 0.02) > 0.95


def test_make_mesh_keeps_undersampled_rods_connected_and_walls_closed():
    truth = render_view("chair", seed=2).shape.surface
    mesh = make_mesh(truth + np.random.default_rng(0).normal(0, 0.0003, truth.shape)).to_trimesh()
    assert is_watertight_as_stl(mesh) and mesh.body_count == 1 and mesh.euler_number > -30
    assert np.mean(compute_mesh_distances(mesh, truth[:3000]) < 0.01) > 0.97
    assert np.mean(mesh.face_adjacency_angles > np.radians(60)) < 0.003


def test_measure_surface_distinguishes_undersampling_from_noise():
    points = render_view("chair").shape.surface
    scan = ObjectScan.from_cloud(Cloud(points))
    assert measure_surface(scan, scan.cloud).is_undersampled
    assert measure_weight(points + np.random.default_rng(0).normal(0, 0.002, points.shape)) == 0


@pytest.mark.parametrize("sides", [(1, 1, 0), (1, 0, 0), (1, 1, 1)])
def test_complete_mesh_closes_few_points_of_any_dimension(sides):
    points = np.random.default_rng(0).random((40, 3)) * sides
    assert is_watertight_as_stl(complete_mesh(points, flat_base=True))


@pytest.mark.parametrize(
    "option", [{"faces": 3}, {"print_height": 0}, {"print_height": np.nan}, {"up": (0, 0, 0)}]
)
def test_complete_mesh_names_invalid_option(option):
    with pytest.raises(PointfillError, match=next(iter(option))):
        complete_mesh(SPHERE, **option)


def test_make_mesh_rejects_invalid_input():
    with pytest.raises(PointfillError, match="distinct points"):
        make_mesh(np.zeros((99, 3)))
    with pytest.raises(PointfillError, match="resolution"):
        make_mesh(SPHERE, 5)
