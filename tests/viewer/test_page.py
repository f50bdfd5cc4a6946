"""The running page, without a browser."""

import re
from importlib import import_module
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import pointfill
from pointfill.cli import build_app
from pointfill.viewer import open_viewer
from pointfill.viewer.state import FileState


@pytest.fixture
def page(files, tmp_path):
    pointfill.write(tmp_path / "few.ply", np.eye(3))
    pointfill.write(tmp_path / "one.ply", np.ones((1, 3)))
    paths = [
        files / "carton.ply",
        files / files.markup_name,
        tmp_path / "few.ply",
        tmp_path / "one.ply",
    ]
    page = open_viewer(paths, port=0)
    yield page
    page.stop()


def test_open_viewer_listens_on_loopback_and_shows_best_guess(page, files):
    assert page.url.startswith("http://127.0.0.1:")
    assert np.array_equal(page.shown.points, pointfill.complete(files / "carton.ply").points)


def test_queued_download_uses_settings_at_request_time(page, files, monkeypatch, tmp_path):
    started, release, complete = Event(), Event(), FileState._complete_source

    def complete_after_release(*arguments):
        started.set()
        assert release.wait(120)
        return complete(*arguments)

    def save_download(name, content, save_immediately):
        (tmp_path / name).write_bytes(content)

    monkeypatch.setattr(FileState, "_complete_source", complete_after_release)
    page.act("next_variant")
    assert started.wait(120) and page.status.startswith("working")
    page.act("download", visitor=SimpleNamespace(send_file_download=save_download))
    page.act("file", f"2. {files.markup_name}")
    release.set()
    page.wait()
    (variant,) = pointfill.variants(files / "carton.ply", 1, seed=1)
    assert np.array_equal(pointfill.read(tmp_path / "carton-variant-1.ply").points, variant.points)
    assert np.array_equal(page.shown.points, pointfill.complete(files / files.markup_name).points)


def test_page_shows_scan_and_error_when_completion_fails(page):
    for key, count in ("3. few.ply", 3), ("4. one.ply", 1):
        page.act("file", key)
        page.wait()
        assert len(page.shown) == count and "at least 16" in page.status


def test_open_viewer_rejects_missing_file(tmp_path):
    with pytest.raises(pointfill.PointfillError, match=r"missing\.ply"):
        open_viewer([tmp_path / "missing.ply"])


def test_view_prints_one_url_and_exits_on_interrupt(files, monkeypatch):
    def print_and_interrupt(line, flush):
        print(line)
        raise KeyboardInterrupt

    monkeypatch.setattr(
        import_module("pointfill.cli.view"), "print", print_and_interrupt, raising=False
    )
    camera = ["--intrinsics", " ".join(map(str, files.intrinsics))]
    images = [str(files / "depth.png"), "--masks", str(files / "masks.png")]
    result = CliRunner().invoke(build_app(), ["view", *images, *camera, "--port", "0"])
    assert result.exit_code == 0, result.output
    (address,) = re.findall(r"http://\S+", result.output)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{22}/", address)
