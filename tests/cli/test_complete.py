import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scan_fixtures import render_view

import pointfill
from pointfill.cli import main
from pointfill.inference import batches


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run `pointfill complete` in an empty directory, and return its status and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        with pytest.raises(SystemExit) as exit_info:
            main(["complete", *line.split()])
        return exit_info.value.code, capsys.readouterr().err

    return run_command


def write_scans(*names):
    for n, name in enumerate(names):
        pointfill.write(name, render_view("chair", pixel=0.02).points + 10 * n)


def list_output_names(output_directory):
    return {path.name for path in output_directory.iterdir()} - {".pointfill"}


def test_complete_writes_cloud_and_preview(run_command):
    write_scans("a.pcd")
    assert run_command("a.pcd -o completed.ply --preview completed.png") == (0, "")
    completion, expected = pointfill.read("completed.ply"), pointfill.complete("a.pcd")
    assert np.allclose(completion.points, expected.points, atol=1e-6)
    assert np.array_equal(completion.attributes["observed"], expected.attributes["observed"])
    red, _, blue = np.array(Image.open("completed.png").convert("RGB"), int).T
    assert (red > blue + 60).mean() > 0.005 and (blue > red + 60).mean() > 0.005


def test_complete_keeps_formats_and_continues_after_bad_file(run_command, tmp_path):
    write_scans("a.pcd", "b.xyz", "other/a.pcd")
    status, errors = run_command("a.pcd missing.ply b.xyz other -o out")
    assert status == 1 and "missing.ply" in errors and "1 of 4" in errors
    assert list_output_names(tmp_path / "out") == {"a.pcd", "b.xyz", "a_2.pcd"}
    assert pointfill.read("out/a_2.pcd").points.min() > 15


@pytest.mark.parametrize("batch", ["1", "3"])
def test_complete_in_parallel_matches_sequential_results_and_order(
    batch, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    names = [f"{n}.ply" for n in range(9)]
    write_scans(*names)
    pointfill.write("2.ply", np.eye(3))
    (tmp_path / "5.ply").write_text("damaged")
    pointfill.write("7.ply", np.tile(pointfill.read("7.ply").points, (2, 1)))
    monkeypatch.setattr(batches, "_MAX_BATCH_POINTS", len(pointfill.read("7.ply")) - 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with pytest.raises(SystemExit, match="1"):
            main(
                [
                    "complete",
                    *names,
                    "-o",
                    "out",
                    "--model",
                    "hyperpocket",
                    "--raw",
                    "--batch",
                    batch,
                ]
            )
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    stdout, errors = capsys.readouterr()
    assert re.findall(r"\d\.ply", errors) == ["2.ply", "5.ply"]
    succeeded = re.findall(r"\d\.ply", stdout)
    assert succeeded == [name for name in names if name not in errors]
    for name in succeeded:
        batched, expected = (
            pointfill.read(f"out/{name}"),
            pointfill.complete(name, "hyperpocket", raw=True),
        )
        assert pointfill.metrics.chamfer_l1(batched.points, expected.points) < 1e-3


def test_complete_drops_copc_from_output_name(run_command, tmp_path):
    write_scans("a.copc.laz", "a.laz")
    assert run_command("a.copc.laz a.laz -o out") == (0, "")
    assert list_output_names(tmp_path / "out") == {"a.laz", "a_2.laz"}
    assert "COPC's index" in run_command("a.laz -o b.copc.laz")[1]
    before = (tmp_path / "a.laz").read_bytes()
    assert run_command("a.copc.laz -o .")[0] == 1
    assert (tmp_path / "a.laz").read_bytes() == before


def test_complete_numbers_variants(run_command, tmp_path):
    write_scans("a.npy")
    assert run_command("a.npy -o out --variants 2 --format PLY --points 100 --raw")[0] == 0
    assert [len(pointfill.read(f"out/a-{n}.ply")) for n in range(2)] == [100, 100]


@pytest.mark.parametrize(
    "line", ["a.ply -o a.ply", "a.ply -o .", "a.ply -o link.ply", "a.ply a-0.ply -o . --variants 1"]
)
def test_complete_never_overwrites_input(run_command, tmp_path, line):
    write_scans("a.ply", "a-0.ply")
    (tmp_path / "link.ply").symlink_to("a.ply")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, errors = run_command(line)
    assert status == 1 and "is an input" in errors
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("content", [None, b"", b"\x00\xff\x13 nonsense", b"1 2 3\n" * 99])
def test_complete_reports_bad_scan_in_one_line(run_command, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.xyz").write_bytes(content)
    status, errors = run_command("bad.xyz -o out.ply")
    assert status == 1 and errors.count("\n") == 1 and "bad.xyz" in errors
    assert not (tmp_path / "out.ply").exists()


def test_help_imports_neither_torch_nor_numba():
    command = [sys.executable, "-X", "importtime", "-m", "pointfill", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "complete" in result.stdout
    assert "torch" not in result.stderr and "numba" not in result.stderr
