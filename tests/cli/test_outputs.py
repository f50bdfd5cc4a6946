"""No command destroys a file or ignores an option."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from scan_fixtures import render_view

import pointfill
from pointfill.cli import main

FAST_OPTIONS = "--model hyperpocket --points 50"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command beside the scans in.ply and b.ply, and return its status and stderr."""
    monkeypatch.chdir(tmp_path)
    for name in ("in.ply", "b.ply"):
        pointfill.write(name, render_view("chair", pixel=0.03).points)

    def run_command(line):
        with pytest.raises(SystemExit) as exit_info:
            main(line.split())
        return exit_info.value.code, capsys.readouterr().err

    return run_command


def assert_rejected(run_command, line, cause):
    def read_files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = read_files()
    status, errors = run_command(line)
    assert status == 1 and cause in errors and "\n" not in errors.strip(), errors
    assert read_files() == before


@pytest.mark.parametrize(
    "line",
    [
        "complete in.ply -o new/../in.ply",
        "complete in.ply -o new/../",
        "compare in.ply b.ply --json new/../in.ply",
        "compare in.ply b.ply --errors a/b/../../b.ply",
        "stitch in.ply b.ply -o new/../b.ply",
        "repair in.ply -o new/../in.ply",
    ],
)
def test_commands_detect_input_through_missing_directory(run_command, line):
    assert_rejected(run_command, line, "is an input")


@pytest.mark.parametrize("writer", [pointfill.write, lambda p, v: trimesh.PointCloud(v).export(p)])
@pytest.mark.parametrize(
    ("user_file", "options"),
    [("part.ply", "-o ."), ("part-0.ply", "-o part.ply --variants 1"), ("part.ply", "-o new/../")],
)
def test_complete_keeps_user_file_at_generated_path(run_command, writer, user_file, options):
    pointfill.write("part.pts", "in.ply")
    writer(user_file, np.eye(3))
    assert_rejected(
        run_command, f"complete part.pts {options} {FAST_OPTIONS}", "not known as a result"
    )


def test_complete_keeps_user_table_with_observed_column(run_command):
    pointfill.write("site.csv", "in.ply")
    Path("out").mkdir()
    Path("out/site.csv").write_text("x,y,z,observed\n1,2,3,1\n4,5,6,0\n")
    assert_rejected(run_command, f"complete site.csv -o out/ {FAST_OPTIONS}", "not known as")


@pytest.mark.parametrize(
    "suffix",
    ["ply", "pts", "pcd", "laz", "e57", "npy", "npz", "h5", "csv", "obj", "stl", "glb", "3mf"],
)
def test_complete_replaces_own_result_until_it_is_edited(run_command, suffix):
    path, box = Path(f"out/in.{suffix}"), trimesh.creation.box()
    is_cloud = path.suffix in pointfill.io.WRITABLE
    options = FAST_OPTIONS if is_cloud else "--model hyperpocket --sphere-mesh"
    line = f"complete in.ply -o out --format {suffix} {options}"

    path.parent.mkdir()
    if is_cloud:
        pointfill.write(path, box.vertices)
    else:
        box.export(path)
    assert_rejected(run_command, line, "not known as a result")
    path.unlink()

    assert run_command(line)[0] == run_command(f"{line} --seed 1")[0] == 0
    if is_cloud:
        pointfill.write(path, pointfill.read(path).select(np.arange(20)))
    else:
        pointfill.io.write_mesh(path, box.vertices, box.faces)
    assert_rejected(run_command, line, "has changed")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("complete in.ply -o out --temperature 0.5", "needs --variants"),
        ("complete in.ply b.ply -o out --align", "needs --merge"),
        ("complete in.ply -o out --sphere-mesh --faces 500", "--sphere-mesh"),
        ("complete in.ply -o out --up 0 0 1", "--up needs"),
        ("repair in.ply -o out --up 0 0 1", "--up needs"),
        ("complete in.ply -o out --unit yard", "'yard'"),
        ("scene in.ply -o out --density 5", "--sim"),
        ("scene in.ply -o out --topic /depth", "--topic needs a bag"),
        ("scene in.ply b.ply -o out --color c.png", "each of the 2 frames, got 1"),
        ("scene in.ply b.ply -o out --masks m.png", "got 1 for 2 frames"),
        ("scene in.ply -o out --sim sdf", "mjcf or urdf"),
    ],
)
def test_commands_reject_invalid_or_ineffective_option(run_command, line, cause):
    assert_rejected(run_command, line, cause)


def test_complete_replaces_own_result_unless_read_only(run_command):
    assert (
        run_command(f"complete in.ply -o out {FAST_OPTIONS}")
        == run_command(f"complete in.ply -o out {FAST_OPTIONS}")
        == (0, "")
    )
    Path("out/in.ply").chmod(0o444)
    assert_rejected(run_command, f"complete in.ply -o out {FAST_OPTIONS}", "read-only")
    assert_rejected(run_command, "complete in.ply -o out/in.ply", "read-only")
    assert_rejected(run_command, "compare in.ply b.ply --json out/in.ply", "read-only")
    with pytest.raises(PermissionError):
        pointfill.write("out/in.ply", np.eye(3))


