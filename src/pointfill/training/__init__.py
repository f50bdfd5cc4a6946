"""Typed recipes and one training loop for every model."""

from typing import TYPE_CHECKING, Any

from pointfill.training.recipe import Helper, Optimizer, Recipe, Schedule

if TYPE_CHECKING:
    from pointfill.training.run import train

__all__ = ["Helper", "Optimizer", "Recipe", "Schedule", "train"]


def __getattr__(name: str) -> Any:
    # Listing recipes should not import the datasets and the training loop.
    if name == "train":
        from pointfill.training.run import train

        return train
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
