"""Collective operations between the processes that `torchrun` starts."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed

_TIMEOUT = timedelta(days=1)
"""Long, since one process may fill a cache or score its shard while the others wait."""


class ProcessGroup:
    """This process's view of the default group. With one process, every method is trivial."""

    def __init__(self) -> None:
        launched = "LOCAL_RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"
        if launched and not distributed.is_initialized():
            nccl = torch.cuda.is_available() and distributed.is_nccl_available()
            backend = "cpu:gloo,cuda:nccl" if nccl else "gloo"
            distributed.init_process_group(backend, timeout=_TIMEOUT)
            atexit.register(distributed.destroy_process_group)
        initialized = distributed.is_available() and distributed.is_initialized()
        self.rank = distributed.get_rank() if initialized else 0
        self.world_size = distributed.get_world_size() if initialized else 1
        self.is_main_process = self.rank == 0

    def select_local_device(self, device: str) -> str:
        """Return `device`, with the index `LOCAL_RANK` if several ranks use CUDA."""
        if device == "cuda" and self.world_size > 1:
            torch.cuda.set_device(device := f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        return device

    def select_shard[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        """Return this rank's items. Shards are not padded, so each item is in exactly one."""
        return items[self.rank :: self.world_size]

    def gather[Item](self, results: list[Item]) -> list[Item]:
        """Return the results of all ranks, in the order of the items before `select_shard`."""
        if self.world_size == 1:
            return results
        shards: list[list[Item]] = [[] for _ in range(self.world_size)]
        distributed.all_gather_object(shards, results)
        return [
            shard[index]
            for index in range(max(map(len, shards)))
            for shard in shards
            if index < len(shard)
        ]

    def reduce_mean(self, values: torch.Tensor) -> torch.Tensor:
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values / self.world_size

    def reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each value over all ranks."""
        return [max(column) for column in zip(*self.gather([values]), strict=True)]

    def barrier(self) -> None:
        self.gather([None])

    @contextmanager
    def run_main_process_first(self) -> Iterator[None]:
        if not self.is_main_process:
            self.barrier()
        yield
        if self.is_main_process:
            self.barrier()
