"""A run's progress on the console, and its curves in TensorBoard."""

import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from pointfill.errors import PointfillError, import_extra

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class StepMeter:
    """Accumulates the loss terms and the timings of the steps since the last log entry."""

    def __init__(self, samples_per_step: int) -> None:
        self.samples_per_step = samples_per_step
        self._reset()

    def _reset(self) -> None:
        self.terms: dict[str, list[float]] = defaultdict(list)
        self.new_example_counts: list[int] = []
        self.step_count, self.seconds, self.loading_seconds = 0, 0.0, 0.0

    def add_step(self, terms: dict[str, float], seconds: float, loading_seconds: float) -> None:
        for name, value in terms.items():
            self.terms[name].append(value)
        self.step_count += 1
        self.seconds += seconds
        self.loading_seconds += loading_seconds

    def add_new_examples(self, example_count: int) -> None:
        self.new_example_counts.append(example_count)

    def pop_metrics(self) -> dict[str, float]:
        metrics = {f"train/{name}": fmean(values) for name, values in self.terms.items()}
        metrics["speed/samples_per_second"] = self.step_count * self.samples_per_step / self.seconds
        metrics["speed/loading_fraction"] = self.loading_seconds / self.seconds
        if self.new_example_counts:
            metrics["speed/new_samples_per_second"] = sum(self.new_example_counts) / self.seconds
        self._reset()
        return metrics


class ProgressDisplay:
    """A progress bar on a terminal, and periodic log lines elsewhere."""

    _LINE_INTERVAL_SECONDS = 30

    def __init__(self, name: str, enabled: bool) -> None:
        self.name = name
        self.console = Console(quiet=not enabled, markup=False, highlight=False, emoji=False)
        self.bar = Progress(
            BarColumn(bar_width=16),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}"),
            console=self.console,
            transient=True,
            disable=not (enabled and self.console.is_terminal),
        )
        self.task = self.bar.add_task("starting", total=1)
        self.next_line_time = 0.0

    def log_message(self, message: str) -> None:
        self.console.print(f"{self.name}: {message}", soft_wrap=True)

    def update_progress(self, step: int, progress: float, metrics: dict[str, float]) -> None:
        new_rate = metrics.get("speed/new_samples_per_second")
        text = (
            f"step {step}, loss {metrics.get('train/loss', float('nan')):.4g}, "
            f"{metrics['speed/samples_per_second']:.1f} samples/s"
            f"{'' if new_rate is None else f' ({new_rate:.1f} new)'}, "
            f"{metrics['speed/loading_fraction']:.0%} loading"
        )
        self.bar.update(self.task, completed=progress, description=text)
        if self.bar.disable and time.monotonic() >= self.next_line_time:
            self.next_line_time = time.monotonic() + self._LINE_INTERVAL_SECONDS
            self.log_message(f"{progress:.0%}, {text}")


def open_summary_writer(
    directory: Path, first_step: int, display: ProgressDisplay
) -> "SummaryWriter | None":
    """Return a TensorBoard writer, or log how to install TensorBoard and return None."""
    try:
        import_extra("tensorboard", "train")
    except PointfillError as error:
        display.log_message(f"no TensorBoard curves are written: {error}")
        return None
    from torch.utils.tensorboard import SummaryWriter

    # Purging hides the events that a killed run logged after its last checkpoint.
    return SummaryWriter(directory, purge_step=first_step)
