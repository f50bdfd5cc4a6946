"""A cloud from a table's columns, identified by their names or else by their values."""

from collections.abc import Iterable, Mapping

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io.precision import cast_exactly

Columns = dict[str, np.ndarray]

MIN_ROWS_FOR_SEQUENCE, MIN_ROWS_FOR_CORRELATION = (
    8,
    100,
)  # Fewer rows match by chance.
MIN_UNIQUE_ID_FRACTION = 0.9  # Survey files repeat a few point IDs.
AXES = ("x", "y", "z")
TRIPLES = {
    "color": [
        ("red", "green", "blue"),
        ("r", "g", "b"),
        ("diffuse_red", "diffuse_green", "diffuse_blue"),
        ("rf", "gf", "bf"),
    ],
    "normal": [
        ("nx", "ny", "nz"),
        ("normal_x", "normal_y", "normal_z"),
        ("normalx", "normaly", "normalz"),
    ],
}


def split_records(records: np.ndarray) -> Columns:
    return {name: records[name] for name in records.dtype.names or ()}


def pack_records(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return one packed, little-endian record for each row."""
    layout = [(name, c.dtype.newbyteorder("<"), c.shape[1:]) for name, c in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), layout)
    for name, column in columns.items():
        records[name] = column
    return records


def split_columns(names: Iterable[str], values: np.ndarray) -> Columns:
    return dict(zip(names, values.T, strict=True))


def to_native_layout(values: np.ndarray) -> np.ndarray:
    """Return the values contiguous and in native byte order, as tensors and kernels require."""
    dtype = values.dtype if values.dtype.isnative else values.dtype.newbyteorder("=")
    return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])


def pop_triple(columns: Columns, names: Iterable[str], dtype: type | None) -> np.ndarray | None:
    """Remove three numeric columns, named in any letter case, and return them as (N, 3)."""
    keys = []
    for name in names:
        key = name if name in columns else next((n for n in columns if n.lower() == name), "")
        if not (key and columns[key].ndim == 1 and columns[key].dtype.kind in "iuf"):
            return None
        keys.append(key)
    return np.stack([columns.pop(name) for name in keys], axis=1, dtype=dtype)


def build_cloud_from_columns(columns: Mapping[str, np.ndarray]) -> Cloud:
    remaining = dict(columns)
    points = pop_triple(remaining, AXES, np.float64)
    if points is None:
        raise PointfillError(f"expected numeric columns x, y and z, got {list(columns)[:12]}")
    attributes = {}
    for name, name_triples in TRIPLES.items():
        for name_triple in name_triples:
            if (
                name not in remaining
                and (triple := pop_triple(remaining, name_triple, None)) is not None
            ):
                attributes[name] = triple
                break
    if "observed" in remaining and remaining["observed"].dtype.kind in "iuf":
        flags = cast_exactly(remaining["observed"], bool)
        remaining["observed"] = remaining["observed"] if flags is None else flags
    return Cloud(
        points, attributes | {name: to_native_layout(values) for name, values in remaining.items()}
    )


def narrow_color(cloud: Cloud) -> Cloud:
    """Cast integer colors to uint8 or uint16, for sources that declare no type."""
    color = cloud.attributes.get("color")
    if color is not None and color.size and (color.dtype.kind in "iu" or color.max() > 1):
        narrowed = cast_exactly(color, np.uint8, np.uint16)
        cloud.attributes["color"] = color if narrowed is None else narrowed
    return cloud


def infer_column_names(columns: list[np.ndarray]) -> list[str]:
    """Infer names for unnamed columns. An ambiguous column is called `column_<n>`."""
    names = [f"column_{index + 1}" for index in range(len(columns))]
    if len(columns) > 3 and _has_id_column(columns):
        return ["index", *infer_column_names(columns[1:])]
    names[:3] = AXES
    unnamed = [i for i in range(3, len(columns)) if columns[i].dtype.kind in "iuf"]
    for name, predicate in (("normal", is_normal), ("color", is_color)):
        starts = [i for i in unnamed if {i + 1, i + 2} <= set(unnamed)]
        starts = [i for i in starts if predicate(columns[i : i + 3])]
        if len(starts) == 1 and len(columns) <= 12:
            names[starts[0] : starts[0] + 3] = TRIPLES[name][0]
            unnamed = [i for i in unnamed if not 0 <= i - starts[0] < 3]
    if unnamed == [3]:
        names[3] = "intensity"
    return names


def _has_id_column(columns: list[np.ndarray]) -> bool:
    """Return whether the first column holds point IDs, and not x."""
    first, x, y, z = columns[:4]
    if first.dtype.kind not in "iuf":
        return True
    if (
        len(first) < 3
        or not _is_integral(first)
        or any(c.dtype.kind not in "iuf" for c in (x, y, z))
    ):
        return False
    steps = np.diff(first.astype(float))
    if len(first) >= MIN_ROWS_FOR_SEQUENCE and (steps == 1).all():
        return True
    if len(columns) == 6 and (is_color(columns[3:]) or is_normal(columns[3:])):
        return False
    if _is_integral(x) or _is_integral(y):  # Then integers do not indicate IDs.
        is_ambiguous = len(first) >= MIN_ROWS_FOR_SEQUENCE and bool((steps > 0).all())
    elif len(np.unique(first)) >= MIN_UNIQUE_ID_FRACTION * len(first):
        return True
    else:
        is_ambiguous = len(first) >= MIN_ROWS_FOR_SEQUENCE
    if is_ambiguous:
        raise PointfillError(
            "the first column may be x, a point ID or a label; "
            "name the columns, as in id,x,y,z, or keep only the coordinates"
        )
    return False


def _sample_rows(columns: list[np.ndarray]) -> np.ndarray:
    """Return (N, C) evenly spaced finite rows, or none if a column holds text."""
    if any(column.dtype.kind not in "iuf" for column in columns):
        return np.empty((0, len(columns)))
    table = np.stack([column[:: len(column) // 1024 + 1] for column in columns], 1, dtype=float)
    return table[np.isfinite(table).all(axis=1)]


def _is_integral(column: np.ndarray) -> bool:
    return not (_sample_rows([column]) % 1).any()


def is_normal(triple: list[np.ndarray]) -> bool:
    lengths = np.linalg.norm(_sample_rows(triple), axis=1)
    lengths = lengths[lengths > 0]
    return len(lengths) > 0 and bool((np.abs(lengths - 1) < 0.02).all())


def is_color(triple: list[np.ndarray]) -> bool:
    values = _sample_rows(triple)
    is_bytes = (values % 1 == 0).all() and (values <= 255).all()
    return len(values) > 0 and bool((values >= 0).all() and (is_bytes or (values <= 1).all()))


def infer_pts_column_names(columns: list[np.ndarray]) -> list[str]:
    """Return Leica's order of intensity, color and normal, unless the values show another."""
    if len(columns) not in (7, 10):
        return infer_column_names(columns)
    start = 7
    if len(columns) == 10:
        start = next((i for i in (7, 6, 4, 3) if is_normal(columns[i : i + 3])), 7)
    candidates = columns[3:start] + columns[start + 3 :]
    names = ["intensity", *TRIPLES["color"][0]]
    if is_color(candidates[:3]) and (
        not is_color(candidates[1:]) or _is_intensity_last(candidates)
    ):
        names.append(names.pop(0))
    names[start - 3 : start - 3] = TRIPLES["normal"][0] if len(columns) == 10 else ()
    return [*AXES, *names]


def _is_intensity_last(candidates: list[np.ndarray]) -> bool:
    """Decide among four columns of bytes: color channels correlate, and the intensity does not."""
    values = _sample_rows(candidates)
    if len(values) < MIN_ROWS_FOR_CORRELATION:
        return False
    varies = np.ptp(values, axis=0) > 0
    if not varies.all():
        return bool(varies[0] == varies[1] == varies[2] != varies[3])
    first, _, _, last = np.abs(np.corrcoef(values.T))[:, 1:3].mean(axis=1)
    return bool(first - last > 0.25)
