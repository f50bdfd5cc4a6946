"""The rules for which files an output may replace, and transactions that write a result.

A result is a set of files whose names pointfill chooses, such as a scene. Its manifest,
`.pointfill/<result name>.sha256` in the output directory, has their digests in the format of
`sha256sum`. An existing file is replaced only if a manifest has its current digest.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from pathlib import Path

from pointfill.errors import PointfillError
from pointfill.io.atomic import check_replaceable, sync_replacement

STATE_DIRECTORY = ".pointfill"
_MANIFEST_SUFFIX = ".sha256"
_COMMIT_ORDER = {".urdf": 1, ".xml": 1, ".json": 2}
"""A file that refers to others appears after them and disappears before them."""


class OutputValidator:
    """Rejects output paths that would destroy an input or another output.

    Args:
        inputs: Compared by inode, so links count. Values that are not paths are ignored.
    """

    def __init__(self, inputs: Iterable[object] = ()) -> None:
        paths = [path for path in inputs if isinstance(path, str | os.PathLike)]
        self._input_ids = set(map(_get_file_id, paths)) - {None}

    def check(self, *paths: Path | None, image: Path | None = None) -> None:
        """Raise if a path is an input, a directory, read-only or repeated, or `image` is no PNG."""
        if image and image.suffix.lower() != ".png":
            raise PointfillError(f"{image}: an image is written only as .png")
        targets = set()
        for path in filter(None, [*paths, image]):
            target = _resolve_path(path)
            if _get_file_id(target) in self._input_ids:
                raise PointfillError(f"{path}: this is an input; choose another output")
            if target.is_dir():
                raise PointfillError(f"{path}: this is a directory; expected a file name")
            if target in targets:
                raise PointfillError(f"{path}: two outputs each need a file of their own")
            check_replaceable(target)
            targets.add(target)


class ResultTransaction:
    """Replaces the files of one result in `directory`, all of them or none.

    Args:
        name: Identifies the result. Files that only its previous version had are removed.
        validator: Has the inputs, which are neither replaced nor removed.
    """

    def __init__(
        self, directory: str | Path, name: str, validator: OutputValidator | None = None
    ) -> None:
        self._directory, self._validator = Path(directory), validator or OutputValidator()
        self._root = _resolve_path(directory)
        self._state = self._root / STATE_DIRECTORY
        self._manifest = self._state / f"{name}{_MANIFEST_SUFFIX}"

    def check(self, files: Iterable[str]) -> list[Path]:
        """Raise if `files` cannot be written, and change nothing.

        Args:
            files: Paths relative to the directory.

        Returns:
            Every path that would be written or removed.
        """
        with self._lock() if self._state.is_dir() else nullcontext():
            return [self._directory / file for file in self._list_affected_files(files)]

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """Yield an empty directory, whose files become the result if the block does not raise.

        Other transactions in the output directory wait until the block ends.
        """
        staging, backup = self._state / "staging", self._state / "backup"
        self._state.mkdir(parents=True, exist_ok=True)
        with self._lock():
            _remove_directories(staging, backup)  # A killed process leaves them behind.
            try:
                staging.mkdir()
                with _report_errors_under(self._directory, staging):
                    yield staging
                    self._commit(staging, backup)
            finally:
                _remove_directories(staging, backup)

    def _lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self._state / "lock")

    def _list_affected_files(self, files: Iterable[str]) -> list[str]:
        """`files` and the previous version's, in commit order. Raise if one is not replaceable."""
        if self._root.is_file():
            raise PointfillError(f"{self._directory}: this is a file; expected a directory")
        previous = _read_manifest(self._manifest)
        affected = sorted({*files, *previous}, key=_get_commit_key)
        self._validator.check(*(self._directory / file for file in affected))
        for file in affected:
            if os.path.lexists(self._root / file) and not self._is_unchanged(file, previous):
                cause = (
                    "it has changed since pointfill wrote it"
                    if file in previous
                    else "it is not known as a result of pointfill"
                )
                raise PointfillError(
                    f"{self._directory / file}: {cause}, and is not replaced; "
                    "move it, or choose another output"
                )
        return affected

    def _is_unchanged(self, file: str, previous: dict[str, str]) -> bool:
        path = self._root / file
        if path.is_symlink() or not path.is_file():
            return False
        digest = _compute_digest(path)
        others = map(_read_manifest, self._state.glob(f"*{_MANIFEST_SUFFIX}"))
        return any(manifest.get(file) == digest for manifest in chain([previous], others))

    def _commit(self, staging: Path, backup: Path) -> None:
        """Move out every old file before moving in a new one, so that the two never mix."""
        paths = [path for path in staging.rglob("*") if path.is_file()]
        files = sorted((p.relative_to(staging).as_posix() for p in paths), key=_get_commit_key)
        manifest = self._manifest.relative_to(self._root).as_posix()
        lines = [f"{_compute_digest(staging / file)}  {file}\n" for file in files]
        (staging / STATE_DIRECTORY).mkdir()
        (staging / manifest).write_bytes(os.fsencode("".join(lines)))

        incoming = [manifest, *files]
        outgoing = [manifest, *self._list_affected_files(files)]
        outgoing = [file for file in reversed(outgoing) if (self._root / file).exists()]
        for file in set(incoming) & set(outgoing):
            sync_replacement(staging / file, self._root / file)
        _move_files(
            [(self._root / file, backup / file) for file in outgoing]
            + [(staging / file, self._root / file) for file in incoming]
        )


def _move_files(moves: list[tuple[Path, Path]]) -> None:
    """Rename each source to its target. After an error or an interrupt, rename them back."""
    for directory in {target.parent for _, target in moves}:
        directory.mkdir(parents=True, exist_ok=True)
    started = []
    try:
        for source, target in moves:
            started.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.replace(source)
        raise


@contextmanager
def _report_errors_under(directory: Path, staging: Path) -> Iterator[None]:
    """Make errors name a file's path in `directory` instead of its path in `staging`."""
    try:
        yield
    except OSError as error:
        error.filename = str(error.filename or staging).replace(str(staging), str(directory))
        raise
    except PointfillError as error:
        error.args = (str(error).replace(str(staging), str(directory)),)
        raise


def _read_manifest(path: Path) -> dict[str, str]:
    """The digests by relative path. Paths that lead out of the output directory are ignored."""
    if not path.is_file():
        return {}
    root = path.parents[1]
    entries = (line.partition("  ") for line in os.fsdecode(path.read_bytes()).splitlines())
    return {
        file: digest
        for digest, _, file in entries
        if file and "\0" not in file and _resolve_path((root / file).parent).is_relative_to(root)
    }


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_commit_key(file: str) -> tuple[int, str]:
    return _COMMIT_ORDER.get(Path(file).suffix, 0), file


def _remove_directories(*directories: Path) -> None:
    for directory in directories:
        shutil.rmtree(directory, ignore_errors=True)


def _resolve_path(path: str | os.PathLike[str]) -> Path:
    """As `atomic_path` resolves it: `new/../a` is `a`, even before `new` exists."""
    return Path(os.path.realpath(path))


def _get_file_id(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    target = _resolve_path(path)
    if not target.is_file():
        return None
    status = target.stat()
    return status.st_dev, status.st_ino
