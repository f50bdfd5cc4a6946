import math

import pytest
import torch

from pointfill.metrics import chamfer_l1
from pointfill.models.layers.losses import chamfer_loss


def test_chamfer_loss_is_twice_chamfer_l1():
    torch.manual_seed(0)
    prediction, truth = torch.rand(3, 40, 3), torch.rand(3, 70, 3)
    torch.testing.assert_close(chamfer_loss(prediction, truth), 2 * chamfer_l1(prediction, truth))


@pytest.mark.parametrize("knee", [0.0, 0.02])
def test_chamfer_loss_has_zero_gradient_at_truth(knee):
    truth = torch.rand(2, 30, 3)
    prediction = truth.clone().requires_grad_()
    chamfer_loss(prediction, truth, knee=knee).sum().backward()
    assert not prediction.grad.any()


def test_chamfer_loss_knee_is_relative_to_truth_size():
    truth = torch.tensor([[[0.0, 0, 0], [10, 0, 0]]])
    prediction = truth + torch.tensor([0.0, 1, 0])
    loss = chamfer_loss(prediction, truth, knee=0.05, precision_weight=2.0)
    assert loss.item() == pytest.approx(3 * 0.05 * math.log(1 + 0.1 / 0.05))


def test_chamfer_loss_ignores_padding():
    torch.manual_seed(0)
    prediction, truth = torch.rand(1, 20, 3), torch.rand(1, 7, 3)
    padded = truth[:, torch.arange(10) % 7]
    torch.testing.assert_close(
        chamfer_loss(prediction, padded, counts=torch.tensor([7])), chamfer_loss(prediction, truth)
    )
