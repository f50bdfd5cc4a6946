"""The object's extent: its margins beyond the six sides of the scan's bounding box."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointfill.models.pocketfield.blocks import ZeroLinear

BINS, PROFILE_CHANNELS = 32, 4
_NEARBY_BINS = 5
MAX_MARGIN = 2.0
_MARGIN_QUANTUM = 1 / 512


class ExtentHead(nn.Module):
    """Predicts each margin's distribution, conditioned on any subset of the others.

    Margins are masked at random in training, so they can be sampled autoregressively or given by
    the caller. Bins are uniform in the margin's square root, which resolves small margins.
    """

    def __init__(self, token_width: int, width: int = 256) -> None:
        super().__init__()
        self.bottleneck = nn.Linear(token_width, 48)
        self.joint = nn.Sequential(
            nn.Linear(6 * 48 + 18, width), nn.SiLU(), nn.Linear(width, 6 * 48), nn.SiLU()
        )
        self.proj = nn.Linear(48, BINS)
        self.marginal_head = nn.Linear(token_width, BINS)
        self.from_profiles = ZeroLinear(_NEARBY_BINS * PROFILE_CHANNELS, 1)

    def forward(self, sides: Tensor, profiles: Tensor, margins: Tensor, known: Tensor) -> Tensor:
        """(B, 6, BINS) logits from each side's token, free-space profile and margin, if known."""
        conditioning = torch.cat(
            [known, 3 * margins.sqrt() * known, (margins > 0.05) & known], dim=1
        )
        joint = self.joint(torch.cat([self.bottleneck(sides).flatten(1), conditioning], dim=1))
        padded = F.pad(profiles, (0, 0, _NEARBY_BINS // 2, _NEARBY_BINS // 2), mode="replicate")
        free_space_logits = self.from_profiles(padded.unfold(2, _NEARBY_BINS, 1).flatten(3))[..., 0]
        return (
            self.proj(joint.unflatten(1, (6, -1))) + self.marginal_head(sides) + free_space_logits
        ).float()

    def sample_margins(self, sides: Tensor, profiles: Tensor, quantiles: Tensor) -> Tensor:
        """(K, 6) margins at the given quantiles, each conditioned on those before it.

        The side with the largest expected margin is first, because it is the most informative.
        """
        sides = sides.expand(len(quantiles), -1, -1)
        margins, known = torch.zeros_like(quantiles), torch.zeros_like(quantiles, dtype=torch.bool)
        probabilities = self(sides, profiles, margins, known).softmax(dim=-1)
        for side in probabilities[0].cumsum(dim=-1).sum(dim=-1).argsort():
            probabilities = self(sides, profiles, margins, known)[:, side].softmax(dim=-1)
            bin_fractions = (
                quantiles[:, side, None] - probabilities.cumsum(dim=-1) + probabilities
            ) / (probabilities + 1e-9)
            margins[:, side] = (bin_fractions.clamp(0, 1).sum(dim=-1) / BINS).square() * MAX_MARGIN
            known[:, side] = True
        # Quantize, so that rounding differences between thread counts do not change the box.
        return (margins / _MARGIN_QUANTUM).round() * _MARGIN_QUANTUM


def make_margin_targets(margins: Tensor) -> Tensor:
    """(..., BINS) targets for margins, smoothed over adjacent bins."""
    bin_position = (margins / MAX_MARGIN).sqrt().clamp(max=1) * BINS - 0.5
    offsets = torch.arange(BINS, device=margins.device) - bin_position[..., None]
    return F.softmax(-offsets.square(), dim=-1)
