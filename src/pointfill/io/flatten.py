"""A cloud's attributes as flat columns, with a note from which they are restored.

The note is versioned JSON that other programs ignore. It holds what a format cannot: each
attribute's name, type and shape, and the sensor, grid, reference system, unit and pose.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.colors import convert_colors, is_rgb
from pointfill.io.columns import (
    AXES,
    TRIPLES,
    Columns,
    build_cloud_from_columns,
    split_columns,
    to_native_layout,
)
from pointfill.io.precision import cast_exactly

NOTE_VERSION = 1
NOTE_TAG = "pointfill"
SIGNATURE = "made by pointfill"  # Marks meshes, which have no `observed` attribute.
MAX_LABEL_CHARACTERS = 16_000

SMALL_TYPES = ("u1", "i1", "u2", "i2", "i4", "u4", "f4", "f8")
ALL_TYPES = (*SMALL_TYPES, "i8", "u8")

SENSOR, GRID, CRS, UNIT, POSE = "sensor position", "grid", "reference system", "unit", "pose"
PRECISION = "full precision of the coordinates"
GEOTIFF = "user-defined or vertical GeoTIFF keys"


class PendingFile(NamedTuple):
    """A cloud that is ready to be saved, and the names of what will not be in the file."""

    save: Callable[[Path], object]
    lost: list[str]


@dataclass
class FlatAttributes:
    columns: Columns
    note: dict[str, Any]
    lost: list[str]


def list_context_fields(cloud: Cloud) -> list[str]:
    """Return the names of the fields that a format without a note loses."""
    fields = {SENSOR: cloud.sensor, GRID: cloud.grid, CRS: cloud.crs}
    fields |= {UNIT: cloud.unit, POSE: cloud.pose}
    return [name for name, value in fields.items() if value is not None]


def build_note(cloud: Cloud) -> dict[str, Any]:
    return {
        "version": NOTE_VERSION,
        "sensor": None if cloud.sensor is None else cloud.sensor.tolist(),
        "grid": cloud.grid and [int(side) for side in cloud.grid],
        "crs": cloud.crs,
        "unit": cloud.unit,
        "pose": None if cloud.pose is None else cloud.pose.tolist(),
        "attributes": {},
    }


def flatten_attributes(
    cloud: Cloud,
    types: Sequence[str],
    *,
    normal: Sequence[str] = TRIPLES["normal"][0],
    reserved: Iterable[str] = (),
    vectors: bool = False,
) -> FlatAttributes:
    """Turn the attributes into numeric columns whose names are safe in any header.

    `red`, `green` and `blue` are uint8, which other programs display. Colors of another
    type are kept beside them, as `exact_color`.

    Args:
        types: The dtypes that the format stores. Another is cast to the first that is exact.
        normal: The format's names for a normal's components.
        reserved: Names that mean something else in the format.
        vectors: Whether a column can have several values in each row.
    """
    flattened = FlatAttributes({}, build_note(cloud), [])
    used_names = {*AXES, *map(str.lower, reserved)}
    color = cloud.attributes.get("color")
    if color is not None and is_rgb(color) and color.dtype != np.uint8 and "red" not in used_names:
        flattened.columns |= split_columns(TRIPLES["color"][0], convert_colors(color, np.uint8))
        used_names |= set(flattened.columns)
    for name, values in cloud.attributes.items():
        entry: dict[str, Any] = {"type": values.dtype.name, "shape": values.shape[1:]}
        if values.dtype.kind in "UT":
            labels, codes = np.unique(values, return_inverse=True)
            if len(json.dumps(labels.tolist())) <= MAX_LABEL_CHARACTERS:
                entry |= {"type": "int32", "labels": labels.tolist()}
                values = codes.astype(np.int32).reshape(values.shape)
        width = math.prod(values.shape[1:])
        stored = _cast_to_storable(values, types)
        if stored is None or not 0 < width <= limits.COLUMNS.maximum - 3 - len(flattened.columns):
            flattened.lost.append(name)
            continue
        column_name = "exact_color" if name == "color" and "red" in used_names else name
        parts = split_attribute(column_name, stored, normal, vectors)
        entry["columns"] = [
            reserve_unique_name(re.sub(r"[^A-Za-z0-9_]", "_", part)[:26], used_names)
            for part in parts
        ]
        flattened.columns.update(zip(entry["columns"], parts.values(), strict=True))
        flattened.note["attributes"][name] = entry
    return flattened


def split_attribute(
    name: str,
    values: np.ndarray,
    normal: Sequence[str] = TRIPLES["normal"][0],
    vectors: bool = False,
) -> Columns:
    if values.ndim == 1:
        return {name: values}
    table = values.reshape(len(values), math.prod(values.shape[1:]))
    if name in TRIPLES and table.shape[1] == 3:
        return dict(zip(normal if name == "normal" else TRIPLES[name][0], table.T, strict=True))
    return {name: table} if vectors else {f"{name}_{i}": part for i, part in enumerate(table.T)}


def reserve_unique_name(base_name: str, used_names: set[str]) -> str:
    """Return a name that is not in `used_names` in any letter case, and add it to that set."""
    name = base_name = base_name if base_name.strip("_") else "column"
    number = len(used_names)
    while name.lower() in used_names:
        name, number = f"{base_name}_{number}", number + 1
    used_names.add(name.lower())
    return name


def _cast_to_storable(values: np.ndarray, types: Sequence[str]) -> np.ndarray | None:
    if values.dtype.kind not in "biuf":
        return None
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if any(values.dtype == dtype for dtype in types):
        return values
    choices = {"b": ("u1",), "f": ("f4", "f8")}.get(values.dtype.kind, ("i4", "u4", "i8", "f8"))
    return cast_exactly(values, *(dtype for dtype in choices if dtype in types))


def format_note_lines(note: dict[str, Any], comment: str) -> list[str]:
    """Return the note as header comments, short enough for readers with a fixed line buffer."""
    text = json.dumps(note, separators=(",", ":")).replace(" ", r"\u0020")
    return [f"{comment} {NOTE_TAG} {text[i : i + 200]}" for i in range(0, len(text), 200)]


def extract_note(comments: Iterable[list[str]]) -> str:
    """Return the note's text, from the words of a header's comments."""
    text = "".join(words[1] for words in comments if len(words) == 2 and words[0] == NOTE_TAG)
    return text if text.startswith("{") else ""


def restore_cloud(columns: Columns, note: str, **header_fields: Any) -> Cloud:
    """Build a cloud from a file's columns, its note if any, and the fields in its header."""
    if not note:
        return replace(build_cloud_from_columns(columns), **header_fields)
    try:
        parsed = json.loads(note)
        if parsed["version"] != NOTE_VERSION:
            raise PointfillError(
                f"expected note version {NOTE_VERSION}, got {parsed['version']}; upgrade pointfill"
            )
        remaining = dict(columns)
        attributes = {
            name: _rebuild_attribute([remaining.pop(column) for column in entry["columns"]], entry)
            for name, entry in parsed["attributes"].items()
            # Another program may have dropped columns and kept the comments.
            if all(column in remaining for column in entry["columns"])
        }
        cloud = build_cloud_from_columns(remaining)
        from_note = {"sensor": parsed["sensor"], "crs": parsed["crs"] and str(parsed["crs"])}
        from_note |= {"unit": parsed.get("unit"), "pose": parsed.get("pose")}
        if parsed["grid"]:
            rows, width = map(int, parsed["grid"])
            from_note["grid"] = (rows, width) if rows > 0 and rows * width == len(cloud) else None
        other_attributes = {
            n: values for n, values in cloud.attributes.items() if n not in attributes
        }
        from_header = {key: value for key, value in header_fields.items() if value is not None}
        return replace(cloud, attributes=attributes | other_attributes, **from_note | from_header)
    except PointfillError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise PointfillError(f"pointfill's note in the header is damaged ({error!r})") from error


def _rebuild_attribute(parts: list[np.ndarray], entry: dict[str, Any]) -> np.ndarray:
    values = to_native_layout(parts[0] if len(parts) == 1 else np.stack(parts, axis=1))
    if not re.fullmatch(r"bool|(u?int|float)\d+", entry["type"]):
        raise TypeError(entry["type"])
    cast = cast_exactly(values, np.dtype(entry["type"]))
    values = (values if cast is None else cast).reshape(len(values), *entry["shape"])
    return (
        np.array(entry["labels"], np.dtypes.StringDType())[values] if "labels" in entry else values
    )
