"""Size limits on input, checked before anything is allocated."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from pointfill.errors import PointfillError

MAX_HEADER_BYTES = 1 << 20


class Limit(NamedTuple):
    maximum: int
    unit: str

    def check(self, count: int) -> None:
        if not 0 <= count <= self.maximum:
            raise PointfillError(f"it has {count:,} {self.unit}; the limit is {self.maximum:,}")


POINTS = Limit(250_000_000, "points")
PIXELS = Limit(64_000_000, "pixels")
COLUMNS = Limit(4096, "values for each point")
BYTES = Limit(16 << 30, "bytes of data")
MESH_BYTES = Limit(2 << 30, "bytes of mesh data")
DOCUMENT_BYTES = Limit(64 << 20, "bytes of intrinsics or poses")
DOCUMENT_NODES = Limit(500_000, "entries of intrinsics")
DOCUMENT_VALUES = Limit(8_000_000, "values of intrinsics or poses")


def check_available_bytes(required: int, available: int) -> None:
    """Refuse a header that declares more bytes than the file can hold."""
    if required > available:
        raise PointfillError(
            f"truncated or damaged: the header declares {required:,} bytes, "
            f"and the file holds at most {available:,}"
        )
    BYTES.check(required)


def count_remaining_bytes(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def read_header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """Yield the tokens of each non-empty line. The caller stops at the header's last line."""
    remaining = MAX_HEADER_BYTES - file.tell()
    while line := file.readline(remaining):
        remaining -= len(line)
        if words := line.decode(errors="replace").removeprefix("\ufeff").split():
            yield words
    raise PointfillError("the header does not end: it is truncated, or its lines end in a bare CR")
