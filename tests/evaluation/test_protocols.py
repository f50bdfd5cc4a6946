import json
import os
import subprocess
import sys
from itertools import combinations

import miniature_datasets
import numpy as np
import pytest
from miniature_datasets import WRITERS
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from tiny_models import save_tiny_model

from pointfill import PointfillError
from pointfill.evaluation import Method, evaluate, open_suite


def compute_cd_l2(a, b):
    squared = cdist(a, b, "sqeuclidean")
    return squared.min(0).mean() + squared.min(1).mean()


class FunctionMethod(Method):
    name = "given"

    def __init__(self, complete):
        self.complete = complete


def write_and_open_suite(name, directory, **options):
    WRITERS[name](directory)
    return open_suite(directory, **options)


@pytest.mark.parametrize("name", WRITERS)
def test_evaluate_scores_model_and_baselines_on_each_benchmark(name, tmp_path):
    suite = write_and_open_suite(name, tmp_path / "data", limit=1)
    report = evaluate([save_tiny_model(tmp_path / "tiny", frame="scan")], suite)
    assert report.protocol == name and report.methods[1:] == ["doing nothing", "adding noise"]
    assert len(report.rows) == 3 * len(suite.cases)
    assert all(np.isfinite(list(report.mean(m).values())).all() for m in report.methods)


def test_pcn_metrics_match_definitions_and_both_averages(tmp_path):
    suite = write_and_open_suite("pcn", tmp_path)
    report, expected = evaluate([], suite), []
    for case, row in zip(suite.cases, report.get_rows("doing nothing"), strict=True):
        expected.append(1e3 * cdist(case.truth(), case.scan().points).min(1).mean() / 2)
        assert row.metrics["cd_l1_x1e3"] == pytest.approx(expected[-1], rel=1e-4)
    car, chair, other_chair, table = expected
    assert report.mean("doing nothing")["cd_l1_x1e3"] == pytest.approx(np.mean(expected), rel=1e-4)
    assert report.mean_of_categories("doing nothing")["cd_l1_x1e3"] == pytest.approx(
        (car + (chair + other_chair) / 2 + table) / 3, rel=1e-4
    )
    assert "mean of categories" in report.table()


def test_mmd_matches_each_shape_to_nearest_completion_of_any_input(tmp_path):
    suite = write_and_open_suite("3d-epn", tmp_path, categories=["chair"])
    first, second = suite.cases
    # Each input is completed into the other's shape, with growing offsets.
    completions = {
        a: [b.truth()[:200] + 0.01 * n for n in range(10)]
        for a, b in [(first, second), (second, first)]
    }
    report = evaluate(
        [FunctionMethod(lambda request: completions[request.case])], suite, baselines=False
    )
    for case, row in zip(suite.cases, report.rows, strict=True):
        assert row.metrics == pytest.approx(
            {
                "mmd_x1e3": 1e3
                * min(
                    compute_cd_l2(case.truth(), c) for c in completions[first] + completions[second]
                ),
                "tmd_x1e2": 200
                / 9
                * sum(compute_cd_l2(a, b) for a, b in combinations(completions[case], 2)),
                "uhd_x1e2": 100
                * np.mean([cdist(case.scan().points, c).min(1).max() for c in completions[case]]),
            },
            rel=1e-3,
        )


def test_missingshapenet_compares_only_missing_halves(tmp_path):
    suite = write_and_open_suite("missingshapenet", tmp_path, categories=["chair"])
    ground_truths = [case.truth() for case in suite.cases]
    oracle = FunctionMethod(lambda request: ground_truths[: request.variants])
    perfect = evaluate([oracle], suite, baselines=False).mean("given")
    assert perfect == pytest.approx({"mmd_cd_x1e3": 0, "cov_cd_percent": 100, "jsd_x1e2": 0})
    one = evaluate(
        [FunctionMethod(lambda _: ground_truths[:1])], suite, baselines=False, emd=True
    ).mean("given")
    halves = [case.missing() for case in suite.cases]
    costs = cdist(*halves)
    assert one["cov_cd_percent"] == one["cov_emd_percent"] == 50
    assert one["mmd_cd_x1e3"] == pytest.approx(1e3 * compute_cd_l2(*halves) / 2, rel=1e-3)
    exact = costs[linear_sum_assignment(costs)].mean()
    assert one["mmd_emd_x1e2"] == pytest.approx(100 * exact / 2, rel=0.011)


