"""The Point Cloud Library's format, in its three encodings."""

import math
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.columns import AXES, TRIPLES, Columns, split_columns
from pointfill.io.coordinates import mask_no_data
from pointfill.io.flatten import (
    ALL_TYPES,
    PendingFile,
    extract_note,
    flatten_attributes,
    format_note_lines,
    restore_cloud,
)
from pointfill.io.precision import is_rounding_acceptable
from pointfill.io.rays import is_in_sensor_frame
from pointfill.io.records import read_ascii, read_binary, write_binary

IDENTITY = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
PACKED_COLORS = ("rgb", "rgba")
PADDING = " "  # No declared field name can start with a space.
MAX_LZF_RATIO = 88  # A three-byte reference stands for at most 264 bytes.


def read(path: Path) -> Cloud:
    with path.open("rb") as file:
        header, note = _read_header(file)
        try:
            dtype = _parse_record_dtype(header)
            count, grid = _parse_size(header)
            viewpoint = [float(token) for token in header.get("VIEWPOINT", ())] or IDENTITY
            read_body = BODY_READERS[header["DATA"][0].lower()]
        except PointfillError:
            raise
        except (ValueError, LookupError) as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise PointfillError(f"the header is damaged: {cause}") from error
        columns = read_body(file, dtype, count)
        if read_body is read_ascii and file.read(4096).strip(b"\0\x1a \t\r\n"):
            raise PointfillError(f"it has more rows than the {count:,} that its header declares")

    columns = {name: values for name, values in columns.items() if not name.startswith(PADDING)}
    for name in columns.keys() & PACKED_COLORS:
        # A text value may lie outside the range of its declared type.
        if dtype[name].itemsize == 4 < columns[name].itemsize:
            columns[name] = columns[name].astype(np.int64).astype("<u4")
    columns = unpack_colors(columns)
    cloud = restore_cloud(columns, note, grid=grid)
    if len(viewpoint) == 7 and all(map(math.isfinite, viewpoint)):
        cloud.metadata["pcd"] = {"orientation": viewpoint[3:]}
        # Writers store the identity for an unknown viewpoint, and keep it when points move.
        is_stated = any(viewpoint[:3]) or (not note and any(viewpoint[4:]))
        if is_stated or (not note and grid and is_in_sensor_frame(mask_no_data(cloud))):
            cloud.sensor = np.array(viewpoint[:3])
    return cloud


def _read_header(file: BinaryIO) -> tuple[dict[str, list[str]], str]:
    header, comments = {}, []
    for key, *tokens in limits.read_header_lines(file):
        if key.startswith("#"):
            comments.append(tokens)
        elif not key.isalpha():
            raise PointfillError("not a PCD file, or its header has no DATA line")
        else:
            header[key.upper()] = tokens
        if "DATA" in header:
            break
    return header, extract_note(comments)


def _parse_record_dtype(header: dict[str, list[str]]) -> np.dtype:
    names = header["FIELDS"]
    counts = [int(token) for token in header.get("COUNT", ["1"] * len(names))]
    if not 0 < len(names) == len(counts) == len(header["SIZE"]) == len(header["TYPE"]):
        raise ValueError("FIELDS, SIZE, TYPE and COUNT differ in length")
    if min(counts) < 0 or not any(counts):
        raise ValueError("a COUNT is negative, or all are zero")
    limits.COLUMNS.check(sum(counts))
    layout = []
    for i, name in enumerate(names):
        if counts[i] == 0:  # PCL pads with these where no padding is needed.
            continue
        code = header["TYPE"][i].lower() + header["SIZE"][i]
        if code not in ALL_TYPES:
            raise KeyError(code.upper())
        shape = () if counts[i] == 1 else (counts[i],)
        layout.append((f"{PADDING}{i}" if name == "_" else name, f"<{code}", shape))
    return np.dtype(layout)


def _parse_size(header: dict[str, list[str]]) -> tuple[int, tuple[int, int] | None]:
    height = int(header.get("HEIGHT", ["1"])[0])
    width = int((header.get("WIDTH") or header["POINTS"])[0])
    count = int(header["POINTS"][0]) if "POINTS" in header else width * height
    limits.POINTS.check(count)
    if width * height > count:
        raise ValueError(f"WIDTH {width} by HEIGHT {height} is not POINTS {count}")
    is_organized = height > 1 and width > 1 and width * height == count
    return count, (height, width) if is_organized else None


