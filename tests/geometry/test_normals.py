import numpy as np
import pytest
from scan_fixtures import render_view

import pointfill
from pointfill.geometry.normals import estimate_outward_normals


def compute_inward_fraction(shape, points, normals, step):
    """Among the points that have the shape's inside on just one side."""
    front, behind = (shape.contains(points + sign * step * normals) for sign in (1, -1))
    return np.sum(front & ~behind) / np.sum(front ^ behind)


@pytest.mark.parametrize("kind", ["chair", "sofa", "mug", "animal"])
def test_estimate_outward_normals_handles_thin_and_concave_shapes(kind):
    shape = render_view(kind).shape
    points = shape.surface[:4000]
    assert (
        compute_inward_fraction(
            shape, points, estimate_outward_normals(points, shape.surface), 0.012
        )
        < 0.05
    )


def test_complete_orients_added_normals_outward():
    view = render_view("chair", 3)
    completion = pointfill.complete(
        pointfill.Cloud(view.points, {"normal": np.ones_like(view.points)})
    )
    added = completion.select(completion.attributes["confidence"] > 0.8).select(
        slice(len(view.points), None)
    )
    assert (
        compute_inward_fraction(view.shape, added.points, added.attributes["normal"], 0.015) < 0.04
    )
