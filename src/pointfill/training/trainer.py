"""The training loop of one model."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from pointfill.data.prepared import PreparedSource
from pointfill.errors import PointfillError
from pointfill.models.base import Batch, Model
from pointfill.models.checkpoint import read_weights
from pointfill.structures import SampleSource
from pointfill.training.batches import iterate_batches
from pointfill.training.budget import Budget
from pointfill.training.hardware import Hardware
from pointfill.training.pause import Pause
from pointfill.training.recipe import Recipe
from pointfill.training.replay_pool import iterate_pool_batches
from pointfill.training.reporting import ProgressDisplay, StepMeter, open_summary_writer
from pointfill.training.run_directory import RunDirectory
from pointfill.training.state import RunState
from pointfill.training.validation import Validation

_LOG_INTERVAL_SECONDS = 2
_CHECKPOINT_INTERVAL_SECONDS = 60
_MAX_VALIDATIONS = 20
_MAX_VALIDATION_SAMPLES = 4096
"""The limit on validating a complete split, whose samples are all held in memory."""
_TRAIN_TO_OVERHEAD_RATIO = 30
"""The minimum ratio of training time to the time of a checkpoint or a validation."""
_MAX_SKIPPED_STEPS = 20


@dataclass(frozen=True)
class RunContext:
    """The settings that all models of one invocation have in common.

    Attributes:
        open_split: Takes a split's name, `ViewSettings` and a frame, as `data.open_source` does.
        data_name: The dataset's name in the origin of the weights.
        is_paired: Whether the dataset consists of a user's scans and their ground truth.
    """

    open_split: Callable[..., SampleSource]
    data_name: str
    hardware: Hardware
    pause: Pause
    worker_count: int
    is_paired: bool = False


class Trainer:
    """Takes a model's steps, and validates between them. The constructor writes nothing."""

    def __init__(
        self,
        recipe: Recipe,
        directory: RunDirectory,
        budget: Budget,
        context: RunContext,
        initial_weights: Path | None,
    ) -> None:
        self.recipe, self.directory, self.context = recipe, directory, context
        self.hardware = context.hardware
        self.display = ProgressDisplay(str(directory.path), enabled=self.hardware.is_main_process)
        self.open_train = partial(context.open_split, "train", recipe.views, recipe.config.frame)
        self.source = self.open_train()
        finetune_lr_scale = recipe.optimizer.tuning * (
            recipe.optimizer.pairs_boost if context.is_paired else 1
        )
        self.state = RunState(
            recipe,
            directory,
            self.hardware,
            self.source,
            context.data_name,
            initial_weights,
            finetune_lr_scale,
        )
        self.record, self.learner = self.state.record, self.state.learner
        # Without a new budget the run keeps its own, so an omitted flag changes no schedule.
        self.has_new_budget = bool(budget) and budget != self.record.budget
        self.record.budget = budget or self.record.budget
        samples = len(self.source) * recipe.draws_per_shape
        self.epoch_steps = max(1, samples // (recipe.batch_size * self.hardware.world_size))
        default_steps = min(filter(None, [recipe.steps, recipe.epochs * self.epoch_steps]))
        run_budget = self.record.budget or Budget(default_steps)
        # Auxiliary models add steps, so that models compare fairly, but not minutes.
        relative_length = 1 + sum(auxiliary.share for auxiliary in recipe.requires.values())
        self.budget = Budget(
            run_budget.steps, run_budget.minutes and run_budget.minutes / relative_length
        )

    @property
    def progress(self) -> float:
        return self.budget.compute_progress(
            self.record.step, self.record.seconds, self.record.startup_seconds
        )

    @property
    def uses_replay_pool(self) -> bool:
        """A run on a CPU never does: it waits little for examples, and must resume exactly."""
        on_gpu = self.hardware.device.type == "cuda"
        return bool(on_gpu and self.recipe.replay_pool and self.context.worker_count)

    def run(self, auxiliary_models: dict[str, Model]) -> bool:
        """Train, and return True when the budget is spent or False on a pause."""
        record, model = self.record, self.learner.model
        if self.progress >= 1 and record.validated_step == record.step:
            self.display.log_message(
                f"resumed at step {record.step}, already finished; a larger budget continues it"
            )
            return True
        self._start_time = time.monotonic() - record.seconds
        self._log_start()
        with self.hardware.run_main_process_first():
            model.before_training(self.source, auxiliary_models, self.state.open_cache())
        self.validation = self._prepare_validation()
        if record.best_score is not None and self.state.is_score_stale:
            self._rescore_best()
        self.writer = None
        if self.hardware.is_main_process:
            first_step = record.step + 1
            self.writer = open_summary_writer(self.directory.tensorboard, first_step, self.display)
        with self.writer or nullcontext(), self.display.bar, self.context.pause:
            finished = self._take_steps()
            # A budget that was lowered can end a run without another step.
            if finished and record.validated_step != record.step:
                self._run_validation()
        self.hardware.barrier()
        if finished:
            self.display.log_message(
                f"finished at step {record.step}; "
                f"the best weights are {self.directory.best_weights}"
            )
        else:
            self.display.log_message(f"paused at step {record.step}; the same command resumes it")
        return finished

    def _log_start(self) -> None:
        record, hardware = self.record, self.hardware
        if record.step:
            self.display.log_message(
                f"resumed at step {record.step}, {self.progress:.0%} of the budget"
            )
            if self.has_new_budget:
                self.display.log_message(
                    f"the budget is now {record.budget}; the schedule follows it"
                )
            for key, change in self.state.changes.items():
                self.display.log_message(f"{key} changed {change}")
        size = sum(weight.numel() for weight in self.learner.model.parameters())
        self.display.log_message(
            f"training {self.recipe.architecture} ({size:,} weights) on {len(self.source)} shapes "
            f"for {self.budget}; {hardware.world_size} x {hardware.device.type}, "
            f"{'bfloat16' if self.learner.bfloat16 else 'float32'}, "
            f"{self.context.worker_count} workers"
        )
        if isinstance(self.source, PreparedSource):
            for line in self.source.describe_weights():
                self.display.log_message(line)

    def _prepare_validation(self) -> Validation:
        recipe = self.recipe
        try:
            source = self.context.open_split("val", recipe.views, recipe.config.frame)
        except PointfillError as error:
            self.display.log_message(f"{error}; the training shapes will select the best weights")
            source = self.source
        count = recipe.validation_samples or min(
            len(source) * recipe.draws_per_shape, _MAX_VALIDATION_SAMPLES
        )
        count = min(count, len(source)) if self.context.is_paired else count
        return Validation(self.learner.model, source, count, recipe.batch_size, self.hardware)

    def _get_elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def _open_loader(self, meter: StepMeter) -> Generator[Batch, None, None]:
        iterate = iterate_batches
        if self.uses_replay_pool:
            iterate = partial(iterate_pool_batches, on_new_examples=meter.add_new_examples)
        return iterate(
            self.learner.model,
            self.open_train,
            self.recipe,
            start_step=self.record.step,
            rank=self.hardware.rank,
            worker_count=self.context.worker_count,
        )

    def _take_steps(self) -> bool:
        record, recipe, hardware = self.record, self.recipe, self.hardware
        meter = StepMeter(recipe.batch_size * hardware.world_size)
        invocation_start, next_checkpoint, skipped_count = record.seconds, 0.0, 0
        with closing(self._open_loader(meter)) as batches:
            while self.progress < 1:
                step_start = time.perf_counter()
                batch = next(batches)
                loading_seconds = time.perf_counter() - step_start
                # Seeded by the step, so that a resume needs no generator's state.
                seeds = np.random.SeedSequence([recipe.seed, record.step, hardware.rank])
                hardware.set_seed(int(seeds.generate_state(1)[0]))
                terms = self.learner.step(batch, record.step, self.progress)
                skipped_count = 0 if terms else skipped_count + 1
                record.step += 1
                record.seconds, paused = hardware.reduce_max(
                    self._get_elapsed_seconds(), self.context.pause.is_due
                )
                record.startup_seconds = record.startup_seconds or record.seconds
                meter.add_step(terms or {}, time.perf_counter() - step_start, loading_seconds)
                is_last = self.progress >= 1
                self._check_skipped_steps(skipped_count, is_last)
                if meter.seconds >= _LOG_INTERVAL_SECONDS or is_last or paused:
                    metrics = meter.pop_metrics()
                    self._log_metrics(metrics)
                    self.display.update_progress(record.step, self.progress, metrics)
                if is_last or self._is_validation_due():
                    self._run_validation()
                elif paused or (terms and record.seconds >= next_checkpoint):
                    self.state.save_checkpoint()
                    # The interval starts short, so that even a short run has a checkpoint.
                    interval = min(
                        _CHECKPOINT_INTERVAL_SECONDS, 1 + (record.seconds - invocation_start) / 4
                    )
                    cost = self._get_elapsed_seconds() - record.seconds
                    next_checkpoint = record.seconds + max(
                        interval, _TRAIN_TO_OVERHEAD_RATIO * cost
                    )
                if paused and not is_last:
                    return False
        return True

    def _check_skipped_steps(self, skipped_count: int, is_last: bool) -> None:
        if skipped_count == 1:
            self.display.log_message(
                f"step {self.record.step} is skipped: its loss or gradient is not finite"
            )
        if skipped_count >= _MAX_SKIPPED_STEPS or (is_last and skipped_count == self.record.step):
            raise PointfillError(
                f"{self.directory.path}: the loss was not finite for {skipped_count} steps "
                "in a row; none of them reached the saved weights; try a lower learning rate"
            )

    def _log_metrics(self, metrics: dict[str, float]) -> None:
        self.record.metrics |= {name: v for name, v in metrics.items() if math.isfinite(v)}
        if self.writer:
            for name, value in metrics.items():
                self.writer.add_scalar(name, value, self.record.step)
            self.writer.flush()

    def _is_validation_due(self) -> bool:
        """With a budget of steps this ignores the clock, so a resumed run is identical."""
        record, recipe = self.record, self.recipe
        if recipe.epochs and not record.budget:
            return record.step % self.epoch_steps == 0
        validated_progress = self.budget.compute_progress(
            record.validated_step, record.validated_seconds, record.startup_seconds
        )
        samples = (
            (record.step - record.validated_step) * recipe.batch_size * self.hardware.world_size
        )
        seconds = record.seconds - record.validated_seconds
        return (
            self.progress - validated_progress >= 1 / _MAX_VALIDATIONS
            and samples >= _TRAIN_TO_OVERHEAD_RATIO * self.validation.sample_count
            and (
                not self.budget.minutes
                or seconds >= _TRAIN_TO_OVERHEAD_RATIO * record.validation_duration
            )
        )

    def _compute_metrics(self, weights: dict[str, torch.Tensor]) -> dict[str, float]:
        self.hardware.set_seed(0)
        with self.learner.swap_weights(weights):
            return self.validation.compute_metrics()

    def _rescore_best(self) -> None:
        """Score the best weights so far on the changed samples, for comparison with later ones."""
        exists = self.directory.best_weights.exists()
        weights = (
            self.learner.model.migrate(read_weights(self.directory.best_weights))
            if exists
            else None
        )
        score = self._compute_metrics(weights)["score"] if weights else math.nan
        self.record.best_score = score if math.isfinite(score) else None
        self.display.log_message(f"the best weights so far were scored again, for {score:.4g}")

    def _run_validation(self) -> None:
        record = self.record
        if not self.directory.state.exists():  # Weights without a state could not be resumed.
            self.state.save_checkpoint()
        metrics = self._compute_metrics(self.learner.ema_weights)
        self._log_metrics({f"validation/{name}": value for name, value in metrics.items()})
        score = metrics["score"]
        is_best = math.isfinite(score) and (record.best_score is None or score < record.best_score)
        listed = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
        self.display.log_message(
            f"step {record.step}, validation {listed}{' (best)' if is_best else ''}"
        )
        if is_best:
            record.best_score, record.best_step = score, record.step
            self.state.save_weights(self.directory.best_weights)
        record.validated_step, record.validated_seconds = record.step, record.seconds
        self.state.save_checkpoint()
        if self.hardware.is_main_process and math.isfinite(score):
            self._draw_preview()
        (now,) = self.hardware.reduce_max(self._get_elapsed_seconds())
        record.validation_duration = now - record.seconds

    def _draw_preview(self) -> None:
        try:
            with self.learner.swap_weights(self.learner.ema_weights):
                pixels = self.validation.draw_preview(self.directory.preview)
            if self.writer:
                self.writer.add_image("validation", pixels, self.record.step, dataformats="HWC")
        except Exception as error:  # A half-trained model may fail to predict anything.
            self.display.log_message(f"no preview of step {self.record.step}: {error!r}")
