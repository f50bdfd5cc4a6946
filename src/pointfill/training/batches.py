"""The deterministic loader: a batch depends only on the seed and the step.

Resuming and sharding are therefore exact, but a step waits for its examples.
"""

from collections.abc import Callable, Generator, Iterator
from itertools import count, repeat

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from pointfill.errors import PointfillError
from pointfill.models.base import Batch, Model
from pointfill.structures import SampleSource
from pointfill.training.loader_workers import CHUNK_SIZE, ExampleDataset
from pointfill.training.packing import PackedArray, check_layout, pack_examples, unpack_examples
from pointfill.training.recipe import Recipe

type _PackedSteps = tuple[list[list[int]], Tensor, list[PackedArray]]
"""For consecutive steps: the batch rows that get new examples in each, and all those examples."""


class _StepExamples(ExampleDataset):
    """For a range of steps, the examples that are not reused from an earlier step."""

    def __init__(
        self,
        model: Model,
        open_source: Callable[[], SampleSource],
        worker_count: int,
        recipe: Recipe,
        rank: int,
        start_step: int,
    ) -> None:
        super().__init__(model, open_source, worker_count)
        self.start_step, self.seed, self.reuse = start_step, recipe.seed, recipe.reuse
        self.global_rows = rank * recipe.batch_size + np.arange(recipe.batch_size)
        # Each group of `reuse` rows has its own interval, so no two batches are equal. The rows
        # of a group get new examples in turn, so every step needs the same number of them.
        self.reuse_intervals = recipe.reuse_gap + self.global_rows // self.reuse % recipe.reuse_gap

    def __getitem__(self, steps: range) -> _PackedSteps | Exception:
        try:
            return self._make_examples(steps)
        except (PointfillError, OSError) as error:
            return error  # If a worker raises it, DataLoader adds a traceback to its message.

    def _make_examples(self, steps: range) -> _PackedSteps:
        rows, examples, intervals = [], [], self.reuse_intervals
        for step in steps:
            use_counts = (step // intervals + self.global_rows) % self.reuse
            new_rows = np.flatnonzero((use_counts == 0) | (step - intervals < self.start_step))
            first_steps = (step - use_counts * intervals) % 2**48
            rows.append(new_rows.tolist())
            for row in new_rows:
                rng = np.random.default_rng([self.seed, first_steps[row], self.global_rows[row]])
                examples.append(self.model.example(self.source.draw(rng), rng))
        return rows, *pack_examples(examples)


def iterate_batches(
    model: Model,
    open_source: Callable[[], SampleSource],
    recipe: Recipe,
    *,
    start_step: int = 0,
    rank: int = 0,
    worker_count: int = 0,
) -> Generator[Batch, None, None]:
    """Yield this process's batches from `start_step` on, on the model's device.

    Two processes get the two halves of the batch that one process gets at twice the batch size.
    """
    device, batch_size = model.device, recipe.batch_size
    dataset = _StepExamples(model, open_source, worker_count, recipe, rank, start_step)
    steps_per_chunk = max(1, CHUNK_SIZE * recipe.reuse // batch_size) if worker_count else 1
    loader = dataset.create_loader(
        (range(step, step + steps_per_chunk) for step in count(start_step, steps_per_chunk)),
        prefetch_factor=4 if worker_count else None,
        pin_memory=device.type == "cuda",
    )
    cache, intervals = None, dataset.reuse_intervals
    for step, (rows, packed, layout) in enumerate(_iterate_steps(loader, device), start_step):
        if recipe.reuse > 1:
            if cache is None:
                cache = packed.new_empty(int(intervals.max()) * batch_size, packed.shape[1])
            slots = step % intervals * batch_size + np.arange(batch_size)
            indices = torch.from_numpy(np.concatenate([slots, slots[rows]])).to(device)
            if rows:
                cache.index_copy_(0, indices[batch_size:], packed)
            packed = cache.index_select(0, indices[:batch_size])
        yield unpack_examples(packed, layout)


def _iterate_steps(
    loader: DataLoader, device: torch.device
) -> Iterator[tuple[list[int], Tensor, list[PackedArray]]]:
    expected_layout: list[PackedArray] = []
    for chunk in loader:
        if isinstance(chunk, Exception):
            raise chunk
        rows, packed, layout = chunk
        expected_layout = expected_layout or layout
        if layout:
            check_layout(layout, expected_layout)
        parts = packed.to(device, non_blocking=True).split(list(map(len, rows)))
        yield from zip(rows, parts, repeat(expected_layout))
