"""Coordinate reference systems, given as WKT or as `EPSG:<code>`.

WKT states its own kind and units. An EPSG code needs the database of pyproj, the extra `crs`.
"""

import re
from importlib.util import find_spec
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, import_extra
from pointfill.io.precision import sample_finite_rows
from pointfill.units import find_unit

# A degree is about 100 km, so a scan in degrees and meters is this much taller than it is wide.
_MIN_DEGREE_ASPECT_RATIO = 1000
_LINEAR_UNIT = re.compile(r'\b(?:LENGTH)?UNIT\s*\[\s*"[^"]*"\s*,\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)')


def parse_epsg_code(crs: str) -> int | None:
    match = re.fullmatch(r"EPSG:(\d{1,9})", crs)
    return int(match[1]) if match else None


def lookup_epsg_code(code: int) -> Any:
    """Return the `pyproj.CRS` of an EPSG code, or None if its database has no such code."""
    pyproj = import_extra("pyproj", "crs")
    try:
        return pyproj.CRS.from_epsg(code)
    except pyproj.exceptions.CRSError:
        return None


def to_wkt(crs: str) -> str:
    """Return the WKT of an EPSG code, as LAS and E57 require, and any other text unchanged."""
    code = parse_epsg_code(crs)
    if code is None or (system := lookup_epsg_code(code)) is None:
        return crs
    # Every reader accepts WKT1, but it cannot express a geographic CRS with heights.
    return system.to_wkt("WKT2_2019" if system.type_name == "Geographic 3D CRS" else "WKT1_GDAL")


def find_crs_units(crs: str) -> tuple[str | None, str | None]:
    """Return the horizontal and the vertical unit, each None if it is unknown or not a length."""
    wkt = to_wkt(crs) if find_spec("pyproj") else crs
    if _is_geographic(wkt):
        return None, None
    wkt = wkt.replace('"US survey foot",1.0]', '"US survey foot",0.3048006096]')  # From libLAS.
    horizontal, *vertical = re.split(r"\bVERT(?:_CS|CS|CRS)\s*\[", wkt.partition("TARGETCRS")[0])
    # The axes' unit follows those of the ellipsoid and of the projection's parameters.
    lengths = [_LINEAR_UNIT.findall(part) for part in (horizontal, "".join(vertical))]
    horizontal_unit, vertical_unit = (find_unit(float(x[-1])) if x else None for x in lengths)
    return horizontal_unit, vertical_unit


def _is_geographic(wkt: str) -> bool | None:
    """Return whether the horizontal axes are angles, or None if the text is not WKT."""
    kind = re.search(r"\b(PROJ|GEOG|GEOC|GEOD|LOCAL_|ENG)C(?:R)?S\s*\[", wkt)
    return kind and (kind[1] == "GEOG" or (kind[1] == "GEOD" and "CS[ellipsoidal" in wkt))


def require_lengths(cloud: Cloud) -> None:
    """Refuse longitudes and latitudes, in which distances and shapes have no meaning."""
    sample = sample_finite_rows(cloud.points)
    if not len(sample) or np.abs(sample[:, :2]).max() > 360:
        return
    is_geographic = _is_geographic(to_wkt(cloud.crs or ""))
    if is_geographic is None:
        *widths, height = np.ptp(sample, axis=0)
        is_geographic = 0 < _MIN_DEGREE_ASPECT_RATIO * max(widths) < height
    if is_geographic:
        raise PointfillError(
            "x and y are degrees of longitude and latitude, not lengths; "
            "project the cloud first, for example to its UTM zone"
        )
