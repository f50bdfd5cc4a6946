"""Points as rows of text: XYZ, PTS, CSV and similar formats."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.colors import convert_colors, is_rgb
from pointfill.io.columns import (
    AXES,
    Columns,
    build_cloud_from_columns,
    infer_column_names,
    infer_pts_column_names,
    narrow_color,
    split_columns,
)
from pointfill.io.error_context import suppress_warnings
from pointfill.io.flatten import (
    PendingFile,
    list_context_fields,
    reserve_unique_name,
    split_attribute,
)
from pointfill.io.precision import cast_exactly
from pointfill.io.text_layout import (
    MISSING,
    TextLayout,
    count_numbers,
    find_layout,
    is_comment,
    split_cells,
)

SAMPLE_LINES = 200
ROWS_PER_BLOCK = 1 << 14
TEXT = np.dtypes.StringDType()
FORMULA_START = re.compile(r"^(?=[=+\-@'#/%\t\r])")
# Such as (1.5), 1.5-, 2 694,8 or 1.5 m.
DECORATED_NUMBER = re.compile(r"\W?\d[\d\s']*[.,]\d+(?:[-)]|\s?[a-z]{1,2})?")
WRITTEN_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# These have no header: the suffix says what follows x, y and z.
FIXED_COLUMNS = {".pts": ("intensity", "color"), ".xyzn": ("normal",), ".xyzrgb": ("color",)}
COLOR_TYPES = {".pts": "u1", ".xyzrgb": "f8"}
SIX_COLUMNS = {".xyzn": (*AXES, "nx", "ny", "nz"), ".xyzrgb": (*AXES, "red", "green", "blue")}


def read_layout(path: Path) -> TextLayout:
    lines = list(islice(_read_lines(path), SAMPLE_LINES))
    if any("\0" in line for line in lines):
        raise PointfillError("it is not UTF-8 text; if it is UTF-16, save it again as UTF-8")
    return find_layout(lines)


def read(path: Path) -> Cloud:
    layout, suffix = read_layout(path), path.suffix.lower()
    if layout.count is not None:
        limits.POINTS.check(layout.count)
    columns = _read_plain_numbers(path, layout) or _read_cells(path, layout)
    if layout.count is not None and len(columns[0]) < layout.count:
        raise PointfillError(f"truncated: it holds {len(columns[0]):,} of {layout.count:,} points")
    limits.POINTS.check(len(columns[0]))

    if layout.names is None:
        width, columns = len(columns), [column for column in columns if not _is_blank(column)]
        if len(columns) < 3:
            raise PointfillError(f"expected at least 3 columns of values, got {len(columns)}")
        if len(columns) == 3 < width and infer_column_names([*columns, columns[-1]])[0] == "index":
            raise PointfillError("the first column holds point IDs, and z is empty")
        fixed_names = len(columns) == 6 and SIX_COLUMNS.get(suffix)
        infer_names = infer_pts_column_names if suffix == ".pts" else infer_column_names
        named = dict(zip(fixed_names or infer_names(columns), columns, strict=True))
    else:
        named = {
            name or f"column_{number + 1}": column
            for number, (name, column) in enumerate(zip(layout.names, columns, strict=False))
            if name or not _is_blank(column)
        }
    cloud = build_cloud_from_columns(named)
    if suffix == ".xyzrgb" and "color" in cloud.attributes:  # Its "1 0 0" is red, not near black.
        cloud.attributes["color"] = cloud.attributes["color"].astype(float)
    return narrow_color(cloud)


def _read_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(limits.MAX_HEADER_BYTES):
            if len(line) == limits.MAX_HEADER_BYTES:
                raise PointfillError("it is not rows of text: a line is longer than 1 MiB")
            yield line


def _is_blank(column: np.ndarray) -> bool:
    return column.dtype == TEXT and not (column != "").any()


def _read_plain_numbers(path: Path, layout: TextLayout) -> list[np.ndarray] | None:
    """Read a purely numeric file with NumPy's fast parser, or return None."""
    try:
        with suppress_warnings():
            table = np.loadtxt(
                path,
                delimiter=layout.separator.strip(" ") or None,
                skiprows=layout.first_row,
                encoding="utf-8-sig",
                comments=None,
                ndmin=2,
            )
    except ValueError:
        return None
    width = table.shape[1]
    if width < 3 or len(layout.names or range(width)) != width:
        return None
    columns = list(table.T)
    for i, column in enumerate(columns):
        if all(cells[i].lstrip("+-").isdecimal() for cells in layout.sample):
            if np.abs(column).max() >= 2**53:  # Such as times in nanoseconds.
                return None
            integers = cast_exactly(column, np.int64)
            columns[i] = column if integers is None else integers
    return columns


