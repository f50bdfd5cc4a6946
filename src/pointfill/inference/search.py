"""Optimization of a latent code for a cost, with frozen weights (HyperPocket, Section 3)."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from pointfill.geometry.local_frame import LocalFrame
from pointfill.inference.constraints import AgreeWithScan, Cost, StandOnFloor
from pointfill.inference.floor_contact import stretch_to_floor
from pointfill.models.base import Model
from pointfill.models.latent import Encoding, LatentModel
from pointfill.structures import Observation, Prediction

DEFAULT_STARTS, DEFAULT_STEPS = 4, 30
_PROXY_POINT_COUNT, _EVALUATED_POINT_COUNT = 512, 4096
_PRIOR_WEIGHT = 0.02
_PATIENCE, _MIN_IMPROVEMENT = 4, 0.003
"""Early stopping: the cost must fall by this fraction of the scan's size in so many steps."""
_MAX_DECODED_CANDIDATES, _PROXY_TOLERANCE = 3, 0.03
"""The next candidate is decoded while the full cost exceeds the proxy's by this tolerance."""

type StepCallback = Callable[[int, float, Callable[[], Prediction]], None]
"""Receives a step's index, its best candidate's cost, and a function that decodes that one."""


def optimize_latent(
    model: LatentModel,
    scan: Observation,
    cost_function: Cost,
    starts: int = DEFAULT_STARTS,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    watch: StepCallback | None = None,
) -> Prediction:
    """Return the completion of lowest cost. It and the candidates are in the scan's frame."""
    encoding = model.encode_scan(scan)
    codes, costs, priors = _run_rprop(model, encoding, cost_function, starts, steps, seed, watch)
    candidates = []
    for index in (costs + priors).argsort()[:_MAX_DECODED_CANDIDATES]:
        prediction = model.build(encoding, codes[index], seed)
        points = torch.from_numpy(prediction.points[None, :_EVALUATED_POINT_COUNT])
        cost = float(cost_function(points)[0])
        candidates.append((cost + float(priors[index]), prediction))
        if cost < costs[index] + _PROXY_TOLERANCE:
            break
    return min(candidates, key=lambda candidate: candidate[0])[1]


class _CloneInferenceTensors(TorchFunctionMode):
    """Lets autograd use the tensors that a constraint created under `torch.inference_mode()`."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        args, keywords = tree_map_only(
            Tensor, lambda t: t.clone() if t.is_inference() else t, (args, kwargs or {})
        )
        return func(*args, **keywords)


def to_local_cost(constraint: Cost, frame: LocalFrame) -> Cost:
    """Convert a cost in world coordinates to a cost of candidates in `frame`."""
    linear, translation = torch.tensor(frame.axes * frame.size), torch.tensor(frame.origin)

    def compute_cost(points: Tensor) -> Tensor:
        with _CloneInferenceTensors():
            # Not every accelerator has float64.
            return constraint(points.cpu().double() @ linear + translation) / frame.size

    return compute_cost


def adapt_to_support(model: Model, scan: Observation, seed: int) -> Prediction | None:
    """Optimize for contact with `scan.support`, if the model has a code but no such input."""
    has_code = isinstance(model, LatentModel) and model.code_size
    if scan.support is None or model.uses_surroundings or not has_code:
        return None
    constraint = AgreeWithScan(scan.points) + StandOnFloor(scan.support)
    prediction = optimize_latent(
        cast(LatentModel, model), scan, lambda points: constraint(points.cpu().double()), seed=seed
    )
    return stretch_to_floor(prediction, scan.points, scan.support)


def _run_rprop(
    model: LatentModel,
    encoding: Encoding,
    cost_function: Cost,
    starts: int,
    steps: int,
    seed: int,
    watch: StepCallback | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each start's best code, its cost, and its penalty for leaving the best guess.

    Rprop grows a step until the gradient changes sign, and then halves it. That suits codes of
    any scale and non-smooth costs, and takes far fewer steps than Adam.
    """
    proxy = model.sketch(encoding, _PROXY_POINT_COUNT, seed)
    prior_code = model.draw_codes(encoding, 1, 0.0, torch.Generator())
    samples = model.draw_codes(encoding, max(starts, 12), 1.0, torch.Generator().manual_seed(seed))
    std = samples.std(0).clamp(min=0.05)
    with torch.no_grad():
        cheapest = cost_function(proxy.decode(samples)).argsort()[: starts - 1]
    initial = codes = best_codes = torch.cat([prior_code, samples[cheapest.to(samples.device)]])
    step_sizes, previous_signs = (0.2 * std).expand_as(codes), torch.zeros_like(codes)
    best_costs = best_totals = torch.full((starts,), torch.inf, dtype=torch.float64)
    history: list[float] = []

    def compute_prior(codes: Tensor, center: Tensor) -> Tensor:
        return _PRIOR_WEIGHT * ((codes - center) / std).square().log1p().mean(1).cpu()

    for step in range(steps + 1):
        with torch.enable_grad():
            codes = codes.detach().requires_grad_()
            costs = cost_function(proxy.decode(codes))
            totals = costs + compute_prior(codes, initial)
            (gradient,) = torch.autograd.grad(totals.sum(), codes)
        codes, improved = codes.detach(), totals.detach() < best_totals
        best_codes = torch.where(improved[:, None].to(codes.device), codes, best_codes)
        best_costs = torch.where(improved, costs.detach(), best_costs)
        best_totals = torch.where(improved, totals.detach(), best_totals)
        if watch:
            best = int((best_costs + compute_prior(best_codes, prior_code)).argmin()) if step else 0
            build = partial(model.build, encoding, best_codes[best], seed)
            watch(step, float(best_costs[best]), build)
        history.append(float(best_totals.mean()))
        if step >= _PATIENCE and history[-1 - _PATIENCE] - history[-1] < _MIN_IMPROVEMENT:
            break
        signs = gradient.nan_to_num().sign()
        agreement = signs * previous_signs
        step_sizes = step_sizes * torch.where(
            agreement > 0, 1.6, torch.where(agreement < 0, 0.5, 1.0)
        )
        updated = (codes - signs * step_sizes).clamp(proxy.low, proxy.high)
        previous_signs = torch.where((agreement < 0) | (updated == codes), 0, signs)
        codes = updated
    return best_codes, best_costs, compute_prior(best_codes, prior_code)
