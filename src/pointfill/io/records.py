"""The body of a PLY or PCD file: a known number of records, in binary or as text."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointfill.errors import PointfillError
from pointfill.io.columns import AXES, Columns, pack_records, split_records
from pointfill.io.error_context import suppress_warnings
from pointfill.io.limits import check_available_bytes, count_remaining_bytes
from pointfill.io.precision import cast_exactly, is_negligible


def read_binary(file: BinaryIO, dtype: np.dtype, count: int) -> Columns:
    check_available_bytes(count * dtype.itemsize, count_remaining_bytes(file))
    return split_records(np.fromfile(file, dtype, count))


def read_ascii(file: BinaryIO, dtype: np.dtype, count: int) -> Columns:
    declared = {name: dtype[name] for name in dtype.names or ()}
    values_in_row = sum(int(np.prod(field.shape)) for field in declared.values())
    check_available_bytes(2 * count * values_in_row - 1, count_remaining_bytes(file))
    # Writers print "255.0" for a byte, and more digits than the type that they declare holds.
    wide = [
        (name, field.base if field.base.itemsize == 8 else float, field.shape)
        for name, field in declared.items()
    ]
    with suppress_warnings():
        try:
            records = np.loadtxt(islice(filter(bytes.strip, file), count), wide, ndmin=1)
        except ValueError as error:
            cause = str(error).split(";")[0]
            raise PointfillError(f"truncated or damaged: {cause}") from error
    if len(records) < count:
        raise PointfillError(f"truncated: it holds {len(records):,} of {count:,} rows")
    return {name: _cast_to_declared(name, records[name], declared[name].base) for name in declared}


def _cast_to_declared(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the values in their declared type, unless that would lose precision."""
    if dtype.kind != "f":
        exact = cast_exactly(values, dtype)
        return values if exact is None else exact
    rounded = values.astype(dtype)
    if name.lower() in AXES and values.ndim == 1:
        return rounded if is_negligible(values[:, None], rounded[:, None]) else values
    return rounded


def write_binary(path: Path, header: Iterable[str], *tables: Columns) -> None:
    with path.open("wb") as file:
        file.write("\n".join([*header, ""]).encode("ascii"))
        file.writelines(pack_records(columns).data for columns in tables)
