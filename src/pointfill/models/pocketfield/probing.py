"""The field of one object, evaluated at points of its local frame."""

from collections.abc import Callable

import numpy as np
import torch

from pointfill.geometry.morphology import dilate_mask_with_corners
from pointfill.models.base import collate_examples
from pointfill.models.pocketfield.backbone import DecoderFeatures
from pointfill.models.pocketfield.field import FieldHead
from pointfill.models.pocketfield.scan_grid import ScanGrid
from pointfill.models.pocketfield.tiles import Nodes
from pointfill.ops.runtime import inference_context

_CHUNK_SIZE = 4096
_SHELL_LOGIT = -2.0
"""The surface may cross a cell whose coarse logit is over this."""


class ProbedField:
    """A `structures.Field`, probed once at the cells that the surface may cross."""

    def __init__(
        self,
        head: FieldHead,
        features: DecoderFeatures,
        grid: ScanGrid,
        bounds_sampler: Callable[[int, int], np.ndarray],
    ) -> None:
        self._bounds_sampler = bounds_sampler
        self._head, self._features, self.grid = head, features, grid
        shell = features.shell[0].cpu().numpy()
        self.resolution = resolution = len(shell)
        corners = grid.from_grid(np.array([[-1, -1, -1], [1, 1, 1]], np.float32))
        self.low, self.high = corners.min(axis=0), corners.max(axis=0)
        cells = np.argwhere(dilate_mask_with_corners(shell > _SHELL_LOGIT))
        inside, within, vectors = self.probe(grid.from_cells(cells, resolution))
        surface_offsets = vectors * resolution / (corners[1] - corners[0])
        self.nodes = Nodes(cells, inside, within[:, 2], shell[*cells.T] > 0, surface_offsets)
        logits = np.full(shell.shape, np.nan, np.float32)
        logits[*cells.T] = inside
        self.inside = np.flip(logits, tuple(np.flatnonzero(grid.signs < 0)))

    @inference_context()
    def sample_bounds(self, count: int, seed: int) -> np.ndarray:
        """Sample (count, 2, 3) low and high corners of the object's box from the extent head."""
        return self._bounds_sampler(count, seed)

    @inference_context()
    def probe(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        grid, features = self.grid, self._features
        if not len(points):
            empty = np.empty((0, 3), np.float32)
            return empty[:, 0], empty, empty
        queries = (
            collate_examples(
                [grid.make_queries(part, grid.scan.has_context)], features.planes.device
            )
            for part in np.array_split(
                np.asarray(points, np.float32), len(points) // _CHUNK_SIZE + 1
            )
        )
        parts = zip(*(self._head(features, batch) for batch in queries), strict=True)
        inside, within, vector = (torch.cat(chunks, dim=1)[0].cpu() for chunks in parts)
        scale = grid.signs * np.float32(grid.size / 100)
        return inside.numpy(), within.sigmoid().numpy(), vector.numpy() * scale
