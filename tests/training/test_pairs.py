import json
import logging

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import pointfill
from pointfill.data import ViewSettings
from pointfill.data.scanner import simulate_depth_scan
from pointfill.training import train
from pointfill.training.pairs import PairSource
from pointfill.training.settings import load_recipe

BOX, SENSOR = trimesh.creation.box((1, 0.6, 0.4)), np.array([1.2, 0.9, 1.7])
ROTATION, TRANSLATION = (
    Rotation.from_rotvec([0.3, -1, 0.5]).as_matrix(),
    np.array([512_345, 5_412_345, 310]),
)


def to_map_coordinates(points):
    return 2.5 * points @ ROTATION + TRANSLATION


def write_pair(directory, name, mesh=False, sensors=(SENSOR,), shift=0.0):
    rng = np.random.default_rng(0)
    views = [simulate_depth_scan(BOX.triangles, s, np.eye(3)[1], 0.02, 0.001, rng) for s in sensors]
    pointfill.write(
        directory / f"scan/{name}.ply", to_map_coordinates(np.concatenate(views) + shift)
    )
    if mesh:
        pointfill.io.write_mesh(
            directory / f"truth/{name}.ply", to_map_coordinates(BOX.vertices), BOX.faces
        )
    else:
        surface = trimesh.sample.sample_surface(BOX, 8000, seed=0)[0]
        pointfill.write(directory / f"truth/{name}.npy", to_map_coordinates(surface))


def open_pairs(directory, split="train", stretch=0.0):
    return PairSource(directory, split, ViewSettings(stretch=stretch), "scan")


@pytest.mark.parametrize("stretch", [0.0, 0.5])
@pytest.mark.parametrize("mesh", [False, True], ids=["cloud", "mesh"])
def test_measure_matches_exact_box(mesh, stretch, tmp_path):
    write_pair(tmp_path, "box", mesh)
    rng = np.random.default_rng(1)
    sample = open_pairs(tmp_path, stretch=stretch).draw(rng)
    box = trimesh.PointCloud(sample.whole).convex_hull
    queries = rng.uniform(-0.55, 0.55, (2000, 3)).astype(np.float32)
    vectors, inside = sample.measure(queries)
    offsets = (box.face_normals * box.triangles[:, 0]).sum(axis=1)

    def compute_signed_distance(points):
        return (points @ box.face_normals.T - offsets).max(axis=1)

    assert (
        np.quantile(np.abs(compute_signed_distance(queries + vectors)), 0.95) < 0.009
    )  # Half a spacing.
    deep, clear = compute_signed_distance(queries) < -0.03, compute_signed_distance(queries) > 0.03
    assert deep.sum() > 100 and inside[deep].mean() > 0.98 and not inside[clear].any()
    lengths = np.linalg.norm(vectors[deep], axis=1)
    assert np.abs(lengths + compute_signed_distance(queries[deep])).mean() < 0.004
    assert np.abs(compute_signed_distance(sample.scan.points)).mean() < 0.004


def test_sensor_is_estimated_only_for_single_view(tmp_path):
    write_pair(tmp_path, "one")
    write_pair(tmp_path, "two", sensors=(SENSOR, -SENSOR))
    one, two = (open_pairs(tmp_path).draw(np.random.default_rng(0), n).scan for n in (0, 1))
    assert two.sensor is None
    # The frame puts the scan's centroid, and so its sensor, on each axis's positive side.
    assert one.sensor @ SENSOR > 0.9 * np.linalg.norm(one.sensor) * np.linalg.norm(SENSOR)


def test_validation_split_follows_directories_or_names(tmp_path, caplog):
    for n in range(10):
        write_pair(tmp_path, f"{n}", mesh=True)
    write_pair(tmp_path, "test/kept-apart", mesh=True)
    training, held = ({c.name for c in open_pairs(tmp_path, s).cases} for s in ("train", "val"))
    assert len(held) == 1 and training == set("0123456789") - held
    write_pair(tmp_path, "val/mine", mesh=True)
    write_pair(tmp_path, "astray", mesh=True, shift=2.0)
    with caplog.at_level(logging.INFO, "pointfill"):
        assert len(open_pairs(tmp_path)) == 10
    assert "'astray' is left out: its scan is far" in caplog.text
    assert [case.name for case in open_pairs(tmp_path, "val").cases] == ["val/mine"]


def test_train_rejects_pairs_that_are_all_misaligned(tmp_path):
    write_pair(tmp_path / "pairs", "astray", shift=2.0)
    with pytest.raises(pointfill.PointfillError, match="no pair whose scan lies on its truth"):
        train("pocketfield", tmp_path / "pairs", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["pocketfield", "hyperpocket"])
def test_train_fine_tunes_shipped_model_on_pairs(name, tmp_path):
    write_pair(tmp_path / "pairs", "box")
    recipe = load_recipe(name, ["batch_size=2", "schedule.warmup=0"])
    assert train(recipe, tmp_path / "pairs", tmp_path / "run", max_steps=1, start_from=name)
    metrics = json.loads((tmp_path / "run/summary.json").read_text())["figures"]
    assert metrics["train/rate_scale"] == recipe.optimizer.tuning * recipe.optimizer.pairs_boost
    assert np.isfinite(metrics["validation/score"])
