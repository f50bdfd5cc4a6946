"""E57 scans with their poses, through pye57's bindings.

pye57's high-level reader and writer keep only a few fields and round coordinates to float32.
"""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, import_extra
from pointfill.io import limits
from pointfill.io.columns import AXES, Columns, split_columns
from pointfill.io.crs import find_crs_units, to_wkt
from pointfill.io.flatten import (
    NOTE_TAG,
    SMALL_TYPES,
    PendingFile,
    flatten_attributes,
    restore_cloud,
)
from pointfill.io.precision import (
    cast_exactly,
    get_added_mask,
    is_rounding_acceptable,
    narrow_to_float32,
)

pye57 = import_extra("pye57", "e57")
libe57 = pye57.libe57

EXTENSIONS = {
    "": libe57.E57_V1_0_URI,
    "nor": "http://www.libe57.org/E57_NOR_surface_normals.txt",
    NOTE_TAG: "urn:pointfill",
}
NOTE = f"{NOTE_TAG}:note"
CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
INVALID = ("cartesianInvalidState", "sphericalInvalidState")
FIELDS = {
    "red": "colorRed",
    "green": "colorGreen",
    "blue": "colorBlue",
    "nx": "nor:normalX",
    "ny": "nor:normalY",
    "nz": "nor:normalZ",
    "intensity": "intensity",
    "timeStamp": "timeStamp",
}
# A scanner's raster has no cells for added points, so a completion keeps these as extensions.
RASTER_FIELDS = {"rowIndex": "rowIndex", "columnIndex": "columnIndex"}
COLUMNS = {field: name for name, field in FIELDS.items()}


def read(path: Path) -> Cloud:
    with pye57.E57(str(path)) as file:
        scans = [file.get_header(index) for index in range(file.scan_count)]
        if not scans:
            raise PointfillError("the file contains no scans")
        count = sum(scan.point_count for scan in scans)
        limits.POINTS.check(count)
        limits.BYTES.check(8 * sum(scan.point_count * len(scan.point_fields) for scan in scans))
        limits.check_available_bytes(count // 8, path.stat().st_size)
        parts = [_read_scan(file.image_file, scan) for scan in scans]
        root = file.root
        crs = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
        note = root[NOTE].value() if NOTE in pye57.utils.get_fields(root) else ""
    # The standard's unit is the meter. In a file with a note, the note has the unit if it is known.
    unit = None if note else find_crs_units(crs)[0] or "m"
    if not crs or (note and crs == to_wkt(json.loads(note).get("crs") or "")):
        crs = None  # The note has the original form, which may be an EPSG code.
    columns, sensor = parts[0]
    if len(parts) > 1:
        sizes = [len(part["x"]) for part, _ in parts]
        columns = {
            name: np.concatenate(
                [p.get(name, np.zeros(n, "u1")) for (p, _), n in zip(parts, sizes, strict=True)]
            )
            for name in dict.fromkeys(name for part, _ in parts for name in part)
        }
        columns["scan"], sensor = np.repeat(np.arange(len(parts), dtype=np.int32), sizes), None
    return restore_cloud(columns, note, sensor=sensor, crs=crs, unit=unit)


def _read_scan(image: Any, scan: Any) -> tuple[Columns, np.ndarray | None]:
    """Return one scan's columns in the file's frame, and its scanner's position if known."""
    prototype = libe57.StructureNode(scan.points.prototype())
    fields = {
        name: np.empty(scan.point_count, dtype) for name, dtype in _list_field_types(prototype)
    }
    if scan.point_count:
        reader = scan.points.reader(_make_buffers(image, fields))
        count = reader.read()
        reader.close()
        if count != scan.point_count:
            raise PointfillError(
                f"truncated: a scan holds {count:,} of {scan.point_count:,} points"
            )
    is_spherical = CARTESIAN[0] not in fields
    coordinates = [fields.pop(name) for name in (SPHERICAL if is_spherical else CARTESIAN)]
    points = np.stack(coordinates, 1, dtype=np.float64)
    if is_spherical:
        points = pye57.utils.convert_spherical_to_cartesian(points)
    if INVALID[is_spherical] in fields:
        points[fields.pop(INVALID[is_spherical]) != 0] = np.nan

    quaternion, position = (
        _read_pose_part(scan.node, "rotation", "wxyz"),
        _read_pose_part(scan.node),
    )
    if quaternion[1:].any():
        from scipy.spatial.transform import Rotation

        matrix = Rotation.from_quat(np.roll(quaternion, -1)).as_matrix()
        points = points @ matrix.T
        names = [FIELDS[name] for name in ("nx", "ny", "nz")]
        if all(name in fields for name in names):
            fields |= split_columns(names, np.stack([fields[name] for name in names], 1) @ matrix.T)
    if position.any():
        points += position
    columns = {COLUMNS.get(n, n.removeprefix(f"{NOTE_TAG}:_")): v for n, v in fields.items()}
    has_sensor = position.any() or quaternion[1:].any() or is_spherical or "rowIndex" in fields
    return split_columns(AXES, points) | columns, position if has_sensor else None


def _read_pose_part(scan: Any, part: str = "translation", names: str = "xyz") -> np.ndarray:
    if not (scan.isDefined("pose") and scan["pose"].isDefined(part)):
        return np.zeros(len(names))
    return np.array([scan["pose"][part][name].value() for name in names], float)


def _list_field_types(prototype: Any) -> Iterator[tuple[str, str]]:
    for name in pye57.utils.get_fields(prototype):
        node = prototype[name]
        if isinstance(node, libe57.IntegerNode):
            bounds = np.array([node.minimum(), node.maximum()])
            narrowed = cast_exactly(bounds, np.uint8, np.uint16, np.int16)
            yield name, "q" if narrowed is None else narrowed.dtype.char
        elif isinstance(node, libe57.FloatNode):
            yield name, "f" if node.precision() == libe57.E57_SINGLE else "d"
        elif isinstance(node, libe57.ScaledIntegerNode):
            yield name, "d"


def _make_buffers(image: Any, fields: Columns) -> Any:
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(image, name, values, len(values), True, True))
    return buffers


