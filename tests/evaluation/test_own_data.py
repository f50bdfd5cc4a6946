"""A user's own pairs and depth frames, and resumed evaluations."""

import json

import miniature_datasets
import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from tiny_models import save_tiny_model

import pointfill
from benchmarks.simulated_scenes import make_box, render_frame
from pointfill import PointfillError, metrics
from pointfill.data import ViewSettings
from pointfill.evaluation import ModelMethod, calibrate_envelopes, evaluate, open_suite
from pointfill.evaluation.methods import IdentityBaseline, Request
from pointfill.evaluation.score_cache import ScoreCache
from pointfill.training.pairs import PairSource

BLOCKS = [((0.3, 0.2, 0), (0.4, 0.4, 0.3)), ((-0.3, 0.1, 0.1), (0.3, 0.2, 0.3))]


@pytest.fixture
def frames(tmp_path):
    """One frame of two blocks, whose truth is a mesh and a solid's samples."""
    directory, sensor = tmp_path / "frames/first", np.array([1.2, 1.3, 1.8])
    frame = render_frame([make_box(*element) for element in BLOCKS], sensor, width=240)
    forward = (np.array([0, 0.3, 0]) - sensor) / np.linalg.norm([0, 0.3, 0] - sensor)
    right = np.cross(forward, [0, 1, 0]) / np.linalg.norm(np.cross(forward, [0, 1, 0]))
    camera = np.stack([right, np.cross(forward, right), forward]).T
    (directory / "truth").mkdir(parents=True)
    depth = 1000 * np.nan_to_num((frame.points - sensor) @ forward)
    for name, image in ("depth", depth.round()), ("masks", 3 * (frame.attributes["label"] + 1)):
        Image.fromarray(image.astype(np.uint16).reshape(frame.grid)).save(directory / f"{name}.png")
    intrinsics = {"K": [[264, 0, 120], [0, 264, 90], [0, 0, 1]]}
    (directory.parent / "camera.json").write_text(json.dumps(intrinsics))
    first, second = (
        trimesh.creation.box(sides).apply_translation(center) for center, sides in BLOCKS
    )
    pointfill.io.write_mesh(
        directory / "truth/3.ply", (first.vertices - sensor) @ camera, first.faces
    )
    surface = (trimesh.sample.sample_surface(second, 4000, seed=0)[0] - sensor) @ camera
    np.savez(directory / "truth/6.npz", surface=surface, inside=surface / 2)
    return directory.parent


def test_frame_cases_match_complete_scene(frames):
    suite, directory = open_suite(frames), frames / "first"
    assert [case.name for case in suite.cases] == ["first/3", "first/6"]
    depth = pointfill.read(directory / "depth.png", intrinsics=frames / "camera.json")
    scene = pointfill.complete_scene(depth, masks=directory / "masks.png")
    case = suite.cases[0]
    (completion,) = ModelMethod("pocketfield").complete(Request(case, case.scan(), None, None, 0))
    assert metrics.chamfer_l1(completion, scene.objects[0].points) < 1e-3
    report = evaluate([], suite)
    assert not report.far and report.mean("doing nothing")["f2"] > 0.4
    (directory / "masks.png").unlink()
    with pytest.raises(PointfillError, match=r"lacks masks\.png"):
        open_suite(frames)


def test_open_suite_rereads_replaced_masks(frames):
    before = [len(case.scan()) for case in open_suite(frames).cases]
    masks = np.array(Image.open(frames / "first/masks.png"))
    swapped = np.select([masks == 3, masks == 6], [6, 3]).astype(np.uint16)
    Image.fromarray(swapped).save(frames / "first/masks.png")
    assert [len(case.scan()) for case in open_suite(frames).cases] == before[::-1] != before


def test_pair_source_transforms_context_with_object(frames):
    source = PairSource(frames, "train", ViewSettings(stretch=0.5), "scan")
    sample = source.draw(np.random.default_rng(0), 0)
    heights = sample.whole @ sample.scan.support[:3] + sample.scan.support[3]
    assert abs(heights.min()) < 0.02 and heights.max() > 0.4
    assert np.median(np.abs(sample.scan.images[0].compute_depth_behind(sample.scan.points))) < 0.05


