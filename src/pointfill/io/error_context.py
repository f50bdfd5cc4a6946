"""Context managers that turn any error with a file into one line that names it."""

import os
import stat
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pointfill.errors import PointfillError
from pointfill.io import limits

_WARNING_FILTERS_LOCK = threading.RLock()
_MAX_CAUSE_LENGTH = 600


class FileError(PointfillError):
    """An error whose message already names its file."""


def make_file_error(path: str | os.PathLike[str], cause: object) -> FileError:
    """Return the error for a file. `cause` may quote the file, so it is cut to a printable line."""
    line = " ".join(str(cause).split())[:_MAX_CAUSE_LENGTH]
    line = "".join(character if character.isprintable() else "?" for character in line)
    return FileError(f"{os.fspath(path)}: {line}")


@contextmanager
def prefix_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Prefix `path` to the message of any `PointfillError` that names no file yet."""
    try:
        yield
    except FileError:
        raise
    except PointfillError as error:
        raise make_file_error(path, error) from error


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignore a library's warnings. Without the lock, two threads could leave them disabled."""
    with _WARNING_FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Turn any exception that reading `path` raises into a `FileError`."""
    try:
        with prefix_errors(path), np.errstate(all="ignore"):
            yield
    except (FileError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except MemoryError as error:
        raise make_file_error(path, "there is not enough memory to read it") from error
    # Libraries raise any type on a damaged file, and a Rust panic is not an Exception.
    except BaseException as error:
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise make_file_error(path, error.strerror) from error
        detail = str(error).strip().partition("\n")[0] or type(error).__name__
        cause = f"truncated, damaged or not a {path.suffix.lower() or 'supported'} file ({detail})"
        raise make_file_error(path, cause) from error


@contextmanager
def guard_read(source: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of a regular file within the size limit, and name it in any error."""
    path = Path(source)
    with translate_read_errors(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a directory" if path.is_dir() else "a special file"
            raise PointfillError(f"expected a regular file, got {kind}")
        if status.st_size == 0:
            raise PointfillError("the file is empty")
        limits.BYTES.check(status.st_size)
        yield path


@contextmanager
def guard_write() -> Iterator[None]:
    """Translate the exceptions with which NumPy, lazrs and libE57 report a failed write."""
    try:
        yield
    except Exception as error:
        if isinstance(error, PointfillError) or (isinstance(error, OSError) and error.errno):
            raise
        detail = str(error).strip().partition("\n")[0]
        raise PointfillError(f"the write failed; is the disk full? ({detail})") from error
