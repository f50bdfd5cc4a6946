"""Numba decorators with the project's options and on-disk cache."""

import inspect
import logging
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event

_DEFAULTS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function on first use, release the GIL in it, and cache it on disk.

    Numba caches beside the source, or in the user's cache directory if that is read-only.
    Use as `@kernel`, or as `@kernel(fastmath=True)` with any option of `numba.njit`.
    """
    if function is None:
        return partial(kernel, **options)
    options = _DEFAULTS | options
    # Numba invalidates its cache only when the kernel's file changes, so inlined functions could go
    # stale. The cache key is the qualified name, which therefore gets a checksum of their sources.
    if dependencies := _find_dependency_modules(function):
        function.__qualname__ += f"_{_compute_checksum(function.__module__, *dependencies):08x}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache directory is writable.
        return numba.njit(**options)(function)


def needs_compilation(compiled: Any) -> bool:
    """Whether a cacheable kernel is compiled neither in this process nor on disk."""
    cache_directory, name = compiled.stats.cache_path, compiled.py_func.__qualname__
    return (
        bool(cache_directory)
        and not compiled.signatures
        and not any(Path(cache_directory).glob(f"*.{name}-*"))
    )


def _find_dependency_modules(function: Callable[..., Any]) -> list[str]:
    """Return the other modules from which the module of `function` imports Numba functions."""
    modules = {
        value.__wrapped__.__module__
        for value in function.__globals__.values()
        if type(value).__module__.startswith("numba") and hasattr(value, "__wrapped__")
    }
    return sorted(modules - {function.__module__})


@cache
def _compute_checksum(*modules: str) -> int:
    sources = (Path(inspect.getfile(sys.modules[module])).read_bytes() for module in modules)
    return zlib.crc32(b"".join(sources))


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It is inlined and cached with its callers."""
    options: dict[str, Any] = {**_DEFAULTS, "no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**options)(function)


@inlined
def clamp(value: float, minimum: float, maximum: float) -> float:
    """Clamp inside a kernel. NaN gives `minimum`, so the result is safe as an index."""
    value = value if value > minimum else minimum
    return value if value < maximum else maximum


@cache
def announce_compilation() -> None:
    """Log once that kernels are being compiled."""
    logging.getLogger(__name__).info("compiling kernels for this processor, once")


class _CompilationListener(event.Listener):
    def on_start(self, compile_event: event.Event) -> None:
        if compile_event.data["dispatcher"].__module__.startswith("pointfill"):
            announce_compilation()

    def on_end(self, compile_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())