def _read_compressed(file: BinaryIO, dtype: np.dtype, count: int) -> Columns:
    """Read an LZF-compressed body, in which each field's values are contiguous."""
    import lzf

    if count == 0:
        return read_binary(file, dtype, 0)
    limits.check_available_bytes(8, limits.count_remaining_bytes(file))
    packed, size = struct.unpack("<II", file.read(8))
    limits.check_available_bytes(packed, limits.count_remaining_bytes(file))
    limits.check_available_bytes(count * dtype.itemsize, min(size, packed * MAX_LZF_RATIO))
    try:
        body = lzf.decompress(file.read(packed), count * dtype.itemsize)
    except ValueError:
        body = None
    if body is None or len(body) != count * dtype.itemsize:
        raise PointfillError("the compressed data are damaged, or do not match the header")
    return {
        name: np.frombuffer(body, field[0], count, field[1] * count)
        for name, field in (dtype.fields or {}).items()
    }


BODY_READERS = {"ascii": read_ascii, "binary": read_binary, "binary_compressed": _read_compressed}


def unpack_colors(columns: Columns) -> Columns:
    """Replace a four-byte `rgb` or `rgba` field with a column for each channel."""
    columns = dict(columns)
    for name in PACKED_COLORS:
        if name in columns and columns[name].ndim == 1 and columns[name].itemsize == 4:
            blue, green, red, alpha = columns.pop(name)[:, None].view(np.uint8).T
            channels = {"red": red, "green": green, "blue": blue}
            columns = channels | ({"alpha": alpha} if name == "rgba" else {}) | columns
    return columns


def _pack_colors(columns: Columns) -> Columns:
    """Pack uint8 colors into one field, the only form that other readers display."""

    def is_byte(name: str) -> bool:
        return name in columns and columns[name].dtype == np.uint8 and columns[name].ndim == 1

    if not all(map(is_byte, TRIPLES["color"][0])):
        return columns
    name, dtype = ("rgba", "<u4") if is_byte("alpha") else ("rgb", "<f4")
    alpha = columns.pop("alpha") if name == "rgba" else np.zeros_like(columns["red"])
    channels = [columns.pop("blue"), columns.pop("green"), columns.pop("red"), alpha]
    return {name: np.stack(channels, axis=1).view(dtype)[:, 0]} | columns


def _format_decimal(value: float) -> str:
    """Format a number without an exponent, which some readers refuse."""
    return np.format_float_positional(value + 0.0, trim="-")


def encode(cloud: Cloud, suffix: str) -> PendingFile:
    flattened = flatten_attributes(
        cloud, ALL_TYPES, normal=TRIPLES["normal"][1], reserved=PACKED_COLORS, vectors=True
    )
    # Most readers take only float32 coordinates, so a completion's added points may be rounded.
    float32_points = cloud.points.astype(np.float32)
    columns = split_columns(
        AXES, float32_points if is_rounding_acceptable(cloud, float32_points) else cloud.points
    ) | _pack_colors(flattened.columns)
    height, width = cloud.grid or (1, len(cloud))
    position = IDENTITY[:3] if cloud.sensor is None else cloud.sensor.tolist()
    orientation = cloud.metadata.get("pcd", {}).get("orientation", IDENTITY[3:])
    header = [
        "# .PCD v0.7 - Point Cloud Data file format",
        *format_note_lines(flattened.note, "#"),
        "VERSION 0.7",
        "FIELDS " + " ".join(columns),
        "SIZE " + " ".join([str(column.itemsize) for column in columns.values()]),
        "TYPE " + " ".join([column.dtype.kind for column in columns.values()]).upper(),
        "COUNT " + " ".join([str((*column.shape, 1)[1]) for column in columns.values()]),
        f"WIDTH {width}",
        f"HEIGHT {height}",
        "VIEWPOINT " + " ".join(map(_format_decimal, [*position, *orientation])),
        f"POINTS {len(cloud)}",
        "DATA binary",
    ]
    return PendingFile(lambda path: write_binary(path, header, columns), flattened.lost)
