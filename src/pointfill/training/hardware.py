"""The training device, and the CPU cores that remain for loader workers."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import nn

from pointfill.models.layers.precision import has_bfloat16
from pointfill.ops.cpu.cores import count_usable_cores
from pointfill.ops.distributed import ProcessGroup

_MAX_WORKERS = 16


class Hardware(ProcessGroup):
    def __init__(self, cpu: bool = False) -> None:
        super().__init__()
        accelerator = None if cpu else torch.accelerator.current_accelerator(check_available=True)
        self.device = torch.device(
            self.select_local_device(accelerator.type if accelerator else "cpu")
        )
        self.on_cpu = self.device.type == "cpu"
        self._core_count = max(
            1, count_usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        )

    @property
    def has_bfloat16(self) -> bool:
        """Whether the device supports it natively. Emulation is far slower than float32."""
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return self.on_cpu and has_bfloat16()

    @property
    def default_worker_count(self) -> int:
        """The number of loader workers for this process. Training on a CPU leaves few cores."""
        requested = max(1, self._core_count // 3) if self.on_cpu else _MAX_WORKERS
        return min(requested, _MAX_WORKERS, self._core_count - 1)

    @contextmanager
    def reserve_worker_cores(self, worker_count: int) -> Iterator[None]:
        """Limit torch's threads to the cores that the workers do not need."""
        thread_count = torch.get_num_threads()
        # CPU steps are so slow that the workers are mostly idle. Two of them then need one core,
        # if GOMP_SPINCOUNT limits the spinning of torch's threads, as it does in the command.
        reserved_count = (
            worker_count // 2 if self.on_cpu and "GOMP_SPINCOUNT" in os.environ else worker_count
        )
        torch.set_num_threads(
            max(1, min(thread_count, self._core_count - reserved_count))
            if worker_count
            else thread_count
        )
        try:
            yield
        finally:
            torch.set_num_threads(thread_count)

    def fork_rng(self) -> AbstractContextManager[None]:
        """Restore the global generators on exit. Dropout cannot be given another generator."""
        if self.on_cpu:
            return torch.random.fork_rng([])
        return torch.random.fork_rng([self.device], device_type=self.device.type)

    def set_seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if not self.on_cpu:
            torch.get_device_module(self.device).manual_seed(seed)

    def wrap_distributed(self, module: nn.Module) -> nn.Module:
        if self.world_size == 1:
            return module
        # Stages that a schedule has not yet enabled get no gradient.
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)
