"""Validation and conversion of the operators' inputs, and selection of the backend."""

import logging
import math
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.ops import cpu
from pointfill.ops.cpu.threads import USE_TORCH_THREADS
from pointfill.ops.padded import Array, Padded, get_namespace, is_tensor

_KERNEL_DTYPES = np.dtype(np.float32), np.dtype(np.float64)


def safe_sqrt(squared: Array) -> Array:
    """Square roots whose gradient at zero is zero, and not infinite."""
    return squared.relu().sqrt() if is_tensor(squared) else np.sqrt(squared)


@cache
def select_backend(device: Any) -> ModuleType:
    """Return the Numba backend on a CPU, Triton on a working NVIDIA GPU, and torch elsewhere."""
    torch = sys.modules["torch"]
    device_type = torch.device(device).type
    if device_type == "cpu":
        return cpu
    is_nvidia = device_type == "cuda" and not torch.version.hip
    return import_module(
        f"pointfill.ops.{'gpu' if is_nvidia and _can_launch_triton(device) else 'torch_backend'}"
    )


def _can_launch_triton(device: Any) -> bool:
    """Try a launch, since Triton needs a C compiler, Python's headers and a recent GPU."""
    if not find_spec("triton"):
        return False
    torch = sys.modules["torch"]
    try:
        points = Padded(torch.zeros(1, 16, 3, dtype=torch.float32, device=device))
        import_module("pointfill.ops.gpu").search(points, points)
    except Exception as error:  # Each missing prerequisite raises a different type.
        logging.getLogger(__name__).warning(
            "Triton cannot run here (%s), so the operators use plain PyTorch, which is slower; "
            "Triton needs a C compiler and Python's headers",
            type(error).__name__,
        )
        return False
    return True


