"""`features @ matrix` on a CPU, for few rows and a matrix far larger than the cache.

The product is bound by memory bandwidth, and BLAS accesses the matrix with strides. This kernel
reads the matrix, and writes its gradient, in one sequential pass of a few rows at a time.
"""

import weakref
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.weak import WeakIdKeyDictionary

from pointfill.ops.cpu.simd import WIDTH, get_pointer, load, multiply_add, store
from pointfill.ops.cpu.threads import get_thread_count, run_parallel
from pointfill.ops.jit import kernel

_MAX_ROWS = 32
_CACHED_VALUES = 1 << 22
_GRADIENT_ROWS = 16
_ROWS_PER_PASS, _ACCUMULATOR_COUNT = (
    8,
    5,
)  # Rows of the matrix read together, and sums held in registers.
_GRADIENT_BUFFERS = WeakIdKeyDictionary()


def multiply_matrices(features: Tensor, matrix: Tensor) -> Tensor:
    """Return the (K, W) product of (K, C) `features` and a (C, W) `matrix`."""
    is_supported = matrix.is_cpu and matrix.itemsize >= 4 and matrix.is_contiguous()
    is_faster = len(features) <= _MAX_ROWS and matrix.numel() > _CACHED_VALUES
    use_streaming = is_supported and is_faster and not len(matrix) % _ROWS_PER_PASS
    return (_StreamedProduct.apply if use_streaming else torch.mm)(features, matrix)


class _StreamedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, matrix: Tensor) -> Tensor:
        ctx.save_for_backward(features, matrix)
        columns = (
            pad(features.detach().T, (0, -len(features) % _ACCUMULATOR_COUNT)).contiguous().numpy()
        )
        blocks, parts = matrix.shape[1] // WIDTH, {}

        def add_rows(start: int, stop: int) -> None:
            parts[start] = sums = np.zeros((blocks, columns.shape[1], WIDTH), columns.dtype)
            _add_rows(columns, matrix.detach().numpy(), sums, start, stop)

        passes = len(matrix) // _ROWS_PER_PASS
        run_parallel(add_rows, passes, passes // get_thread_count())
        sums = reduce(np.add, map(parts.pop, sorted(parts))).swapaxes(0, 1)[: len(features)]
        remainder = features @ matrix[:, WIDTH * blocks :]
        return torch.cat([torch.from_numpy(sums.reshape(len(features), -1)), remainder], 1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor | None]:
        (features, matrix), (grad,) = ctx.saved_tensors, grads
        feature_gradient = (matrix @ grad.T).T
        if not ctx.needs_input_grad[1]:
            return feature_gradient, None
        matrix_gradient = _acquire_gradient_buffer(matrix)
        parts = features.split(_GRADIENT_ROWS, 1), matrix_gradient.split(_GRADIENT_ROWS)
        for columns, rows in zip(*parts, strict=True):
            torch.mm(columns.T, grad, out=rows)
        return feature_gradient, matrix_gradient


@kernel
def _add_rows(
    columns: np.ndarray, matrix: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    for first_row in range(_ROWS_PER_PASS * start, _ROWS_PER_PASS * stop, _ROWS_PER_PASS):
        for block in range(sums.shape[0]):
            for first in range(0, columns.shape[1], _ACCUMULATOR_COUNT):
                out = get_pointer(get_pointer(sums, block), WIDTH * first)
                a, b, c, d, e = load(out, 0), load(out, 1), load(out, 2), load(out, 3), load(out, 4)
                for step in range(_ROWS_PER_PASS):
                    values = load(get_pointer(matrix, first_row + step), block)
                    factors = get_pointer(get_pointer(columns, first_row + step), first)
                    a, b = multiply_add(values, factors[0], a), multiply_add(values, factors[1], b)
                    c, d = multiply_add(values, factors[2], c), multiply_add(values, factors[3], d)
                    e = multiply_add(values, factors[4], e)
                store(out, 0, a), store(out, 1, b), store(out, 2, c)
                store(out, 3, d), store(out, 4, e)


def _acquire_gradient_buffer(matrix: Tensor) -> Tensor:
    """Return an uninitialized tensor like `matrix`, reusing the memory of a released one.

    Freed memory returns to the system, and paging it in again can take as long as a step.
    """
    free_buffers = _GRADIENT_BUFFERS.setdefault(matrix, [])
    template = matrix.numpy(force=True)
    # NumPy asks for huge pages and torch does not, so it is paged in four times as fast.
    memory = free_buffers.pop() if free_buffers else np.empty_like(template)
    if memory.dtype != template.dtype:
        return _acquire_gradient_buffer(matrix)
    view = memory.view()
    weakref.finalize(view, free_buffers.append, memory)
    return torch.from_numpy(view)
