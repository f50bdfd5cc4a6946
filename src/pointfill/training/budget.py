"""The length of a run, and its progress."""

import math
from dataclasses import dataclass

from pointfill.errors import PointfillError


@dataclass(frozen=True)
class Budget:
    """A run's limit in steps, in wall-clock minutes, or whichever of the two is reached first."""

    steps: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        for unit, amount in ("steps", self.steps), ("minutes", self.minutes):
            if amount is not None and not 0 < amount < math.inf:
                raise PointfillError(f"max_{unit} must be above 0 and finite, got {amount}")

    def __bool__(self) -> bool:
        return self.steps is not None or self.minutes is not None

    def __str__(self) -> str:
        steps = [f"{self.steps} steps"] if self.steps else []
        return " or ".join(steps + ([f"{self.minutes:g} minutes"] if self.minutes else []))

    def scale_limits(self, fraction: float) -> "Budget":
        return Budget(
            self.steps and max(1, round(self.steps * fraction)),
            self.minutes and self.minutes * fraction,
        )

    def compute_progress(self, step: int, seconds: float, startup_seconds: float) -> float:
        """Return the fraction of the budget that is spent, from 0 to 1.

        The `startup_seconds` before the first step count against the minutes, but progress starts
        from 0 after them, so that kernel compilation does not consume the warm-up.
        """
        fraction = step / self.steps if self.steps else 0.0
        if self.minutes and step:
            span = 60 * self.minutes - startup_seconds
            fraction = max(fraction, (seconds - startup_seconds) / span if span > 0 else 1.0)
        return min(fraction, 1.0)
