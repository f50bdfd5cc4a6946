"""Kernels and training steps beside plain PyTorch. Without an NVIDIA GPU this group is empty.

`python -m benchmarks.gpu` runs every GPU check: these rows, the time that training waits for
data, and then the tests that use the GPU.
"""

import argparse
import copy
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count as steps
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from benchmarks import plain_models as plain
from benchmarks.loading import MAX_WAIT_FRACTION, SHIPPED_RECIPES, measure_wait_fraction
from benchmarks.models import (
    make_hyperpocket_batch,
    make_mspcn_batch,
    make_reference_step,
    sample_boxes,
)
from benchmarks.timing import HEADER, Case, Job, format_row, measure_case
from pointfill import metrics, ops
from pointfill.data import ViewSettings, open_source, prepare
from pointfill.models.base import Batch, Model, collate_examples
from pointfill.models.hyperpocket import HyperPocket
from pointfill.models.mspcn import Mspcn
from pointfill.models.pocketfield import Pocketfield, PocketfieldConfig
from pointfill.models.pocketfield.targets import make_targets
from pointfill.ops import torch_backend
from pointfill.training.hardware import Hardware
from pointfill.training.learner import Learner
from pointfill.training.recipes import get_builtin_recipes

DEVICE = "cuda"
_TESTS = (
    "tests/ops",
    "tests/metrics",
    "tests/models/test_on_gpu.py",
    "tests/training/test_cuda_graph.py",
)
_WARM_UP_STEPS = 8


def make_synchronized_job(function: Callable[..., object], *arguments: object) -> Job:
    return lambda: (function(*arguments), torch.cuda.synchronize())


def measure_peak_bytes(job: Job) -> int:
    torch.cuda.reset_peak_memory_stats()
    job()
    return torch.cuda.max_memory_allocated()


def sample_cloud_pair(batch: int, count: int) -> tuple[Tensor, Tensor]:
    return sample_boxes(batch, count).to(DEVICE), (0.95 * sample_boxes(batch, count)).to(DEVICE)


def compute_cdist_chamfer(a: Tensor, b: Tensor) -> Tensor:
    distances = torch.cdist(a, b)
    return (distances.amin(2).mean(1) + distances.amin(1).mean(1)) / 2


