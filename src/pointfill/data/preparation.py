"""Turn directories of meshes or complete clouds into a training set."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from pointfill.data import generated as generators
from pointfill.data import recombined as recombiner
from pointfill.data.generated.generic import warp_mesh
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.mesh_files import (
    SPLITS,
    SUFFIXES,
    MeshFile,
    compute_checksum,
    find_mesh_files,
    get_directory_split,
    select_files,
)
from pointfill.data.outer_surface import build_surfels
from pointfill.data.settings import SMALL_CATEGORY
from pointfill.data.shards import (
    ShapeJob,
    compute_short_digest,
    list_shard_names,
    prepare_shards,
    remove_unused_shards,
)
from pointfill.data.store import (
    INDEX_FILE,
    Entry,
    ShapeStore,
    read_index,
    read_origin,
    write_index,
)
from pointfill.errors import PointfillError, check_range
from pointfill.io import read_mesh
from pointfill.io.atomic import check_replaceable

__all__ = ["SPLITS", "PreparationReport", "prepare"]

_GENERATED, _RECOMBINED, _WARPED = "generated", "recombined", "warped"
_WARPED_CATEGORY = "figure"


@dataclass
class PreparationReport:
    """The result of `prepare`.

    Attributes:
        entries: The stored shapes.
        skipped: One line for each skipped file, with the cause.
        resumed: The number of shapes that an earlier call had already prepared.
    """

    entries: list[Entry] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    resumed: int = 0


def prepare(
    meshes: str | Path | Sequence[str | Path] | None,
    out: str | Path,
    generated: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    recombined: int = 0,
    *,
    generic: int = 0,
    warped: int = 0,
    kinds: Sequence[str] = (),
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    weights: Mapping[str, float] | None = None,
) -> PreparationReport:
    """Prepare the shapes in the directories `meshes`, and synthetic training shapes, into `out`.

    Finished shards are kept, so the same call resumes an interrupted one. A selector is a glob
    pattern, a .txt file of relative paths, or `COLUMN=VALUE` of a directory's manifest.csv.

    Args:
        generated: The number of procedural furniture, vehicles and tabletop objects.
        recombined: The number of shapes made from parts of the training meshes.
        generic: The number of procedural shapes of no particular category.
        warped: The number of deformed copies of the training meshes in the category `figure`.
        kinds: Glob patterns of the kinds that `generated` is limited to.
        include: Selectors of the only meshes to use.
        exclude: Selectors of meshes to leave out.
        weights: By selector, how often meshes are sampled relative to others of their category.
    """
    out, report = Path(os.path.realpath(out)), PreparationReport()
    directories = list_directories(meshes)
    if out in map(Path.resolve, directories):
        raise PointfillError(f"{out} contains the meshes; prepare into another directory")
    files = find_mesh_files(directories, report.skipped, [*include, *exclude, *(weights or ())])
    file_jobs = _make_file_jobs(files, include, exclude, weights or {})
    job_groups = [file_jobs, _make_generated_jobs(generated, kinds), _make_generic_jobs(generic)]
    if recombined and not file_jobs:
        raise PointfillError(f"nothing to recombine: recombined is {recombined}, with no meshes")
    if warped and not any(job.category == _WARPED_CATEGORY for job in file_jobs):
        raise PointfillError(
            f"warped is {warped}, but no mesh is in a {_WARPED_CATEGORY} directory"
        )
    if not any(job_groups):
        raise PointfillError("nothing to prepare: give a directory of meshes, or generated shapes")
    origin = (
        compute_short_digest("\n".join(str(d.resolve()) for d in directories)) if files else None
    )
    _check_destination(out, file_jobs, {file.name for file in files}, origin)
    out.mkdir(parents=True, exist_ok=True)
    total, done = sum(map(len, job_groups)) + recombined + warped, 0

    def add_progress(count: int) -> None:
        nonlocal done
        done += count
        on_progress(done, total)

    def run_jobs(groups: Sequence[list[ShapeJob]]) -> None:
        entries, errors, resumed_count = prepare_shards(groups, out, add_progress)
        report.entries += entries
        report.skipped += errors
        report.resumed += resumed_count

    run_jobs(job_groups)
    if not report.entries:
        raise PointfillError(f"no shape could be used; the first error: {report.skipped[0]}")
    has_split_directories = any(get_directory_split(Path(file.name)) for file in files)
    splits = ["val"] if has_split_directories else ["val", "test"]
    report.entries = _fill_empty_splits(report.entries, splits)
    donors = [e for e in report.entries if e.split == "train" and not _is_synthetic(e)]
    run_jobs(
        [_make_recombined_jobs(recombined, donors, out), _make_warped_jobs(warped, donors, out)]
    )
    write_index(out, report.entries, origin)
    remove_unused_shards(out, {entry.shard for entry in report.entries})
    return report


def list_directories(meshes: str | Path | Sequence[str | Path] | None) -> list[Path]:
    return (
        [Path(meshes)] if isinstance(meshes, str | os.PathLike) else list(map(Path, meshes or ()))
    )


def _check_destination(
    out: Path, file_jobs: list[ShapeJob], file_names: set[str], origin: str | None
) -> None:
    """Refuse to replace another program's index, or shapes from other mesh directories."""
    if not (out / INDEX_FILE).exists():
        return
    check_replaceable(out / INDEX_FILE)
    try:
        stored = [entry for entry in read_index(out) if not _is_synthetic(entry)]
    except PointfillError as error:
        raise PointfillError(
            f"{out / INDEX_FILE} is not an index that pointfill can update; "
            "prepare into another directory"
        ) from error
    if {entry.shard for entry in stored} <= list_shard_names(file_jobs):
        return
    # Files may change or be removed, if the directories are the same and half of them remain.
    remaining = {entry.name for entry in stored} & file_names
    if read_origin(out) not in (origin, None) or 2 * len(remaining) < len(stored):
        raise PointfillError(
            f"{out} contains {len(stored):,} shapes from other meshes, which would be lost; "
            "prepare into another directory, or delete this one first"
        )


