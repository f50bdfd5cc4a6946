"""Inputs and training targets of pocketfield.

Every example supervises the field. An example in the scan's bounding box also supervises the
extent head and the sensor error head.
"""

from typing import NamedTuple

import numpy as np
import torch

from pointfill.errors import PointfillError
from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import compute_bounds, is_inside_cube
from pointfill.geometry.viewpoint import estimate_sensor_positions
from pointfill.models.base import Batch
from pointfill.models.pocketfield.config import PocketfieldConfig
from pointfill.models.pocketfield.scan_grid import (
    BOX_FRACTION,
    ScanGrid,
    compute_box_sides,
    compute_margin_std,
    compute_margins,
)
from pointfill.structures import Observation, Sample, take_rows

_MIN_SENSOR_COSINE = np.cos(np.radians(25))
_QUERY_SIGMAS = np.array([0.12, 0.06, 0.03, 0.015], np.float32)
_KNOWN_PROBABILITY_RANGE = (-0.4, 0.85)
"""Range of the probability that the extent head is given a margin. Below 0, it is given none."""


class _ScanLabels(NamedTuple):
    """The labels that all examples of one sample have in common."""

    margins: np.ndarray
    has_sensor: bool
    is_wrong_sensor: bool


def make_targets(
    sample: Sample, config: PocketfieldConfig, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return one of the examples of `make_example_list`, chosen at random."""
    grids, labels = _sample_grids(sample, rng)
    return _make_example(sample, grids[rng.integers(len(grids))], labels, config, rng)


def make_example_list(
    sample: Sample, config: PocketfieldConfig, rng: np.random.Generator
) -> list[dict[str, np.ndarray]]:
    """Return an example in the scan's bounding box, and usually a second in an expanded box.

    The second example is cheap, because simulating the scan is most of the cost.
    """
    grids, labels = _sample_grids(sample, rng)
    return [_make_example(sample, grid, labels, config, rng) for grid in grids]


def _sample_grids(sample: Sample, rng: np.random.Generator) -> tuple[list[ScanGrid], _ScanLabels]:
    scan = sample.scan
    sensor, is_wrong_sensor = _sample_sensor_estimate(scan, rng)
    spacing = estimate_point_spacing(scan.points)
    range_image = None if sensor is None else RangeImage(scan.points, sensor, spacing)
    margins = compute_margins(scan.points, sample.whole)
    padding = (1 / BOX_FRACTION - 1) / 2 * compute_box_sides(*compute_bounds(scan.points))[:, None]
    grids = [ScanGrid(scan, spacing, range_image, None, 0.0)]
    # Inference expands the box only for an object that extends past the grid's padding.
    if not is_wrong_sensor and rng.random() < (0.3 if (margins < padding).all() else 0.9):
        tolerance = rng.triangular(0, 1, 2.5)
        noisy_margins = np.maximum(rng.normal(margins, tolerance * compute_margin_std(margins)), 0)
        grids.append(ScanGrid(scan, spacing, range_image, noisy_margins, tolerance))
    return grids, _ScanLabels(margins, sensor is not None, is_wrong_sensor)


def _make_example(
    sample: Sample,
    grid: ScanGrid,
    labels: _ScanLabels,
    config: PocketfieldConfig,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    if sample.measure is None:
        raise PointfillError(
            "pocketfield needs solid shapes, got a dataset of point clouds; use pointfill prepare"
        )
    ground_truth = grid.to_grid(sample.whole)
    query_points = grid.from_grid(_sample_query_points(ground_truth, config.queries, rng))
    vectors, inside = sample.measure(query_points)
    return {
        **grid.make_inputs(config, surroundings=True),
        **grid.make_queries(query_points, surroundings=True),
        "vectors": (vectors * grid.signs * (100 / grid.size)).astype(np.float32),
        "inside": inside,
        "whole": take_rows(ground_truth, config.whole_points),
        "margins": grid.flip_margins(labels.margins).astype(np.float32),
        "known": rng.random(6) < rng.uniform(*_KNOWN_PROBABILITY_RANGE),
        "has_extent": np.array(not grid.has_margins),
        "has_sensor": np.array(labels.has_sensor and not grid.has_margins),
        "is_wrong_sensor": np.array(labels.is_wrong_sensor),
        "use_distillation": np.array(sample.use_distillation),
    }


def augment_batch(batch: Batch) -> Batch:
    """Permute the axes and resample the known margins, so that a reused example differs."""
    low, high = _KNOWN_PROBABILITY_RANGE
    shape, device = batch["known"].shape, batch["known"].device
    probability = low + (high - low) * torch.rand(shape[0], 1, device=device)
    return shuffle_axes(batch) | {"known": torch.rand(shape, device=device) < probability}


def shuffle_axes(batch: Batch) -> Batch:
    """Return the batch with the axes of each example in a random order."""
    order = torch.rand_like(batch["axes"][..., 0]).argsort(dim=1)
    shuffled = dict(batch)
    for name in "scan", "query_points", "vectors", "whole":
        shuffled[name] = batch[name].gather(2, order[:, None].expand_as(batch[name]))
    for name in "axes", "margins":
        shuffled[name] = batch[name].gather(1, order[..., None].expand_as(batch[name]))
    shuffled["profiles"] = batch["profiles"].take_along_dim(order[..., None, None, None], dim=1)
    side = round(batch["visibility"].shape[2] ** (1 / 3))
    strides = torch.where(order == 0, side * side, torch.where(order == 1, side, 1))
    x, y, z = (strides[..., None] * torch.arange(side, device=order.device)).unbind(1)
    cells = (x[:, :, None, None] + y[:, None, :, None] + z[:, None, None]).flatten(1)
    for name in "visibility", "surroundings":
        shuffled[name] = batch[name].gather(2, cells[:, None].expand_as(batch[name]))
    return shuffled


def _sample_query_points(
    ground_truth: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample (count, 3) grid coordinates: a quarter uniform, the others near the surface."""
    points, near_count = 2 * rng.random((count, 3), np.float32) - 1, 3 * count // 4
    # The scan's box may contain little of the shape, so only points near the grid are sampled.
    candidates = np.flatnonzero(is_inside_cube(ground_truth, float(1 + _QUERY_SIGMAS.max())))
    near = ground_truth.take(rng.choice(candidates, count if len(candidates) else 0), axis=0)
    sigmas = rng.choice(_QUERY_SIGMAS, len(near)).repeat(3).reshape(near.shape)
    near += sigmas * rng.standard_normal(near.shape, np.float32)
    near = near.compress(is_inside_cube(near, 1), axis=0)[:near_count]
    points[: len(near)] = near
    return points


def _sample_sensor_estimate(
    scan: Observation, rng: np.random.Generator
) -> tuple[np.ndarray | None, bool]:
    """Return a sensor position with the errors of its estimator, and whether it is wrong."""
    selector, sensor = rng.random(), scan.sensor
    if scan.images:  # Its sensors are known.
        return sensor, False
    if selector < (0.7 if sensor is None else 0.04):
        return None, False
    if sensor is None:
        return estimate_sensor_positions(scan.points)[rng.integers(2)], True
    distance = float(np.linalg.norm(sensor))
    if selector < 0.16:
        estimate = estimate_sensor_positions(scan.points)[int(rng.random() < 0.4)]
        return estimate, bool(
            estimate @ sensor < _MIN_SENSOR_COSINE * distance * np.linalg.norm(estimate)
        )
    # The estimator is too slow to run on every sample, so its error is simulated.
    error = (
        rng.choice([0, 0.015, 0.025, 0.04, 0.07]) * np.clip(4000 / len(scan.points), 1, 4) ** 0.5
    )
    direction = sensor / distance + rng.normal(0, error, 3)
    return direction * max(distance * np.exp(rng.normal(0, min(12 * error, 0.5))), 1.0), False
