"""Run the manual's examples in a directory that contains the files that they name."""

import re
import runpy
import shlex
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
import typer
from PIL import Image
from scan_fixtures import render_view

import pointfill
from benchmarks.simulated_scenes import make_box, render_frame
from pointfill.cli import build_app, main
from pointfill.cli._options import join_intrinsics
from pointfill.scene import Scene
from pointfill.training import train
from pointfill.training.settings import load_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Substitutions that reduce hours of work to seconds.
SHORTCUTS = [
    (r"--max-(minutes|steps) \d+", "--max-steps 2 --set batch_size=2 --set validation_samples=2"),
    (r"--(generated|recombined|generic|warped) \d+", r"--\1 2"),
    (r"(?<=^pointfill evaluate )(?!.*--limit)", "--limit 1 "),
    (r"limit([ =])\d+", r"limit\g<1>1"),
    (r"max_steps=\d+", "max_steps=2"),
]
# These need a public benchmark, other data or a person; only their arguments are parsed.
PARSE_ONLY = (
    r"^pointfill view|ShapeNetCompletion|completion3d|--outputs|paper|--category"
    r"|open-shapes|runs/(hyperpocket|mspcn|pocketfield)"
)


def extract_blocks(page, language):
    for text in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S):
        yield from text.replace("\\\n", "").splitlines() if language == "sh" else [text]


def extract_commands(page):
    return [line for line in extract_blocks(page, "sh") if line.startswith("pointfill ")]


def parametrize_pages(extract):
    pages = [page for page in PAGES if any(extract(page))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def extract_links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))


def apply_shortcuts(text):
    for pattern, replacement in SHORTCUTS:
        text = re.sub(pattern, replacement, text)
    return text


@pytest.fixture(scope="module")
def samples(tmp_path_factory, dataset):
    directory = tmp_path_factory.mktemp("manual")
    scan = render_view("chair", pixel=0.02).points
    for name in ("scan.ply", "scan.pcd", "other.ply", "scans/a.ply", "completed.ply"):
        pointfill.write(directory / name, scan)
    for name, view in zip(("left.pcd", "right.pcd"), (scan[::2], scan[1::2]), strict=True):
        pointfill.write(directory / name, view)
    pointfill.write(directory / "seat.ply", scan[scan[:, 1] > 0])
    for seed, name in enumerate(("truth.ply", "other-chair.ply", "chair-0.ply", "chair-1.ply")):
        pointfill.write(directory / name, render_view("chair", seed % 2).shape.surface[:2000])
    room = render_frame([make_box((0.3, 0.2, 0), (0.4, 0.4, 0.3))], (1.2, 1.3, 1.8), width=160)
    pointfill.write(directory / "room.pcd", room)
    frame = render_frame([make_box((0.3, 0.2, 0), (0.4, 0.4, 0.3))], (1.2, 1.3, 1.8), width=640)
    forward = np.subtract((0, 0.3, 0), frame.sensor)
    depth = np.nan_to_num((frame.points - frame.sensor) @ forward / np.linalg.norm(forward))
    Image.fromarray((1000 * depth).astype(np.uint16).reshape(frame.grid)).save(
        directory / "depth.png"
    )
    masks = (frame.attributes["label"] + 1).astype(np.uint8).reshape(frame.grid)
    Image.fromarray(masks).save(directory / "masks.png")
    Image.fromarray(99 * masks).convert("RGB").save(directory / "color.jpg")
    right = np.cross(forward, [0, 1, 0])
    axes = np.stack([right, np.cross(forward, right), forward], axis=1)
    pose = np.eye(4)
    pose[:3] = np.column_stack([axes / np.linalg.norm(axes, axis=0), frame.sensor])
    pose = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]) @ pose
    np.savetxt(directory / "pose.txt", pose)
    np.savetxt(directory / "poses.txt", np.concatenate([pose, pose]))
    (directory / "camera.json").write_text('{"fx": 704, "fy": 704, "cx": 320, "cy": 240}')
    sphere = trimesh.creation.icosphere(2)
    trimesh.Trimesh(sphere.vertices, sphere.faces[3:]).export(directory / "holed.ply")
    (directory / "meshes").mkdir()
    for index in range(4):
        trimesh.creation.box([1, 0.5, 0.3 + index / 9]).export(
            directory / "meshes" / f"{index}.obj"
        )
    shutil.copytree(dataset, directory / "data")
    shutil.copytree(ROOT / "examples", directory / "examples")
    recipe = load_recipe("pocketfield", ["batch_size=2", "validation_samples=2"])
    train(recipe, dataset, directory / "runs/mine", max_steps=1, start_from="pocketfield")
    return directory


@pytest.fixture
def workspace(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "here"))


@parametrize_pages(extract_commands)
def test_commands_run(page, workspace):
    commands = typer.main.get_command(build_app()).commands
    for line in extract_commands(page):
        name, *arguments = shlex.split(line, comments=True)[1:]
        with commands[name].make_context(name, join_intrinsics(arguments)) as context:
            output = context.params.get("out")
        if re.search(PARSE_ONLY, line):
            continue
        start_time = time.time() - 1
        with pytest.raises(SystemExit) as exit_info:
            main(shlex.split(apply_shortcuts(line), comments=True)[1:])
        assert exit_info.value.code == 0, line
        if output:
            files = [path for path in (Path(output), *Path(output).rglob("*")) if path.is_file()]
            assert any(path.stat().st_mtime > start_time for path in files), line


@parametrize_pages(lambda page: extract_blocks(page, "python"))
def test_python_runs(page, workspace):
    scan, (output, truth) = pointfill.read("scan.ply"), torch.rand(2, 1, 64, 3)
    names = {
        "pointfill": pointfill,
        "scan": scan,
        "depth": np.array(Image.open("depth.png")),
        "masks": np.array(Image.open("masks.png")),
        "intrinsics": (704, 704, 320, 240),
        "camera_to_world": np.loadtxt("pose.txt"),
        "centre": (0, 0, 0.3),
        "center": (0, 0, 0.3),
        "sides": (1, 1, 0.6),
        "output": output,
        "truth": truth,
        "queries": scan.points[:9],
        "points": scan.points,
    }
    if page.name == "README.md":  # Its examples must run as they stand.
        names = {}
    for code in extract_blocks(page, "python"):
        exec(apply_shortcuts(code), names)
    for name, value in names.items():
        assert is_valid_result(value), name


def is_valid_result(value):
    """Whether what an example made is a usable result, if it is of a kind that can be judged."""
    if isinstance(value, list):
        return all(map(is_valid_result, value))
    if isinstance(value, Scene):
        return len(value.objects) > 0 and is_valid_result(value.objects)
    if isinstance(value, trimesh.Trimesh):
        return len(value.faces) > 0 and np.isfinite(value.vertices).all()
    if isinstance(value, pointfill.Cloud) and "observed" in value.attributes:
        added = ~value.attributes["observed"].astype(bool)
        return added.any() and np.isfinite(value.points).all()
    if isinstance(value, torch.Tensor):
        return bool(value.isfinite().all())
    return not isinstance(value, Exception)


def test_api_page_matches_public_docstrings():
    expected = runpy.run_path(ROOT / "docs/write_api.py")["render_page"]()
    assert expected == (ROOT / "docs/api.md").read_text("utf-8"), "run: python docs/write_api.py"


@parametrize_pages(extract_links)
def test_links_resolve(page):
    for target, anchor in extract_links(page):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            }
