"""Batches of clouds of unequal sizes, and dispatch between NumPy and torch."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# A NumPy array or a torch tensor. Naming the tensor's type would import torch.
type Array = Any


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def get_namespace(array: Array) -> Any:
    """Return the module that `array` belongs to: NumPy or torch."""
    return sys.modules["torch"] if is_tensor(array) else np


@dataclass(frozen=True)
class Padded:
    """Clouds of any sizes in one array. Rows past a cloud's length have no effect.

    Searches pad their results: without a query or a remaining neighbor, the distance is 0 and the
    index is -1. A cloud may therefore be empty, or have fewer than k points.

    Attributes:
        points: (B, N, 3). A tensor may have any number of coordinates.
        lengths: (B,) the points in each cloud, or None if each has N.
    """

    points: Array
    lengths: Array | None = None

    @classmethod
    def from_clouds(cls, clouds: Sequence[Array]) -> "Padded":
        """Pad (N, 3) arrays, or tensors, with zeros."""
        lengths = np.array([len(cloud) for cloud in clouds])
        size = int(lengths.max())
        if is_tensor(clouds[0]):
            torch = get_namespace(clouds[0])
            padded_clouds = [torch.nn.functional.pad(c, (0, 0, 0, size - len(c))) for c in clouds]
            return cls(torch.stack(padded_clouds), lengths)
        points = np.zeros((len(clouds), size, 3), np.result_type(*{c.dtype for c in clouds}))
        for padded, cloud in zip(points, clouds, strict=True):
            padded[: len(cloud)] = cloud
        return cls(points, lengths)

    def __getitem__(self, clouds: slice) -> "Padded":
        return Padded(self.points[clouds], None if self.lengths is None else self.lengths[clouds])

    def unpad(self, values: Array) -> list[Array]:
        """Split (B, N, ...) `values` by cloud, without the padding."""
        if self.lengths is None:
            return list(values)
        lengths = np.broadcast_to([*map(int, self.lengths)], len(values))
        return [row[:length] for row, length in zip(values, lengths.tolist(), strict=True)]
