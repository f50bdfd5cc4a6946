import csv
import io
import json
import shutil
import zipfile

import h5py
import miniature_datasets
import numpy as np
import pytest
from PIL import Image
from tiny_models import save_tiny_model

from pointfill.cli import main


@pytest.fixture
def run_command(capsys):
    def run_command(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert exit_info.value.code == status, err
        assert not status or err.count("\n") == 1
        return err if status else out

    return run_command


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_evaluate_writes_every_report_for_two_models(run_command, dataset, tmp_path):
    models = (
        save_tiny_model(tmp_path / "a", frame="scan"),
        save_tiny_model(tmp_path / "b", "hyperpocket-rec"),
    )
    reports = [f"--{kind}={tmp_path / kind}" for kind in ("json", "csv")]
    reports.append(f"--sheet={tmp_path / 'sheet.png'}")
    table = run_command("evaluate", "--model", *models, "--data", dataset, *reports)
    assert all(word in table for word in ("chair", "table", "doing nothing", "adding noise", "fog"))
    methods, rows = (
        json.loads((tmp_path / "json").read_text())["methods"],
        read_csv(tmp_path / "csv"),
    )
    assert list(methods) == [*map(str, models), "doing nothing", "adding noise"]
    assert len(rows) == 16 and methods["doing nothing"]["mean"]["precision"] is None
    chairs = [float(row["cd"]) for row in rows[:4] if row["category"] == "chair"]
    assert methods[str(models[0])]["categories"]["chair"]["cd"] == pytest.approx(np.mean(chairs))
    width, height = Image.open(tmp_path / "sheet.png").size
    assert round(4 * height / width) == 3


def test_evaluate_scores_outputs_for_exported_cases(run_command, dataset, tmp_path):
    cases, outputs = tmp_path / "cases", tmp_path / "outputs"
    run_command("evaluate", "--data", dataset, "--export", cases)
    assert "not empty" in run_command("evaluate", "--data", dataset, "--export", cases, status=1)
    shutil.copytree(cases / "truth", outputs)
    means = []
    for data in dataset, cases:
        run_command("evaluate", "--data", data, "--outputs", outputs, "--json", tmp_path / "json")
        methods = json.loads((tmp_path / "json").read_text())["methods"]
        perfect = methods[str(outputs)]["mean"]
        assert (perfect["cd"], perfect["precision"], perfect["recall"]) == (0, 1, 1)
        means.append(methods["adding noise"]["mean"])
    assert means[0] == pytest.approx(means[1])
    (outputs / "test/table/1.ply").unlink()
    assert "lacks test/table/1.ply" in run_command(
        "evaluate", "--data", cases, "--outputs", outputs, status=1
    )


def test_evaluate_reads_numbered_outputs_as_variants(run_command, tmp_path):
    miniature_datasets.write_partnet(tmp_path / "data")
    for n in range(3):
        miniature_datasets.write_file(
            tmp_path / f"out/lamp/2-{n}.npy", miniature_datasets.make_ellipsoid(2 + n, 256 + n)
        )
    options = "--outputs", tmp_path / "out", "--category=lamp", "--csv", tmp_path / "csv"
    options += "--no-baselines", "--resume", tmp_path / "kept"
    run_command("evaluate", "--data", tmp_path / "data", *options)
    (row,) = read_csv(tmp_path / "csv")
    assert float(row["tmd_x1e2"]) > 0 and float(row["mmd_x1e3"]) == 0


def test_evaluate_escapes_formulas_in_csv(run_command, tmp_path):
    unsafe = ["=1+1", "+a", "-a", "@SUM(A1)", " =a", "\t=a", "007", "1e5", "TRUE", "Mar-1"]
    plain = ["chair", "market 1", 'a,"b";=c', "stuhl-ä"]
    for name in unsafe + plain:
        miniature_datasets.write_file(
            tmp_path / "scan" / f"{name}.ply", miniature_datasets.make_partial_scan(0)
        )
        miniature_datasets.write_file(
            tmp_path / "truth" / f"{name}.pcd", miniature_datasets.make_ellipsoid(0)
        )
    run_command(
        "evaluate", "--data", tmp_path, "--outputs", tmp_path / "scan", "--csv", tmp_path / "csv"
    )
    names = {row["name"] for row in read_csv(tmp_path / "csv")}
    assert names == {*plain, *(f"'{name}" for name in unsafe)}


def test_evaluate_submission_holds_every_test_input(run_command, tmp_path):
    miniature_datasets.write_completion3d(tmp_path / "data")
    options = "--model", save_tiny_model(tmp_path / "tiny"), "--submission", tmp_path / "s.zip"
    run_command("evaluate", "--data", tmp_path / "data", *options)
    with zipfile.ZipFile(tmp_path / "s.zip") as archive:
        assert archive.namelist() == ["all/0000.h5", "all/0001.h5"]
        with h5py.File(io.BytesIO(archive.read("all/0001.h5"))) as file:
            assert file["data"].shape == (2048, 3)


def test_evaluate_rejects_report_path_of_input_or_other_report(run_command, dataset, tmp_path):
    model = save_tiny_model(tmp_path / "tiny")
    command = "evaluate", "--data", dataset, "--model", model
    for input_path in model, dataset / "dataset.json":
        assert "is an input" in run_command(*command, "--json", input_path, status=1)
    assert "two outputs" in run_command(
        *command, "--json", tmp_path / "x", "--csv", tmp_path / "x", status=1
    )
    assert "scan/ and truth/" in run_command("evaluate", "--data", tmp_path, status=1)


def test_embed_draws_codes_and_weights(run_command, dataset, tmp_path):
    options = "--data", dataset, "-o", tmp_path / "e.png", "--json", tmp_path / "json"
    assert "4 objects" in run_command(
        "embed", "--model", save_tiny_model(tmp_path / "tiny"), *options
    )
    ratios = json.loads((tmp_path / "json").read_text())["between_cuts"]
    assert list(ratios) == ["codes", "weights"] and min(ratios["weights"]) > 0
    assert Image.open(tmp_path / "e.png").format == "PNG"
    error = run_command(
        "embed", "--model", tmp_path / "tiny", "--category=chair", *options, status=1
    )
    assert "at least 3" in error
