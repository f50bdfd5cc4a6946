"""New shapes made from parts of a dataset's training meshes."""

from collections.abc import Callable, Sequence

import numpy as np

from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import Mesh
from pointfill.data.outer_surface import Shape
from pointfill.data.recombined.arrangement import add_objects_on_top, arrange_side_by_side
from pointfill.data.recombined.cutting import stretch_piecewise
from pointfill.data.recombined.grafting import graft_at_deck, graft_at_feet, graft_at_stem
from pointfill.data.store import ShapeStore

REVISION = 1
"""Increment when a method changes, so that `prepare` regenerates its shapes."""

type _Graft = Callable[[ParameterSampler, Shape, Shape], Mesh | None]
# For each category: its sampling weight, its graft function, and the probability of a graft.
_CATEGORY_RULES: dict[str, tuple[float, _Graft | None, float]] = {
    "chair": (33, graft_at_deck, 0.6),
    "table": (25, graft_at_deck, 0.55),
    "cabinet": (14, None, 0),
    "sofa": (7, graft_at_feet, 0.3),
    "lamp": (6, graft_at_stem, 0.5),
    "bed": (3, graft_at_feet, 0.3),
    "bench": (3, graft_at_deck, 0.4),
    "airplane": (1, None, 0),
    "boat": (2, None, 0),
}
_DEFAULT_RULE = (1.5, None, 0)
_MAX_ATTEMPTS = 8
_MAX_MODULE_TRIANGLES = 3000


def choose_categories(categories: Sequence[str], count: int) -> list[str]:
    """Sample the category of each new shape. A larger `count` only appends to the result."""
    names = sorted(set(categories))
    weights = np.array(
        [_CATEGORY_RULES.get(_normalize_category(name), _DEFAULT_RULE)[0] for name in names]
    )
    chosen = np.random.default_rng(0).choice(len(names), count, p=weights / weights.sum())
    return [names[n] for n in chosen]


def recombine_shapes(donors: ShapeStore, category: str, rng: np.random.Generator) -> Mesh:
    """Return the (T, 3, 3) triangles of a new shape, made from `donors` of one category."""
    sampler, kind = ParameterSampler(rng), _normalize_category(category)
    candidates = [n for n, entry in enumerate(donors.entries) if entry.category == category]

    def sample_donor() -> Shape:
        return donors[sampler.choice(*candidates)]

    _, graft, graft_probability = _CATEGORY_RULES.get(kind, _DEFAULT_RULE)
    if graft and sampler.bernoulli(graft_probability):
        for _ in range(_MAX_ATTEMPTS):
            if (mesh := graft(sampler, sample_donor(), sample_donor())) is not None:
                return stretch_piecewise(sampler, mesh, 0.2) if sampler.bernoulli(0.5) else mesh
    shape = sample_donor()
    if (
        kind == "cabinet"
        and len(shape.triangles) < _MAX_MODULE_TRIANGLES
        and sampler.bernoulli(0.25)
    ):
        return arrange_side_by_side(sampler, shape, sample_donor())
    if kind in ("table", "cabinet") and sampler.bernoulli(0.12):
        return add_objects_on_top(sampler, shape)
    return stretch_piecewise(sampler, shape.triangles, 0.45 if graft or kind == "cabinet" else 0.3)


def _normalize_category(category: str) -> str:
    name = category.lower()
    return next((kind for kind in _CATEGORY_RULES if name in (kind, f"{kind}s", f"{kind}es")), name)