def test_scene_keeps_foreign_scene_json(run_command):
    depth = np.full((60, 80), 1000, "u2")
    depth[20:40, 30:50] = 850
    Image.fromarray(depth).save("d.png")
    Path("scene.json").write_text('{"mine": 1}')
    assert_rejected(
        run_command, "scene d.png --intrinsics 90 90 40 30 -o .", "not known as a result"
    )


@pytest.mark.parametrize(
    "name", ["completed.gltf", "completed.fbx", "completed.off", "completed.3ds"]
)
def test_complete_rejects_unknown_output_suffix(run_command, name):
    assert_rejected(run_command, f"complete in.ply -o {name}", "cannot be written as")


def test_models_export_requires_safetensors_suffix(run_command):
    assert_rejected(run_command, "models hyperpocket --export x.onnx", "only as .safetensors")


@pytest.mark.parametrize(
    "command",
    [
        "complete in.ply -o a.ply --preview",
        "compare in.ply b.ply --preview",
        "evaluate --data set --split train --sheet",
        "embed --data set --split train -o",
    ],
)
def test_commands_require_png_suffix_for_images(run_command, command):
    run_command("prepare --generated 1 -o set")
    assert_rejected(run_command, f"{command} a.pdf", "only as .png")


@pytest.mark.parametrize(
    "command", ["complete a.las -o b.las", "scene a.las -o b", "compare a.las b.ply"]
)
def test_commands_reject_coordinates_in_degrees(run_command, command):
    points = pointfill.read("in.ply").points * [1.3e-5, 9e-6, 1] + [8, 47, 400]
    pointfill.write("a.las", pointfill.Cloud(points, crs="EPSG:4326"))
    assert_rejected(run_command, command, "degrees")


def test_intrinsics_accepts_four_numbers_or_protected_file(run_command):
    rows, columns = np.mgrid[-30:30, -40:40]
    squares = rows**2 + columns**2
    np.save("d.npy", np.where(squares < 500, 1 + squares / 5000, 0))
    np.save("k.npy", [150, 150, 40, 30])
    Path("k.json").write_text(json.dumps({"fx": 150, "fy": 150, "cx": 40, "cy": 30}))
    for number, camera in enumerate(["150 150 40 30", "150,150,40,30", "k.json"]):
        assert run_command(
            f"complete --intrinsics {camera} d.npy -o {number}.ply {FAST_OPTIONS}"
        ) == (0, "")
        assert Path(f"{number}.ply").read_bytes() == Path("0.ply").read_bytes()
    assert "four numbers" in run_command("complete d.npy --intrinsics 150 150 40 -o a.ply")[1]
    assert_rejected(run_command, "complete d.npy --intrinsics k.npy -o k.npy", "is an input")


def write_boxes(directory, names, height=0.1):
    Path(directory).mkdir()
    for name in names:
        trimesh.creation.box([1, 0.1, height]).export(f"{directory}/{name}.ply")


@pytest.mark.parametrize("content", ['{"name": "my set"}', "[]", "notes"])
def test_prepare_keeps_foreign_index(run_command, content):
    Path("dataset.json").write_text(content)
    assert_rejected(run_command, "prepare --generated 1 -o .", "dataset.json")


def test_prepare_rejects_output_made_from_other_meshes(run_command):
    write_boxes("first", "abc")
    write_boxes("second", "xyz")
    write_boxes("namesakes", "abc", height=0.3)
    assert run_command("prepare first -o set")[0] == 0
    for source in ("second", "namesakes", "--generated 1"):
        assert_rejected(run_command, f"prepare {source} -o set", "would be lost")
    Path("first").rename("moved")
    assert run_command("prepare moved -o set")[0] == 0
    Path("moved/c.ply").unlink()
    assert run_command("prepare moved -o set")[0] == 0


def test_prepare_reads_file_after_extra_is_installed(run_command, monkeypatch):
    write_boxes("meshes", "a")
    pointfill.write("meshes/b.h5", trimesh.creation.box([1, 0.1, 0.1]).sample(300))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "h5py", None)
        assert ".[hdf5]" in run_command("prepare meshes -o set")[1]
    assert run_command("prepare meshes -o set") == (0, "")
    assert len(json.loads(Path("set/dataset.json").read_text())["shapes"]) == 2


def test_prepare_reads_or_lists_every_shape(run_command):
    names = [f"all/box/a.{suffix}" for suffix in ("txt", "csv", "hdf5", "xyzn", "asc")]
    for name in names:
        pointfill.write(f"meshes/{name}", trimesh.creation.box([1, 0.1, 0.1]).sample(300))
    Path("meshes/README.txt").write_text("Boxes.\n")
    Path("meshes/all/box/b.fbx").write_text("Kaydara")
    status, errors = run_command("prepare meshes -o set")
    assert status == 0 and "README.txt" in errors and "b.fbx" in errors
    shapes = json.loads(Path("set/dataset.json").read_text())["shapes"]
    assert {(s["name"], s["category"]) for s in shapes} == {(name, "box") for name in names}
