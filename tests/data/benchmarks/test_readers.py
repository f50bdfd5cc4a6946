import random

import miniature_datasets
import numpy as np
import pytest
from miniature_datasets import NAMES, WRITERS, make_ellipsoid, make_partial_scan
from scipy.spatial import KDTree

from pointfill import PointfillError
from pointfill.data import ViewSettings, open_source
from pointfill.data.benchmarks import BENCHMARKS

TRAINABLE = [name for name in WRITERS if name != "kitti"]


def write_and_open(name, root, split="test", **options):
    WRITERS[name](root)
    return open_source(root, split, **options)


def are_same_points(a, b):
    return max(KDTree(a).query(b)[0].max(), KDTree(b).query(a)[0].max()) < 1e-5


@pytest.mark.parametrize("frame", ["dataset", "scan"])
@pytest.mark.parametrize("name", TRAINABLE)
def test_draw_puts_scan_on_shape_and_depends_only_on_rng(name, frame, tmp_path):
    source = write_and_open(name, tmp_path, "train", views=ViewSettings(), frame=frame)
    assert isinstance(source, BENCHMARKS[name])
    for seed in range(4):
        sample, again = (source.draw(np.random.default_rng(seed)) for _ in range(2))
        np.testing.assert_array_equal(sample.scan.points, again.scan.points)
        assert sample.scan.points.dtype == sample.whole.dtype == np.float32
        assert 0 <= sample.category < len(source.categories)
        assert KDTree(sample.whole).query(sample.scan.points)[0].max() < 1e-5
        assert not are_same_points(sample.whole, sample.scan.points)
        if sample.missing is not None:
            assert KDTree(sample.scan.points).query(sample.missing)[0].min() > 0
        if frame == "dataset":
            np.testing.assert_array_equal(abs(sample.whole), abs(source.surface(sample.shape)))


def test_draw_gives_complete_shape_when_requested(tmp_path):
    source = write_and_open(
        "pcn", tmp_path, "train", views=ViewSettings(complete=1.0), frame="dataset"
    )
    sample = source.draw(np.random.default_rng(0))
    assert are_same_points(sample.scan.points, sample.whole)


@pytest.mark.parametrize("name", WRITERS)
def test_wrong_directory_error_shows_expected_layout(name, tmp_path):
    with pytest.raises(PointfillError) as error:
        BENCHMARKS[name](tmp_path, "test")
    assert str(tmp_path) in str(error.value) and BENCHMARKS[name].layout in str(error.value)
    with pytest.raises(PointfillError, match=r"pointfill prepare.*MVP_Test_CP\.h5"):
        open_source(tmp_path, "train")


def test_missing_or_damaged_file_error_names_file(tmp_path):
    cases = write_and_open("pcn", tmp_path).list_cases()
    (tmp_path / f"test/complete/{NAMES[0]}.pcd").unlink()
    with pytest.raises(PointfillError, match=f"lacks test/complete/{NAMES[0]}.pcd.*layout"):
        cases[0].truth()
    miniature_datasets.write_file(
        tmp_path / f"test/complete/{NAMES[1]}.pcd", np.full((4, 3), np.nan)
    )
    with pytest.raises(PointfillError, match=r"b-1\.pcd: .*not finite"):
        cases[1].truth()
    (tmp_path / "PCN.json").write_text("[1]")
    with pytest.raises(PointfillError, match=r"PCN\.json"):
        open_source(tmp_path, "test")


@pytest.mark.parametrize(
    ("write", "case_count", "views"),
    [(miniature_datasets.write_pcn, 4, 8), (miniature_datasets.write_pcn_as_ply, 3, 2)],
)
def test_pcn_reads_each_distributed_layout(write, case_count, views, tmp_path):
    write(tmp_path)
    cases = open_source(tmp_path, "test").list_cases()
    assert [case.name for case in cases] == NAMES[:case_count]
    assert [case.category for case in cases[:3]] == ["chair", "chair", "table"]
    np.testing.assert_array_equal(cases[2].scan().points, make_partial_scan(2))
    np.testing.assert_array_equal(cases[2].truth(), make_ellipsoid(2))
    assert len(open_source(tmp_path, "val")) >= 3
    train = open_source(tmp_path, "train", frame="dataset")
    sizes = {len(train.draw(np.random.default_rng(n), 0).scan.points) for n in range(40)}
    assert sizes == set(range(100, 100 + views))


def test_open_source_selects_categories_after_at_sign(tmp_path):
    miniature_datasets.write_pcn(tmp_path / "p@n")
    assert len(open_source(tmp_path / "p@n", "train")) == 4
    assert open_source(tmp_path / "p@n@car,table", "train").categories == ["car", "table"]
    with pytest.raises(PointfillError, match="no category 'cat'; it has car, chair, table"):
        open_source(tmp_path / "p@n@cat", "train")


def test_completion3d_test_split_has_no_ground_truth(tmp_path):
    cases = write_and_open("completion3d", tmp_path).list_cases()
    assert [(case.name, case.truth) for case in cases] == [("all/0000", None), ("all/0001", None)]
    np.testing.assert_array_equal(
        open_source(tmp_path, "val").list_cases()[1].truth(), make_ellipsoid(1)
    )


