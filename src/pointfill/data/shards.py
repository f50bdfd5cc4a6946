"""Prepare shapes in parallel, in shards that a later call can reuse."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from pointfill.data.mesh_files import compute_checksum
from pointfill.data.outer_surface import Shape, extract_outer_shape
from pointfill.data.store import VERSION, Entry, write_shard
from pointfill.data.workers import map_in_processes
from pointfill.errors import PointfillError
from pointfill.io.atomic import atomic_path

_SHARD_SIZE = 128


@dataclass(frozen=True)
class ShapeJob:
    """A shape to prepare.

    Attributes:
        revision: Changes whenever the result of `load` does.
        load: Returns (T, 3, 3) triangles, from a generator that is seeded by `name`.
    """

    name: str
    split: str
    category: str
    revision: str
    load: Callable[[np.random.Generator], np.ndarray]
    weight: float = 1.0


def prepare_shards(
    job_groups: Sequence[Sequence[ShapeJob]], out: Path, add_progress: Callable[[int], None]
) -> tuple[list[Entry], list[str], int]:
    """Write the shards that `out` lacks. No shard contains jobs of two groups.

    Returns:
        The stored shapes, the errors of the other jobs, and the number of jobs already finished.
    """
    shards = [jobs for group in job_groups for jobs in batched(group, _SHARD_SIZE)]
    pending = [jobs for jobs in shards if not _get_manifest_path(jobs, out).exists()]
    resumed_count = sum(map(len, shards)) - sum(map(len, pending))
    add_progress(resumed_count)
    if pending:
        # Compile the kernels once, before the workers are forked.
        extract_outer_shape(np.eye(3)[None], np.random.default_rng(0))
    for count in map_in_processes(partial(_prepare_shard, out), pending):
        add_progress(count)
    entries, errors = [], []
    for jobs in shards:
        manifest = _get_manifest_path(jobs, out)
        job_errors = json.loads(manifest.read_text())
        stored = [job for job, error in zip(jobs, job_errors, strict=True) if error is None]
        entries += [
            Entry(job.name, job.split, job.category, manifest.stem, row, job.weight)
            for row, job in enumerate(stored)
        ]
        errors += [error for error in job_errors if error is not None]
    return entries, errors, resumed_count


def list_shard_names(jobs: Sequence[ShapeJob]) -> set[str]:
    return set(map(_get_shard_name, batched(jobs, _SHARD_SIZE)))


def remove_unused_shards(out: Path, used_names: set[str]) -> None:
    for path in out.glob("[0-9a-f]" * 16 + ".shapes.npy"):
        if (shard := path.name.partition(".")[0]) not in used_names:
            # The manifest is removed first, since it marks the shard as complete.
            for suffix in ("json", "triangles.npy", "shapes.npy"):
                (out / f"{shard}.{suffix}").unlink(missing_ok=True)


def compute_short_digest(content: str) -> str:
    return hashlib.sha256(content.encode(errors="surrogateescape")).hexdigest()[:16]


def _get_shard_name(jobs: Sequence[ShapeJob]) -> str:
    """Return a digest of the jobs, so that only a shard with a changed file is prepared again."""
    return compute_short_digest(json.dumps([VERSION, *((job.name, job.revision) for job in jobs)]))


def _get_manifest_path(jobs: Sequence[ShapeJob], out: Path) -> Path:
    return out / f"{_get_shard_name(jobs)}.json"


def _prepare_shard(out: Path, jobs: Sequence[ShapeJob], thread_count: int) -> int:
    with ThreadPoolExecutor(thread_count) as pool:
        results = list(pool.map(_run_job, jobs) if thread_count > 1 else map(_run_job, jobs))
    manifest = _get_manifest_path(jobs, out)
    write_shard(out, manifest.stem, [result for result in results if isinstance(result, Shape)])
    with atomic_path(manifest) as path:
        path.write_text(json.dumps([r if isinstance(r, str) else None for r in results]))
    return len(jobs)


def _run_job(job: ShapeJob) -> Shape | str:
    """Return the prepared shape, or an error message that names the job."""
    rng = np.random.default_rng(compute_checksum(job.name))
    try:
        return extract_outer_shape(job.load(rng), rng)
    except (PointfillError, OSError) as error:
        return str(error) if Path(job.name).name in str(error) else f"{job.name}: {error}"
