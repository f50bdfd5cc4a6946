"""Every training shape's critical sets, computed once and kept on disk."""

import hashlib
from pathlib import Path

import numpy as np

from pointfill.io.atomic import atomic_path
from pointfill.models.dense import DenseModel
from pointfill.models.mspcn.config import MspcnConfig
from pointfill.models.mspcn.critical import compute_critical_indices, get_stage_strategies
from pointfill.structures import SampleSource

VERSION = 1


class CriticalSets:
    """A table with a row for each shape: each stage's indices in turn, padded with -1.

    It holds only the file's path, so a copy that is sent to a worker costs nothing.
    """

    def __init__(
        self,
        source: SampleSource,
        config: MspcnConfig,
        auxiliary: DenseModel | None,
        directory: Path,
    ) -> None:
        channel_count = auxiliary.encoder.size if auxiliary else 0
        stages = zip(config.stages, get_stage_strategies(config), strict=False)
        self.sizes = [channel_count if strategy == "mcs" else size for size, strategy in stages]
        digest = hashlib.sha256(repr((config, len(source))).encode())
        for weight in auxiliary.state_dict().values() if auxiliary else ():
            digest.update(weight.cpu().numpy().tobytes())
        self.path = directory / f"critical-sets-v{VERSION}-{digest.hexdigest()[:12]}.npy"
        if not self.path.exists():
            self._write_table(source, config, auxiliary)

    def _write_table(
        self, source: SampleSource, config: MspcnConfig, auxiliary: DenseModel | None
    ) -> None:
        from rich.console import Console
        from rich.progress import track

        console = Console(stderr=True)
        shapes = track(range(len(source)), "critical sets", console=console, transient=True)
        dtype = np.min_scalar_type(-config.critical_candidates)
        with atomic_path(self.path) as path, path.open("wb") as file:
            header = {"descr": dtype.str, "fortran_order": False}
            np.lib.format.write_array_header_1_0(
                file, header | {"shape": (len(source), sum(self.sizes))}
            )
            for shape in shapes:
                sets = compute_critical_indices(source.surface(shape), config, auxiliary)
                for indices, size in zip(sets, self.sizes, strict=True):
                    padded = np.pad(indices, (0, size - len(indices)), constant_values=-1)
                    file.write(padded.astype(dtype).tobytes())

    def get_indices(self, shape: int) -> list[np.ndarray]:
        """The shape's set for each stage before the last."""
        row = np.array(np.load(self.path, mmap_mode="r")[shape], np.int64)
        return [indices[indices >= 0] for indices in np.split(row, np.cumsum(self.sizes)[:-1])]
