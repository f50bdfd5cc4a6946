"""The asynchronous loader: workers add examples to a pool, and steps sample batches from it.

Neither side waits for the other. The batches depend on timing, so a run is not reproducible.
"""

import logging
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from threading import Event

import numpy as np
import torch
from torch import Tensor

from pointfill.errors import PointfillError
from pointfill.models.base import Batch, Model
from pointfill.structures import SampleSource
from pointfill.training.loader_workers import CHUNK_SIZE, ExampleDataset
from pointfill.training.packing import PackedArray, check_layout, pack_examples, unpack_examples
from pointfill.training.recipe import Recipe

_INITIAL_BATCH_COUNT = 4
"""The first step waits until the pool contains this many batches."""
_MAX_BACKLOG_BYTES = 4 * 2**30
"""Host memory for examples that arrive during one step, such as the step that compiles."""
_MAX_DEVICE_MEMORY_FRACTION = 0.5
"""The pool's limit, as a fraction of the GPU's free memory. The steps need the remainder."""
_WORKER_NICENESS = 10
"""The workers never idle, and must not slow the training process or the compiler."""

_logger = logging.getLogger("pointfill")


class ReplayPool:
    """A ring buffer of the newest packed examples, which is sampled in shuffled passes."""

    def __init__(self, capacity: int, row_size: int, device: torch.device) -> None:
        """`capacity` is rounded up to a multiple of `CHUNK_SIZE`."""
        capacity += -capacity % CHUNK_SIZE
        self.rows = torch.empty(capacity, row_size, dtype=torch.int64, device=device)
        self.added_count = 0
        self._pending_indices: list[Tensor] = []

    def __len__(self) -> int:
        return min(self.added_count, len(self.rows))

    def add_chunk(self, rows: Tensor) -> None:
        start = self.added_count % len(self.rows)
        self.rows[start : start + CHUNK_SIZE].copy_(rows)
        self.added_count += CHUNK_SIZE

    def sample_rows(self, batch_size: int) -> Tensor:
        if not self._pending_indices:
            permutation = torch.randperm(len(self), device=self.rows.device)
            self._pending_indices = list(permutation[len(self) % batch_size :].split(batch_size))
        return self.rows.index_select(0, self._pending_indices.pop())


class _ExampleChunks(ExampleDataset):
    """For a seed: `CHUNK_SIZE` packed examples, their layout, and the errors of skipped samples."""

    def __getitem__(self, seed: list[int]) -> tuple[Tensor, list[PackedArray], list[str]] | str:
        """Return only the last error's message if the samples keep failing."""
        rng = np.random.default_rng(seed)
        examples: list[dict[str, np.ndarray]] = []
        errors: list[str] = []
        while len(examples) < CHUNK_SIZE:
            try:
                examples += self.model.make_examples(self.source.draw(rng), rng)
            except Exception as error:  # One degenerate sample in a million must not end a run.
                errors.append(str(error) if isinstance(error, PointfillError) else repr(error))
                if len(errors) == CHUNK_SIZE:
                    return errors[-1]
        return *pack_examples(examples[:CHUNK_SIZE]), errors


def iterate_pool_batches(
    model: Model,
    open_source: Callable[[], SampleSource],
    recipe: Recipe,
    *,
    start_step: int = 0,
    rank: int = 0,
    worker_count: int = 1,
    on_new_examples: Callable[[int], None] = lambda example_count: None,
) -> Generator[Batch, None, None]:
    """Yield batches from a pool of the newest `recipe.replay_pool` examples on the model's device.

    Args:
        start_step: Part of the seed, so that a resumed run gets new examples.
        on_new_examples: Called before each batch with the number of examples just added.
    """
    dataset = _ExampleChunks(model, open_source, worker_count)
    chunks = _iterate_chunks(dataset, [recipe.seed, start_step, rank])
    stop_requested = Event()

    def receive_chunks() -> None:
        while not stop_requested.is_set():
            backlog.append(next(chunks)[0])

    with closing(chunks), ThreadPoolExecutor(1) as executor:
        rows, layout = next(chunks)
        capacity = _fit_capacity(recipe, rows[0].nbytes, model.device)
        pool = ReplayPool(capacity, rows.shape[1], model.device)
        pool.add_chunk(rows)
        while len(pool) < min(capacity, _INITIAL_BATCH_COUNT * recipe.batch_size):
            pool.add_chunk(next(chunks)[0])
        # A full backlog discards its oldest chunk, so it never blocks the workers.
        backlog: deque[Tensor] = deque(
            maxlen=max(1, min(pool.rows.nbytes, _MAX_BACKLOG_BYTES) // rows.nbytes)
        )
        receiver = executor.submit(receive_chunks)
        try:
            while not receiver.done():
                chunk_count = len(backlog)
                for _ in range(chunk_count):
                    pool.add_chunk(backlog.popleft())
                on_new_examples(chunk_count * CHUNK_SIZE)
                yield unpack_examples(pool.sample_rows(recipe.batch_size), layout)
            receiver.result()
        finally:
            stop_requested.set()


def _iterate_chunks(
    dataset: _ExampleChunks, seed: list[int]
) -> Generator[tuple[Tensor, list[PackedArray]], None, None]:
    """Yield chunks in the order in which the workers finish them, and log each error once."""
    expected_layout: list[PackedArray] = []
    logged_errors: set[str] = set()
    seeds = ([*seed, index] for index in count())
    for chunk in dataset.create_loader(seeds, _WORKER_NICENESS, in_order=False):
        if isinstance(chunk, str):
            raise PointfillError(chunk)
        rows, layout, errors = chunk
        expected_layout = expected_layout or layout
        check_layout(layout, expected_layout)
        for error in set(errors) - logged_errors:
            _logger.warning("a training sample is skipped: %s", error)
        logged_errors.update(errors)
        # The copy releases the worker's shared memory and its file descriptor.
        yield rows.clone(), layout


def _fit_capacity(recipe: Recipe, example_bytes: int, device: torch.device) -> int:
    capacity = recipe.replay_pool
    if device.type == "cuda":
        free_bytes = torch.cuda.mem_get_info(device)[0]
        capacity = min(capacity, int(_MAX_DEVICE_MEMORY_FRACTION * free_bytes / example_bytes))
    if capacity < recipe.replay_pool:
        _logger.warning("replay_pool is reduced to %d to fit the GPU's memory", capacity)
    return max(capacity, recipe.batch_size)
