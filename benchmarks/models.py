"""HyperPocket and MSPCN at the `paper` size, beside their plain implementations."""

import copy
import multiprocessing
import resource
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from torch import Tensor

from benchmarks import plain_models as plain
from benchmarks.timing import Case
from pointfill.models.base import Batch, Model
from pointfill.models.hyperpocket import HyperConfig, HyperPocket
from pointfill.models.layers.precision import has_bfloat16
from pointfill.models.mspcn import Mspcn, MspcnConfig
from pointfill.training.learner import build_optimizers
from pointfill.training.recipe import Optimizer


def sample_boxes(batch: int, count: int) -> Tensor:
    """Points on the faces of boxes. Unlike a volume, a surface has few max-pool maxima."""
    sides = 0.2 + 0.3 * torch.rand(batch, 1, 3, generator=torch.Generator().manual_seed(0))
    points = torch.rand(batch, count, 3) - 0.5
    return sides * points / points.abs().amax(2, keepdim=True)


def split_halves(ground_truth: Tensor) -> tuple[Tensor, ...]:
    order = ground_truth[..., :1].argsort(1).expand(-1, -1, 3)
    return tuple(half.contiguous() for half in ground_truth.gather(1, order).chunk(2, 1))


def run_step(optimizer: torch.optim.Optimizer, loss: Callable[[], Tensor], bfloat16: bool) -> None:
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        value = loss()
    value.backward()
    optimizer.step()


def make_our_step(model: Model, batch: Batch, bfloat16: bool = False) -> Callable[[], None]:
    optimizer = build_optimizers(model, Optimizer(learning_rate=1e-4))["adam"]
    return partial(run_step, optimizer, lambda: model.loss(batch, 1.0)["loss"], bfloat16)


def make_reference_step(
    model: Model, batch: Batch, loss: Callable[..., Tensor]
) -> Callable[[], None]:
    model = copy.deepcopy(model)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    return partial(run_step, optimizer, lambda: loss(model, batch), False)


def get_precision_and_target(bfloat16: bool) -> tuple[str, float]:
    return ("bfloat16 against float32", 10) if bfloat16 else ("float32", 5)


def make_hyperpocket_cases(bfloat16: bool) -> Iterator[Case]:
    model = HyperPocket(HyperConfig(free_bits=0.0, bfloat16=bfloat16))
    precision, target = get_precision_and_target(bfloat16)
    batch = make_hyperpocket_batch(model.config, 16)
    scan = batch["scan"]
    yield Case(
        "HyperPocket, 10 variants",
        f"1,024 points in, 2,048 out, {precision}",
        torch.no_grad()(lambda: model.sample(scan[:1], 2048, 10, temperature=1.0)),
        {
            "plain": torch.no_grad()(
                lambda: plain.sample_hyperpocket_variants(model, scan[0], 2048, 10)
            )
        },
        target=target,
    )
    yield Case(
        "HyperPocket, training step",
        f"batch 16, {precision}",
        make_our_step(model, batch, bfloat16),
        {"plain": make_reference_step(model, batch, plain.compute_hyperpocket_loss)},
        target=target,
    )


def make_hyperpocket_batch(config: HyperConfig, size: int) -> Batch:
    scan, missing = split_halves(ground_truth := sample_boxes(size, config.whole_points))
    return {
        "scan": scan[:, -config.scan_points :].contiguous(),
        "missing": missing[:, : config.missing_points].contiguous(),
        "whole": ground_truth,
        "cut": torch.randint(2, (size,), dtype=torch.uint8),
    }


def make_mspcn_batch(config: MspcnConfig, size: int) -> Batch:
    batch = {
        f"critical{n}": sample_boxes(size, count) for n, count in enumerate(config.stages[:-1], 1)
    }
    return batch | {
        "scan": split_halves(sample_boxes(size, 2 * config.scan_points))[0],
        "is_inlier": torch.rand(size, config.scan_points) < 0.9,
        "whole": sample_boxes(size, config.whole_points),
    }


@torch.no_grad()
def make_worst_case_model(model: Mspcn) -> Mspcn:
    """Return a copy that is slow for `fold_piecewise`, which initial weights are not.

    It outputs a box, and every ReLU of a unit's first layer switches on a plane through that box.
    """
    model = copy.deepcopy(model)
    box = sample_boxes(1, model.config.stages[0])[0]
    model.first_stage.mlp.last.bias.copy_(box.flatten())
    for unit in model.units:
        slopes = unit.fold.point_projection.weight.normal_()
        unit.fold.global_projection.weight.zero_()
        unit.fold.global_projection.bias.copy_(
            -(slopes * box[torch.randint(len(box), slopes.shape[:1])]).sum(1)
        )
        unit.grid_projection.weight.normal_(0, unit.span)
    return model


def make_mspcn_cases(bfloat16: bool) -> Iterator[Case]:
    model, batch = Mspcn(MspcnConfig(bfloat16=bfloat16)), make_mspcn_batch(MspcnConfig(), 2)
    scan = batch["scan"][:1]
    precision, target = get_precision_and_target(bfloat16)
    for weights, network in (
        ("new weights", model),
        ("every ReLU switching", make_worst_case_model(model)),
    ):
        yield Case(
            "MSPCN, inference",
            f"4 stages, 2,048 points in, 16,384 out, {weights}, {precision}",
            torch.no_grad()(partial(network.sample, scan, 16384)),
            {"plain": torch.no_grad()(partial(plain.run_mspcn, network, scan))},
            target=target,
        )
    yield Case(
        "MSPCN, training step",
        f"4 stages, batch 2, {precision}",
        make_our_step(model, batch, bfloat16),
        {"plain": make_reference_step(model, batch, plain.compute_mspcn_loss)},
        target=target,
    )


def _train_mspcn_at_batch_16() -> float:
    run = make_our_step(Mspcn(MspcnConfig()), make_mspcn_batch(MspcnConfig(), 16))
    run(), run()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def measure_mspcn_peak_memory() -> float:
    """The peak resident memory of a new process that takes two steps of four stages at batch 16."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_train_mspcn_at_batch_16).result()


def generate_cases() -> Iterator[Case]:
    torch.manual_seed(0)
    for bfloat16 in sorted({False, has_bfloat16()}):
        yield from make_hyperpocket_cases(bfloat16)
        yield from make_mspcn_cases(bfloat16)


if __name__ == "__main__":
    print(
        f"MSPCN, 4 stages, batch 16, float32: {measure_mspcn_peak_memory():.2f} GB; the target is 4"
    )
