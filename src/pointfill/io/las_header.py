"""A LAS header: its reference system, and the version and point format that a cloud needs."""

from copy import deepcopy

import laspy
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr

from pointfill.cloud import Cloud
from pointfill.io.colors import is_rgb
from pointfill.io.crs import find_crs_units, lookup_epsg_code, parse_epsg_code, to_wkt
from pointfill.io.flatten import NOTE_TAG

PROJECTED_KEY, GEOGRAPHIC_KEY, VERTICAL_KEY, USER_DEFINED = 3072, 2048, 4096, 32767
HORIZONTAL_UNIT_KEY, VERTICAL_UNIT_KEY = 3076, 4099
GEOTIFF_UNITS = {9001: "m", 9002: "ft", 9003: "us-ft", 9036: "km", 1025: "mm", 1033: "cm"}
# LAS declares a unit only as part of a CRS, so a cloud without one gets this local system.
LOCAL_WKT_PREFIX = f'LOCAL_CS["{NOTE_TAG}",'
COLOR_POINT_FORMATS = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
MIN_WRITTEN_VERSION = laspy.header.Version(1, 2)  # The first with colors; laspy cannot write 1.0.


def list_records(header: laspy.LasHeader) -> list:
    return [*header.vlrs, *(header.evlrs or ())]


def _find_wkt(records: list) -> str | None:
    texts = (record.string for record in records if isinstance(record, WktCoordinateSystemVlr))
    return next((text.rstrip("\0") for text in texts if text.strip("\0 ")), None)


def _read_geotiff_keys(records: list) -> dict[int, int]:
    directories = [record for record in records if isinstance(record, GeoKeyDirectoryVlr)]
    return {key.id: key.value_offset for record in directories for key in record.geo_keys}


def read_crs(records: list) -> str | None:
    codes = _read_geotiff_keys(records)
    code = codes.get(PROJECTED_KEY, codes.get(GEOGRAPHIC_KEY, 0))
    if (wkt := _find_wkt(records)) and not wkt.startswith(LOCAL_WKT_PREFIX):
        return wkt
    return f"EPSG:{code}" if 0 < code < USER_DEFINED else None


def read_units(records: list) -> tuple[str | None, str | None]:
    """Return the horizontal and the vertical unit, each None if the header does not declare it."""
    if wkt := _find_wkt(records):
        return find_crs_units(wkt)
    codes = _read_geotiff_keys(records)
    horizontal = GEOTIFF_UNITS.get(codes.get(HORIZONTAL_UNIT_KEY, 0))
    if horizontal is None:
        horizontal = find_crs_units(read_crs(records) or "")[0]
    return horizontal, GEOTIFF_UNITS.get(codes.get(VERTICAL_UNIT_KEY, 0))


def has_unmapped_geotiff_keys(records: list) -> bool:
    """Return whether GeoTIFF keys hold a part of the CRS that `read_crs` omits."""
    codes = _read_geotiff_keys(records)
    # Keys below GEOGRAPHIC_KEY give only the kind of system and its name.
    if _find_wkt(records) or max(codes, default=0) < GEOGRAPHIC_KEY:
        return False
    return not read_crs(records) or bool(codes.get(VERTICAL_KEY))


def build_header(cloud: Cloud) -> laspy.LasHeader:
    """Return the source file's header without its outdated records, or a new header."""
    source = cloud.metadata.get("las")
    if source is not None and read_crs(list_records(source)) == cloud.crs:
        header = deepcopy(source)
        for records in (header.vlrs, header.evlrs or []):
            records[:] = [r for r in records if not _is_outdated(r)]
    else:
        header = _create_header(cloud.crs or "")
    has_crs = cloud.crs or _read_geotiff_keys(list_records(header))
    if cloud.unit and not has_crs and header.version.minor >= 4:
        header.global_encoding.wkt = True
        unit = f'UNIT["{cloud.unit}",{cloud.meters_per_unit}]'
        wkt = f'{LOCAL_WKT_PREFIX}LOCAL_DATUM["unknown",32767],{unit}]'
        header.vlrs.append(WktCoordinateSystemVlr(wkt))
    point_format = header.point_format
    if is_rgb(cloud.attributes.get("color")) and point_format.id in COLOR_POINT_FORMATS:
        extras = list(point_format.extra_dimensions)
        point_format = laspy.PointFormat(COLOR_POINT_FORMATS[point_format.id])
        point_format.dimensions += extras
    if point_format is not header.point_format or header.version < MIN_WRITTEN_VERSION:
        header.set_version_and_point_format(max(header.version, MIN_WRITTEN_VERSION), point_format)
    return header


def _is_outdated(record: laspy.VLR) -> bool:
    """Return whether a source file's record describes its layout, attributes or unit."""
    wkt = _find_wkt([record]) or ""
    return record.user_id in ("copc", NOTE_TAG) or wkt.startswith(LOCAL_WKT_PREFIX)


def _create_header(crs: str) -> laspy.LasHeader:
    """Return a header with GeoTIFF keys if they can express `crs`, and otherwise with WKT."""
    code = parse_epsg_code(crs) or 0
    system = lookup_epsg_code(code) if 0 < code < USER_DEFINED else None
    if system and not system.is_compound and (system.is_projected or system.is_geographic):
        header = laspy.LasHeader(version="1.4", point_format=1)
        header.add_crs(system)
        return header
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.global_encoding.wkt = True
    if crs:
        header.vlrs.append(WktCoordinateSystemVlr(to_wkt(crs)))
    return header
