"""The worker processes that make training examples."""

import copy
import os
import signal
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset

from pointfill.data.workers import initialize_child_process
from pointfill.models.base import Model
from pointfill.structures import SampleSource

CHUNK_SIZE = 32
"""Examples in one message from a worker. Receiving a message can take longer than a GPU step."""
_SIGTERM_GRACE_SECONDS = 30
"""A scheduler signals all processes of a job, and the trainer needs workers to finish its step."""


class ExampleDataset(Dataset):
    """A model and a lazily opened source, which are cheap to send to a worker."""

    def __init__(
        self, model: Model, open_source: Callable[[], SampleSource], worker_count: int
    ) -> None:
        self.model = _copy_without_weights(model) if worker_count else model
        self.open_source, self.worker_count = open_source, worker_count

    @cached_property
    def source(self) -> SampleSource:
        return self.open_source()

    def create_loader(self, keys: Iterable[Any], niceness: int = 0, **options: Any) -> DataLoader:
        """Return a loader of `self[key]` for each key. `niceness` lowers the workers' priority."""
        return DataLoader(
            self,
            batch_size=None,
            sampler=keys,
            num_workers=self.worker_count,
            # Forking is unsafe once CUDA is initialized.
            multiprocessing_context="spawn" if self.worker_count else None,
            worker_init_fn=partial(_initialize_worker, niceness),
            # Without its own generator, the loader would advance the global one.
            generator=torch.Generator(),
            **options,
        )


def _copy_without_weights(model: Model) -> Model:
    # All weights become one placeholder, since each tensor that is sent takes a file descriptor.
    placeholder = torch.nn.Parameter(torch.empty(0), requires_grad=False)
    return copy.deepcopy(model, {id(weight): placeholder for weight in model.parameters()}).cpu()


def _initialize_worker(niceness: int, _: int) -> None:
    initialize_child_process()
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_SIGTERM_GRACE_SECONDS))
    threadpool_limits(1)
    if hasattr(os, "nice"):
        os.nice(niceness)