def test_epn_rotates_seeded_test_view(tmp_path):
    cases = write_and_open("3d-epn", tmp_path).list_cases()
    generator = random.Random(1234)
    first, second = generator.randint(0, 7), generator.randint(0, 7)
    for n, (case, view_index) in enumerate(zip(cases, [first, second, first], strict=True)):
        assert case.scan().points.shape == (1024, 3) and case.truth().shape == (2048, 3)
        assert are_same_points(case.scan().points, make_partial_scan(n, view_index))


def test_partnet_keeps_subset_of_parts(tmp_path):
    cases = write_and_open("partnet", tmp_path).list_cases()
    assert [case.name for case in cases] == ["chair/0", "chair/1", "lamp/2"]
    for n, case in enumerate(cases):
        labels, scan = miniature_datasets.make_part_labels(n), case.scan().points
        kept = np.unique(labels[KDTree(make_ellipsoid(n)).query(scan)[1]])
        assert 1 <= len(kept) <= 3 and are_same_points(
            scan, make_ellipsoid(n)[np.isin(labels, kept)]
        )
    np.testing.assert_array_equal(open_source(tmp_path, "test").list_cases()[2].scan().points, scan)


def test_missing_shapenet_scan_is_upper_half(tmp_path):
    case = write_and_open("missingshapenet", tmp_path).list_cases()[0]
    assert case.scan().points[:, 1].min() > case.missing()[:, 1].max()
    assert are_same_points(np.concatenate([case.scan().points, case.missing()]), case.truth())


def test_shapenet55_crops_each_corner_at_three_difficulties(tmp_path):
    cases = write_and_open("shapenet55", tmp_path).list_cases()
    assert len({case.name for case in cases}) == 24 and cases[0].category == "chair"
    ground_truth = cases[0].truth()
    assert np.allclose(ground_truth.mean(0), 0, atol=1e-5)
    assert np.linalg.norm(ground_truth, axis=1).max() == pytest.approx(1)
    distances = np.sort(np.linalg.norm(ground_truth - 1, axis=1))
    for case, removed in zip(cases[::8], [2048, 4096, 6144], strict=True):
        scan = case.scan().points
        assert len(np.unique(scan, axis=0)) == 2048
        assert np.linalg.norm(scan - 1, axis=1).min() == pytest.approx(distances[removed], abs=1e-5)
    with pytest.raises(PointfillError, match="no val split"):
        open_source(tmp_path, "val")


def test_mvp_has_26_views_per_shape(tmp_path):
    cases = write_and_open("mvp", tmp_path).list_cases()
    assert len(cases) == 52 and (cases[25].category, cases[26].category) == ("chair", "guitar")
    np.testing.assert_array_equal(cases[29].scan().points, make_ellipsoid(1)[3:67])
    np.testing.assert_array_equal(cases[29].truth(), make_ellipsoid(1))


def test_kitti_cases_are_in_box_frame_and_tracklet_order(tmp_path):
    cases = write_and_open("kitti", tmp_path).list_cases()
    assert [case.previous for case in cases] == [None, cases[0], cases[1], None]
    for case, frame in zip(cases, (9, 10, 11), strict=False):
        np.testing.assert_allclose(case.scan().points, make_partial_scan(0, frame), atol=1e-5)
    with pytest.raises(PointfillError, match="no ground truth"):
        open_source(tmp_path, "train")


@pytest.mark.parametrize(("name", "up"), [("pcn", 1), ("missingshapenet", 2)])
def test_yaw_rotates_sample_about_dataset_vertical(name, up, tmp_path):
    source = write_and_open(name, tmp_path, "train", views=ViewSettings(yaw=True), frame="dataset")
    sample, unrotated = source.draw(np.random.default_rng(0), 0), source.surface(0)
    np.testing.assert_allclose(sample.whole[:, up], unrotated[:, up], atol=1e-6)
    np.testing.assert_allclose(
        *(np.linalg.norm(p, axis=1) for p in (sample.whole, unrotated)), 1e-5
    )
    assert not np.allclose(abs(sample.whole), abs(unrotated), atol=1e-3)
    assert KDTree(sample.whole).query(sample.scan.points)[0].max() < 1e-5


def test_plane_cuts_are_four_fixed_halves_per_shape(tmp_path):
    views = ViewSettings(plane_cuts=1.0, mirror=0.0)
    source = write_and_open("3d-epn", tmp_path, "train", views=views, frame="dataset")
    samples = [source.draw(np.random.default_rng(seed), 0) for seed in range(30)]
    assert len({sample.missing.tobytes() for sample in samples}) == 4
    assert len(samples[0].missing) == 1024
    assert are_same_points(
        np.concatenate([samples[0].scan.points, samples[0].missing]), samples[0].whole
    )


@pytest.mark.parametrize("directory", ["Projected_ShapeNet-55_noise", "renamed"])
def test_shapenet55_rejects_projected_shapenet(directory, tmp_path):
    miniature_datasets.write_shapenet55(tmp_path)
    (tmp_path / "projected_partial_noise").mkdir()
    names = (tmp_path / "test.txt").read_text().split()
    miniature_datasets.write_file(
        tmp_path / directory / "test.txt", [f"shapenet_pc/{name}" for name in names]
    )
    with pytest.raises(PointfillError, match="Projected-ShapeNet"):
        open_source(tmp_path / directory, "test")
    miniature_datasets.write_file(tmp_path / "ShapeNet-55/test.txt", names)
    assert len(open_source(tmp_path / "ShapeNet-55", "test")) == 1
