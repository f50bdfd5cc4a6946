"""PLY clouds and meshes, with every vertex property in its declared type."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.columns import AXES, Columns, split_columns
from pointfill.io.flatten import (
    SIGNATURE,
    SMALL_TYPES,
    PendingFile,
    extract_note,
    flatten_attributes,
    format_note_lines,
    restore_cloud,
)
from pointfill.io.precision import narrow_to_float32
from pointfill.io.records import read_ascii, read_binary, write_binary
from pointfill.io.surface import NO_FACES, triangulate_polygons

TYPE_NAMES = dict(
    zip(SMALL_TYPES, "uchar char ushort short int uint float double".split(), strict=True)  # noqa: SIM905
)
TYPES = {name: code for code, name in TYPE_NAMES.items()} | {
    np.dtype(code).name: code for code in (*SMALL_TYPES, "i8", "u8", "f2")
}
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
FACE_INDEX_PROPERTIES = ("vertex_indices", "vertex_index")


class Property(NamedTuple):
    dtype: np.dtype
    length_dtype: np.dtype | None  # Only a list has one.


@dataclass
class Element:
    name: str
    count: int
    properties: dict[str, Property] = field(default_factory=dict)


class Lists(NamedTuple):
    """A list property: each row's length, and all rows' values concatenated."""

    lengths: np.ndarray
    values: np.ndarray


def read_mesh(path: Path) -> tuple[Cloud, np.ndarray]:
    with path.open("rb") as file:
        is_ascii, elements, note = _read_header(file)
        if "vertex" not in (element.name for element in elements):
            raise PointfillError(
                f"expected a vertex element, got {[e.name for e in elements][:12]}"
            )
        while elements[-1].name not in ("vertex", "face"):
            elements.pop()
        body = {element.name: _read_element(file, element, is_ascii) for element in elements}

    columns, lists = body["vertex"]
    for name, (lengths, values) in lists.items():
        if len(lengths) and (lengths == lengths[0]).all():
            columns[name] = values.reshape(len(lengths), lengths[0])
    cloud = restore_cloud(columns, note)
    face_lists = body["face"][1] if "face" in body else {}
    face_indices = next(
        (face_lists[name] for name in FACE_INDEX_PROPERTIES if name in face_lists), None
    )
    return cloud, NO_FACES if face_indices is None else triangulate_polygons(*face_indices)


def _read_header(file: BinaryIO) -> tuple[bool, list[Element], str]:
    if not file.read(6).removeprefix(b"\xef\xbb\xbf").lower().startswith(b"ply"):
        raise PointfillError("not a PLY file: it does not start with 'ply'")
    file.seek(0)
    order, elements, comments = "", [], []
    for tokens in islice(limits.read_header_lines(file), 1, None):
        match tokens:
            case ["end_header"] if order:
                break
            case ["format", encoding, _] if encoding in BYTE_ORDERS:
                order = BYTE_ORDERS[encoding]
            case ["element", name, count] if count.isdecimal() and len(count) < 30:
                if name == "vertex":
                    limits.POINTS.check(int(count))
                elements.append(Element(name, int(count)))
            case ["property", "list", length, type_name, name] if (
                elements and type_name in TYPES and TYPES.get(length, "f")[0] != "f"
            ):
                types = np.dtype(order + TYPES[type_name]), np.dtype(order + TYPES[length])
                _add_property(elements[-1], name, Property(*types))
            case ["property", type_name, *parts] if elements and parts and type_name in TYPES:
                scalar = Property(np.dtype(order + TYPES[type_name]), None)
                _add_property(elements[-1], " ".join(parts), scalar)
            case ["format" | "element" | "property" | "end_header", *_]:
                raise PointfillError(f"the header has an invalid line: {' '.join(tokens)[:60]!r}")
            case _:
                comments.append(tokens[1:])
    return order == "=", elements, extract_note(comments)


def _add_property(element: Element, name: str, new_property: Property) -> None:
    if name in element.properties:
        raise PointfillError(f"the header names the property {name[:60]!r} twice")
    element.properties[name] = new_property
    limits.COLUMNS.check(len(element.properties))


def _read_element(
    file: BinaryIO, element: Element, is_ascii: bool
) -> tuple[Columns, dict[str, Lists]]:
    if not element.properties:
        return {}, {}
    read = read_ascii if is_ascii else read_binary
    properties = element.properties
    if element.count == 0 or all(p.length_dtype is None for p in properties.values()):
        dtype = np.dtype([(name, p.dtype) for name, p in properties.items()])
        return read(file, dtype, element.count), {}
    limits.check_available_bytes(
        element.count * len(properties), limits.count_remaining_bytes(file)
    )

    # Lists nearly always have one length throughout, which makes the rows plain records.
    start = file.tell()
    layout: list[tuple] = []
    lengths = {}
    for name, first in _read_rows_sequentially(file, element, is_ascii, 1).items():
        if properties[name].length_dtype is None:
            layout.append((name, properties[name].dtype))
        else:
            lengths[name] = len(first.values)
            layout.append((f"{name}\n", properties[name].length_dtype))
            layout.append((name, properties[name].dtype, (lengths[name],)))
    file.seek(start)
    try:
        columns = read(file, np.dtype(layout), element.count)
        if all((columns[f"{name}\n"] == length).all() for name, length in lengths.items()):
            lists = {n: Lists(columns.pop(f"{n}\n"), columns.pop(n).ravel()) for n in lengths}
            return columns, lists
    except PointfillError:
        pass  # Either the lengths vary or the file is damaged, and the sequential read decides.
    file.seek(start)
    rows = _read_rows_sequentially(file, element, is_ascii, element.count)
    return {name: rows.pop(name).values for name in properties if name not in lengths}, rows


def _read_rows_sequentially(
    file: BinaryIO, element: Element, is_ascii: bool, count: int
) -> dict[str, Lists]:
    """Read rows one value at a time. A scalar counts as a list of one."""
    remaining_bytes = limits.count_remaining_bytes(file)
    tokens = (token for line in file for token in line.split())

    def read_values(dtype: np.dtype, length: int) -> list:
        if not 0 <= length <= remaining_bytes:
            raise ValueError(length)
        if not is_ascii:
            return np.frombuffer(file.read(length * dtype.itemsize), dtype, length).tolist()
        values = list(map(float if dtype.kind == "f" else int, islice(tokens, length)))
        if len(values) < length:
            raise ValueError(length)
        return values

    parsed: dict[str, tuple[list, list]] = {name: ([], []) for name in element.properties}
    try:
        for _ in range(count):
            for name, (dtype, length_dtype) in element.properties.items():
                length = 1 if length_dtype is None else read_values(length_dtype, 1)[0]
                parsed[name][0].append(length)
                parsed[name][1].extend(read_values(dtype, length))
        return {
            name: Lists(np.array(lengths), np.array(values, element.properties[name].dtype))
            for name, (lengths, values) in parsed.items()
        }
    except (ValueError, OverflowError) as error:
        raise PointfillError(f"truncated or damaged in its {element.name[:60]!r} rows") from error


def encode(cloud: Cloud, suffix: str, faces: np.ndarray = NO_FACES) -> PendingFile:
    flattened = flatten_attributes(cloud, SMALL_TYPES)
    columns = split_columns(AXES, narrow_to_float32(cloud.points)) | flattened.columns
    tables = [columns]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *format_note_lines(flattened.note, "comment"),
    ]
    header += [f"comment {SIGNATURE}"] if len(faces) else []
    header.append(f"element vertex {len(cloud)}")
    header += [f"property {TYPE_NAMES[c.dtype.str[1:]]} {name}" for name, c in columns.items()]
    if len(faces):
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        tables.append({"length": np.full(len(faces), 3, "u1"), "corners": faces.astype("i4")})
    return PendingFile(
        lambda path: write_binary(path, [*header, "end_header"], *tables), flattened.lost
    )