def wrap_operator[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Exclude an operator from `torch.compile`, and run it on torch's threads for tensor input."""

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        compiler = getattr(sys.modules.get("torch"), "compiler", None)
        if compiler and compiler.is_compiling():
            return compiler.disable(function)(*arguments, **options)
        first = arguments[0] if arguments else None
        if not is_tensor(first.points if isinstance(first, Padded) else first):
            return function(*arguments, **options)
        token = USE_TORCH_THREADS.set(True)
        try:
            return function(*arguments, **options)
        finally:
            USE_TORCH_THREADS.reset(token)

    return call


def as_clouds(points: Any) -> Any:
    """Convert to an (N, 3) or (B, N, 3) array or tensor, or to `Padded` for unequal clouds."""
    if isinstance(points, Cloud):
        return points.points
    if isinstance(points, Padded):
        return points
    if isinstance(points, list | tuple) and points and _is_cloud(points[0]):
        return _build_batch(list(map(as_clouds, points)))
    if not (isinstance(points, np.ndarray) or is_tensor(points)):
        try:
            points = np.asarray(points, np.float64)
        except (TypeError, ValueError) as error:
            raise PointfillError(
                f"points must be numeric, of shape (N, 3) or (B, N, 3): {error}"
            ) from error
    if points.ndim not in (2, 3) or points.shape[-1] != 3:
        shape = tuple(points.shape)
        raise PointfillError(f"points must have shape (N, 3) or (B, N, 3), got {shape}")
    return points


def _is_cloud(value: Any) -> bool:
    return isinstance(value, Cloud) or getattr(value, "ndim", None) == 2


def _build_batch(clouds: list[Any]) -> Array | Padded:
    if not all(map(_is_cloud, clouds)):
        shapes = [tuple(cloud.shape) for cloud in clouds]
        raise PointfillError(f"each cloud of a list must have shape (N, 3), got {shapes}")
    if len(kinds := {f"{get_namespace(cloud).__name__} on {cloud.device}" for cloud in clouds}) > 1:
        raise PointfillError(
            f"a list must hold all arrays, or tensors on one device, got {sorted(kinds)}"
        )
    if len(set(map(len, clouds))) == 1:
        return get_namespace(clouds[0]).stack(clouds)
    if not all(map(len, clouds)):
        raise PointfillError(f"a cloud has no points, got sizes {list(map(len, clouds))}")
    return Padded.from_clouds(clouds)


def _pad_coordinates(batch: Padded) -> Array:
    """Return the points, zero-padded to three coordinates as the trees require."""
    points = batch.points
    if getattr(points, "ndim", None) != 3:
        raise PointfillError(f"Padded.points must have shape (B, N, 3), got {np.shape(points)}")
    if not is_tensor(points):
        return as_clouds(points)
    missing_count = 3 - points.shape[2]
    return (
        get_namespace(points).nn.functional.pad(points, (0, missing_count))
        if missing_count > 0
        else points
    )


def _are_kernel_ready(a: Any, b: Any) -> bool:
    """Whether `a` and `b` can skip conversion, which costs more than searching small clouds."""
    if not (type(a) is type(b) is np.ndarray and a.dtype is b.dtype and a.dtype in _KERNEL_DTYPES):
        return False
    paired = a.ndim == b.ndim == 2 or (a.ndim == b.ndim == 3 and len(a) == len(b))
    return paired and a.shape[-1] == b.shape[-1] == 3 and a.flags.carray and b.flags.carray


class Inputs:
    """The clouds of one operator call as (B, N, 3) batches of one dtype.

    Attributes:
        originals: Tensors with autograd history if any input is a tensor, and arrays otherwise.
        clouds: The same batches in the backend's representation.
        lengths: For each batch, its (B,) lengths, or None if it has no padding.
        padded: Whether an input was `Padded`, in which case short clouds give padded results.
        backend: The module that implements the operators.
    """

    def __init__(self, *inputs: Any, paired: bool = True, ragged: bool = False) -> None:
        """Convert `inputs`.

        Args:
            paired: Require one batch size, to which a single cloud is broadcast.
            ragged: Accept clouds of unequal sizes.
        """
        self.batched, self.padded, self.device, self.backend = False, False, None, cpu
        self.lengths: list[Array | None] = [None] * len(inputs)
        self._is_self_query = inputs[0] is inputs[-1]
        if len(inputs) == 2 and _are_kernel_ready(*inputs):
            self.batched = inputs[0].ndim == 3
            self.originals = self.clouds = (
                [*inputs] if self.batched else [inputs[0][None], inputs[1][None]]
            )
            return
        originals, is_double = list(map(as_clouds, inputs)), False
        for index, batch in enumerate(originals):
            if isinstance(batch, Padded):
                if not ragged:
                    raise PointfillError(
                        f"expected clouds of one size, got lengths {batch.lengths}"
                    )
                originals[index], self.padded = _pad_coordinates(batch), True
                self.lengths[index] = batch.lengths
        for points in originals:
            self.batched |= points.ndim == 3
            if isinstance(points, np.ndarray):
                is_double |= points.dtype.char not in "fe"
            elif self.device in (None, points.device):
                self.device, is_double = points.device, is_double or points.itemsize > 4
            else:
                raise PointfillError(
                    f"the clouds are on different devices: {self.device} and {points.device}"
                )
        if self.device is None:
            originals = [
                np.asarray(points, np.float64 if is_double else np.float32) for points in originals
            ]
        else:
            torch = sys.modules["torch"]
            self.backend = select_backend(self.device)
            dtype = torch.float64 if is_double and self.device.type != "mps" else torch.float32
            originals = [
                p if is_tensor(p) else torch.from_numpy(np.array(p, float)) for p in originals
            ]
            originals = [points.to(self.device, dtype) for points in originals]
        originals = [points if points.ndim == 3 else points[None] for points in originals]
        if originals[0].shape[2] != originals[-1].shape[2]:
            dimensions = [points.shape[2] for points in originals]
            raise PointfillError(f"the clouds must have the same dimension, got {dimensions}")
        if paired and len(originals[0]) != len(originals[-1]):
            sizes = set(map(len, originals))
            if len(sizes - {1}) > 1:
                raise PointfillError(f"batch sizes must be equal or 1, got {sorted(sizes)}")
            (batch,) = sizes - {1}
            originals = [get_namespace(p).broadcast_to(p, (batch, *p.shape[1:])) for p in originals]
        self.originals = originals
        self.clouds = list(map(self.to_backend, originals))
        self.lengths = [
            None
            if lengths is None
            else self.check_per_cloud("lengths", lengths, points, points.shape[1])
            for lengths, points in zip(self.lengths, originals, strict=True)
        ]

    @property
    def requires_grad(self) -> bool:
        grad_enabled = self.device is not None and sys.modules["torch"].is_grad_enabled()
        return grad_enabled and any(points.requires_grad for points in self.originals)

    def check_per_cloud(self, name: str, values: Any, clouds: Array, maximum: Any) -> Array:
        """Return (B,) int64 `values`, range-checked since the kernels do not check bounds."""
        xp = get_namespace(self.clouds[0])
        device_options = {} if xp is np else {"device": self.device}
        values = values.cpu() if is_tensor(values) and xp is np else values
        values = xp.asarray(values, dtype=xp.int64, **device_options)
        if values.ndim > 1 or math.prod(values.shape) not in (1, len(clouds)):
            raise PointfillError(
                f"{name} must have shape ({len(clouds)},), got {tuple(values.shape)}"
            )
        if ((values < 0) | (values > maximum)).any():
            raise PointfillError(
                f"{name} is negative or too large for its cloud: {values.tolist()}"
            )
        return values + xp.zeros(len(clouds), dtype=xp.int64, **device_options)

    def to_backend(self, array: Array) -> Array:
        if self.device is not None:
            array = array.detach().contiguous()
            return array.numpy() if self.backend is cpu else array
        # A read-only array would make Numba compile each kernel again.
        return array if array.flags.carray else array.copy()

    def from_backend(self, result: Array) -> Array:
        if self.device is not None and isinstance(result, np.ndarray):
            return sys.modules["torch"].from_numpy(result).to(self.device)
        return result

    def to_output(self, result: Array) -> Array:
        """Convert a batch of results to the inputs' array type, without B if they had none."""
        result = self.from_backend(result)
        return result if self.batched else result[0]

    def to_padded(self) -> list[Padded]:
        """Return the clouds with their lengths, for searches that need no spatial index."""
        if self.device is None:
            self.build_indexes()  # Rejects non-finite points.
        return list(map(Padded, self.clouds, self.lengths))

    def build_indexes(self, batch_slice: slice = slice(None)) -> list[Any]:
        """Build the spatial index of each batch, or of its clouds in `batch_slice`.

        Non-finite arrays are rejected. Tensors are not checked, since that would synchronize a
        GPU, and a diverged network should give a NaN loss.
        """
        indexes: list[Any] = []
        for clouds, lengths in zip(self.clouds, self.lengths, strict=True):
            if 0 in clouds.shape:
                raise PointfillError(f"a cloud has no points, got shape {tuple(clouds.shape)}")
            if clouds.shape[2] != 3:
                raise PointfillError(f"points must have 3 coordinates, got {clouds.shape[2]}")
            if indexes and self._is_self_query:
                return indexes * 2
            lengths = None if lengths is None else lengths[batch_slice]
            indexes.append(self.backend.build_index(clouds[batch_slice], lengths))
            if self.device is None and False in indexes[-1].finite.tolist():
                raise PointfillError("points must be finite, got NaN or infinity")
        return indexes
