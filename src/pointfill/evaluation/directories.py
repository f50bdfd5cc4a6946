"""Cases and completions as plain files, which any program can read and write."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pointfill.cloud import Cloud
from pointfill.data.benchmarks import Case, find_benchmark
from pointfill.data.benchmarks.files import read_points
from pointfill.data.mesh_files import SPLITS
from pointfill.errors import PointfillError
from pointfill.evaluation.frames import find_frame_directories, open_frame
from pointfill.io import READABLE, read, write
from pointfill.io.error_context import guard_read, make_file_error

_SUFFIXES = (READABLE | {".h5"}) - {".png", ".tif", ".tiff"}


class CloudDirectory:
    """The cloud files under a directory, keyed by relative path without the suffix."""

    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():
            raise PointfillError(f"{directory} is not a directory")
        self.directory = directory
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(directory.rglob("[!.]*")):
            if path.suffix.lower() in _SUFFIXES and path.is_file():
                self.paths[path.relative_to(directory).with_suffix("").as_posix()].append(path)

    def __contains__(self, name: str) -> bool:
        return name in self.paths

    def find_path(self, name: str) -> Path:
        if name not in self:
            raise PointfillError(
                f"{self.directory} lacks {name}.ply, or that name in another format"
            )
        first, *others = self.paths[name]
        if others:
            raise PointfillError(
                f"{first} and {others[0].name} have the same stem; keep one of them"
            )
        return first


def read_cloud(path: Path) -> Cloud:
    """A file's finite points."""
    cloud = Cloud(read_points(path)) if path.suffix == ".h5" else read(path).finite()
    if not len(cloud):
        raise make_file_error(path, "it has no finite points")
    return cloud


def has_paired_data(directory: Path) -> bool:
    if (directory / "scan").is_dir() or (directory / "truth").is_dir():
        return True
    return not find_benchmark(directory) and any(find_frame_directories(directory))


def load_paired_cases(directory: Path) -> list[Case]:
    """A case for each `scan/NAME` and its `truth/NAME`, or for each `FRAME/truth/LABEL`."""
    if not (directory / "scan").is_dir() and (
        frame_directories := list(find_frame_directories(directory))
    ):
        return [
            case
            for frame_directory in frame_directories
            for case in _load_frame_cases(frame_directory, directory)
        ]
    scan_files, truth_files = (
        CloudDirectory(directory / "scan"),
        CloudDirectory(directory / "truth"),
    )
    if not scan_files.paths:
        raise PointfillError(
            f"{scan_files.directory} contains no clouds; each depth frame needs a directory with "
            "depth.png, masks.png, camera.json and truth/LABEL.ply"
        )
    return [
        _make_case(
            name, name, partial(read_cloud, scan_files.find_path(name)), truth_files.find_path(name)
        )
        for name in scan_files.paths
    ]


def _load_frame_cases(frame_directory: Path, root: Path) -> Iterator[Case]:
    frame, truth_files = (
        open_frame(frame_directory, root),
        CloudDirectory(frame_directory / "truth"),
    )
    name = (
        frame_directory.resolve().name
        if frame_directory == root
        else frame_directory.relative_to(root).as_posix()
    )
    if not truth_files.paths or not all(label.isdecimal() for label in truth_files.paths):
        raise PointfillError(
            f"{truth_files.directory} must contain one file per label, such as 1.ply"
        )
    for label in truth_files.paths:
        case = _make_case(
            f"{name}/{label}",
            name,
            partial(frame.read_scan, int(label)),
            truth_files.find_path(label),
        )
        yield replace(case, context=partial(frame.read_context, int(label)))


def _make_case(name: str, relative_path: str, scan: Callable[[], Cloud], truth: Path) -> Case:
    """The first directory in `relative_path` that is no split is the category."""
    category = next(
        (part for part in relative_path.split("/")[:-1] if part.lower() not in SPLITS), "all"
    )
    return Case(name, category, name, scan, partial(_read_ground_truth, truth), truth_file=truth)


def _read_ground_truth(path: Path) -> np.ndarray:
    if path.suffix == ".npz":  # It may contain other arrays beside `surface`.
        with guard_read(path), np.load(path) as arrays:
            if "surface" in arrays:
                return Cloud(arrays["surface"]).finite().points
    points = read_cloud(path).points
    if not np.ptp(points, axis=0).any():
        raise make_file_error(path, "all its points coincide, so it has no size to normalize by")
    return points


def export_cases(cases: Iterable[Case], directory: Path) -> None:
    """Write `scan/NAME.ply`, and `truth/NAME.ply` where there is one."""
    if directory.exists() and any(directory.iterdir()):
        raise PointfillError(f"{directory} is not empty; export into a new directory")
    for case in cases:
        if Path(case.name).is_absolute() or ".." in Path(case.name).parts:
            raise PointfillError(f"the case {case.name!r} would be written outside {directory}")
        write(directory / "scan" / f"{case.name}.ply", case.scan())
        if case.truth:
            write(directory / "truth" / f"{case.name}.ply", case.truth())