def encode(cloud: Cloud, suffix: str) -> PendingFile:
    if cloud.unit and not cloud.crs:  # A CRS declares its unit.
        cloud = cloud.convert_unit("m")
    flattened = flatten_attributes(cloud, SMALL_TYPES)
    position = np.zeros(3)
    if cloud.sensor is not None and is_rounding_acceptable(
        cloud, cloud.points - cloud.sensor + cloud.sensor
    ):
        position = cloud.sensor
    fields = split_columns(
        CARTESIAN, narrow_to_float32(cloud.points - position if position.any() else cloud.points)
    )
    missing = ~np.isfinite(cloud.points).all(axis=1)
    if missing.any():
        fields = {name: np.where(missing, 0.0, values) for name, values in fields.items()}
    fields[INVALID[0]] = missing * np.uint8(2)  # Optional in the standard, but pye57 requires it.
    standard = FIELDS if get_added_mask(cloud).any() else FIELDS | RASTER_FIELDS
    fields |= {
        standard.get(n, f"{NOTE_TAG}:_{n}"): values for n, values in flattened.columns.items()
    }
    return PendingFile(
        lambda path: _save_scan(path, fields, position, flattened.note), flattened.lost
    )


def _save_scan(path: Path, fields: Columns, position: np.ndarray, note: dict[str, Any]) -> None:
    # pye57's default header sets an empty reference system, and a node cannot be set twice.
    with closing(libe57.ImageFile(str(path), "w")) as image:
        for prefix, uri in EXTENSIONS.items():
            image.extensionsAdd(prefix, uri)
        scans = libe57.VectorNode(image, True)
        root = {
            "formatName": "ASTM E57 3D Imaging Data File",
            "guid": f"{{{uuid4()}}}",
            "versionMajor": libe57.IntegerNode(image, libe57.E57_FORMAT_MAJOR),
            "versionMinor": libe57.IntegerNode(image, libe57.E57_FORMAT_MINOR),
            "coordinateMetadata": to_wkt(note["crs"] or ""),
            "data3D": scans,
            "images2D": libe57.VectorNode(image, True),
            NOTE: json.dumps(note),
        }
        for name, value in root.items():
            image.root().set(name, _make_node(image, value))
        prototype = _make_node(
            image, {name: _make_field_node(image, name, v) for name, v in fields.items()}
        )
        points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
        pose = {
            "rotation": {"w": 1.0, "x": 0.0, "y": 0.0, "z": 0.0},
            "translation": dict(zip(AXES, position.tolist(), strict=True)),
        }
        scan = {
            "guid": f"{{{uuid4()}}}",
            "pose": pose,
            "points": points,
            **_compute_value_limits(fields),
        }
        scans.append(_make_node(image, scan))
        # The bindings take no 32-bit integers, and need buffers even for no points.
        packed = {
            name: np.ascontiguousarray(
                v if len(v) else [0], v.dtype.char if v.dtype.kind == "f" else "q"
            )
            for name, v in fields.items()
        }
        writer = points.writer(_make_buffers(image, packed))
        writer.write(len(fields[CARTESIAN[0]]))
        writer.close()


def _compute_value_limits(fields: Columns) -> dict[str, dict[str, float]]:
    """Return the ranges by which other programs scale colors and intensities."""
    value_limits: dict[str, dict[str, float]] = {}
    for name in ("colorRed", "colorGreen", "colorBlue", "intensity"):
        if name in fields:
            finite = fields[name][np.isfinite(fields[name])]
            is_full_range = name != "intensity" and finite.dtype.kind == "u"
            maximum = np.iinfo(finite.dtype).max if is_full_range else finite.max(initial=1)
            group = value_limits.setdefault(
                "intensityLimits" if name == "intensity" else "colorLimits", {}
            )
            group |= {
                f"{name}Minimum": float(finite.min(initial=0)),
                f"{name}Maximum": float(maximum),
            }
    return value_limits


def _make_field_node(image: Any, name: str, values: np.ndarray) -> Any:
    if name in INVALID:
        return libe57.IntegerNode(image, 0, 0, 2)
    if values.dtype.kind != "f":
        return libe57.IntegerNode(image, 0, np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    if values.itemsize == 8:
        return libe57.FloatNode(image)
    return libe57.FloatNode(image, 0, libe57.E57_SINGLE, libe57.E57_FLOAT_MIN, libe57.E57_FLOAT_MAX)


def _make_node(image: Any, value: Any) -> Any:
    if isinstance(value, str):
        return libe57.StringNode(image, value)
    if isinstance(value, float):
        return libe57.FloatNode(image, value)
    if not isinstance(value, dict):
        return value
    structure = libe57.StructureNode(image)
    for name, child in value.items():
        structure.set(name, _make_node(image, child))
    return structure
