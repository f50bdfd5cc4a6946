import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import pointfill
from pointfill.cli import main
from pointfill.metrics import comparison
from tests.ops.support import MAP_ORIGIN, make_cloud

A, B = make_cloud("sphere", 300), 1.01 * make_cloud("sphere", 300, 1)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(["compare", "a.npy", "b.npy", *arguments])
    return exit_info.value.code


def compare(a, b, *options):
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert run_command("--json", "out.json", *options) == 0
    return json.loads(Path("out.json").read_text())


def test_compare_matches_scipy_in_map_coordinates(capsys):
    metrics = compare(np.vstack([MAP_ORIGIN + A, [np.nan] * 3]), MAP_ORIGIN + B)
    distances = cdist(A, B)
    a_to_b, b_to_a = distances.min(1), distances.min(0)
    expected = {
        "cd_l1": (a_to_b.mean() + b_to_a.mean()) / 2,
        "cd_l2": (a_to_b**2).mean() + (b_to_a**2).mean(),
        "hausdorff": max(a_to_b.max(), b_to_a.max()),
        "emd": distances[linear_sum_assignment(distances)].mean(),
        "mean_a_to_b": a_to_b.mean(),
        "uhd_b_to_a": b_to_a.max(),
        "recall": (b_to_a < np.ptp(B, axis=0).max() / 100).mean(),
        "points_a": 300,
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, rel=1e-5)
    assert f"{metrics['cd_l1']:.6g}" in capsys.readouterr().out


def test_compare_scales_only_lengths_with_unit():
    meters, millimeters = compare(A[:200], B), compare(1000 * A[:200], 1000 * B)
    for key, power in {"cd_l1": 1, "cd_l2": 2, "emd": 1, "f_score": 0, "dcd": 0, "jsd": 0}.items():
        assert millimeters[key] == pytest.approx(meters[key] * 1000**power, rel=1e-4)


def test_compare_threshold_ignores_outlier():
    b = MAP_ORIGIN + make_cloud("volume", 2000)
    b[0] = 0
    assert 0.009 < compare(MAP_ORIGIN + A, b)["threshold"] < 0.016


def test_compare_subsampled_emd_measures_translation(monkeypatch):
    monkeypatch.setattr(comparison, "MAX_EMD_POINTS", 100)
    metrics = compare(A, A[::-1] + np.array([0.01, 0, 0]))
    assert metrics["emd_points"] == 100
    assert metrics["emd"] == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize("points", [A, A[:1]])
def test_compare_gives_zero_for_identical_clouds(points):
    metrics = compare(points, points)
    assert [metrics[key] for key in ("cd_l1", "hausdorff", "emd", "jsd")] == [0] * 4
    assert metrics["f_score"] == 1


def test_compare_writes_and_draws_errors_as_colors():
    a = np.vstack([B[:50], 1.5 * B[50:]])
    compare(a, B, "--errors", "errors.ply", "--preview", "errors.png")
    written = pointfill.read("errors.ply")
    np.testing.assert_allclose(written.attributes["error"], cdist(a, B).min(1))
    assert written.attributes["color"].argmax(1).tolist() == [2] * 50 + [0] * 250
    red, _, blue = np.array(Image.open("errors.png").convert("RGB"), int).T
    assert (red > blue + 80).any()
    assert (blue > red + 80).any()


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        (A, ["--errors", "a.npy"], "a.npy: this is an input"),
        (A, ["--json", "b.npy"], "b.npy: this is an input"),
        (A, ["--json", "x.ply", "--errors", "x.ply"], "a file of their own"),
        (A, ["--preview", "x.jpg"], "x.jpg"),
        (A, ["--threshold", "0"], "threshold"),
        (A * np.nan, [], "a.npy"),
        (A * 1e200, [], "a.npy"),
    ],
)
def test_compare_reports_bad_input_in_one_line(capsys, a, options, message):
    np.save("a.npy", a)
    np.save("b.npy", B)
    assert run_command(*options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    np.testing.assert_array_equal(np.load("a.npy"), a)
