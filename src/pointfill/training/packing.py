"""Examples packed into the rows of one tensor, for a single transfer from a worker to a device.

Each tensor that a worker sends needs a handshake, which can take longer than a small model's step.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointfill.errors import PointfillError
from pointfill.models.base import Batch

_WORD_BYTES = 8


class PackedArray(NamedTuple):
    """The byte range of one of an example's arrays in its row."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    start: int
    stop: int


def pack_examples(examples: Sequence[dict[str, np.ndarray]]) -> tuple[Tensor, list[PackedArray]]:
    """Return (examples, words) int64 rows, and their layout."""
    layout, size = [], 0
    for name, values in examples[0].items() if examples else ():
        array = np.asarray(values)
        dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
        layout.append(PackedArray(name, dtype, array.shape, size, size + array.nbytes))
        size += -(-array.nbytes // _WORD_BYTES) * _WORD_BYTES
    rows = np.empty((len(examples), size // _WORD_BYTES), np.int64)
    for row, example in zip(rows.view(np.uint8), examples, strict=True):
        for field in layout:
            array, first = np.asarray(example[field.name]), np.asarray(examples[0][field.name])
            if (array.shape, array.dtype) != (first.shape, first.dtype):
                raise PointfillError(
                    f"expected {field.name!r} of every example to be {first.dtype} {first.shape}, "
                    f"got {array.dtype} {array.shape}"
                )
            row[field.start : field.stop] = array.ravel().view(np.uint8)
    return torch.from_numpy(rows), layout


def check_layout(layout: list[PackedArray], expected: list[PackedArray]) -> None:
    if layout != expected:
        name, dtype, shape, *_ = next(iter(set(layout) ^ set(expected)))
        raise PointfillError(f"only some of the model's examples have {name!r} as {dtype} {shape}")


def unpack_examples(rows: Tensor, layout: Sequence[PackedArray]) -> Batch:
    """Return the batch that `collate_examples` would make of the packed examples."""
    data = rows.view(torch.uint8)
    return {
        name: data[:, start:stop].view(dtype).reshape(len(rows), *shape).contiguous()
        for name, dtype, shape, start, stop in layout
    }
