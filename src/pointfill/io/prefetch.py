"""Prefetching of the next scan while the caller processes the current one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from os import PathLike
from typing import Any

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, catch_error


def read_ahead(
    read: Callable[[Any], Cloud], sources: Iterable[Any]
) -> Iterator[tuple[Any, Cloud | PointfillError]]:
    """Yield each source with its cloud or its error, reading one file ahead in a thread."""
    pending: deque[tuple[Any, Future[Cloud | PointfillError]]] = deque()

    def pop_finished(remaining_count: int) -> Iterator[tuple[Any, Cloud | PointfillError]]:
        while len(pending) > remaining_count:
            source, future = pending.popleft()
            yield source, future.result()

    with ThreadPoolExecutor(1) as executor:
        for source in sources:
            if isinstance(source, str | PathLike):
                pending.append((source, executor.submit(catch_error, read, source)))
                yield from pop_finished(1)
            else:
                yield from pop_finished(0)
                # Copy it, since a sensor's driver may reuse the buffer for its next frame.
                yield source, catch_error(lambda frame: deepcopy(read(frame)), source)
        yield from pop_finished(0)
