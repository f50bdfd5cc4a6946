"""MSPCN's first stage: fully connected layers from the global feature to a coarse cloud."""

import torch
from torch import Tensor, nn

from pointfill.models.hyperpocket.prior import sample_sphere
from pointfill.models.layers.mlp import Mlp
from pointfill.models.layers.precision import full_precision

_SPHERE_RADIUS = 0.4
_BLUR_SIGMAS = (0.3, 0.8)
_IDENTITY_WEIGHT = 0.15


class FirstStage(nn.Module):
    """Maps (B, C) global features to (B, count, 3) points.

    A plain last layer moves each point independently, so short training gives scattered points.
    With `smooth`, the points start on a sphere, and a fixed invertible matrix blurs their offsets.
    The layer can represent the same clouds, but neighbors get correlated updates.
    """

    sphere: Tensor
    blur: Tensor

    def __init__(self, widths: list[int], count: int, smooth: bool) -> None:
        super().__init__()
        self.mlp, self.smooth = Mlp([*widths, 3 * count], coordinate_output=True), smooth
        if smooth:
            sphere = sample_sphere(1, count, torch.Generator().manual_seed(0))[0]
            squared = 2 - 2 * sphere @ sphere.T
            blurs = torch.stack([(-squared / (2 * width**2)).softmax(1) for width in _BLUR_SIGMAS])
            self.register_buffer("sphere", _SPHERE_RADIUS * sphere, persistent=False)
            blur = blurs.mean(0).lerp(torch.eye(count), _IDENTITY_WEIGHT)
            self.register_buffer("blur", blur, persistent=False)

    def forward(self, feature: Tensor) -> Tensor:
        points = self.mlp(feature).unflatten(1, (-1, 3))
        if not self.smooth:
            return points
        with full_precision(points.device):
            return self.sphere + self.blur @ points