def make_chamfer_case(count: int = 16384) -> Case:
    # The dense matrix of 32 x 16,384 takes 34 GB, so a smaller card gets a smaller batch.
    batch = max(min(32, torch.cuda.mem_get_info()[0] // (9 * count**2)), 1)
    a, b = sample_cloud_pair(batch, count)
    job, peer = (
        make_synchronized_job(metrics.chamfer_l1, a, b),
        make_synchronized_job(compute_cdist_chamfer, a, b),
    )
    torch.testing.assert_close(
        metrics.chamfer_l1(a, b), compute_cdist_chamfer(a, b), rtol=1e-3, atol=0
    )
    job_bytes = measure_peak_bytes(job)
    note = f"1/{measure_peak_bytes(peer) / job_bytes:.0f} of its memory; the target is 1/100"
    return Case("Chamfer on the GPU", f"{batch} x {count:,}", job, {"torch.cdist": peer}, 10, note)


def make_step_case(
    name: str,
    architecture: type[Model],
    make_batch: Callable[..., Batch],
    plain_loss: Callable[..., Tensor],
) -> Case:
    """The recipe's whole step, with its optimizers and EMA, beside float32 and Adam alone."""
    recipe = get_builtin_recipes()[name]
    model = architecture(recipe.config).to(DEVICE)
    batch = {key: x.to(DEVICE) for key, x in make_batch(recipe.config, recipe.batch_size).items()}
    peer = make_synchronized_job(make_reference_step(model, batch, plain_loss))
    learner, step_indices = Learner(copy.deepcopy(model), recipe, Hardware()), steps()
    job = make_synchronized_job(lambda: learner.step(batch, next(step_indices), 0.99))
    for _ in range(_WARM_UP_STEPS):
        job()
    return Case(f"{name}, training step", f"batch {recipe.batch_size}", job, {"plain": peer}, 3)


def make_pocketfield_batch(config: PocketfieldConfig, size: int) -> Batch:
    with TemporaryDirectory() as directory:
        prepare(None, directory, generated=12)
        source = open_source(Path(directory), "train", ViewSettings(), "scan")
        rng = np.random.default_rng(0)
        return collate_examples([make_targets(source.draw(rng), config, rng) for _ in range(size)])


def make_kernel_case(
    operation: str, job: Callable[..., object], peer: Callable[..., object], count: int = 2048
) -> Case:
    a, b = sample_cloud_pair(32, count)
    peers = {"PyTorch": make_synchronized_job(peer, a, b)}
    return Case(
        f"{operation} on the GPU", f"32 x {count:,}", make_synchronized_job(job, a, b), peers
    )


def search_in_pytorch(a: torch.Tensor, b: torch.Tensor, **settings: float) -> object:
    return torch_backend.search(
        torch_backend.build_index(a), torch_backend.build_index(b), **settings
    )


ROWS: dict[str, Callable[[], Case]] = {
    "chamfer": make_chamfer_case,
    "hyperpocket": partial(
        make_step_case,
        "hyperpocket",
        HyperPocket,
        make_hyperpocket_batch,
        plain.compute_hyperpocket_loss,
    ),
    "mspcn": partial(make_step_case, "mspcn", Mspcn, make_mspcn_batch, plain.compute_mspcn_loss),
    # No paper describes it, so its plain form is the same network, neither compiled nor replayed.
    "pocketfield": partial(
        make_step_case,
        "pocketfield-gpu",
        Pocketfield,
        make_pocketfield_batch,
        lambda model, batch: model.loss(batch, 1.0)["loss"],
    ),
    "neighbors": partial(
        make_kernel_case,
        "12 nearest",
        partial(ops.k_nearest, k=12),
        partial(search_in_pytorch, k=12),
    ),
    "ball": partial(
        make_kernel_case,
        "ball query, 16",
        partial(ops.ball_query, radius=0.05, k=16),
        partial(search_in_pytorch, k=16, limit=0.05**2),
    ),
    "farthest": partial(
        make_kernel_case,
        "512 farthest points",
        lambda a, _: ops.farthest_points(a, 512),
        lambda a, _: torch_backend.sample_farthest(torch_backend.build_index(a), 512),
    ),
    # On 2,048 points the PyTorch version waits for the host some ten thousand times.
    "emd": partial(
        make_kernel_case, "EMD", ops.match, partial(torch_backend.match, tolerance=0.01), 512
    ),
}


def generate_cases() -> Iterator[Case]:
    if torch.cuda.is_available():
        yield from (make() for make in ROWS.values())


def check_loader_wait(name: str) -> bool:
    fraction, rate, workers = measure_wait_fraction(name)
    verdict = (
        f"under {MAX_WAIT_FRACTION:.0%}, {'met' if fraction < MAX_WAIT_FRACTION else '**missed**'}"
    )
    cells = f"{name}, waiting for data", f"{workers} workers", f"{fraction:.0%}", "", "", verdict
    print(f"| {' | '.join(cells)} | {rate:,.0f} samples a second |", flush=True)
    return fraction < MAX_WAIT_FRACTION


def run_check(check: str) -> bool:
    """Print one row, or run the tests. A failure leaves the other checks to run."""
    if check == "tests":
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu", *_TESTS]
        return subprocess.call(command) == 0
    try:
        if check == "waiting":
            return min(map(check_loader_wait, SHIPPED_RECIPES))
        case = ROWS[check]()
        print(format_row(case, *measure_case(case, 0.05)), flush=True)
    except Exception:
        traceback.print_exc(-8)
        return False
    finally:
        torch.cuda.empty_cache()
    return True


if __name__ == "__main__":
    checks = [*ROWS, "waiting", "tests"]
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(checks)}; all by default")
    chosen = parser.parse_args().checks or checks
    if not torch.cuda.is_available():
        sys.exit("error: torch sees no NVIDIA GPU")
    print(f"{torch.cuda.get_device_name()}\n\n{HEADER}", flush=True)
    failed = [check for check in chosen if not run_check(check)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
