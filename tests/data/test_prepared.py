import shutil
from dataclasses import replace

import numpy as np
import pytest
from scan_fixtures import SENSOR, render_view
from scipy.spatial import KDTree

from pointfill.data import ViewSettings, open_source
from pointfill.data.scanner import simulate_depth_scan
from pointfill.data.store import read_index, write_index
from pointfill.errors import PointfillError

CLEAN = {"occluded": 0, "lidar": 0, "merged": 0, "rough": 0, "noise": 0}


def test_draw_depends_only_on_rng(dataset):
    source = open_source(dataset, "train")
    first, again, other = (source.draw(np.random.default_rng(n), 0) for n in (1, 1, 2))
    assert np.array_equal(first.scan.points, again.scan.points)
    assert not np.allclose(first.whole, other.whole)


@pytest.mark.parametrize("change", [{}, {"plane_cuts": 1}, {"merged": 1}, {"lidar": 1}])
def test_draw_puts_noiseless_scan_on_ground_truth(dataset, change):
    source, rng = (
        open_source(dataset, "train", ViewSettings(**CLEAN | change)),
        np.random.default_rng(0),
    )
    for _ in range(4):
        sample = source.draw(rng)
        distances = np.linalg.norm(sample.measure(sample.scan.points)[0], axis=1)
        assert np.quantile(distances, 0.9) < 0.002
        assert (sample.scan.sensor is None) == ("merged" in change or "plane_cuts" in change)


def test_draw_keeps_row_order_of_stored_surface(dataset):
    source = open_source(dataset, "train", ViewSettings(yaw=True))
    sample = source.draw(np.random.default_rng(0))
    stored = np.column_stack([source.surface(sample.shape), np.ones(len(sample.whole))])
    assert np.allclose(stored @ np.linalg.lstsq(stored, sample.whole)[0], sample.whole, atol=1e-4)


def test_plane_cut_removes_half_of_surface(dataset):
    sample = open_source(dataset, "val", ViewSettings(plane_cuts=1)).draw(np.random.default_rng(0))
    assert len(sample.missing) == pytest.approx(len(sample.whole) / 2, rel=0.01)
    assert np.median(KDTree(sample.scan.points).query(sample.missing)[0]) > 0.05


def test_simulate_depth_scan_removes_requested_fractions():
    def count_points(**options):
        triangles, rng = render_view("sofa").shape.triangles, np.random.default_rng(0)
        return len(simulate_depth_scan(triangles, SENSOR, np.eye(3)[1], 0.01, 0, rng, **options))

    assert count_points(occluded_fraction=0.4) / count_points() == pytest.approx(0.6, abs=0.03)
    assert count_points(line_step=4) / count_points() == pytest.approx(0.25, abs=0.03)
    assert 0.5 < count_points(rough=True) / count_points() < 1


def test_varied_cuts_remove_15_to_60_percent_and_often_the_bottom(dataset):
    source = open_source(dataset, "val", ViewSettings(plane_cuts=1, varied_cuts=True), "dataset")
    samples = [source.draw(np.random.default_rng(seed)) for seed in range(120)]
    fractions = [len(sample.missing) / len(sample.whole) for sample in samples]
    assert 0.149 < min(fractions) < 0.25 and 0.5 < max(fractions) < 0.601
    is_bottom = [s.missing[:, 1].max() < s.scan.points[:, 1].min() + 0.04 for s in samples]
    assert 0.2 < np.mean(is_bottom) < 0.55


@pytest.mark.parametrize("setting", ["bottom_cuts", "bottom_crops"])
def test_bottom_settings_remove_lowest_part(dataset, setting):
    source = open_source(dataset, "val", ViewSettings(**CLEAN, **{setting: 1}), "dataset")
    for seed in range(8):
        sample = source.draw(np.random.default_rng(seed))
        heights = sample.whole[:, 1]
        assert sample.scan.points[:, 1].min() > heights.min() + 0.12 * np.ptp(heights)
        assert (sample.missing is not None) == (setting == "bottom_cuts")


@pytest.fixture
def weighted_dataset(dataset, tmp_path):
    """The shapes of `dataset` as 2 mugs, of which one is rare, 1 pot and 5 lamps."""
    shutil.copytree(dataset, tmp_path / "data")
    entries = [entry for entry in read_index(dataset) if entry.split == "train"]
    labels = [("mug", 1), ("mug", 0.25), ("pot", 1), *[("lamp", 1)] * 5]
    entries = [replace(e, category=c, weight=w) for e, (c, w) in zip(entries, labels, strict=True)]
    write_index(tmp_path / "data", entries)
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("scenes", "expected"), [(0, [0.6, 0.15, *[0.25 / 6] * 6]), (1, [0, 0, 1, *[0] * 5])]
)
def test_draw_follows_category_and_shape_weights(weighted_dataset, scenes, expected):
    weights = {"category_weights": {"mug": 3, "absent": 9}}
    weights["scene_category_weights"] = {"pot": 1, "*": 0}
    views = ViewSettings(scenes=scenes, complete=1, **weights)
    source = open_source(weighted_dataset, "train", views, "dataset")
    rng = np.random.default_rng(0)
    shapes = [source.draw(rng).shape for _ in range(10 if scenes else 400)]
    assert np.bincount(shapes, minlength=8) / len(shapes) == pytest.approx(expected, abs=0.06)
    assert source.describe_weights()[0] == "lone scans: mug 75.0%, lamp 20.8%, pot 4.2%"


def test_open_source_selects_categories_and_rejects_zero_weights(weighted_dataset):
    source = open_source(f"{weighted_dataset}@mug,pot", "train")
    assert (len(source), source.categories) == (3, ["mug", "pot"])
    with pytest.raises(PointfillError, match="category_weights is 0 for all of lamp, mug, pot"):
        open_source(weighted_dataset, "train", ViewSettings(category_weights={"*": 0}))
