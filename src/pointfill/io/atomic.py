"""Atomic replacement of one file."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_replaceable(path: Path) -> None:
    """Raise for a read-only file, since a rename would replace it regardless."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only, and is not replaced", str(path))


def sync_replacement(source: Path, target: Path) -> None:
    """Give `source` the mode of `target`, and flush it so that a power loss cannot lose both."""
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    shutil.copymode(target, source)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block does not raise.

    It is hidden, lies beside `path` and has the same suffix. Missing directories are created.
    """
    target = Path(path)
    if target.is_char_device() or target.is_fifo():
        yield target  # Renaming would replace the device or the pipe itself.
        return
    target = Path(os.path.realpath(target))
    check_replaceable(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".partial-{os.urandom(6).hex()}{target.suffix}")
    try:
        yield temporary
        if target.is_file():
            sync_replacement(temporary, target)
        temporary.replace(target)
    except BaseException as error:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        elif temporary.exists():
            temporary.unlink()
        if isinstance(error, OSError) and Path(str(error.filename or temporary)) == temporary:
            cause = os.strerror(error.errno) if error.errno else str(error)
            raise OSError(error.errno, cause, os.fspath(path)) from error
        raise
