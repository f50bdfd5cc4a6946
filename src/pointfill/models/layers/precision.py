"""bfloat16 for wide layers where the processor has it, and never for coordinates."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn


def has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. Emulation is far slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device, allowed: bool) -> AbstractContextManager[object]:
    """Run matrix products in bfloat16, if that is allowed and the CPU supports it."""
    if allowed and device.type == "cpu" and has_bfloat16():
        return torch.autocast("cpu", torch.bfloat16)
    return nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Disable any enclosing autocast."""
    if device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


class CoordinateLinear(nn.Linear):
    """A float32 layer for coordinates, for which bfloat16's 8 bits are too few."""

    def forward(self, inputs: Tensor) -> Tensor:
        with full_precision(inputs.device):
            return super().forward(inputs.to(self.weight.dtype))
