"""Small files of named values or of rows of numbers: the common parser for cameras and poses."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.errors import PointfillError
from pointfill.io import archives, limits, npy

type Rows = list[list[str]]

_CELL = re.compile(r"[^\s,;:|=\"']+")
# A spreadsheet's negative number, such as (1.5), keeps its parentheses, so that it is refused.
_DECORATION = re.compile(
    r"(\(\d+[.,]\d+\))|^sep=.|\b(?:np\.)?(?:array|tensor)(?=\()|dtype=[\w.]+|[\[\]()]"
)
_COMMENT_START = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # Not a spreadsheet's #DIV/0! or #N/A.
# A comma is a decimal mark where quotes or another separator delimit the number that it is in,
_DECIMAL_COMMA = re.compile(r'"-?\d+,\d+"|\d,\d+[;\t |]+-?\d|[;\t |=]-?\d+,\d')
# unless the text also has a decimal point beside a comma, or three values joined by commas.
_SEPARATING_COMMA = re.compile(r"\d,-?\d+,-?\d|\.\d+,\d|,\d+\.\d")


def read_document(path: Path) -> Any:
    """Return the dictionaries, lists or arrays of a structured file, or None for plain text."""
    limits.DOCUMENT_BYTES.check(path.stat().st_size)
    match path.suffix.lower():
        case ".npy":
            return npy.load_array(path)
        case ".npz" | ".mat" | ".h5" | ".hdf5":
            return archives.read_arrays(path)
        case ".json":
            return json.loads(path.read_text("utf-8-sig"))
        case ".yaml" | ".yml":
            return parse_yaml(read_text(path))
        case ".xml":
            return _parse_xml(path)
    return None


def read_text(path: Path) -> str:
    text = path.read_text("utf-8-sig", "replace")
    if "\0" in text:
        raise PointfillError(
            f"unsupported format {path.suffix!r}: expected UTF-8 text, JSON, YAML, XML, "
            "NPY, NPZ or MAT"
        )
    return text


def parse_yaml(text: str) -> Any:
    """Return the first document. Scalars stay strings, and tags such as OpenCV's are ignored."""
    import yaml

    # OpenCV writes a directive that is not YAML, and `rostopic echo` may print a warning first.
    text = re.sub(r"(?m)^(%YAML|WARNING:).*", "", text)
    try:
        return next(filter(None, yaml.load_all(text, yaml.BaseLoader)), {})
    except yaml.YAMLError as error:
        raise PointfillError(f"invalid YAML: {error}") from error


def _parse_xml(path: Path) -> Any:
    """Parse OpenCV's FileStorage, in which an element holds elements or a list of numbers."""
    from xml.etree import ElementTree

    def convert_element(element: ElementTree.Element) -> Any:
        if len(element):
            return {child.tag: convert_element(child) for child in element}
        words = (element.text or "").split()
        return words[0] if len(words) == 1 else words

    return convert_element(ElementTree.parse(path).getroot())


def split_rows(text: str) -> Rows:
    """Split text into the words and numbers of each line, with decimal commas as points.

    Brackets are dropped, so that printed arrays and lists are accepted. A comment is dropped if
    it follows a value, and otherwise is a row whose first cell is "#".
    """
    text = _DECORATION.sub(lambda match: match[1] or " ", text).replace("\u2212", "-")
    lines = [(*_COMMENT_START.split(line, maxsplit=1), "")[:2] for line in text.splitlines()]
    data = "\n".join(line for line, _ in lines)
    has_decimal_commas = _DECIMAL_COMMA.search(data) and not _SEPARATING_COMMA.search(data)
    rows = []
    for line, comment in lines:
        if has_decimal_commas:
            line = re.sub(r"(?<=\d),(?=\d)", ".", line)
        if not (cells := _CELL.findall(line)) and comment:
            cells = ["#", *_CELL.findall(comment)]
        rows.append(cells)
    return rows


def to_numbers(values: Any, name: str) -> np.ndarray:
    """Convert a number, a nested list, an array or an OpenCV matrix node to a float64 array."""
    if isinstance(values, dict):
        values = values.get("data")
    if isinstance(values, list | tuple):
        _check_nested_size(values)
    try:
        array = npy.as_array(values)
        return array.astype(object).astype(float) if values is not None else np.empty(0)
    except (ValueError, TypeError) as error:
        raise PointfillError(f"{name} must be numbers, got {str(values)[:60]!r}") from error


def _check_nested_size(values: list | tuple) -> None:
    """Refuse nested lists that YAML aliases expand to more values than a file can hold."""
    level, depth = [values], 0
    while level := [item for item in level if isinstance(item, list | tuple)]:
        depth += 1
        limits.DOCUMENT_VALUES.check(sum(map(len, level)))
        if depth > 4:
            raise PointfillError(f"expected a matrix, got lists nested {depth} deep")
        level = [child for item in level for child in item]


def normalize_key(key: Any) -> str:
    """Return a key in lower case, without punctuation: `image_width` equals `Image Width`."""
    return re.sub(r"[^a-z0-9]", "", str(key).lower())
