import numpy as np
import pytest
import torch
from scene_fixtures import render_stacked_cans
from scipy.spatial.distance import cdist

from pointfill import PointfillError
from pointfill.scene import (
    AgreeWithScan,
    FitBox,
    PaperCost,
    StandOnFloor,
    StayInFront,
    StayOutOf,
    StayOutOfSight,
)

RNG = np.random.default_rng(0)
CUBE = np.concatenate([RNG.random((98, 3)), [[0, 0, 0], [1, 1, 1]]])


def compute_costs(constraint, *objects):
    return constraint(torch.tensor(np.array(objects))).numpy()


def test_scan_constraints_match_their_definitions():
    scan, floor = RNG.random((50, 3)), RNG.random((40, 3)) * [1, 0, 1]
    assert np.allclose(compute_costs(AgreeWithScan(scan), CUBE), cdist(scan, CUBE).min(1).mean())
    squared = [cdist(part, CUBE) ** 2 for part in (scan, floor)]
    chamfers = sum(d.min(0).mean() + d.min(1).mean() for d in squared)
    assert np.allclose(
        compute_costs(PaperCost(scan, floor), CUBE), chamfers / np.ptp(scan, axis=0).max()
    )


def test_settle_projects_only_shallow_violations():
    points = np.array([[1, 0.5, 2], [1, -0.05, 2], [1, -0.5, 2]])
    settled = (AgreeWithScan(CUBE) + StandOnFloor([0, 2, 0, 0])).settle(points, 0.1)
    assert np.allclose(settled, [[1, 0.5, 2], [1, 0, 2], [1, -0.5, 2]])


def test_stand_on_floor_needs_contact_and_stay_in_front_does_not():
    objects = CUBE, CUBE + 0.3, CUBE - 0.3
    on, over, under = compute_costs(StandOnFloor([0, 2, 0, 0]), *objects)
    assert on == 0 and over == pytest.approx(0.3) and under > 0.3
    assert compute_costs(StayInFront([0, 2, 0, 0]), *objects) == pytest.approx(
        [0, 0, 0.3], abs=0.02
    )


def test_fit_box_penalizes_underfill_only_with_fill():
    objects = CUBE, CUBE * [0.4, 1, 1], CUBE * [1.6, 1, 1]
    assert np.allclose(compute_costs(FitBox([0.5] * 3, [1] * 3), *objects), [0, 0.1, 0.1])
    assert np.allclose(compute_costs(FitBox([0.5] * 3, [1] * 3, fill=False), *objects), [0, 0, 0.1])


def test_stay_out_of_penalizes_only_penetration():
    board = RNG.random((900, 3)) * [0, 1, 1] + [1.2, 0, 0]
    objects = CUBE, CUBE + np.array([0.5, 0, 0]), CUBE + np.array([0.5, 2, 0])
    assert compute_costs(StayOutOf(board, CUBE), *objects) == pytest.approx([0, 0.3, 0], abs=0.02)


def test_stay_out_of_sight_penalizes_only_free_space():
    frame = render_stacked_cans()
    scan = frame.select(frame.attributes["label"] == 2)
    small_cube = 0.02 * CUBE + [0.8, 0.1, 0]
    hidden, visible = compute_costs(
        StayOutOfSight(frame, scan), small_cube, small_cube + np.array([0, 0.4, 0.2])
    )
    assert hidden == 0 and visible > 0.15


def test_constraints_add_and_scale():
    floor, top = StandOnFloor([0, 1, 0, 1]), lambda points: points[..., 1].amax(1)
    assert np.allclose(compute_costs(top + 2 * floor + floor * 0.5, CUBE), 3.5)


@pytest.mark.parametrize("plane", [[0, 0, 0, 1], [0, 1, 0], [0, 1, 0, np.nan], "up"])
def test_stand_on_floor_rejects_invalid_plane(plane):
    with pytest.raises(PointfillError, match="plane"):
        StandOnFloor(plane)
