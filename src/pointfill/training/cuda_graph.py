"""Capture and replay of CUDA graphs. A small model's step is dominated by kernel launches."""

from collections.abc import Callable

import torch

_WARMUP_CALLS = 2


class GraphedCallable[Result]:
    """Replays `function`, which must always use the same tensors and never synchronize.

    The first calls run it eagerly, so that it compiles and allocates its persistent state.
    """

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function, self._call_count = function, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self) -> Result:
        self._call_count += 1
        if self._call_count <= _WARMUP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._function()
            torch.cuda.current_stream().wait_stream(self._stream)
            return result
        if self._call_count == _WARMUP_CALLS + 1:
            # The loader's thread continues to pin memory during the capture.
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._result = self._function()
        self._graph.replay()
        return self._result
