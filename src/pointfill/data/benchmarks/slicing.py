"""Build a MissingShapeNet from any meshes."""

import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from pointfill.data.benchmarks import missing_shapenet as layout
from pointfill.data.benchmarks.base import CUT_COUNT, split_in_half
from pointfill.data.preparation import PreparationReport, list_directories, prepare
from pointfill.data.scanner import sample_direction
from pointfill.data.store import Entry, ShapeStore
from pointfill.errors import PointfillError
from pointfill.io import write
from pointfill.io.atomic import atomic_path

_UNFINISHED = ".unfinished"
_Z_UP = [2, 0, 1]
"""Permutes a prepared shape's axes (Y up, X lateral) to MissingShapeNet's (Z up, Y lateral)."""


def prepare_missing_shapenet(
    meshes: str | Path | Sequence[str | Path] | None,
    out: str | Path,
    generated: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    recombined: int = 0,
    **options: Any,
) -> PreparationReport:
    """As `prepare`, but write the shapes and their halves in MissingShapeNet's layout."""
    out = Path(out)
    prepared = out / _UNFINISHED
    if any(out.resolve().is_relative_to(d.resolve()) for d in list_directories(meshes)):
        raise PointfillError(f"{out} lies among the meshes; prepare into another directory")
    if out.exists() and any(out.iterdir()) and not prepared.exists():
        raise PointfillError(f"{out} is not empty; prepare into a new directory")
    report = prepare(meshes, prepared, generated, on_progress, recombined, **options)
    used: set[str] = set()
    total = len(report.entries)
    for split in sorted({entry.split for entry in report.entries}):
        _write_split(out, ShapeStore(prepared, split), used, lambda: on_progress(len(used), total))
    # No shard is memory-mapped at this point. Windows cannot delete a mapped file.
    shutil.rmtree(prepared)
    return report


def _write_split(
    out: Path, store: ShapeStore, used: set[str], on_shape: Callable[[], None]
) -> None:
    split, names = store.entries[0].split, []
    for index, entry in enumerate(store.entries):
        names.append(_make_unique_name(entry, used))
        ground_truth = layout.to_ground_truth(store[index].surface)[:, _Z_UP]
        for path, points in _make_clouds(names[-1], split, ground_truth, index).items():
            write(out / path, points)
        on_shape()
    with atomic_path(out / f"{split}.list") as temporary:
        temporary.write_text("\n".join(names) + "\n", encoding="utf-8")


def _make_clouds(
    name: str, split: str, ground_truth: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    clouds = {f"{name}.ply": ground_truth}
    if split == "test":
        right, left = split_in_half(ground_truth, np.eye(3)[layout.MissingShapeNet.mirror_axis])
        sides = {"right": right, "left": left, "gt": ground_truth}
        return clouds | {layout.get_test_path(side, name): points for side, points in sides.items()}
    rng = np.random.default_rng(seed)
    for index in range(CUT_COUNT):
        existing, missing = split_in_half(ground_truth, sample_direction(rng))
        clouds[layout.get_slice_path("existing", name, index)] = existing
        clouds[layout.get_slice_path("missing", name, index)] = missing
    return clouds


def _make_unique_name(entry: Entry, used: set[str]) -> str:
    """Return a `<category>/<model>` name without whitespace that is not in `used`, and add it."""
    parts = entry.category, PurePosixPath(entry.name).stem
    name = plain = "/".join(re.sub(r"[^\w-]", "_", part) for part in parts)
    index = 1
    while name.casefold() in used:
        index += 1
        name = f"{plain}_{index}"
    used.add(name.casefold())
    return name
