"""The parts of an experiment: rows, their measurements, and a paper's claims about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pointfill.models.base import Model

type CaseMetrics = dict[str, list[float]]
"""Each metric's value on each test case."""

NOISE_BASELINE = "adding noise"
"""The label of the row that the others' first metric is divided by."""


@dataclass(frozen=True)
class MeasurementContext:
    """The inputs of a measurement.

    Attributes:
        data: A prepared set.
        limit: The maximum number of test shapes.
        image_path: Where a measurement that draws writes its PNG.
    """

    data: Path
    limit: int
    image_path: Path


@dataclass(frozen=True)
class Measurement:
    """A test of a trained model. Its results are stored under `name`."""

    name: str
    measure: Callable[[Model, MeasurementContext], CaseMetrics]


@dataclass(frozen=True)
class BaselineRow:
    """A row that needs no training. Its results are stored under `name`."""

    name: str
    measure: Callable[[MeasurementContext], CaseMetrics]


@dataclass(frozen=True)
class ModelRow:
    """The name of a recipe, and the measurement of each of its seeds."""

    recipe: str
    measurement: Measurement


type Row = ModelRow | BaselineRow


@dataclass(frozen=True)
class Claim:
    """A paper's statement that a metric is lower in one row than in another.

    Attributes:
        lower: A row's label, or a constant.
        higher: The same.
        tolerance: For "comparable": the fraction by which `lower` may exceed `higher`.
    """

    text: str
    metric: str
    lower: str | float
    higher: str | float
    tolerance: float = 0.0


@dataclass(frozen=True)
class Experiment:
    """A table or a figure of a paper.

    Attributes:
        rows: By label.
        published: The paper's values on ShapeNet, by metric and label.
        is_main: Whether the paper rests on its claims. Such experiments run by default.
    """

    title: str
    rows: dict[str, Row]
    claims: Sequence[Claim]
    published: dict[str, dict[str, float]] = field(default_factory=dict)
    is_main: bool = False