@pytest.mark.parametrize("corrupt", [lambda p: p + 1, lambda p: 1000 * p, lambda p: p / 1000])
def test_misaligned_pair_is_reported_and_does_not_move_median(corrupt, tmp_path):
    for name in "abc":
        scan = miniature_datasets.make_partial_scan(0)
        miniature_datasets.write_file(
            tmp_path / f"scan/{name}.npy", corrupt(scan) if name == "b" else scan
        )
        miniature_datasets.write_file(
            tmp_path / f"truth/{name}.npy", miniature_datasets.make_ellipsoid(0)
        )
    report = evaluate([], tmp_path)
    expected = report.rows[0].metrics["cd"]
    assert report.median("doing nothing")["cd"] == expected < report.mean("doing nothing")["cd"]
    assert report.far == ["b"] and "\nb: the scan is far from its truth" in report.table()
    assert "median of samples" in report.table()
    report.write_json(tmp_path / "json")
    written = json.loads((tmp_path / "json").read_text())
    assert (
        written["far"] == ["b"] and written["methods"]["doing nothing"]["median"]["cd"] == expected
    )


def test_resume_reuses_scores_only_for_same_weights(tmp_path):
    class CountingMethod(ModelMethod):
        thread_safe, calls, max_calls = False, 0, 99

        def complete(self, request):
            if self.calls == self.max_calls:
                raise KeyboardInterrupt
            self.calls += 1
            return super().complete(request)

    miniature_datasets.write_epn(tmp_path / "data")
    model, options = (
        save_tiny_model(tmp_path / "tiny"),
        {"baselines": False, "resume": tmp_path / "kept"},
    )
    uninterrupted, stopped, resumed, other = (CountingMethod(model) for _ in range(4))
    stopped.max_calls = 2
    with pytest.raises(KeyboardInterrupt):
        evaluate([stopped], tmp_path / "data", **options)
    with next((tmp_path / "kept").iterdir()).open("a") as file:
        file.write('\n["cut short", {"mm')
    report = evaluate([resumed], tmp_path / "data", **options)
    assert resumed.calls == 1
    assert report.rows == evaluate([uninterrupted], tmp_path / "data", baselines=False).rows
    next(other.model.parameters()).data += 0.01
    evaluate([other], tmp_path / "data", **options)
    assert other.calls == 3


def test_resume_rescores_scan_whose_sensor_changed(tmp_path):
    miniature_datasets.write_file(tmp_path / "truth/a.npy", miniature_datasets.make_ellipsoid(0))
    for sensor in None, None, (0, 0, 3):
        scan = pointfill.Cloud(miniature_datasets.make_partial_scan(0), sensor=sensor)
        pointfill.write(tmp_path / "scan/a.ply", scan)
        evaluate([IdentityBaseline()], tmp_path, baselines=False, resume=tmp_path / "kept")
    assert len(ScoreCache(tmp_path / "kept", 0).scores) == 2


def test_sets_are_compared_on_the_device(tmp_path, monkeypatch):
    miniature_datasets.write_missing_shapenet(tmp_path)
    devices = set()

    def record_devices(*arguments):
        devices.update(element.device for element in arguments[:2])
        return 0.0, 0.0

    monkeypatch.setattr(metrics, "cov_mmd", record_devices)
    monkeypatch.setattr(metrics, "jsd", lambda *arguments: record_devices(*arguments)[0])
    evaluate([], tmp_path, emd=True, device="meta")
    assert devices == {torch.device("meta")}


def test_recalibrated_model_encloses_its_calibration_frames(frames, tmp_path):
    suite, path = open_suite(frames), tmp_path / "calibrated.safetensors"
    assert calibrate_envelopes("pocketfield", suite, path) == 0.66
    for coverage in 0.5, 0.66:
        report = evaluate([path], suite, coverage=coverage, baselines=False)
        assert report.mean(str(path))["enclosed"] == 1
    with pytest.raises(PointfillError, match=r"at most 0\.66"):
        evaluate([path], suite, coverage=0.9)
    with pytest.raises(PointfillError, match="need a pocketfield model, got mspcn"):
        calibrate_envelopes("mspcn", suite, path)
