"""`scene`, `stitch`, and the options of `complete` that write meshes."""

import json
import runpy
from pathlib import Path
from unittest import mock

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image
from scan_fixtures import render_view
from scene_fixtures import SENSOR, make_cylinder, render_room_corner
from tiny_models import save_tiny_model

import pointfill
from benchmarks.simulated_scenes import render_frame
from pointfill.cli import main
from pointfill.io import read_colored_mesh, read_mesh


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command in a directory with a scan and a small model, and return its output."""
    monkeypatch.chdir(tmp_path)
    pointfill.write("a.ply", render_view("chair", pixel=0.02).points)
    save_tiny_model(tmp_path / "tiny.safetensors", frame="scan")

    def run_command(line, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(line.split())
        output = "".join(capsys.readouterr())
        assert exit_info.value.code == status, output
        return output

    return run_command


def test_scene_writes_directory_and_replaces_it_on_rerun(run_command, tmp_path):
    pointfill.write("room.pcd", render_room_corner())
    assert "2 objects" in run_command("scene room.pcd -o out --model tiny.safetensors")
    index = json.loads((tmp_path / "out/scene.json").read_text())
    assert np.allclose(index["floor"], [0, 1, 0, 0], atol=0.005)
    for entry in index["objects"]:
        completion, box = pointfill.read(f"out/{entry['file']}"), entry["box"]
        assert len(completion) == entry["scanned"] + entry["added"]
        local = (completion.points - box["centre"]) @ np.transpose(box["axes"])
        assert np.allclose(2 * np.abs(local).max(axis=0), box["sides"], atol=1e-4)
    assert pointfill.read("out/scene.ply").attributes["observed"].sum() == len(
        render_room_corner().finite()
    )
    assert np.array(Image.open("out/scene.png").convert("RGB")).std() > 10

    pointfill.write("can.pcd", render_frame([make_cylinder(0, 0, 0, 0.3, 0.5)], SENSOR, width=160))
    run_command("scene can.pcd -o out --model tiny.safetensors")
    assert [path.name for path in tmp_path.glob("out/object-*")] == ["object-0.ply"]


def test_scene_keeps_input(run_command, tmp_path):
    pointfill.write("scene.ply", render_room_corner())
    assert "is an input" in run_command("scene scene.ply -o . --model tiny.safetensors", 1)
    assert not (tmp_path / "object-0.ply").exists()


def test_scene_writes_solids_and_simulation_for_masked_frame(run_command, tmp_path):
    examples = Path(__file__).parents[2] / "examples"
    with mock.patch("sys.argv", ["", "frame"]):
        runpy.run_path(examples / "make_frame.py")
    masks = np.array(Image.open("frame/masks.png"))
    np.save("masks.npy", np.where(masks == 3, 40, 7 * (masks == 5)))
    Image.new("RGB", (640, 480), (200, 10, 10)).save("color.png")
    line = "scene frame/depth.png --intrinsics frame/camera.json --masks masks.npy -o out"
    run_command(f"{line} --color color.png --max-depth 1.2 --sim mjcf --faces 600 --density 900")
    entries = json.loads((tmp_path / "out/scene.json").read_text())["objects"]
    assert [entry["label"] for entry in entries] == [7, 40]
    for entry in entries:
        mesh = trimesh.load(f"out/{entry['mesh']}")
        assert mesh.is_volume and len(mesh.faces) <= 600
        assert entry["volume"] == pytest.approx(mesh.volume, 1e-3)
        confidence = read_colored_mesh(f"out/{entry['mesh']}")[0].attributes["confidence"]
        assert confidence.mean() == pytest.approx(entry["confidence"], abs=0.2)
        assert {"centre_of_mass", "inertia", "oriented_box"} <= entry.keys()
    completion = pointfill.read("out/scene.ply")
    assert (
        completion.points[:, 2].max() <= 1.2
        and (completion.attributes["color"] == (200, 10, 10)).all()
    )
    masses = mujoco.MjModel.from_xml_path("out/scene.xml").body_mass[1:]
    assert np.allclose(masses, [900 * entry["volume"] for entry in entries], 0.05)

    (tmp_path / "out/notes.txt").write_text("mine")
    run_command(f"{line} --model tiny.safetensors")
    remaining = {
        path.name for path in tmp_path.glob("out/**/*.*") if ".pointfill" not in path.parts
    }
    assert remaining == {
        "notes.txt",
        "environment.ply",
        "labels.png",
        "object-0.ply",
        "object-1.ply",
        "scene.json",
        "scene.ply",
        "scene.png",
    }


def test_complete_completes_each_object_of_a_scene(run_command):
    pointfill.write("room.pcd", render_room_corner())
    assert "2 objects" in run_command("complete room.pcd -o out.ply --model tiny.safetensors")
    assert set(pointfill.read("out.ply").attributes["object"]) == {-1, 0, 1}
    run_command("complete room.pcd -o one.ply --one-object --model tiny.safetensors")
    assert "object" not in pointfill.read("one.ply").attributes


def test_stitch_writes_one_object_or_several(run_command, tmp_path):
    pointfill.write("b.ply", render_view("chair").shape.surface)
    run_command("stitch a.ply b.ply -o c.ply --points 80 --model tiny.safetensors")
    assert len(pointfill.read("c.ply")) == len(pointfill.read("a.ply")) + 80
    run_command("stitch c.ply b.ply -o steps --steps 3 --model tiny.safetensors")
    assert sorted(path.name for path in tmp_path.glob("steps/*.ply")) == [
        f"c-{n}.ply" for n in range(3)
    ]
    assert "is an input" in run_command("stitch a.ply b.ply -o b.ply", 1)


def test_complete_keeps_mesh_position_in_map_coordinates(run_command):
    origin = np.array([512_345.0, 5_412_345, 310])
    scan = pointfill.read("a.ply").points + origin
    pointfill.write("far.ply", scan)
    assert "offset" in run_command("complete far.ply -o far.stl")
    assert trimesh.load("far.stl").is_watertight
    vertices, faces = read_mesh("far.stl")
    surface = trimesh.sample.sample_surface(
        trimesh.Trimesh(vertices - origin, faces), 200_000, seed=0
    )[0]
    distances = pointfill.ops.nearest(scan - origin, surface)[0] ** 0.5
    assert np.mean(distances < 0.01) > 0.95


def test_complete_and_repair_place_mesh_for_printing(run_command):
    options = "--print-height 80 --up 0 1 0"
    assert "mm^3" in run_command(f"complete a.ply -o a.stl --faces 2000 --preview a.png {options}")
    box = trimesh.creation.box([1, 2, 4])
    trimesh.Trimesh(box.vertices, box.faces[1:]).subdivide().export("open.ply")
    run_command(f"repair open.ply -o closed.stl {options}")
    for name in "a.stl", "closed.stl":
        mesh = trimesh.load(name)
        assert mesh.is_volume and np.allclose(mesh.bounds[:, 2], [0, 80], atol=1e-3)
    assert np.allclose(sorted(mesh.extents), [40, 80, 160], rtol=0.1)


def test_complete_converts_glb_to_meters_or_asks_for_unit(run_command):
    scan = 200 * pointfill.read("a.ply").points
    pointfill.write("mm.ply", scan)
    assert "--unit" in run_command("complete mm.ply -o a.glb --faces 500", 1)
    run_command("complete mm.ply -o a.glb --faces 500 --unit mm")
    expected = np.ptp(scan, axis=0).max() / 1000
    assert trimesh.load("a.glb").extents.max() == pytest.approx(expected, rel=0.2)


def test_complete_sphere_mesh_writes_deformed_spheres(run_command):
    run_command("complete a.ply -o out --sphere-mesh --variants 2 --model tiny.safetensors")
    meshes = [trimesh.Trimesh(*read_mesh(f"out/a-{n}.ply"), process=False) for n in range(2)]
    assert all(mesh.is_watertight and mesh.euler_number == 2 for mesh in meshes)
    assert not np.array_equal(meshes[0].vertices, meshes[1].vertices)
    assert "needs a hypernetwork" in run_command("complete a.ply -o b.ply --sphere-mesh", 1)
    assert "a mesh cannot be written as .pcd" in run_command("complete a.ply -o b.pcd --mesh", 1)
