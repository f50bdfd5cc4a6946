"""The critical sets that supervise MSPCN's intermediate stages (Section 3.2 and Table 1).

A set is a list of indices of its shape's surface, so it follows the shape under any augmentation.
"""

from collections.abc import Mapping

import numpy as np
import torch

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.models.base import Model
from pointfill.models.dense import DenseModel
from pointfill.models.mspcn.auxiliary import Sampler, find_max_pool_indices
from pointfill.models.mspcn.config import MspcnConfig, Supervision

AUXILIARY_MODEL_NAMES = {"mcs": "task", "mvcs": "task", "lcs": "sampler"}
"""The name under which a recipe must require each strategy's auxiliary model."""


def mix_critical_points(
    surface: np.ndarray, critical: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    """Replace the nearest uniform point of each critical point with it (MSPCN, Eq. 3-5).

    If several critical points match one uniform point, the closest is used.

    Args:
        surface: (M, 3) points of a shape.
        critical: (K,) indices of the maxima of the encoder's max-pool: S^mp.
        uniform: (N,) indices left by voxel downsampling: S^vd.

    Returns:
        (N,) indices that supervise one stage: C.
    """
    squared, nearest_indices = ops.nearest(surface[critical], surface[uniform])
    closest_first = np.argsort(squared, kind="stable")
    replaced, first_matches = np.unique(nearest_indices[closest_first], return_index=True)
    mixed = uniform.copy()
    mixed[replaced] = critical[closest_first[first_matches]]
    return mixed


def match_to_surface(surface: np.ndarray, generated: np.ndarray, count: int) -> np.ndarray:
    """`count` distinct indices for a learned sampler's points, which may lie off the shape.

    Each is matched to its nearest surface point (Figure 5). Where matches repeat, farthest-point
    samples of the shape make up the number, those farthest from the matches first.
    """
    matched = np.unique(ops.nearest(generated[:count], surface)[1])
    candidates = np.setdiff1d(ops.farthest_points(surface, count), matched)
    if len(candidates):
        candidates = candidates[
            np.argsort(-ops.nearest(surface[candidates], surface[matched])[0], kind="stable")
        ]
    return np.concatenate([matched, candidates])[:count]


def get_stage_strategies(config: MspcnConfig) -> list[Supervision]:
    """The strategy of each stage before the last, which always gets the ground truth."""
    if config.supervision == "gt":
        return ["gt"] * (len(config.stages) - 1)
    stage_indices = range(len(config.stages) - 1)
    return ["vd" if n < config.uniform_stages else config.supervision for n in stage_indices]


def find_auxiliary_model(
    config: MspcnConfig, auxiliary_models: Mapping[str, Model]
) -> DenseModel | None:
    """The trained network that the strategy needs, if any."""
    if not AUXILIARY_MODEL_NAMES.keys() & set(get_stage_strategies(config)):
        return None
    name = AUXILIARY_MODEL_NAMES[config.supervision]
    auxiliary = auxiliary_models.get(name)
    if not isinstance(auxiliary, Sampler if name == "sampler" else DenseModel):
        raise PointfillError(
            f"config.supervision = {config.supervision} needs the auxiliary model {name!r}; "
            f"start from a recipe such as mspcn-{config.supervision}-cls"
        )
    return auxiliary


@torch.no_grad()
def compute_critical_indices(
    surface: np.ndarray, config: MspcnConfig, auxiliary: DenseModel | None
) -> list[np.ndarray]:
    """The indices of an (M, 3) surface that supervise each stage before the last.

    A set has its stage's size, unless the surface or an MCS has fewer points.
    """
    surface = np.array(surface[: config.critical_candidates], np.float32)
    strategies = get_stage_strategies(config)
    if isinstance(auxiliary, Sampler):
        generated = auxiliary.generate(surface)
    elif auxiliary is not None:
        selected = find_max_pool_indices(auxiliary, surface)
    sets = []
    for size, strategy in zip(config.stages, strategies, strict=False):
        count = min(size, len(surface))
        if strategy == "gt":
            sets.append(np.arange(len(surface)))
        elif strategy == "mcs":
            sets.append(selected)
        elif strategy == "lcs":
            sets.append(match_to_surface(surface, generated, count))
        elif strategy == "vd":
            sets.append(ops.voxel_sample(surface, count))
        else:
            sets.append(mix_critical_points(surface, selected, ops.voxel_sample(surface, count)))
    return sets
