"""The interface of a model with a latent code, for adaptation, stitching and `embed`.

Each method works on one scan, in that scan's frame, and on any number of codes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pointfill.errors import PointfillError
from pointfill.models.base import FULL_POINT_COUNT, Model
from pointfill.structures import Observation, Prediction


@dataclass(frozen=True)
class Encoding:
    """An encoded scan. A model subclasses it to keep whatever `decode` needs.

    Attributes:
        features: (D,) summary of the scan, comparable between scans.
    """

    features: Tensor


@dataclass(frozen=True)
class ProxyDecoder:
    """An approximation of `decode` that is fast enough for every optimization step.

    Attributes:
        decode: From (K, code_size) codes to (K, N, 3) points, differentiable and repeatable.
        low: The lower bound of a code's components.
        high: Their upper bound.
    """

    decode: Callable[[Tensor], Tensor]
    low: float = -3.0
    high: float = 3.0


class LatentModel(Model):
    """A model that decodes a completion from the scan and a code for the missing part."""

    @property
    def code_size(self) -> int:
        """The length of a code; 0 for a deterministic model."""
        raise NotImplementedError

    def encode_scan(self, scan: Observation) -> Encoding:
        """Encode the scan once, for any number of later calls."""
        raise NotImplementedError

    def encode_missing(self, encoding: Encoding, missing: Tensor) -> Tensor:
        """Encode (M, 3) points as the scan's missing part, to a (code_size,) code."""
        raise NotImplementedError

    def draw_codes(
        self,
        encoding: Encoding,
        count: int,
        temperature: float = 1.0,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Sample (count, code_size) codes from the prior. Temperature 0 gives the best guess."""
        raise NotImplementedError

    def decode(
        self,
        encoding: Encoding,
        codes: Tensor,
        points: int,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Decode (K, code_size) codes to (K, points, 3) completions, differentiably.

        `generator` is a CPU generator. Equal generators give corresponding points.
        """
        raise NotImplementedError

    @torch.no_grad()
    def build(self, encoding: Encoding, code: Tensor, seed: int = 0) -> Prediction:
        """Decode one (code_size,) code at full resolution."""
        completion = self.decode(
            encoding, code[None], FULL_POINT_COUNT, torch.Generator().manual_seed(seed)
        )
        return Prediction(completion[0].float().cpu().numpy())

    def sketch(self, encoding: Encoding, points: int, seed: int = 0) -> ProxyDecoder:
        """Return a proxy decoder of about `points` points. Override it if `decode` is slow."""
        return ProxyDecoder(
            lambda codes: self.decode(encoding, codes, points, torch.Generator().manual_seed(seed))
        )


class HypernetworkModel(LatentModel):
    """A latent model whose decoder predicts the weights of a map from a sphere to the object."""

    def generate_weights(self, encoding: Encoding, codes: Tensor) -> Tensor:
        """(K, W) weights of the target networks for (K, code_size) codes."""
        raise NotImplementedError

    def map_sphere(self, weights: Tensor, sphere: Tensor) -> Tensor:
        """Map (N, 3) or (K, N, 3) points of the unit sphere to (K, N, 3) surfaces."""
        raise NotImplementedError


def require_latent_model(model: Model, purpose: str) -> LatentModel:
    """Return `model`, or raise an error that names `purpose` if it has no latent code."""
    if isinstance(model, LatentModel) and model.code_size:
        return model
    raise PointfillError(
        f"{purpose} needs a model with a latent code, and {type(model).__name__} has none"
    )