def _read_rows(path: Path, layout: TextLayout, width: int) -> Iterator[list[str]]:
    """Yield each point's line number, then its `width` cells."""
    for number, line in islice(enumerate(_read_lines(path), 1), layout.first_row, None):
        cells = split_cells(line, layout.separator)
        if not any(cells) or is_comment(line) or cells == layout.header:
            continue
        if len(cells) != width:
            if len(cells) == 1 and path.suffix.lower() == ".pts" and cells[0].isdecimal():
                layout.count = (layout.count or 0) + int(cells[0][:20])  # The next scan's count.
                continue
            if cells == ["\x1a"]:  # The end-of-file mark of DOS.
                continue
            if any(cells[width:]) or len(cells) < _count_filled_columns(layout):
                if line.count('"') % 2:
                    raise PointfillError(f"line {number:,}: a quoted value has a line break in it")
                raise PointfillError(
                    f"line {number:,} has {len(cells)} values where {width} are expected: "
                    f"{line.strip()[:60]!r}"
                )
            cells = (cells + [""] * width)[:width]
        cells.insert(0, str(number))
        yield cells


def _count_filled_columns(layout: TextLayout) -> int:
    """Count the columns, without the empty ones that a trailing separator adds."""
    cells = layout.names or layout.sample[0]
    return max(3, *(i + 1 for i, cell in enumerate(cells) if cell))


def _read_cells(path: Path, layout: TextLayout) -> list[np.ndarray]:
    """Read a file with missing values, text, quotes or decimal commas."""
    if not layout.sample:
        raise PointfillError("the file contains no points")
    width = len(layout.names or layout.sample[0])
    rows = _read_rows(path, layout, width)
    blocks = []
    while block := list(islice(rows, ROWS_PER_BLOCK)):
        blocks.append(np.array(block, TEXT))
        limits.POINTS.check(ROWS_PER_BLOCK * (len(blocks) - 1))
    if not blocks:
        raise PointfillError("the file contains no points")
    lines, *table = np.concatenate(blocks).T
    columns = []
    for i, cells in enumerate(table):
        # Without a header, numbers in an unsupported form must not be taken for point IDs.
        is_axis = (
            layout.names[i] in AXES if layout.names else i < 4 and _is_decorated_numeric(cells)
        )
        columns.append(_parse_column(cells, lines, is_axis))
    return columns


def _is_decorated_numeric(cells: np.ndarray) -> bool:
    sample = cells[:SAMPLE_LINES].tolist()
    return 2 * sum(bool(DECORATED_NUMBER.fullmatch(cell)) for cell in sample) > len(sample)


