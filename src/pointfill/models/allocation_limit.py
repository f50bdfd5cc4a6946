"""A limit on the memory that a model's constructor allocates for an untrusted config."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any

from torch import Tensor, strided
from torch.overrides import TorchFunctionMode

from pointfill.errors import PointfillError


class AllocationLimit(TorchFunctionMode):
    """Stops a constructor that allocates far more than its checkpoint contains.

    The meta device would allocate nothing, but it imports much of torch's compiler, and fails
    in any constructor that reads a value.
    """

    def __init__(self, tensor_count: int, element_count: int) -> None:
        super().__init__()
        self.tensor_count, self.element_count = 20 * tensor_count + 1000, 4 * element_count + 2**24

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        inputs = list(_iterate_leaves([args, *kwargs.values()], Tensor))
        self._check_size(_estimate_output_size(func, args, kwargs, inputs))
        result = func(*args, **kwargs)
        for tensor in _iterate_leaves([result], Tensor):
            self._check_size(tensor.numel())
            if _get_storage_id(tensor) not in map(_get_storage_id, inputs):
                self.tensor_count -= 1
                self.element_count -= tensor.numel()
        return result

    def _check_size(self, element_count: int) -> None:
        if element_count > self.element_count or self.tensor_count < 0:
            raise PointfillError("its config describes a far larger model than its weights")


def _get_storage_id(tensor: Tensor) -> int:
    """Return an id that is equal for a tensor and its views."""
    return tensor.untyped_storage().data_ptr() if tensor.layout == strided else id(tensor)


def _estimate_output_size(func: Callable, args: tuple, kwargs: dict, inputs: list[Tensor]) -> int:
    """Estimate a call's output elements, for functions whose output can far exceed the input."""
    match getattr(func, "__name__", ""):
        case "empty" | "zeros" | "ones" | "rand" | "randn":
            return math.prod(_iterate_leaves([args, kwargs.get("size")], int))
        case "full":
            return math.prod(kwargs.get("size") or args[0])
        case "eye" | "arange" | "linspace" | "randperm" as name:
            count = max(map(abs, _iterate_leaves([args, *kwargs.values()], int)), default=0)
            return count**2 if name == "eye" else count
        case "outer" | "cartesian_prod" | "kron":
            return math.prod(map(Tensor.numel, inputs))
        case "repeat_interleave" if len(inputs) == 2:
            return int(inputs[1].sum())
        case "repeat" | "tile" | "repeat_interleave":
            return inputs[0].numel() * max(1, math.prod(_iterate_leaves(args, int)))
    if len(inputs) != 2:
        return 0
    sizes = zip_longest(reversed(inputs[0].shape), reversed(inputs[1].shape), fillvalue=1)
    return math.prod(map(max, sizes))


def _iterate_leaves(values: Iterable, kind: type) -> Iterator:
    for value in values:
        if isinstance(value, kind):
            yield value
        elif isinstance(value, list | tuple):
            yield from _iterate_leaves(value, kind)
