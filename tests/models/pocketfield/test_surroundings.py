from dataclasses import replace

import numpy as np
import pytest
import torch

from pointfill.data import ViewSettings, open_source
from pointfill.geometry.range_image import build_local_range_image
from pointfill.models.base import TEACHER, collate_examples
from pointfill.models.pocketfield import Pocketfield, PocketfieldConfig
from pointfill.models.pocketfield.blocks import ZeroLinear
from pointfill.models.pocketfield.extent import BINS, MAX_MARGIN
from pointfill.models.pocketfield.surroundings import (
    compute_free_space_profiles,
    encode_surroundings,
)
from pointfill.structures import Observation

TINY = PocketfieldConfig(
    resolution=16, widths=(8, 8, 16, 32), volume_width=12, scan_points=512, whole_points=512
)


@pytest.fixture(scope="module")
def plate():
    """A square at z = 0 before a wall at z = -1, seen from afar, over a floor at y = -0.7."""
    x, y = np.mgrid[-1:1:0.02, -1:1:0.02].reshape(2, -1)
    on_plate = (np.abs(x) < 0.5) & (np.abs(y) < 0.5)
    points = np.stack([x, y, on_plate - 1.0], axis=1).astype(np.float32)
    sensor = np.array([0, 0, 100], np.float32)
    support = np.array([0, 1, 0, 0.7], np.float32)
    return Observation(
        points[on_plate], sensor, (build_local_range_image(points, sensor),), support
    )


def test_encode_surroundings_distinguishes_free_occluded_and_below_support(plate):
    points = [[0, 0, 0.3], [0.8, 0, -0.4], [0, 0, -0.4], [5, 0, 0], [0, -0.9, -2]]
    empty, _, above, _, hidden = encode_surroundings(plate, np.array(points, np.float32), 1)
    assert empty == pytest.approx([1, 1, -1, 0, -1], abs=0.01)
    assert above == pytest.approx([1, 1, 1, 1, -1], abs=0.01)
    assert hidden.tolist() == [0, 0, 1, 0, 0]


def test_free_space_profiles_bound_the_extent(plate):
    low, high = np.array([[-0.45, -0.45, -0.1], [0.45, 0.45, 0]], np.float32)
    excluded, _, _, under = np.moveaxis(compute_free_space_profiles(plate, low, high), -1, 0)
    margins = ((np.arange(BINS) + 0.5) / BINS) ** 2 * MAX_MARGIN
    assert not excluded[2, 0].any() and (excluded[2, 1, margins > 0.1] > 0.9).all()
    assert margins[(under[1, 0] > 0.5).argmax()] == pytest.approx(0.25, abs=0.06)


def test_migrate_adds_zero_layers_that_ignore_surroundings(plate):
    model = Pocketfield(TINY).eval()
    new = {f"{name}.weight" for name, m in model.named_modules() if isinstance(m, ZeroLinear)}
    old = {name: weight for name, weight in model.state_dict().items() if name not in new}
    for name in new:
        model.get_parameter(name).data.normal_()

    def encode(scan):
        return model.encode_scan(scan).features

    without_context = replace(plate, images=(), support=None)
    assert not torch.allclose(encode(plate), encode(without_context))
    model.load_state_dict(model.migrate(old))
    assert torch.equal(encode(plate), encode(without_context))


def test_distillation_gradient_vanishes_at_teacher_weights(dataset, tmp_path):
    torch.manual_seed(0)
    model, teacher = Pocketfield(TINY), Pocketfield(TINY)
    source, rng = open_source(dataset, "train", ViewSettings()), np.random.default_rng(0)
    batch = collate_examples([model.example(source.draw(rng), rng) for _ in range(3)])
    batch["use_distillation"][0] = False
    model.before_training(source, {TEACHER: teacher}, tmp_path)

    def compute_gradient_norm():
        (gradient,) = torch.autograd.grad(
            model.loss(batch, 0)["teacher"], model.encoder.stem.weight
        )
        return float(gradient.norm())

    initial_norm = compute_gradient_norm()
    model.load_state_dict(teacher.state_dict())
    assert compute_gradient_norm() < 1e-3 * initial_norm
