import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
import trimesh

from pointfill.cli import main
from pointfill.data import open_source, prepare, shards
from pointfill.data.store import ShapeStore, read_index
from pointfill.errors import PointfillError


def write_boxes(directory, names):
    for n, name in enumerate(names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        trimesh.creation.box([1, 0.1, 0.1 + n / 20]).export(directory / name)
    return directory


def test_prepare_reads_split_and_category_directories_in_either_order(tmp_path):
    names = ["set/Train/mug/a.obj", "set/mug/test/b.STL", "set/valid/pot/c.off", "set/pot/d.glb"]
    entries = prepare(write_boxes(tmp_path / "in", names), tmp_path / "out").entries
    assert {(e.name[-5], e.split, e.category) for e in entries} == {
        ("a", "train", "mug"),
        ("b", "test", "mug"),
        ("c", "val", "pot"),
        ("d", "train", "pot"),
    }


def test_prepare_splits_flat_directory_and_reports_broken_mesh(tmp_path, capsys):
    meshes = write_boxes(tmp_path / "in", [f"{n}.ply" for n in range(6)])
    (meshes / "broken.obj").write_text("v 0 0 0\nf 1 1 1\n")
    with pytest.raises(SystemExit, match="0"):
        main(["prepare", str(meshes), "-o", str(tmp_path / "out"), "--generated", "1"])
    assert "broken.obj" in capsys.readouterr().err
    index = json.loads((tmp_path / "out" / "dataset.json").read_text())
    splits = Counter(shape["split"] for shape in index["shapes"])
    assert splits.total() == 7 and splits["val"] and splits["test"] and splits["train"] >= 4
    assert [s["split"] for s in index["shapes"] if s["name"].startswith("generated/")] == ["train"]


def test_prepare_redoes_only_changed_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_SHARD_SIZE", 2)
    meshes = write_boxes(tmp_path / "in", [f"train/{n}.ply" for n in range(4)])
    prepare(meshes, tmp_path / "out")
    files = len(list((tmp_path / "out").iterdir()))
    trimesh.creation.icosphere(1).export(meshes / "train/3.ply")
    assert prepare(meshes, tmp_path / "out").resumed == 2
    assert len(list((tmp_path / "out").iterdir())) == files


def test_prepare_resumes_after_kill_to_same_dataset(tmp_path):
    meshes = write_boxes(tmp_path / "in", [f"{n}.ply" for n in range(30)])
    script = (
        "import sys; from pointfill.data import shards; from pointfill.cli import main;"
        "shards._SHARD_SIZE = 2; main(sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, "prepare", meshes, "-o", tmp_path / "out"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not list(tmp_path.glob("out/[0-9a-f]*.json")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resumed" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    prepare(meshes, tmp_path / "unbroken")
    resumed, unbroken = (open_source(tmp_path / name, "train") for name in ("out", "unbroken"))
    assert len(resumed) == len(unbroken)
    assert all(np.array_equal(resumed.surface(n), unbroken.surface(n)) for n in range(len(resumed)))


def test_prepare_and_open_source_reject_invalid_directories(tmp_path):
    with pytest.raises(PointfillError, match="no meshes"):
        prepare(tmp_path, tmp_path / "out")
    with pytest.raises(PointfillError, match="pointfill prepare"):
        open_source(tmp_path, "train")
    (tmp_path / "dataset.json").write_text('{"format": "pointfill-dataset", "version": 99}')
    with pytest.raises(PointfillError, match="99"):
        open_source(tmp_path, "train")


def test_prepare_gives_same_shards_for_any_worker_count_without_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\nfrom pointfill.data import prepare, shards\n"
        "shards._SHARD_SIZE = 2\nprepare(None, sys.argv[1], 6)\n"
    )
    for cores in "13":
        environment = os.environ | {"OMP_NUM_THREADS": cores}
        subprocess.run([sys.executable, script, tmp_path / cores], env=environment, check=True)
    one, three = ({p.name: p.read_bytes() for p in (tmp_path / n).iterdir()} for n in "13")
    assert len(one) == 10 and one == three


def test_prepare_takes_validation_shapes_from_meshes_before_generated_shapes(tmp_path):
    meshes = write_boxes(tmp_path / "in", [f"train/box/{n}.ply" for n in range(3)])
    entries = prepare(meshes, tmp_path / "out", 30).entries
    assert [entry.category for entry in entries if entry.split == "val"] == ["box"]


@pytest.fixture
def archives(tmp_path):
    """Two directories that have one relative path in common, with a manifest and a list."""
    first = write_boxes(tmp_path / "a", ["train/mug/0.ply", "train/mug/1.ply", "val/mug/2.ply"])
    second = write_boxes(tmp_path / "b", ["train/mug/0.ply", "train/figure/3.ply"])
    (first / "manifest.csv").write_text("path;Source\ntrain/mug/0.ply;YCB\ntrain/mug/1.ply;own\n")
    (tmp_path / "a/rare.txt").write_text("\ufefftrain\\mug\\1.ply\r\n\r\n", encoding="utf-8")
    return [first, second]


def test_prepare_merges_directories_with_exclusions_and_weights(archives, tmp_path):
    options = {"exclude": ["source=ycb"], "weights": {str(tmp_path / "a/rare.txt"): 0.3}}
    report = prepare(archives, tmp_path / "out", **options)
    assert [(e.name, e.split, e.category, e.weight) for e in report.entries] == [
        ("a/train/mug/1.ply", "train", "mug", 0.3),
        ("a/val/mug/2.ply", "val", "mug", 1),
        ("b/train/figure/3.ply", "train", "figure", 1),
        ("b/train/mug/0.ply", "train", "mug", 1),
    ]
    assert not report.skipped and read_index(tmp_path / "out") == report.entries
    narrower = prepare(archives, tmp_path / "out", include=["*/mug/*"], exclude=["0.ply"])
    assert [entry.name for entry in narrower.entries] == ["a/train/mug/1.ply", "a/val/mug/2.ply"]


def test_prepare_names_categories_after_flat_directories(tmp_path):
    directories = [write_boxes(tmp_path / name, ["0.ply"]) for name in ("mug", "pot")]
    assert [e.category for e in prepare(directories, tmp_path / "out").entries] == ["mug", "pot"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": ["source=ybc"]}, "'source=ybc' matches no mesh"),
        ({"include": ["*.stl"]}, "matches no mesh"),
        ({"weights": {"0.ply": 0}}, "weight of 0.ply"),
        ({"generated": 1, "kinds": ["throne"]}, "'throne' matches no kind"),
        ({"warped": 1, "exclude": ["*/figure/*"]}, "no mesh is in a figure directory"),
    ],
)
def test_prepare_rejects_invalid_options_before_writing(options, message, archives, tmp_path):
    with pytest.raises(PointfillError, match=message):
        prepare(archives, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_prepare_rejects_nested_directories(archives, tmp_path):
    with pytest.raises(PointfillError, match="already included"):
        prepare([archives[0], archives[0] / "val"], tmp_path / "out")


def test_prepare_adds_generic_warped_and_selected_kinds(archives, tmp_path):
    options = {"generated": 2, "kinds": ["*-lamp"], "generic": 4, "warped": 2}
    report = prepare(archives, tmp_path / "out", **options)
    store = ShapeStore(tmp_path / "out", "train")
    assert [(entry.name, entry.category) for entry in store.entries[4:]] == [
        ("generated/floor-lamp-0", "generated"),
        ("generated/table-lamp-1", "generated"),
        ("generated/revolution-0", "revolution"),
        ("generated/extrusion-1", "extrusion"),
        ("generated/assembly-2", "assembly"),
        ("generated/sculpture-3", "sculpture"),
        ("warped/0", "figure"),
        ("warped/1", "figure"),
    ]
    original, first, second = (store[index].triangles for index in (2, -2, -1))
    assert 0.005 < np.abs(first - original).max() < 0.3 and not np.allclose(first, second)
    assert prepare(archives, tmp_path / "out", **options).resumed == len(report.entries)
