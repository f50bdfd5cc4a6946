import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh

from pointfill import PointfillError, read
from pointfill.cli import main
from pointfill.data import open_source, prepare_missing_shapenet


def test_prepare_builds_missing_shapenet_from_meshes(tmp_path):
    meshes, out = tmp_path / "meshes", tmp_path / "out"
    for name in "train/box/a b.ply", "train/box/a b.stl", "val/box/c.ply", "test/box/d.ply":
        (meshes / name).parent.mkdir(parents=True, exist_ok=True)
        trimesh.creation.box((1, 2, 3)).export(meshes / name)
    with pytest.raises(SystemExit, match="0"):
        main(["prepare", str(meshes), "-o", str(out), "--missing-shapenet"])

    assert (out / "train.list").read_text().split() == ["box/a_b", "box/a_b_2"]
    ground_truth = read(out / "box/c.ply").points
    assert np.linalg.norm(np.ptp(ground_truth, axis=0)) == pytest.approx(1, abs=0.01)
    for n in range(4):
        halves = [read(out / f"slices/{s}/box/{n}~c.ply").points for s in ("existing", "missing")]
        assert [len(half) for half in halves] == [1024, 1024]
        assert sorted(np.concatenate(halves).tolist()) == sorted(ground_truth.tolist())
        assert np.linalg.norm(halves[0].mean(0) - halves[1].mean(0)) > 0.15
    (case,) = open_source(out, "test").list_cases()
    assert case.scan().points[:, 1].min() >= case.missing()[:, 1].max()
    # The box was 1 wide and 2 high. Its width is now along Y, and its height along Z.
    sides = np.ptp(case.truth(), axis=0)
    np.testing.assert_allclose(sides / sides[1], [3, 1, 2], rtol=0.02)

    with pytest.raises(PointfillError, match="not empty"):
        prepare_missing_shapenet(meshes, out)
    with pytest.raises(PointfillError, match="among the meshes"):
        prepare_missing_shapenet(meshes, meshes / "halves")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's list of mappings")
def test_prepare_missing_shapenet_unmaps_files_before_deleting_them(tmp_path, monkeypatch):
    remove, mapped = shutil.rmtree, []

    def record_and_remove(directory):
        mapped.append(str(directory) in Path("/proc/self/maps").read_text())
        remove(directory)

    monkeypatch.setattr(shutil, "rmtree", record_and_remove)
    prepare_missing_shapenet(None, tmp_path / "out", generated=3)
    assert mapped == [False]
