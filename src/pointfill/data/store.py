"""The prepared dataset on disk: an index, and memory-mapped shards of shapes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from pointfill.data.outer_surface import SOLID_CELLS, SURFACE_POINT_COUNT, Shape
from pointfill.errors import PointfillError
from pointfill.io.atomic import atomic_path

FORMAT, VERSION = "pointfill-dataset", 1
INDEX_FILE = "dataset.json"
_QUANTIZATION_SCALE = 65000
_RECORD_DTYPE = np.dtype(
    [
        ("surface", "<i2", (SURFACE_POINT_COUNT, 3)),
        ("face", "<i4", (SURFACE_POINT_COUNT,)),
        ("solid", "u1", (SOLID_CELLS**3 // 8,)),
        ("sides", "<f4", (3,)),
        ("triangles", "<i8", (2,)),
    ]
)


@dataclass(frozen=True)
class Entry:
    """A shape's metadata and location. `weight` is its frequency relative to its category."""

    name: str
    split: str
    category: str
    shard: str
    row: int
    weight: float = field(default=1.0, repr=False)


def write_shard(directory: Path, shard: str, shapes: Sequence[Shape]) -> None:
    records, start = np.zeros(len(shapes), _RECORD_DTYPE), 0
    for row, shape in enumerate(shapes):
        stop = start + len(shape.triangles)
        surface = np.round(shape.surface * _QUANTIZATION_SCALE)
        records[row] = surface, shape.face, shape.solid, shape.sides, (start, stop)
        start = stop
    triangles = np.concatenate([np.empty((0, 3, 3), np.float32), *(s.triangles for s in shapes)])
    for part, array in (("shapes", records), ("triangles", triangles)):
        with atomic_path(directory / f"{shard}.{part}.npy") as path, path.open("wb") as file:
            np.save(file, array)


def write_index(directory: Path, entries: Sequence[Entry], origin: str | None = None) -> None:
    """`origin` identifies the mesh directories, so that `prepare` can detect different ones."""
    shapes = [asdict(entry) for entry in entries]
    for shape in shapes:
        if shape["weight"] == 1:  # A dataset without weights also opens in earlier releases.
            del shape["weight"]
    index = {"format": FORMAT, "version": VERSION, "origin": origin, "shapes": shapes}
    with atomic_path(directory / INDEX_FILE) as path:
        path.write_text(json.dumps(index))


def read_index(directory: Path) -> list[Entry]:
    path = directory / INDEX_FILE
    if not path.is_file():
        raise PointfillError(
            f"{directory} is not a prepared dataset; "
            "make one with: pointfill prepare MESHES -o DATA"
        )
    try:
        index = json.loads(path.read_bytes())
        if (index["format"], index["version"]) != (FORMAT, VERSION):
            raise ValueError(
                f"expected {FORMAT} {VERSION}, got {index['format']} {index['version']}"
            )
        return [Entry(**entry) for entry in index["shapes"]]
    except (ValueError, KeyError, TypeError) as error:
        raise PointfillError(f"{path} cannot be read: {error}") from error


def read_origin(directory: Path) -> str | None:
    return json.loads((directory / INDEX_FILE).read_bytes()).get("origin")


class ShapeStore:
    """The shapes of one split, from the index or from `entries`.

    Each process memory-maps a shard on first use.
    """

    def __init__(self, directory: Path, split: str, entries: Sequence[Entry] = ()) -> None:
        self.directory = directory
        self.entries = [entry for entry in entries or read_index(directory) if entry.split == split]
        if not self.entries:
            raise PointfillError(f"{directory} has no shapes in its {split} split")
        self._shards: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_shards": {}}

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> Shape:
        entry = self.entries[index]
        if entry.shard not in self._shards:
            self._shards[entry.shard] = self._map_shard(entry.shard)
        records, triangles = self._shards[entry.shard]
        record = records[entry.row]
        return Shape(
            triangles[slice(*record["triangles"])],
            record["surface"] / np.float32(_QUANTIZATION_SCALE),
            record["face"],
            record["solid"],
            record["sides"],
        )

    def _map_shard(self, shard: str) -> tuple[np.ndarray, np.ndarray]:
        try:
            records, triangles = (
                np.asarray(np.load(self.directory / f"{shard}.{part}.npy", mmap_mode="r"))
                for part in ("shapes", "triangles")
            )
            if records.dtype != _RECORD_DTYPE:
                raise ValueError(f"expected record dtype {_RECORD_DTYPE}, got {records.dtype}")
        except (ValueError, EOFError, OSError) as error:
            raise PointfillError(
                f"{self.directory}: shard {shard} is damaged ({error}); prepare a new directory"
            ) from error
        return records, triangles
