"""A text table's separator and header, detected from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.columns import AXES
from pointfill.io.flatten import reserve_unique_name

SEPARATORS = (";", "\t", ",", "|", " ")
COMMENTS = ("#", "//", "%")
SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING = frozenset({"", "na", "n/a", "null", "none", "-", "-nan(ind)", "1.#qnan", *SHEET_ERRORS})
NUMBER = re.compile(
    r"[-+\u2212]?(?:(?:\d+(?:[.,]\d+)*\.?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.IGNORECASE
)
UNIT = r"(?:\s*[(\[][^()\[\]]*[)\]]|[\s_/]+(?:in\s)?(?:mm|cm|m|ft))?"
AXIS_PATTERNS = [
    [rf"{axis}{UNIT}" for axis in AXES],
    [
        rf"(?:(?:pos(?:ition)?|points?|coord(?:inate)?)[\s_.:]?{axis}|points?[:_]{number}"
        rf"|{axis}[\s_-]?(?:coord(?:inate)?|pos(?:ition)?)){UNIT}"
        for number, axis in enumerate(AXES)
    ],
    [
        rf"(?:x|e|east(?:ing)?){UNIT}",
        rf"(?:y|n|north(?:ing)?){UNIT}",
        rf"(?:z|h|elev(?:ation)?|height|alt(?:itude)?){UNIT}",
    ],
]


@dataclass
class TextLayout:
    """The layout of a text table.

    Attributes:
        separator: A space stands for any run of blanks.
        first_row: The index of the first line of data.
        names: The column names in lower case, if there is a header.
        header: The header's cells as written.
        count: The number of points, if a line above the data gives it.
        sample: The cells of the first rows.
    """

    separator: str
    first_row: int
    names: list[str] | None
    header: list[str] | None
    count: int | None
    sample: list[list[str]]


def split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        if '"' not in line:
            return line.split()
        line = line.replace("\t", " ").strip()
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise PointfillError(f"a quoted value is damaged: {error}") from error
    return [cell.strip() for cell in cells]


def is_comment(line: str) -> bool:
    line = line.lstrip()
    return line.startswith(COMMENTS) and not line.lower().startswith(SHEET_ERRORS)


def count_numbers(cells: list[str]) -> int:
    return sum(len(cell) < 400 and NUMBER.fullmatch(cell) is not None for cell in cells)


def find_layout(lines: list[str]) -> TextLayout:
    separator = _find_separator([line for line in lines if line.strip() and not is_comment(line)])
    rows = [[] if is_comment(line) else split_cells(line, separator) for line in lines]
    limits.COLUMNS.check(max(map(len, rows), default=0))
    numeric = [i for i, cells in enumerate(rows) if count_numbers(cells) >= 3]
    if not numeric:
        raise PointfillError("the file contains no points: none of its first lines has 3 numbers")
    width = Counter(len(rows[i]) for i in numeric).most_common(1)[0][0]

    # A title may hold numbers too, so the header is looked for down to the first full row.
    first_full = next(i for i in numeric if len(rows[i]) == width)
    for i in reversed(range(first_full)):
        header = _split_header(lines[i], separator)
        names = _parse_column_names(header)
        # A comment that merely mentions x, y and z is no header.
        if names and (not is_comment(lines[i]) or len(header) == width):
            first_row = next(j for j in range(i + 1, len(rows)) if _is_data(rows[j], 1))
            break
    else:
        header, names = None, None
        first_row = next(i for i, cells in enumerate(rows) if _is_data(cells, 2))
        if _is_column_numbers(rows[first_row], rows[first_row + 1 :]):
            first_row += 1
        _check_unknown_header(rows[:first_row], width, separator)

    filled_rows = [[cell for cell in cells if cell] for cells in rows[:first_row]]
    counts = [c[0] for c in filled_rows if len(c) == 1 and c[0].isdecimal() and len(c[0]) < 20]
    sample = [cells for cells in rows[first_row:] if len(cells) >= 3 and any(cells)]
    if separator == "," and names is None:
        _check_decimal_commas(sample)
    return TextLayout(
        separator, first_row, names, header, int(counts[-1]) if counts else None, sample
    )


def _find_separator(lines: list[str]) -> str:
    """Return the separator that yields the most numbers, and then the fewest row lengths."""

    def score_separator(separator: str) -> tuple[int, int]:
        rows = [split_cells(line, separator) for line in lines[-20:]]
        rows = [cells for cells in rows if count_numbers(cells[:64]) >= 3]
        return sum(count_numbers(cells[:64]) for cells in rows), -len(set(map(len, rows)))

    return max(SEPARATORS, key=score_separator)


def _is_data(cells: list[str], min_number_count: int) -> bool:
    """Return whether a row is a point, even a damaged one, and not a title."""
    numbers = count_numbers(cells)
    filled = sum(cell.lower() not in MISSING for cell in cells)
    return numbers >= min_number_count and len(cells) >= 2 and 2 * numbers >= min(filled, 6)


def _split_header(line: str, separator: str) -> list[str]:
    line = line.lstrip("#/% ")
    if separator == " ":
        line = re.sub(r"\s(?=[(\[])", "", line)  # "X [m]" is one name.
    # Writers such as np.savetxt leave the header's separator to the user.
    choices = [split_cells(line, choice) for choice in (separator, *SEPARATORS)]
    return next((cells for cells in choices if len(cells) >= 3), [])


def _parse_column_names(header: list[str]) -> list[str] | None:
    """Return the column names with the coordinates as x, y and z, or None if one is absent."""
    names = [cell.lower().removeprefix("'") for cell in header]
    for patterns in AXIS_PATTERNS:
        matches = [[i for i, name in enumerate(names) if re.fullmatch(p, name)] for p in patterns]
        if not all(matches):
            continue
        if max(map(len, matches)) > 1:
            repeated = [header[i] for i in max(matches, key=len)]
            raise PointfillError(f"the columns {repeated} name one coordinate; rename or drop one")
        axes = {columns[0]: axis for columns, axis in zip(matches, AXES, strict=True)}
        used_names = set(AXES)
        return [
            axes.get(i) or (name and reserve_unique_name(name, used_names))
            for i, name in enumerate(names)
        ]
    return None


def _is_column_numbers(cells: list[str], following_rows: list[list[str]]) -> bool:
    """Return whether a row is the 0,1,2 that pandas writes above unnamed columns."""
    numbers = [cell for cell in cells if cell]
    has_fractions = any("." in cell for row in following_rows[:20] for cell in row)
    return has_fractions and numbers == [str(number) for number in range(len(numbers))]


def _check_unknown_header(preceding_rows: list[list[str]], width: int, separator: str) -> None:
    last = next((cells for cells in reversed(preceding_rows) if any(cells)), [])
    if any(re.fullmatch(rf"lat(?:itude)?{UNIT}", cell.lower()) for cell in last):
        raise PointfillError("latitude and longitude are not lengths; project them to x and y")
    names_an_axis = any(cell.lower() in AXES for cell in last)
    is_header = len(last) == width and all(last[1:]) and count_numbers(last) == 0
    if is_header and (names_an_axis or (width > 3 and separator != " ")):
        raise PointfillError(f"name the coordinates x, y and z in its header, {last[:12]}")


def _check_decimal_commas(sample: list[list[str]]) -> None:
    """Refuse commas that are also decimal marks, as a cell such as the 05 of 1,05 shows."""
    cells = [cell for row in sample for cell in row[:6]]
    if all(len(row) >= 6 for row in sample) and not any("." in cell for cell in cells):
        for cell in cells:
            if re.fullmatch(r"0\d+|-0", cell):
                raise PointfillError(
                    f"commas seem to be both separators and decimal marks, as at {cell!r}; "
                    "save it with semicolons or with decimal points"
                )
