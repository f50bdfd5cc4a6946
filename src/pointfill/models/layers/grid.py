"""The 2D grid that a folding decoder deforms into a surface."""

import math

import torch
from torch import Tensor


def make_folding_grid(count: int, span: float) -> Tensor:
    """Return (count, 2) nodes from -span to span, on the grid that is closest to square."""
    row_count = max(n for n in range(1, math.isqrt(count) + 1) if count % n == 0)
    grid_shape = (row_count, count // row_count)
    return torch.cartesian_prod(*(torch.linspace(-span, span, n) * (n > 1) for n in grid_shape))
