"""LAS, LAZ and COPC, through laspy."""

import json
import logging
import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.attributes import FIXED_VALUES, normalize_name
from pointfill.io.colors import convert_colors, is_rgb
from pointfill.io.columns import AXES, TRIPLES, Columns, split_columns
from pointfill.io.flatten import (
    ALL_TYPES,
    GEOTIFF,
    NOTE_TAG,
    PRECISION,
    PendingFile,
    flatten_attributes,
    restore_cloud,
)
from pointfill.io.las_header import (
    build_header,
    has_unmapped_geotiff_keys,
    list_records,
    read_crs,
    read_units,
)
from pointfill.io.las_lattice import fit_lattice
from pointfill.io.precision import cast_exactly, get_added_mask

CHANNELS = TRIPLES["color"][0]
UINT8_TO_UINT16 = 257
MAX_RECORD_BYTES = 65_535


def read(path: Path) -> Cloud:
    with path.open("rb") as file, laspy.open(_check_counts(file), closefd=False) as reader:
        header = reader.header
        count = header.point_count
        limits.POINTS.check(count)
        limits.BYTES.check(count * header.point_format.size)
        if not header.are_points_compressed:
            available = path.stat().st_size - header.offset_to_point_data
            limits.check_available_bytes(count * header.point_format.size, available)
        # Read in chunks, so that memory follows a compressed file's data and not its header.
        chunks = [p.array for p in reader.chunk_iterator((64 << 20) // header.point_format.size)]
    if sum(map(len, chunks)) != count:
        raise PointfillError(f"truncated: it holds fewer than its {count:,} points")
    chunks = chunks or [np.empty(0, header.point_format.dtype())]
    array = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
    points = laspy.ScaleAwarePointRecord(array, header.point_format, header.scales, header.offsets)
    names = [*AXES, *list(header.point_format.dimension_names)[3:]]
    columns = {name: np.asarray(points[name]) for name in names}

    records = list_records(header)
    note = next((r.record_data.decode() for r in records if r.user_id == NOTE_TAG), "")
    cloud = restore_cloud(columns, note, crs=read_crs(records), metadata={"las": header})
    cloud.unit = cloud.unit or _find_common_unit(path, *read_units(records))
    if has_unmapped_geotiff_keys(records):
        cloud.metadata[GEOTIFF] = {"crs": cloud.crs}
    if note and json.loads(note).get("color_bits") == 8 and "color" in cloud.attributes:
        cloud.attributes["color"] = (cloud.attributes["color"] // UINT8_TO_UINT16).astype(np.uint8)
    return cloud


def _find_common_unit(path: Path, horizontal: str | None, vertical: str | None) -> str | None:
    """Return the unit of all three axes, if they have one. The two feet count as equal."""
    if horizontal and vertical and horizontal.removeprefix("us-") != vertical.removeprefix("us-"):
        logging.getLogger(__name__).warning(
            "%s: x and y are in %s and z is in %s, so shapes are stretched along z",
            *(path, horizontal, vertical),
        )
        return None
    return horizontal


def _check_counts(file: BinaryIO) -> BinaryIO:
    """Refuse the counts that laspy and lazrs would loop over or allocate for unchecked."""
    size = limits.count_remaining_bytes(file)
    head = file.read(375)
    if not head.startswith(b"LASF"):
        raise PointfillError("not a LAS file: it does not start with 'LASF'")
    point_offset, records, point_format = struct.unpack_from("<IIB", head, 96)
    limits.check_available_bytes(max(point_offset, records * 54), size)
    position, extended_count = struct.unpack_from("<QI", head, 235) if head[25] >= 4 else (0, 0)
    for _ in range(extended_count):
        limits.check_available_bytes(position + 60, size)
        file.seek(position + 20)
        position += 60 + int.from_bytes(file.read(8), "little")
        limits.check_available_bytes(position, size)
    if point_format & 0x80:
        file.seek(point_offset)
        table_offset = int.from_bytes(file.read(8), "little", signed=True)
        if table_offset > point_offset:
            limits.check_available_bytes(table_offset + 8, size)
            file.seek(table_offset + 4)
            limits.check_available_bytes(int.from_bytes(file.read(4), "little"), size)
    file.seek(0)
    return file


def _cast_to_dimension(
    values: np.ndarray | None, dimension: laspy.DimensionInfo
) -> np.ndarray | None:
    """Return the values in a dimension's type, or None if it cannot hold them exactly."""
    if values is None or values.dtype.kind not in "biuf":
        return None
    if values.shape[1:] != ((dimension.num_elements,) if dimension.num_elements > 1 else ()):
        return None
    if dimension.scales is not None:
        return values
    if dimension.kind != laspy.DimensionKind.BitField:
        return cast_exactly(values, dimension.dtype.base)
    bits = cast_exactly(values, np.uint8)
    return None if bits is None or bits.max(initial=0) > dimension.max else bits


def _pop_dimensions(remaining: Columns, header: laspy.LasHeader) -> Columns:
    """Pop the attributes for which the header has dimensions, in any program's spelling."""
    columns, names_by_key = {}, {normalize_name(name): name for name in remaining}
    for dimension in list(header.point_format.dimensions)[3:]:
        name = dimension.name
        if name not in remaining and dimension.is_standard:
            name = names_by_key.get(normalize_name(name), name)
        if (
            name not in CHANNELS
            and (values := _cast_to_dimension(remaining.get(name), dimension)) is not None
        ):
            columns[dimension.name] = values
            del remaining[name]
        elif not dimension.is_standard:
            header.remove_extra_dim(dimension.name)
    intensity = remaining.get(names_by_key.get("intensity", ""))
    if intensity is not None and intensity.ndim == 1 and intensity.dtype.kind in "iuf":
        # The exact values stay in `remaining`, and become extra bytes.
        columns.setdefault("intensity", _scale_to_uint16(intensity))
    return columns


def _scale_to_uint16(intensity: np.ndarray) -> np.ndarray:
    """Scale intensities to the full range of uint16."""
    values = np.nan_to_num(intensity.astype(float), posinf=0, neginf=0)
    values -= values.min(initial=0)
    return np.rint(values / values.max(initial=1) * 65535).astype(np.uint16)


def encode(cloud: Cloud, suffix: str) -> PendingFile:
    original, cloud = cloud, cloud.finite()
    lost = [] if cloud is original else ["missing points", *(["grid"] if original.grid else [])]
    header, lattice = build_header(cloud), fit_lattice(cloud)
    header.scales, header.offsets = lattice.scales, lattice.offsets

    remaining = dict(cloud.attributes)
    columns = split_columns("XYZ", lattice.integers) | _pop_dimensions(remaining, header)
    for name in ("return_number", "number_of_returns"):
        columns.setdefault(name, np.ones(len(cloud), np.uint8))
    if (added := get_added_mask(cloud)).any():
        for name in ("synthetic", "return_number", "number_of_returns"):
            columns[name] = np.where(added, np.uint8(FIXED_VALUES[name]), columns.get(name, 0))
    color, color_bits = remaining.get("color"), 16
    if color is not None and is_rgb(color):
        is_from_las = color.dtype == np.uint16 and "las" in cloud.metadata
        wide_color = color if is_from_las else convert_colors(color, np.uint16)
        columns |= split_columns(CHANNELS, wide_color)
        if color.dtype == np.uint8 or wide_color is color:
            color_bits = 8 * remaining.pop("color").itemsize
    flattened = flatten_attributes(
        replace(cloud, attributes=remaining),
        ALL_TYPES,
        normal=("NormalX", "NormalY", "NormalZ"),
        reserved=[*header.point_format.dimension_names, *header.point_format.dtype().names],
    )
    header.add_extra_dims(
        [laspy.ExtraBytesParams(n, c.dtype) for n, c in flattened.columns.items()]
    )
    note = json.dumps(flattened.note | {"crs": None, "color_bits": color_bits}).encode()
    if len(note) > MAX_RECORD_BYTES:
        raise PointfillError(
            f"{len(cloud.attributes)} attributes are too many for LAS; write a PLY"
        )
    header.vlrs.append(laspy.VLR(NOTE_TAG, 1, "attribute names and types", note))

    def save(path: Path) -> None:
        data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(cloud), header=header))
        for name, values in (columns | flattened.columns).items():
            data[name] = values
        with path.open("wb+") as file:
            data.write(file, do_compress=suffix == ".laz")

    return PendingFile(save, lost + flattened.lost + ([] if lattice.is_accurate else [PRECISION]))
