"""The points u that a target network maps onto the object."""

import torch
from torch import Tensor

from pointfill.models.hyperpocket.config import HyperConfig

# Multiples of these fill the unit square evenly (they are powers of the plastic number).
STRIDES = (0.7548776662466927, 0.5698402909980532)


def sample_sphere(
    cloud_count: int,
    count: int,
    generator: torch.Generator | None = None,
    device: torch.device | None = None,
) -> Tensor:
    """(clouds, count, 3) points, each uniform on the unit sphere, as a low-discrepancy sequence."""
    indices = torch.arange(count, dtype=torch.float64, device=device)
    lattice = torch.stack([stride * indices for stride in STRIDES]).frac().float()
    shifts = torch.rand(2, cloud_count, 1, generator=generator, device=device)
    height, revolutions = (lattice[:, None] + shifts).frac()
    height, angle = 2 * height - 1, 2 * torch.pi * revolutions
    ring_radius = (1 - height.square()).sqrt()
    return torch.stack([ring_radius * angle.cos(), ring_radius * angle.sin(), height], -1)


def sample_prior(
    config: HyperConfig,
    cloud_count: int,
    count: int,
    progress: float = 1.0,
    generator: torch.Generator | None = None,
    device: torch.device | None = None,
) -> Tensor:
    """(clouds, count, 3) inputs of the target network at that point of training."""
    sphere, min_radius = (
        sample_sphere(cloud_count, count, generator, device),
        config.get_prior_min_radius(progress),
    )
    if min_radius == 1:
        return sphere
    radii = torch.rand(cloud_count, count, 1, generator=generator, device=device) ** (1 / 3)
    return sphere * radii.clamp_min(min_radius)
