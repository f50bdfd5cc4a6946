"""Join the top of one shape to the base of another. A graft returns None if they do not fit."""

from dataclasses import dataclass

import numpy as np

from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import Mesh, merge_meshes, rotate_mesh
from pointfill.data.outer_surface import Shape
from pointfill.data.recombined.cutting import split_mesh
from pointfill.geometry.vector_math import compute_bounds

_LAYER_COUNT, _GRID_SIZE = 48, 16
_HORIZONTAL_AXES = [0, 2]


@dataclass(frozen=True)
class _UprightShape:
    """A shape on Y = 0 with its back toward -Z, and the height range of its deck (seat or top)."""

    triangles: Mesh
    points: np.ndarray
    underside: float
    topside: float

    @property
    def deck(self) -> np.ndarray:
        heights = self.points[:, 1]
        return self.points[(heights >= self.underside) & (heights <= self.topside)]


def graft_at_deck(sampler: ParameterSampler, upper: Shape, lower: Shape) -> Mesh | None:
    """Put the seat or table top of `upper`, and all above it, on the legs of `lower`."""
    return _graft_shapes(sampler, _orient_upright(upper, 0.22), _orient_upright(lower, 0.22))


def graft_at_feet(sampler: ParameterSampler, upper: Shape, lower: Shape) -> Mesh | None:
    """Put the body of `upper` on the feet of `lower`."""
    return _graft_shapes(sampler, _orient_upright(upper, 1), _orient_upright(lower, 1))


def graft_at_stem(sampler: ParameterSampler, upper: Shape, lower: Shape) -> Mesh | None:
    """Put the head of lamp `upper` on the foot of lamp `lower`, where both are narrow."""
    # A pendant lamp has most of its surface in its lower half, and has no foot.
    if min(np.median(shape.surface[:, 1]) for shape in (upper, lower)) < 0:
        return None
    necks = _find_narrow_section(sampler, upper), _find_narrow_section(sampler, lower)
    if necks[0] is None or necks[1] is None:
        return None
    (top, top_width), (base, base_width) = necks[0], necks[1]
    head = split_mesh(upper.triangles, 1, top[1])[1]
    foot = split_mesh(lower.triangles, 1, base[1])[0]
    scale = np.sqrt(lower.sides[_HORIZONTAL_AXES].max() / upper.sides[_HORIZONTAL_AXES].max())
    if not 0.4 < scale * top_width / base_width < 2.5:
        return None
    return merge_meshes([(head - top) * scale + base, foot])


def _find_narrow_section(
    sampler: ParameterSampler, shape: Shape
) -> tuple[np.ndarray, float] | None:
    """Return the center and width of a narrow horizontal section at a random height, or None."""
    for level in shape.sides[1] * sampler.rng.uniform(-0.3, 0.15, 4):
        ring = shape.surface[np.abs(shape.surface[:, 1] - level) < 0.01]
        if len(ring) > 8:
            low, high = ring.min(axis=0), ring.max(axis=0)
            if (width := (high - low)[_HORIZONTAL_AXES].max()) < 0.3 * shape.sides[
                _HORIZONTAL_AXES
            ].max():
                return (low + high) / 2, width
    return None


def _orient_upright(shape: Shape, max_thickness: float) -> _UprightShape:
    """Orient `shape` and find its deck, the highest layers that cover most of the footprint."""
    grid = np.array([_GRID_SIZE, _LAYER_COUNT, _GRID_SIZE])
    x, y, z = ((shape.surface / shape.sides + 0.5) * grid).astype(int).clip(0, grid - 1).T
    covered = np.zeros((_LAYER_COUNT + 2, _GRID_SIZE, _GRID_SIZE), bool)
    covered[y, x, z] = True
    # Three layers together, since a seat may slope or be dished.
    cover = (covered[:-2] | covered[1:-1] | covered[2:]).sum(axis=(1, 2))
    broad = np.flatnonzero(cover > 0.7 * cover.max())
    broad = broad[broad >= broad[-1] - max_thickness * _LAYER_COUNT]
    floor = np.array([0, shape.sides[1] / 2, 0])
    points = shape.surface + floor
    first = broad[0] + np.argmax(covered[broad[0] :].sum(axis=(1, 2)) > 0.3 * cover.max())
    underside, topside = (
        np.array([min(first, broad[0] + 2), broad[-1] + 3]) / _LAYER_COUNT * 2 * floor[1]
    )
    above = points[points[:, 1] > topside]
    if len(above) > 0.05 * len(points):
        back = above.mean(axis=0) / shape.sides
        quarters = round(np.arctan2(-back[0], -back[2]) / (np.pi / 2))
    else:
        quarters = int(shape.sides[2] > 1.05 * shape.sides[0])
    angle = -quarters * np.pi / 2
    triangles = rotate_mesh(shape.triangles + floor, 1, angle)
    return _UprightShape(triangles, rotate_mesh(points, 1, angle), underside, topside)


def _graft_shapes(
    sampler: ParameterSampler, upper: _UprightShape, lower: _UprightShape
) -> Mesh | None:
    deck, old_deck = upper.deck, lower.deck
    seam = lower.underside - 0.004
    tips = lower.points[(lower.points[:, 1] < seam) & (lower.points[:, 1] > seam - 0.03)]
    if seam < 0.03 or min(len(deck), len(old_deck), len(tips)) < 8:
        return None
    (low, high), (old_low, old_high) = compute_bounds(deck), compute_bounds(old_deck)
    scale = (high - low + 1e-6) / (old_high - old_low + 1e-6)
    width = np.sqrt(scale[0] * scale[2])
    # Interpolate the two deck heights, and reject a result that would distort the base.
    blend = sampler.uniform(0.3, 1)
    height = blend * upper.underside + (1 - blend) * seam * width
    if upper.underside < 0.03:
        height = seam * width
    if max(abs(np.log(scale[0] / scale[2])), abs(np.log(height / (seam * width)))) > 0.4:
        return None
    middle, old_middle = (low + high) / 2 * [1, 0, 1], (old_low + old_high) / 2 * [1, 0, 1]
    # Move the legs inward until each ends under the deck, then extend them up to it.
    for inset in (1, 0.93, 0.85, 0.75):
        fit = scale * inset
        gaps = (
            _compute_underside_heights(deck, (tips - old_middle) * fit + middle) - upper.underside
        )
        if (max_gap := np.quantile(gaps, 0.95, method="lower")) < 0.035:
            fit[1] = (height + max_gap) / seam
            base = (split_mesh(lower.triangles, 1, seam)[0] - old_middle) * fit + middle
            top = split_mesh(upper.triangles, 1, upper.underside - 0.004)[1]
            return merge_meshes([top + np.array([0, height - upper.underside, 0]), base])
    return None


def _compute_underside_heights(deck: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the minimum height of `deck` above each position, or infinity outside it."""
    low, high = compute_bounds(deck)
    deck_cells, query_cells = (
        tuple(
            np.floor((p - low) / (high - low + 1e-6) * _GRID_SIZE)[:, _HORIZONTAL_AXES]
            .clip(-1, _GRID_SIZE)
            .T.astype(int)
        )
        for p in (deck, positions)
    )
    heights = np.full((_GRID_SIZE + 1, _GRID_SIZE + 1), np.inf)
    np.minimum.at(heights, deck_cells, deck[:, 1])
    return heights[query_cells]
