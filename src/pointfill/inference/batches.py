"""Complete a stream of scans: prefetch them, run batches in parallel, and yield in order."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from operator import length_hint
from typing import Any

import torch

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, catch_error
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.inference.pipeline import (
    CompletionOptions,
    PreparedScene,
    SceneCompletion,
    complete_scenes,
    prepare_scene,
    resolve_batch_size,
)
from pointfill.inference.views import is_view_list
from pointfill.io import as_cloud, read_ahead
from pointfill.io.error_context import make_file_error
from pointfill.models import DEFAULT_MODEL
from pointfill.models.base import Model
from pointfill.ops.runtime import iterate_parallel

_MAX_BATCH_POINTS = 1_000_000
"""In a batch's scans and results. A larger scan runs with no other beside it."""

type LoadedScan = tuple[Any, Cloud | list[Cloud] | PointfillError]
"""A source, such as a path, and its cloud, its views or the error from reading it."""


def complete_many(
    scans: Iterable[Any],
    model: ModelLike = DEFAULT_MODEL,
    *,
    points: int | None = None,
    seed: int = 0,
    sensor: Any = None,
    raw: bool = False,
    one_object: bool = False,
    align: bool = False,
    device: str | torch.device | None = None,
    batch: int | None = None,
) -> Iterator[Cloud | PointfillError]:
    """Yield the result of `complete` for each scan, in order, faster than a loop would.

    A scan that fails yields its `PointfillError` instead of a cloud, and the others continue.
    Only a few scans are in memory at a time.

    Args:
        batch: The number of scans in one forward pass: by default 1 on a CPU, and 8 elsewhere.
            More than 1 changes the results by rounding.
    """
    if isinstance(scans, str | os.PathLike | Cloud) or getattr(scans, "ndim", 3) == 2:
        raise PointfillError(
            f"scans must be a list of scans, got one {type(scans).__name__}; use `complete` for one"
        )
    options = CompletionOptions(1, 0.0, points, seed, sensor, raw, one_object, align)
    runner = BatchRunner(resolve_model(model, device), options, batch)
    count = length_hint(scans, sys.maxsize)
    return runner.run(read_ahead(_load_scan, scans), count, lambda results: results[0].cloud)


def _load_scan(scan: Any) -> Any:
    return [as_cloud(view) for view in scan] if is_view_list(scan) else as_cloud(scan)


class BatchRunner:
    """Runs the pipeline with one set of options on a stream of scans."""

    def __init__(self, model: Model, options: CompletionOptions, batch: int | None = None) -> None:
        self.model, self.options = model, options
        self.batch_size = resolve_batch_size(model, batch)

    def run[Output](
        self,
        scans: Iterable[LoadedScan],
        count: int,
        postprocess: Callable[[list[SceneCompletion]], Output],
    ) -> Iterator[Output | PointfillError]:
        """Yield `postprocess(variants)` or the error for each of about `count` scans."""
        for outputs in iterate_parallel(
            lambda batch: self._complete_batch(batch[0], postprocess),
            self._group_batches(scans),
            -(-count // self.batch_size),
            is_exclusive=lambda batch: batch[1] > _MAX_BATCH_POINTS,
        ):
            yield from outputs

    def _group_batches(self, scans: Iterable[LoadedScan]) -> Iterator[tuple[list[LoadedScan], int]]:
        """Yield each batch with its number of points."""
        batch: list[LoadedScan] = []
        total = 0
        for source, scan in scans:
            scanned_count = len(scan) if isinstance(scan, Cloud) else 0
            size = (scanned_count + (self.options.points or 0)) * self.options.count
            if batch and total + size > _MAX_BATCH_POINTS:
                yield batch, total
                batch, total = [], 0
            batch, total = [*batch, (source, scan)], total + size
            if len(batch) == self.batch_size or total > _MAX_BATCH_POINTS:
                yield batch, total
                batch, total = [], 0
        if batch:
            yield batch, total

    def _complete_batch[Output](
        self, batch: list[LoadedScan], postprocess: Callable[[list[SceneCompletion]], Output]
    ) -> list[Output | PointfillError]:
        """Complete one batch, and return each scan's error instead of raising it."""
        model, options = self.model, self.options
        prepared = [
            scan
            if isinstance(scan, PointfillError)
            else catch_error(prepare_scene, scan, model, options)
            for _, scan in batch
        ]
        valid = [scene for scene in prepared if isinstance(scene, PreparedScene)]
        completed = catch_error(complete_scenes, valid, model, options, self.batch_size)
        results = repeat(completed) if isinstance(completed, PointfillError) else iter(completed)
        outputs: list[Any] = []
        for (source, scan), scene in zip(batch, prepared, strict=True):
            output: Any = next(results) if isinstance(scene, PreparedScene) else scene
            output = catch_error(postprocess, output) if isinstance(output, list) else output
            # An error from reading already names its file.
            lacks_path = isinstance(output, PointfillError) and output is not scan
            if lacks_path and isinstance(source, str | os.PathLike):
                output = make_file_error(source, output)
            outputs.append(output)
        return outputs
