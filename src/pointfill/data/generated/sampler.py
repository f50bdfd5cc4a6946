"""Random parameters for the shape generators."""

import numpy as np

from pointfill.data.generated.transforms import Mesh


class ParameterSampler:
    """Wraps a NumPy generator, and returns Python scalars."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def bernoulli(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def randint(self, low: int, high: int) -> int:
        """Return an integer from `low` to `high`, inclusive."""
        return int(self.rng.integers(low, high + 1))

    def choice[Option](self, *options: Option) -> Option:
        return options[self.randint(0, len(options) - 1)]

    def include_with_probability(self, probability: float, mesh: Mesh) -> Mesh:
        """Return `mesh` with the given probability, and otherwise an empty mesh."""
        return mesh if self.bernoulli(probability) else mesh[:0]
