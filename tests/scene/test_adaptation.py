import numpy as np
import pytest
import torch
from scan_fixtures import render_view
from scene_fixtures import render_occluded_table
from tiny_models import save_tiny_model

import pointfill
from benchmarks.simulated_scenes import FLOOR, UP
from pointfill.inference.floor_contact import stretch_to_floor
from pointfill.models.base import ModelConfig
from pointfill.models.latent import Encoding, LatentModel
from pointfill.scene import (
    AgreeWithScan,
    FitBox,
    PaperCost,
    StandOnFloor,
    StayOutOf,
    StayOutOfSight,
)
from pointfill.structures import Prediction


class Ball(LatentModel):
    """A small ball whose center is the code, so that the best code is known."""

    code_size = 3

    def __init__(self):
        super().__init__(ModelConfig())
        self.radius = torch.nn.Parameter(torch.tensor(0.1))

    def encode_scan(self, scan):
        return Encoding(torch.zeros(1))

    def draw_codes(self, encoding, count, temperature=1.0, generator=None):
        return temperature * torch.randn(count, 3, generator=generator)

    def decode(self, encoding, codes, points, generator=None):
        sphere = torch.nn.functional.normalize(torch.randn(points, 3, generator=generator))
        return codes[:, None] + self.radius * sphere


def get_added_points(cloud):
    return cloud.points[~cloud.attributes["observed"]]


def test_adapt_minimizes_custom_cost_in_map_coordinates():
    origin, model = np.array([512_345.0, 5_412_345, 310]), Ball()
    goal = origin + np.array([1.2, -0.7, 0.9])

    def distance_to_goal(points):
        return (points.mean(1) - torch.tensor(goal)).norm(dim=1)

    with torch.no_grad():
        completion = pointfill.adapt(
            render_view("chair").points + origin, distance_to_goal, model, steps=60
        )
    assert np.linalg.norm(get_added_points(completion).mean(axis=0) - goal) < 0.03
    assert model.radius.grad is None and model.training


def test_adapt_extends_occluded_legs_to_floor():
    scan, steps = render_occluded_table().scan, []
    costs = [AgreeWithScan(scan), StandOnFloor(FLOOR)]
    completion = pointfill.adapt(scan, costs, up=UP, watch=steps.append)
    assert scan.points[:, 1].min() > 0.1 and -0.01 < completion.points[:, 1].min() < 0.04
    assert np.array_equal(completion.points[: len(scan)], scan.points)
    assert [step.number for step in steps] == list(range(len(steps)))
    assert steps[-1].cost < steps[0].cost and len(steps[-1].build()) > len(scan)


def test_stretch_to_floor_lengthens_pedestal_at_constant_density():
    rng = np.random.default_rng(0)
    angles, heights = rng.uniform(0, 2 * np.pi, 500), rng.uniform(0.5, 0.8, 500)
    stem = np.c_[0.03 * np.cos(angles), heights, 0.03 * np.sin(angles)]
    top = rng.uniform([-0.5, 0.8, -0.5], [0.5, 0.8, 0.5], (9000, 3))
    points = rng.permutation(np.concatenate([stem, top])).astype(np.float32)
    prediction, scan = Prediction(points, np.ones(len(points))), points[points[:, 1] > 0.6]
    result = stretch_to_floor(prediction, scan, np.array([0.0, 1, 0, 0]))
    lower = result.select(result.points[:, 1] < 0.59)
    counts = np.histogram(lower.points[:, 1], 6, (0, 0.59))[0]
    assert counts.sum() == len(lower.points) and 80 < counts.min() <= counts.max() < 400
    assert np.hypot(*lower.points[:, ::2].T).max() < 0.031 and lower.confidence.max() < 0.2
    assert (result.points[:, 1] > 0.61).sum() == (points[:, 1] > 0.61).sum()
    assert stretch_to_floor(prediction, scan, np.array([0.0, 1, 0, -0.55])) is prediction


@pytest.mark.parametrize("model", ["pocketfield", "hyperpocket"])
def test_adapt_reaches_floor_under_legless_chair(model):
    surface = render_view("office-chair").shape.surface
    bottom, height = surface[:, 1].min(), np.ptp(surface[:, 1])
    scan = surface[surface[:, 1] > bottom + 0.4 * height][:3000]
    completion = pointfill.adapt(
        scan, AgreeWithScan(scan) + StandOnFloor([0, 1, 0, -bottom]), model
    )
    assert np.sort(completion.points[:, 1])[:5] == pytest.approx(bottom, abs=0.02)


def test_adapt_fills_box():
    scan = render_occluded_table().scan
    low, high = scan.points.min(axis=0) - [0, 0.4, 0], scan.points.max(axis=0)
    completion = pointfill.adapt(scan, FitBox((low + high) / 2, high - low), up=UP)
    assert abs(completion.points[:, 1].min() - low[1]) < 0.08


def test_adapt_with_hypernetwork_lowers_cost_deterministically(tmp_path):
    model, scan = (
        pointfill.load_model(save_tiny_model(tmp_path / "m", frame="scan")),
        render_view("chair").points,
    )
    floor, steps = StandOnFloor([0, 1, 0, 2]), []
    first = pointfill.adapt(scan, floor, model, points=50, starts=1, watch=steps.append)
    assert steps[-1].cost < steps[0].cost
    assert np.array_equal(
        first.points, pointfill.adapt(scan, floor, model, points=50, starts=1).points
    )


def test_adapt_accepts_constraints_made_in_inference_mode():
    scan = render_view("chair").points
    wall = np.random.default_rng(0).uniform([-2, -2, -0.6], [2, 2, -0.6], (4000, 3))

    def make_constraints():
        weights = torch.ones(3, dtype=torch.float64)
        return [
            AgreeWithScan(scan) + PaperCost(scan, wall) + StayOutOf(wall, scan),
            StayOutOfSight(wall, scan, [0, 0, 3]),
            lambda points: (points * weights).mean((1, 2)),
        ]

    model = Ball()
    expected = pointfill.adapt(scan, make_constraints(), model, steps=2)
    with torch.inference_mode():
        actual = pointfill.adapt(scan, make_constraints(), model, steps=2)
    np.testing.assert_array_equal(actual.points, expected.points)


@pytest.mark.parametrize(
    "costs", [[], [3], lambda p: p.sum(), lambda p: p[:, 0, 0] * np.nan, FitBox([99] * 3, [1] * 3)]
)
def test_adapt_rejects_invalid_constraint(costs):
    with pytest.raises(pointfill.PointfillError, match="constraint"):
        pointfill.adapt(render_view("chair").points, costs, Ball())