def test_kitti_compares_consecutive_frames_and_pcns_cars(tmp_path):
    miniature_datasets.write_pcn(tmp_path / "pcn")
    suite = write_and_open_suite("kitti", tmp_path / "kitti")
    report = evaluate([], suite, reference=tmp_path / "pcn")
    scans = [case.scan().points for case in suite.cases]
    assert report.mean("doing nothing") == pytest.approx(
        {
            "fidelity_x1e3": 0,
            "consistency_x1e3": 1e3 * (compute_cd_l2(*scans[:2]) + compute_cd_l2(*scans[1:3])) / 2,
            "mmd_x1e3": 1e3
            * np.mean(
                [compute_cd_l2(scan, miniature_datasets.make_ellipsoid(3)) for scan in scans]
            ),
        },
        rel=1e-4,
    )


def test_an_empty_completion_is_scored_as_the_scan_and_counted(tmp_path):
    report = evaluate(
        [FunctionMethod(lambda _: [np.empty((0, 3))])], write_and_open_suite("pcn", tmp_path)
    )
    assert report.mean("given") == report.mean("doing nothing")
    assert "given gave no points for 4 cases" in report.table()


def test_simulated_views_depend_on_seed_and_not_on_selection(dataset):
    def load_last_scan(protocol=None, **options):
        return open_suite(dataset, protocol, **options).cases[-1].scan().points

    np.testing.assert_array_equal(load_last_scan(), load_last_scan(categories=["table"]))
    assert not np.array_equal(load_last_scan(), load_last_scan(seed=1))
    plain, occluded = (evaluate([], open_suite(dataset, p)) for p in ("scans", "occluded"))
    assert occluded.mean("doing nothing")["cd"] > plain.mean("doing nothing")["cd"]
    assert [case.category for case in open_suite(dataset, limit=1).cases] == ["chair", "table"]


def test_evaluate_rejects_invalid_suites(dataset, tmp_path):
    with pytest.raises(PointfillError, match="--submission"):
        evaluate([], write_and_open_suite("completion3d", tmp_path, split="test"))
    with pytest.raises(PointfillError, match=r"is not PCN.*PCN\.json"):
        open_suite(tmp_path, "pcn")
    with pytest.raises(PointfillError, match="needs a set from pointfill prepare"):
        open_suite(tmp_path, "occluded")
    with pytest.raises(PointfillError, match="unknown protocol"):
        open_suite(dataset, "best")


def test_two_processes_count_each_sample_once(tmp_path):
    # Three cases do not divide by two, and this MMD needs every process's completions.
    suite, model = (
        write_and_open_suite("3d-epn", tmp_path / "data"),
        save_tiny_model(tmp_path / "tiny"),
    )
    launch = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["evaluate", "--data", tmp_path / "data", "--model", model]
    reports = ["--json", tmp_path / "two.json", "--csv", tmp_path / "two.csv"]
    process = subprocess.run(
        [
            sys.executable,
            "-m",
            *launch,
            "--nproc-per-node=2",
            "-m",
            "pointfill",
            *command,
            *reports,
        ],
        capture_output=True,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("protocol 3d-epn: 3 cases") == 1
    assert len((tmp_path / "two.csv").read_text().splitlines()) == 1 + 3 * 3
    one, two = evaluate([model], suite), json.loads((tmp_path / "two.json").read_text())
    for method in one.methods:
        assert two["methods"][method]["mean"] == pytest.approx(one.mean(method), rel=1e-4)
        chairs = one.compute_category_means(method)["chair"]
        assert two["methods"][method]["categories"]["chair"] == pytest.approx(chairs, rel=1e-4)


def test_simulated_halves_are_split_along_x(dataset):
    suite = open_suite(dataset, "missingshapenet", categories=["chair"])
    assert all(c.scan().points[:, 0].min() >= c.missing()[:, 0].max() for c in suite.cases)
    oracle = FunctionMethod(lambda _: [case.truth() for case in suite.cases])
    assert evaluate([oracle], suite, baselines=False).mean("given")["mmd_cd_x1e3"] < 1e-3


def test_scenes_protocol_gives_scan_truth_and_support_in_same_coordinates(dataset):
    for case in open_suite(dataset, "scenes", limit=1).cases:
        scan, truth, (_, views, support) = case.scan(), case.truth(), case.context()
        assert views and np.median(cdist(scan.points[:50], truth).min(axis=1)) < 0.04
        assert (truth @ support[:3] + support[3]).min() > -0.06
