"""Visualizations of MSPCN's attention, stages and critical sets (Figures 4, 6 and 8)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from pointfill import ops
from pointfill.drawing.colors import ADDED, GROUND_TRUTH, OBSERVED, VIRIDIS, apply_colormap
from pointfill.drawing.image_grid import Panel, draw_image_grid
from pointfill.errors import PointfillError
from pointfill.geometry.local_frame import normalize_scan
from pointfill.io import as_cloud
from pointfill.models.base import Model
from pointfill.models.dense import DenseModel
from pointfill.models.mspcn.auxiliary import find_max_pool_indices
from pointfill.models.mspcn.critical import mix_critical_points
from pointfill.models.mspcn.model import Mspcn
from pointfill.structures import take_rows

_BATCH_SIZE = 64
_KEPT_FRACTION = 0.75
_CRITICAL_COLOR = (0.85, 0.1, 0.15)


@torch.no_grad()
def attention_weights(scan: Any, model: Model) -> np.ndarray:
    """(N,) weights that the attention unit gives a scan's points; low ones are likely noise.

    Args:
        scan: Anything that `complete` takes, in any pose and unit. A point that is not finite
            gets NaN.
        model: A model with the attention unit, such as `load_model("mspcn")`.
    """
    if not isinstance(model, DenseModel):
        raise PointfillError(f"{type(model).__name__} has no attention unit")
    points = as_cloud(scan).points
    indices = np.flatnonzero(np.isfinite(points).all(axis=1))
    frame, _ = normalize_scan(points[indices], kind=model.config.frame)
    # The unit depends on density, so it gets random groups of as many points as it trained on.
    size = model.config.scan_points
    indices = take_rows(
        np.random.default_rng(0).permutation(indices), -(-len(indices) // size) * size
    )
    groups = torch.from_numpy(frame.to_local(points[indices])).view(-1, size, 3)
    group_weights = [
        model.encoder.compute_point_weights(batch.to(model.device))
        for batch in groups.split(_BATCH_SIZE)
    ]
    weights = np.full(len(points), np.nan, np.float32)
    weights[indices] = torch.cat(group_weights).flatten().cpu().numpy()
    return weights


@torch.no_grad()
def draw_stages(path: str | Path | None, scan: Any, model: Model, **style: Any) -> np.ndarray:
    """Draw a scan's attention weights, its best-weighted points and each stage's output.

    The result, and `style`, are those of `draw_image_grid`.
    """
    if not isinstance(model, Mspcn):
        raise PointfillError(f"{type(model).__name__} has no stages to draw")
    points = as_cloud(scan).finite().points
    cells = {"input": Panel(points, OBSERVED)}
    if model.config.attention:
        weights = attention_weights(points, model)
        best = np.argsort(-weights)[: round(_KEPT_FRACTION * len(points))]
        cells["weights"] = Panel(points, apply_colormap(weights / weights.max(), VIRIDIS))
        cells["top three quarters"] = Panel(points[best], OBSERVED)
    frame, observation = normalize_scan(points, kind=model.config.frame)
    model_input = torch.from_numpy(take_rows(observation.points, model.config.scan_points)).to(
        model.device
    )
    for stage_number, stage in enumerate(
        model.iterate_stages(model.encoder(model_input[None]).feature), 1
    ):
        output = frame.to_world(stage[0].cpu().numpy())
        cells[f"stage {stage_number}: {len(output):,}"] = Panel(output, ADDED)
    return draw_image_grid(path, [list(cells.values())], list(cells), **style)


@torch.no_grad()
def draw_critical_sets(
    path: str | Path | None, whole: Any, helper: Model, count: int = 1024, **style: Any
) -> np.ndarray:
    """Draw how MVCS mixes a shape's max-pool-selected points into `count` uniform points.

    Args:
        whole: A complete shape in the dataset's pose and unit.
        helper: A run's trained autoencoder or classifier.
    """
    if not isinstance(helper, DenseModel):
        raise PointfillError(f"{type(helper).__name__} selects no critical points")
    surface = as_cloud(whole).finite().points.astype(np.float32)
    selected = find_max_pool_indices(helper, surface)
    uniform = ops.voxel_sample(surface, min(count, len(surface)))
    mixed = mix_critical_points(surface, selected, uniform)
    colors = np.where(np.isin(mixed, selected)[:, None], _CRITICAL_COLOR, GROUND_TRUTH)
    cells = {
        "whole shape": Panel(surface, GROUND_TRUTH),
        f"max-pool selected: {len(selected):,}": Panel(surface[selected], _CRITICAL_COLOR),
        f"voxel-downsampled: {len(uniform):,}": Panel(surface[uniform], GROUND_TRUTH),
        "mixed: MVCS": Panel(surface[mixed], colors),
    }
    return draw_image_grid(path, [list(cells.values())], list(cells), **style)
