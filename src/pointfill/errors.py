"""The user-facing error type, and the argument checks that raise it."""

from collections.abc import Callable
from importlib import import_module
from numbers import Integral
from types import ModuleType
from typing import Any


class PointfillError(ValueError):
    """Invalid input or an invalid setting. The message is one line that names the cause."""


def catch_error[Result](
    function: Callable[..., Result], *arguments: Any
) -> Result | PointfillError:
    """Return the result or the raised error, so that one failed job does not stop the others."""
    try:
        return function(*arguments)
    except PointfillError as error:
        return error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error with the command that installs `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise PointfillError(
            f'{module} is not installed; in your clone of pointfill, run: pip install ".[{extra}]"'
        ) from error


def check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise PointfillError(f"{name} must be from {minimum:,} to {maximum:,}, got {value}")


def check_count(name: str, value: int, minimum: int, maximum: int) -> None:
    if not isinstance(value, Integral) or not minimum <= value <= maximum:
        raise PointfillError(
            f"{name} must be an integer from {minimum} to {maximum:,}, got {value}"
        )


def check_seed(seed: int) -> None:
    check_count("seed", seed, 0, 2**63 - 1)
