"""The cost of preparing shapes and making examples, and the time that training waits for them."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.timing import Case
from pointfill.data import open_source, prepare
from pointfill.models.base import Model
from pointfill.models.registry import get_model_class
from pointfill.structures import SampleSource
from pointfill.training.batches import iterate_batches
from pointfill.training.hardware import Hardware
from pointfill.training.learner import Learner
from pointfill.training.recipe import Recipe
from pointfill.training.recipes import get_builtin_recipes
from pointfill.training.replay_pool import iterate_pool_batches

SHIPPED_RECIPES = ("hyperpocket", "mspcn-gpu", "pocketfield-gpu")
MAX_WAIT_FRACTION = 0.1
_GENERATED_COUNT, _GENERIC_COUNT, _EXAMPLE_COUNT = 65, 35, 100


def build_model(name: str) -> tuple[Recipe, Model]:
    """MSPCN gets no critical sets, which would add only a table lookup to each example."""
    recipe = get_builtin_recipes()[name]
    return recipe, get_model_class(recipe.architecture)(recipe.config)


def prepare_shapes(parent: str) -> Path:
    directory = Path(tempfile.mkdtemp(dir=parent))
    prepare(None, directory, _GENERATED_COUNT, generic=_GENERIC_COUNT)
    return directory


def make_examples(model: Model, source: SampleSource) -> None:
    rng, example_count = np.random.default_rng(0), 0
    while example_count < _EXAMPLE_COUNT:
        example_count += len(model.make_examples(source.draw(rng), rng))


def measure_wait_fraction(name: str, seconds: float = 10) -> tuple[float, float, int]:
    """Return the fraction of time spent waiting, the samples per second, and the worker count."""
    (recipe, model), hardware = build_model(name), Hardware()
    learner = Learner(model.to(hardware.device), recipe, hardware)
    worker_count = hardware.default_worker_count
    iterate = iterate_pool_batches if recipe.replay_pool else iterate_batches
    # At first no example is reused, and then the workers' prefetched examples must be consumed.
    warmup_steps = 2 * recipe.reuse_gap + 40 * worker_count
    with tempfile.TemporaryDirectory() as parent, hardware.reserve_worker_cores(worker_count):
        open_train = partial(open_source, prepare_shapes(parent), "train", recipe.views, "scan")
        with closing(iterate(model, open_train, recipe, worker_count=worker_count)) as batches:
            wait_seconds = total_seconds = 0.0
            for step in count(-warmup_steps):
                start_time = time.perf_counter()
                batch, loaded_time = next(batches), time.perf_counter()
                learner.step(batch, warmup_steps + step, 0.99)
                if step >= 0:
                    wait_seconds += loaded_time - start_time
                    total_seconds += time.perf_counter() - start_time
                if total_seconds > seconds:
                    break
    sample_rate = (step + 1) * recipe.batch_size / total_seconds
    return wait_seconds / total_seconds, sample_rate, worker_count


def generate_cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as parent:
        description = f"{_GENERATED_COUNT + _GENERIC_COUNT} procedural shapes"
        yield Case("`prepare`", description, partial(prepare_shapes, parent), {})
        directory = prepare_shapes(parent)
        for name in SHIPPED_RECIPES:
            recipe, model = build_model(name)
            job = partial(make_examples, model, open_source(directory, "train", recipe.views))
            yield Case(f"{_EXAMPLE_COUNT} training examples", f"`{name}`", job, {})
