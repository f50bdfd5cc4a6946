import struct
import tracemalloc
from itertools import islice
from pathlib import Path
from runpy import run_path

import h5py
import numpy as np
import pytest

from pointfill import Cloud, PointfillError, io
from pointfill.io.atomic import atomic_path

POINTS = np.random.default_rng(0).random((300, 3)).astype("f4")


def assert_refused(path, cause="."):
    with pytest.raises(PointfillError, match=cause) as caught:
        io.read(path)
    assert str(caught.value).count(str(path)) == 1
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("suffix", sorted(io.READABLE))
def test_read_names_missing_empty_and_foreign_files(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    assert_refused(path, "No such file")
    path.touch()
    assert_refused(path, "empty")
    path.write_text("<html>Not found</html>\n")
    assert_refused(path)


@pytest.mark.parametrize(
    "suffix",
    [".ply", ".pcd", ".las", ".laz", ".e57", ".npy", ".npz", ".h5", ".pts", ".stl", ".glb"],
)
def test_read_refuses_truncated_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    if suffix in io.WRITABLE:
        io.write(path, POINTS)
    else:
        io.write_mesh(path, POINTS, np.arange(300).reshape(-1, 3))
    data = path.read_bytes()
    for fraction in (0.02, 0.5, 0.9):
        path.write_bytes(data[: int(len(data) * fraction)])
        assert_refused(path)


def write_with_inflated_count(path, count):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("points", (count, 3), "f4", chunks=(1000, 3))
    elif path.suffix == ".npy":
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, 3)}
            np.lib.format.write_array_header_1_0(file, header)
    else:
        io.write(path, POINTS)
        data = path.read_bytes()
        if path.suffix in (".las", ".laz"):
            path.write_bytes(data[:247] + struct.pack("<Q", count) + data[255:])
        else:
            path.write_bytes(data.replace(b"300\n", b"%d\n" % count, 2))


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".npy", ".h5", ".pts"])
@pytest.mark.parametrize(("count", "cause"), [(2 * 10**8, "truncated"), (10**12, "limit")])
def test_read_refuses_inflated_count_before_allocating(tmp_path, suffix, count, cause):
    write_with_inflated_count(tmp_path / f"a{suffix}", count)
    tracemalloc.start()
    try:
        assert_refused(tmp_path / f"a{suffix}", rf"\{suffix}: .*{cause}")
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_read_refuses_note_with_invalid_dtype(tmp_path):
    path = tmp_path / "a.ply"
    io.write(path, Cloud(POINTS, {"label": np.zeros(300, "u1")}))
    path.write_bytes(path.read_bytes().replace(b'"uint8"', b'","'))
    assert_refused(path, "note in the header is damaged")


def test_read_refuses_pickled_array(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    assert_refused(tmp_path / "a.npy", "pickled")


def test_atomic_path_keeps_old_file_after_failed_write(tmp_path):
    path = tmp_path / "a.ply"
    path.write_text("old")
    with pytest.raises(OSError, match=r"a\.ply"), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_parsers_raise_only_pointfill_error_on_mutated_files(tmp_path):
    generate_outcomes = run_path(str(Path(__file__).with_name("fuzz.py")))["generate_outcomes"]
    assert not any(islice(generate_outcomes(tmp_path, seed=0), 1000))
