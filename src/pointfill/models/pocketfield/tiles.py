"""A coarse surface: one square tile for each intersection of the surface with the grid.

Positions are in cells, with the nodes at integers.
"""

from typing import NamedTuple

import numpy as np

_INSIDE_LOGIT = 0.8
"""Above zero because the targets give every surface a thickness, which dilates the interior.

A higher level gains a little on simulated scans, but shrinks the uncertain parts of real scans.
"""
_MIN_NEAR_PROBABILITY = 0.7


class Nodes(NamedTuple):
    """The field at some of the grid's nodes.

    Attributes:
        cells: (N, 3) integer coordinates.
        inside: (N,) logits.
        near: (N,) the probability that the surface is about a cell away or less.
        crossed: (N,) whether the surface more likely than not passes through the cell.
        surface_offsets: (N, 3) to the surface.
    """

    cells: np.ndarray
    inside: np.ndarray
    near: np.ndarray
    crossed: np.ndarray
    surface_offsets: np.ndarray


class Tiles(NamedTuple):
    """(P, 3) centers, the (P,) axis that each faces, and whether it bounds a solid."""

    centers: np.ndarray
    axes: np.ndarray
    is_boundary: np.ndarray

    def sample_points(self, side: int, rng: np.random.Generator) -> np.ndarray:
        """(P, side², 3) points that cover each tile evenly."""
        lattice = np.indices((side, side)).reshape(2, -1).T
        offsets = (lattice + rng.uniform(0.25, 0.75, (len(self.axes), side**2, 2))) / side - 0.5
        return self.centers[:, None] + offsets @ np.eye(3)[(self.axes[:, None] + [1, 2]) % 3]


def find_tiles(nodes: Nodes, resolution: int) -> Tiles:
    """Find the level set's crossings, then sheets and gaps that are thinner than a cell.

    A level set is closed however uncertain the field is, so a boundary is never doubled or missing.
    """
    level = nodes.inside - _INSIDE_LOGIT
    levels = np.full((resolution + 2,) * 3, np.nan, np.float32)
    levels[*nodes.cells.T + 1] = level
    directions = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    neighbor_levels = levels[*(nodes.cells[:, None] + directions + 1).T].T

    row, direction = np.nonzero((level < 0)[:, None] & (neighbor_levels > 0))
    fractions = level[row] / (level[row] - neighbor_levels[row, direction])
    crossings = nodes.cells[row] + fractions[:, None] * directions[direction]

    projections = nodes.surface_offsets @ directions.T
    facing, distance = projections.argmax(axis=1), projections.max(axis=1)
    solid_ahead = neighbor_levels[np.arange(len(level)), facing] > 0
    sheets = (level < 0) & ~solid_ahead & (distance < 1) & (nodes.near > _MIN_NEAR_PROBABILITY)
    crevices = (level > 0) & ~(neighbor_levels < 0).any(axis=1) & (distance < 0.5) & nodes.crossed
    thin = sheets | crevices
    axes = np.concatenate([direction, facing[thin]]) % 3
    centers = np.concatenate([crossings, (nodes.cells + nodes.surface_offsets)[thin]])
    return Tiles(centers, axes, np.arange(len(axes)) < len(crossings))
