"""The data types shared by datasets, models and inference, in the scan's local frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import numpy as np

FrameKind = Literal["scan", "dataset"]
"""`scan` derives pose and scale from the scan alone; `dataset` keeps the coordinates given."""


class View(NamedTuple):
    """(N, 3) points of an object and its surroundings, and the (3,) position of their sensor."""

    points: np.ndarray
    sensor: np.ndarray


class DepthImage(Protocol):
    """The visibility query of `geometry.range_image.RangeImage`."""

    sensor: np.ndarray

    def compute_depth_behind(self, queries: np.ndarray) -> np.ndarray:
        """Return (Q,) depths behind the surface: negative in front, and -inf where unmeasured."""


@dataclass(frozen=True)
class Observation:
    """A model's input: the measurements of one object, in its local frame.

    Attributes:
        points: (N, 3) float32, without outliers and downsampled to an even density, in an order
            that makes every prefix a uniform sample.
        sensor: (3,) position, if a single known sensor measured all the points.
        images: The depth images of the object, including its surroundings.
        support: (a, b, c, d) the plane below the object. Its unit normal points up.
    """

    points: np.ndarray
    sensor: np.ndarray | None = None
    images: tuple[DepthImage, ...] = ()
    support: np.ndarray | None = None

    @property
    def has_context(self) -> bool:
        return bool(self.images) or self.support is not None


class Field(Protocol):
    """An implicit solid.

    Attributes:
        low, high: (3,) the corners of the box in which it is defined.
        inside: (R, R, R) logits of being inside, at the centers of that box's cells. They are NaN
            far from the surface, where it was not probed.
    """

    low: np.ndarray
    high: np.ndarray
    inside: np.ndarray

    def probe(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Evaluate the field at (Q, 3) points.

        Returns:
            (Q,) logits of being inside, (Q, 3) probabilities of lying within 1, 2 and 4% of
            the surface, and (Q, 3) vectors to the surface.
        """

    def sample_bounds(self, count: int, seed: int) -> np.ndarray:
        """Return (count, 2, 3) low and high corners of the object's box, drawn from the model."""


@dataclass(frozen=True)
class Prediction:
    """A model's output: one complete object, in its local frame.

    Attributes:
        points: (N, 3) float32, in an order that makes every prefix a uniform sample.
        confidence: (N,) probability that each point is correct, if the model estimates it.
        field: The solid, from a field model.
    """

    points: np.ndarray
    confidence: np.ndarray | None = None
    field: Field | None = None

    def select(self, indices: np.ndarray) -> "Prediction":
        confidence = None if self.confidence is None else self.confidence[indices]
        return replace(self, points=self.points[indices], confidence=confidence)


@dataclass(frozen=True)
class Sample:
    """A partial scan with its ground truth.

    Attributes:
        scan: The partial input.
        whole: (M, 3) float32 outer surface. Row i is row i of its source's `surface(shape)`,
            transformed, so indices cached for a shape hold under any augmentation.
        shape: The shape's index in its source.
        category: An index into its source's `categories`.
        missing: (K, 3) missing part, where it is exact, as for a plane cut.
        measure: Maps (Q, 3) queries to their (Q, 3) vectors to the outer surface and a (Q,)
            mask of those inside the shape. Only prepared sets have it.
        use_distillation: Whether a teacher model supervises it instead of the ground truth.
    """

    scan: Observation
    whole: np.ndarray
    shape: int
    category: int
    missing: np.ndarray | None = None
    measure: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None
    use_distillation: bool = False


class SampleSource(Protocol):
    """One split of a dataset."""

    @property
    def categories(self) -> Sequence[str]: ...

    def __len__(self) -> int:
        """The number of shapes."""

    def surface(self, shape: int) -> np.ndarray:
        """(M, 3) float32 outer surface in the dataset's pose; every prefix is a uniform sample."""

    def draw(self, rng: np.random.Generator, shape: int | None = None) -> Sample:
        """Simulate a view of `shape`, or of a random one. It depends only on `rng`."""


def take_rows(points: np.ndarray, count: int) -> np.ndarray:
    """Return the first `count` rows, repeated cyclically if there are too few."""
    return points[:count] if len(points) >= count else np.resize(points, (count, *points.shape[1:]))
