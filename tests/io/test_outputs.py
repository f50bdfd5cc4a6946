"""`ResultTransaction` replaces only unchanged results, and never leaves a mixture of two."""

import errno
import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pointfill import PointfillError
from pointfill.io.outputs import OutputValidator, ResultTransaction

OLD = dict.fromkeys(["a.ply", "b.ply", "sim/a.obj", "scene.xml", "scene.json"], "old")
NEW = dict.fromkeys(["a.ply", "z.ply", "sim/z.obj", "scene.xml", "scene.json"], "new")


def write_result(directory, files, name="scene", inputs=()):
    with ResultTransaction(directory, name, OutputValidator(inputs)).stage() as staging:
        for file, text in files.items():
            (staging / file).parent.mkdir(exist_ok=True)
            (staging / file).write_text(text)


def read_files(directory):
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*")}
    return {name: p.read_text() for name, p in paths.items() if p.is_file() and name[0] != "."}


@pytest.fixture
def directory(tmp_path):
    write_result(tmp_path / "out", OLD)
    return tmp_path / "out"


def test_stage_replaces_result_in_working_directory_and_keeps_user_files(directory, monkeypatch):
    monkeypatch.chdir(directory)
    user_files = {"notes.txt": "mine", "sim/robot.obj": "mine"}
    for file, text in user_files.items():
        Path(file).write_text(text)
    Path("a.ply").chmod(0o600)
    mode = Path("a.ply").stat().st_mode
    Path("b.ply").unlink()
    write_result(".", NEW)
    assert read_files(Path.cwd()) == NEW | user_files
    assert Path("a.ply").stat().st_mode == mode
    line = f"{hashlib.sha256(b'new').hexdigest()}  scene.json\n"
    assert line in Path(".pointfill/scene.sha256").read_text()


@pytest.mark.parametrize(
    ("file", "cause"),
    [("scene.xml", "has changed"), ("b.ply", "has changed"), ("z.ply", "not known as a result")],
    ids=["replaced", "removed", "foreign"],
)
def test_stage_rejects_edited_or_foreign_file(directory, file, cause):
    (directory / file).write_text("OLD")
    with pytest.raises(PointfillError, match=f"{file}: .*{cause}"):
        write_result(directory, NEW)
    assert read_files(directory) == OLD | {file: "OLD"}


@pytest.mark.parametrize("file", ["a.ply", "b.ply"])
def test_stage_rejects_result_that_is_an_input(directory, file):
    (link := directory.parent / "link").hardlink_to(directory / file)
    with pytest.raises(PointfillError, match="is an input"):
        write_result(directory, NEW, inputs=[link])
    assert read_files(directory) == OLD


def test_stage_replaces_unchanged_file_of_another_result(directory):
    write_result(directory, {"scene.xml": "other"}, name="simulation")
    write_result(directory, NEW)
    assert read_files(directory) == NEW


def test_stage_replaces_result_in_copied_directory(directory, tmp_path):
    write_result(shutil.copytree(directory, tmp_path / "copy"), NEW)
    assert read_files(tmp_path / "copy") == NEW


def test_stage_ignores_manifest_paths_outside_directory(directory, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("old")
    digest = hashlib.sha256(b"old").hexdigest()
    with (directory / ".pointfill/scene.sha256").open("a") as manifest:
        manifest.write(f"{digest}  ../outside.txt\n{digest}  {outside}\n")
    write_result(directory, NEW)
    assert outside.exists()


def test_stage_keeps_old_result_when_disk_is_full(directory):
    with pytest.raises(OSError) as caught, ResultTransaction(directory, "scene").stage() as staging:
        (staging / "a.ply").write_text("new")
        raise OSError(errno.ENOSPC, "No space left on device", str(staging / "z.ply"))
    assert caught.value.filename == str(directory / "z.ply")
    assert read_files(directory) == OLD and not staging.exists()


@pytest.mark.parametrize("rename_count", range(len(OLD) + len(NEW) + 2))
def test_commit_is_consistent_when_killed_or_interrupted(directory, monkeypatch, rename_count):
    killed, rename, calls = directory.parent / "killed", Path.replace, []

    def rename_or_interrupt(source, target):
        calls.append(source)
        if len(calls) == rename_count + 1:
            shutil.copytree(directory, killed)  # The state that SIGKILL would leave.
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", rename_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_result(directory, NEW)
    assert read_files(directory) == OLD

    files = read_files(killed)
    assert len(set(files.values())) <= 1
    assert "scene.json" not in files or files in (OLD, NEW)
    assert "scene.xml" not in files or len(files) >= len(OLD) - 1
    write_result(killed, NEW)
    assert read_files(killed) == NEW


def test_concurrent_transactions_leave_one_whole_result(tmp_path):
    results = [dict.fromkeys([*OLD, f"only-{index}.ply"], str(index)) for index in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_result, [tmp_path] * len(results), results))
    assert read_files(tmp_path) in results
