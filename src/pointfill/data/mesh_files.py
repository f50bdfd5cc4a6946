"""Find the mesh files to prepare, with their splits and categories, and select among them."""

import csv
import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from itertools import permutations
from pathlib import Path, PurePath

from pointfill.errors import PointfillError
from pointfill.io import MESH_SUFFIXES, WRITABLE
from pointfill.io.error_context import guard_read
from pointfill.io.files import check_readable

SUFFIXES = (WRITABLE | MESH_SUFFIXES) - {".bin"}  # Beside meshes, a .bin is a glTF buffer.
SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_UNSUPPORTED_SUFFIXES = {
    *(".gltf", ".fbx", ".dae", ".3ds", ".blend", ".step", ".stp", ".usd", ".usdz", ".bin")
}
"""Shape formats that cannot be read. Such files are reported, not silently ignored."""
_MANIFEST_FILE = "manifest.csv"


@dataclass(frozen=True)
class MeshFile:
    """A file below one of the directories that `prepare` was given.

    Attributes:
        relative_path: Its POSIX path relative to `directory`.
        name: The same, with the directory's name as a prefix if there are several directories.
    """

    directory: Path
    relative_path: str
    name: str
    split: str
    category: str

    @property
    def path(self) -> Path:
        return self.directory / self.relative_path


def find_mesh_files(
    directories: Sequence[Path], skipped: list[str], selectors: Sequence[str] = ()
) -> list[MeshFile]:
    """List the shape files of all `directories`, and add the unreadable ones to `skipped`.

    The manifests, and the list files among `selectors`, are not shape files.
    """
    ignored = {Path(selector).resolve() for selector in selectors if _is_list_file(selector)}
    ignored |= {(directory / _MANIFEST_FILE).resolve() for directory in directories}
    for inner, outer in permutations(directories, 2):
        if inner.resolve().is_relative_to(outer.resolve()):
            raise PointfillError(f"{inner} is already included in {outer}; give only one of them")
    prefixes = [directory.resolve().name for directory in directories]
    if len(set(prefixes)) < len(prefixes):
        prefixes = [f"{index}/{prefix}" for index, prefix in enumerate(prefixes, 1)]
    return [
        file
        for directory, prefix in zip(directories, prefixes, strict=True)
        for file in _list_directory(
            directory, prefix if len(directories) > 1 else "", ignored, skipped
        )
    ]


def _list_directory(
    directory: Path, prefix: str, ignored: set[Path], skipped: list[str]
) -> Iterator[MeshFile]:
    if not directory.is_dir():
        raise PointfillError(f"{directory} is not a directory")
    skipped_count = len(skipped)
    if not (paths := list(_find_readable_paths(directory, ignored, skipped))):
        hint = next(iter(skipped[skipped_count:]), ", ".join(sorted(SUFFIXES)))
        raise PointfillError(f"{directory} contains no meshes or clouds ({hint})")
    names = [PurePath(prefix, path) for path in paths]
    splits = [get_directory_split(name) for name in names]
    parents = [[part for part in name.parent.parts if part.lower() not in SPLITS] for name in names]
    # A directory that contains everything, such as an unpacked archive's, is not a category.
    while all(len(parts) > 1 and parts[0] == parents[0][0] for parts in parents):
        parents = [parts[1:] for parts in parents]
    has_splits = any(splits)
    for path, name, split, parts in zip(paths, names, splits, parents, strict=True):
        split = split or ("train" if has_splits else _get_hashed_split(path.as_posix()))
        category = parts[0] if parts else "shapes"
        yield MeshFile(directory, path.as_posix(), name.as_posix(), split, category)


def _find_readable_paths(directory: Path, ignored: set[Path], skipped: list[str]) -> Iterator[Path]:
    for path in sorted(directory.rglob("*")):
        suffix = path.suffix.lower()
        if path.name.startswith(".") or path.name.endswith((".shapes.npy", ".triangles.npy")):
            continue
        if suffix in (".txt", ".csv") and path.resolve() in ignored:
            continue
        if suffix in _UNSUPPORTED_SUFFIXES and path.is_file():
            skipped.append(
                f"{path}: a shape cannot be read from {suffix}; convert it to PLY or GLB"
            )
        elif suffix in SUFFIXES and path.is_file():
            try:
                # A README must not affect the categories, and a shard must not record an error
                # that the user can fix without changing the file.
                check_readable(path)
                yield path.relative_to(directory)
            except PointfillError as error:
                skipped.append(str(error))


def select_files(files: Sequence[MeshFile], selector: str) -> set[MeshFile]:
    """Return the files that `selector` matches, and raise an error if there are none.

    A selector is a text file with one relative path on each line, `COLUMN=VALUE` for rows of a
    directory's manifest.csv, or a glob pattern for the relative path or the file's name.
    """
    column, equals, value = selector.partition("=")
    if _is_list_file(selector):
        with guard_read(Path(selector)) as path:
            listed = set(map(_normalize_path, path.read_text("utf-8-sig").splitlines()))
        selected = {file for file in files if _normalize_path(file.relative_path) in listed}
        if unknown := listed - {"", *(_normalize_path(file.relative_path) for file in selected)}:
            message = "%s: %d of its lines name no mesh, such as %r"
            logging.getLogger("pointfill").warning(message, selector, len(unknown), min(unknown))
    elif equals:
        read_paths = cache(lambda directory: _read_manifest_paths(directory, column, value))
        selected = {f for f in files if _normalize_path(f.relative_path) in read_paths(f.directory)}
    else:
        selected = {
            file
            for file in files
            if any(
                fnmatch(name, selector) for name in (file.name, file.relative_path, file.path.name)
            )
        }
    if not selected:
        raise PointfillError(
            f"{selector!r} matches no mesh; expected a glob pattern, a .txt file of relative "
            f"paths, or COLUMN=VALUE of a {_MANIFEST_FILE} with a path column"
        )
    return selected


def _is_list_file(selector: str) -> bool:
    return Path(selector).suffix.lower() == ".txt" and Path(selector).is_file()


def _read_manifest_paths(directory: Path, column: str, value: str) -> set[str]:
    if not (manifest := directory / _MANIFEST_FILE).is_file():
        return set()
    with guard_read(manifest), manifest.open(encoding="utf-8-sig", newline="") as file:
        lines = file.readlines()
        reader = csv.DictReader(lines, restval="", delimiter=max(",;\t", key=lines[0].count))
        reader.fieldnames = [name.strip().casefold() for name in reader.fieldnames or ()]
        if "path" not in reader.fieldnames:
            raise PointfillError(
                f"expected a first line with a path column, got {reader.fieldnames}"
            )
        return {
            _normalize_path(row["path"])
            for row in reader
            if row.get(column.casefold(), "").strip().casefold() == value.casefold()
        }


def _normalize_path(path: str) -> str:
    return path.strip().strip('"').replace("\\", "/").removeprefix("./").casefold()


def compute_checksum(name: str) -> int:
    return zlib.crc32(name.encode(errors="surrogateescape"))


def get_directory_split(path: PurePath) -> str | None:
    return next((SPLITS[part.lower()] for part in path.parts if part.lower() in SPLITS), None)


def _get_hashed_split(name: str) -> str:
    """Split 80/10/10 by a hash, so that adding files never moves a test shape into training."""
    return {0: "val", 1: "test"}.get(compute_checksum(name) % 10, "train")
