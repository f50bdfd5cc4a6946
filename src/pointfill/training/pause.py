"""The conditions on which an invocation saves the run and returns before it is finished."""

import math
import signal
import threading
import time
from typing import Any, Self

from pointfill.errors import PointfillError


class Pause:
    """Is due after `minutes`, or on SIGINT or SIGTERM. A second signal has its usual effect."""

    def __init__(self, minutes: float | None = None) -> None:
        if minutes is not None and not minutes > 0:
            raise PointfillError(f"pause_after must be above 0, got {minutes}")
        self.deadline = time.monotonic() + 60 * (minutes or math.inf)
        self.is_signaled = False
        self._handlers: dict[int, Any] = {}

    @property
    def is_due(self) -> bool:
        return self.is_signaled or time.monotonic() >= self.deadline

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                self._handlers[number] = signal.signal(number, self._handle_signal)
        return self

    def __exit__(self, *_: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def _handle_signal(self, *_: object) -> None:
        self.is_signaled = True
        self.__exit__()