def _parse_column(cells: np.ndarray, lines: np.ndarray, is_axis: bool) -> np.ndarray:
    """Parse the cells as integers, floats or text: the first type that fits all of them."""
    for dtype in (np.int64, np.uint64, np.float64):
        with suppress(ValueError, OverflowError):
            return cells.astype(dtype)
    lowered = np.strings.lower(cells)
    missing = np.isin(lowered, np.array(sorted(MISSING), TEXT))
    present = np.flatnonzero(~missing)
    if len(present) and ((lowered == "true") | (lowered == "false")).all():
        return lowered == "true"
    sample = cells[present[:SAMPLE_LINES]].tolist()
    if not is_axis and 2 * count_numbers(sample) <= len(sample):
        return _unescape_formulas(cells)

    numbers = np.strings.replace(np.where(missing, "nan", cells).astype(TEXT), "\u2212", "-")
    has_comma = np.strings.find(numbers, ",") >= 0
    is_ambiguous = has_comma & _are_commas_ambiguous(numbers[~missing], has_comma[~missing])
    numbers = np.strings.replace(numbers, ",", ".")
    if is_ambiguous.any():
        row = is_ambiguous.argmax()
        raise PointfillError(
            f"line {lines[row]}: the comma in {cells[row][:40]!r} may mark thousands or decimals; "
            "save the file without thousands separators"
        )
    try:
        return numbers.astype(np.float64)
    except ValueError:
        row = next(row for row in present if not _is_float(numbers[row]))
        raise PointfillError(f"line {lines[row]}: {cells[row][:40]!r} is not a number") from None


def _are_commas_ambiguous(numbers: np.ndarray, has_comma: np.ndarray) -> bool:
    """Return whether the column also has decimal points, or all commas could group thousands."""
    if (np.strings.find(numbers, ".") >= 0).any():
        return True
    thousands = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
    return not has_comma.all() and all(map(thousands.fullmatch, numbers[has_comma]))


def _is_float(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _unescape_formulas(cells: np.ndarray) -> np.ndarray:
    escaped = np.strings.startswith(cells, "'")
    cells[escaped] = np.strings.replace(cells[escaped], "'", "", 1)
    return cells


def _escape_formula(text: str) -> str:
    """Prefix a quote to text that a spreadsheet would evaluate as a formula."""
    return FORMULA_START.sub("'", text)


def encode(cloud: Cloud, suffix: str) -> PendingFile:
    columns, used_names = split_columns(AXES, cloud.points), set(AXES)
    printable = {name: v for name, v in cloud.attributes.items() if _is_printable(v)}
    kept = [name for name in FIXED_COLUMNS.get(suffix, printable) if name in printable]
    lost = [name for name in cloud.attributes if name not in kept]
    for name in kept:
        values = printable[name]
        if name == "color" and suffix in COLOR_TYPES and is_rgb(values):
            values = convert_colors(values, COLOR_TYPES[suffix])
        for part, column in split_attribute(name, values).items():
            if suffix not in WRITTEN_SEPARATORS or not part.isprintable():
                part = re.sub(r"\W", "_", part)
            columns[reserve_unique_name(part, used_names)] = column
    return PendingFile(
        lambda path: _save_table(path, suffix, columns), lost + list_context_fields(cloud)
    )


def _is_printable(values: np.ndarray) -> bool:
    if values.dtype.kind in "UT":
        return all(text.isprintable() for text in np.unique(values).tolist())
    return values.dtype.kind in "biuf" and values.dtype.itemsize <= 8


def _save_table(path: Path, suffix: str, columns: Columns) -> None:
    separator = WRITTEN_SEPARATORS.get(suffix, " ")
    count = len(columns["x"])
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        if suffix in WRITTEN_SEPARATORS:
            writer.writerow(map(_escape_formula, columns))
        elif suffix == ".pts":
            writer.writerow([count])
        elif len(columns) > 3 and suffix not in FIXED_COLUMNS:
            writer.writerow(["#", *columns])
        for start in range(0, count, ROWS_PER_BLOCK):
            block = (
                _format_cells(column[start : start + ROWS_PER_BLOCK]) for column in columns.values()
            )
            writer.writerows(zip(*block, strict=True))


def _format_cells(column: np.ndarray) -> list:
    if column.dtype.kind in "UT":
        return [_escape_formula(text) or "'" for text in column.tolist()]
    return (column.view(np.uint8) if column.dtype == bool else column).tolist()
