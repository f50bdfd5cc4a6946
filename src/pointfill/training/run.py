"""A complete run: the auxiliary models that a recipe requires, and then its main model."""

import shutil
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch

from pointfill.data import open_source
from pointfill.data.benchmarks import find_benchmark, split_categories
from pointfill.errors import PointfillError, check_count
from pointfill.evaluation.directories import has_paired_data
from pointfill.io.atomic import atomic_path
from pointfill.models import find_model, load_model
from pointfill.models.base import TEACHER
from pointfill.structures import SampleSource
from pointfill.training.budget import Budget
from pointfill.training.hardware import Hardware
from pointfill.training.pairs import PairSource
from pointfill.training.pause import Pause
from pointfill.training.recipe import Recipe
from pointfill.training.run_directory import RunDirectory
from pointfill.training.settings import load_recipe
from pointfill.training.trainer import RunContext, Trainer


def train(
    recipe: Recipe | str,
    data: str | Path | Callable[..., SampleSource],
    out: str | Path,
    *,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    pause_after: float | None = None,
    start_from: str | Path | None = None,
    workers: int | None = 0,
    cpu: bool = False,
) -> bool:
    """Train a model into `out/model.safetensors`, or resume the run that is there.

    Args:
        recipe: A `Recipe`, its name, a TOML file or `module:attribute`.
        data: Any directory that `evaluate` takes, or a function from a split's name, `ViewSettings`
            and a frame to a `SampleSource`.
        out: The run's directory.
        max_steps: The model's budget of steps, over all resumes, without auxiliary models.
        max_minutes: The run's budget of wall-clock minutes, including auxiliary models.
        pause_after: The minutes after which this call saves its work and returns.
        start_from: A shipped model or a checkpoint whose weights a new run starts from.
        workers: Processes that make samples. None picks a number from the cores, as the
            command does. A script that starts any needs the `__main__` guard.
        cpu: Stay on the CPU even where there is a GPU.

    Returns:
        True when the run is finished, and False when it paused.

    Raises:
        KeyboardInterrupt: After Ctrl-C or SIGTERM, once the work is saved.
    """
    pause, budget = Pause(pause_after), Budget(max_steps, max_minutes)
    check_count("workers", workers or 0, 0, 256)
    recipe = load_recipe(recipe) if isinstance(recipe, str) else recipe
    hardware = Hardware(cpu)
    workers = hardware.default_worker_count if workers is None else workers
    if callable(data):
        context = RunContext(data, "a custom source", hardware, pause, workers)
    else:
        path, is_paired = Path(data).resolve(), has_paired_data(split_categories(data)[0])
        if recipe.category and find_benchmark(path):
            data = f"{path}@{recipe.category}"
        open_split = partial(PairSource if is_paired else open_source, Path(data))
        context = RunContext(open_split, path.name, hardware, pause, workers, is_paired)
    directory = RunDirectory(Path(out))
    initial_weights = (
        find_model(start_from) if start_from and not directory.state.exists() else None
    )
    with (
        directory.acquire_lock() if hardware.is_main_process else nullcontext(),
        hardware.reserve_worker_cores(context.worker_count),
        hardware.fork_rng(),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        finished = _train_with_auxiliaries(recipe, directory, budget, context, initial_weights)
    if pause.is_signaled:
        raise KeyboardInterrupt
    return finished


def _train_with_auxiliaries(
    recipe: Recipe,
    directory: RunDirectory,
    budget: Budget,
    context: RunContext,
    initial_weights: Path | None = None,
) -> bool:
    trainer = Trainer(recipe, directory, budget, context, initial_weights)
    context.hardware.barrier()
    paths = {}
    for name, auxiliary in recipe.requires.items():
        auxiliary_directory = directory.get_auxiliary_directory(name)
        # Once the model has started, a larger budget must not change its auxiliary models.
        if not (trainer.record.step and auxiliary_directory.best_weights.exists()):
            uses_epochs = auxiliary.recipe.epochs and not trainer.record.budget
            auxiliary_budget = (
                Budget() if uses_epochs else trainer.budget.scale_limits(auxiliary.share)
            )
            if not _train_with_auxiliaries(
                auxiliary.recipe, auxiliary_directory, auxiliary_budget, context
            ):
                return False
        paths[name] = auxiliary_directory.best_weights
    if recipe.teacher:
        paths[TEACHER] = _save_teacher_weights(
            directory.get_auxiliary_directory(TEACHER), initial_weights, context.hardware
        )
    device = context.hardware.device
    auxiliary_models = {
        n: load_model(path).to(device).requires_grad_(False) for n, path in paths.items()
    }
    return trainer.run(auxiliary_models)


def _save_teacher_weights(
    directory: RunDirectory, initial_weights: Path | None, hardware: Hardware
) -> Path:
    """Copy the initial weights into the run, since a shipped model changes between releases."""
    if initial_weights and hardware.is_main_process:
        with atomic_path(directory.best_weights) as copy:
            shutil.copyfile(initial_weights, copy)
    hardware.barrier()
    if not directory.best_weights.exists():
        raise PointfillError("this recipe's teacher is the model that it starts from; give --from")
    return directory.best_weights