def _make_file_jobs(
    files: list[MeshFile],
    include: Sequence[str],
    exclude: Sequence[str],
    weights: Mapping[str, float],
) -> list[ShapeJob]:
    def select_any(selectors: Sequence[str]) -> set[MeshFile]:
        return {file for selector in selectors for file in select_files(files, selector)}

    selected = (select_any(include) if include else set(files)) - select_any(exclude)
    file_weights: dict[MeshFile, float] = {}
    for selector, weight in weights.items():
        check_range(f"the weight of {selector}", weight, 0.001, 1000)
        file_weights |= dict.fromkeys(select_files(files, selector), weight)
    jobs = []
    for file in filter(selected.__contains__, files):
        status = file.path.stat()
        revision, load = f"{status.st_size}:{status.st_mtime_ns}", partial(_load_file, file.path)
        weight = file_weights.get(file, 1.0)
        jobs.append(ShapeJob(file.name, file.split, file.category, revision, load, weight))
    return jobs


def _load_file(path: Path, _: np.random.Generator) -> np.ndarray:
    vertices, faces = read_mesh(path)
    return vertices[faces] if len(faces) else build_surfels(vertices)


def _make_generated_jobs(count: int, patterns: Sequence[str]) -> list[ShapeJob]:
    for pattern in patterns:
        if not any(fnmatch(kind, pattern) for kind in generators.KINDS):
            known = ", ".join(sorted(set(generators.KINDS)))
            raise PointfillError(f"{pattern!r} matches no kind of shape; the kinds are {known}")
    kinds = [k for k in generators.KINDS if not patterns or any(fnmatch(k, p) for p in patterns)]
    return [
        _make_procedural_job(
            kind, index, SMALL_CATEGORY if kind in generators.TABLETOP_GENERATORS else _GENERATED
        )
        for index, kind in enumerate(islice(cycle(kinds), count))
    ]


def _make_generic_jobs(count: int) -> list[ShapeJob]:
    kinds = islice(cycle(generators.GENERIC_KINDS), count)
    return [_make_procedural_job(kind, index, kind) for index, kind in enumerate(kinds)]


def _make_procedural_job(kind: str, index: int, category: str) -> ShapeJob:
    name, load = f"{_GENERATED}/{kind}-{index}", partial(generators.generate_shape, kind)
    return ShapeJob(name, "train", category, str(generators.REVISION), load)


def _make_recombined_jobs(count: int, donors: Sequence[Entry], out: Path) -> list[ShapeJob]:
    if not count:
        return []
    if not donors:
        raise PointfillError("nothing to recombine: no mesh is in the training split")
    store = ShapeStore(out, "train", donors)
    # A shard's name depends on its files, so the revision changes whenever any donor does.
    revision = f"{recombiner.REVISION}:{compute_checksum(repr(donors))}"
    categories = recombiner.choose_categories([entry.category for entry in donors], count)
    return [
        ShapeJob(
            f"{_RECOMBINED}/{category}-{index}",
            "train",
            _RECOMBINED,
            revision,
            partial(recombiner.recombine_shapes, store, category),
        )
        for index, category in enumerate(categories)
    ]


def _make_warped_jobs(count: int, donors: Sequence[Entry], out: Path) -> list[ShapeJob]:
    originals = [entry for entry in donors if entry.category == _WARPED_CATEGORY]
    if count and not originals:
        raise PointfillError(f"nothing to warp: no {_WARPED_CATEGORY} is in the training split")
    return [
        ShapeJob(
            f"{_WARPED}/{index}",
            "train",
            _WARPED_CATEGORY,
            f"{generators.REVISION}:{donor.shard}:{donor.row}",
            partial(_load_warped, out, donor),
        )
        for index, donor in enumerate(islice(cycle(originals), count))
    ]


def _load_warped(out: Path, donor: Entry, rng: np.random.Generator) -> np.ndarray:
    return warp_mesh(ParameterSampler(rng), ShapeStore(out, "train", [donor])[0].triangles)


def _is_synthetic(entry: Entry) -> bool:
    is_file = Path(entry.name).suffix.lower() in SUFFIXES
    return (
        entry.name.startswith((f"{_GENERATED}/", f"{_RECOMBINED}/", f"{_WARPED}/")) and not is_file
    )


def _fill_empty_splits(entries: list[Entry], splits: Sequence[str]) -> list[Entry]:
    """Move a tenth of the training meshes into each of `splits` that is empty."""
    for split in splits:
        train = [entry for entry in entries if entry.split == "train"]
        if len(train) > 1 and not any(entry.split == split for entry in entries):
            meshes = [entry for entry in train if not _is_synthetic(entry)]
            candidates = meshes if len(meshes) > 1 else list(filter(_is_synthetic, train))
            candidates.sort(key=lambda entry: compute_checksum(entry.name))
            moved = set(candidates[: max(1, len(candidates) // 10)])
            entries = [replace(e, split=split) if e in moved else e for e in entries]
    return entries
