from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from pointfill.geometry.neighborhoods import estimate_point_spacing
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.viewpoint import estimate_sensor_positions
from pointfill.models.base import TEACHER, Batch, Model, ProcessLocal, collate_examples
from pointfill.models.latent import Encoding, LatentModel, ProxyDecoder
from pointfill.models.pocketfield.backbone import Decoder, Encoder, EncoderFeatures
from pointfill.models.pocketfield.blocks import ZeroLinear
from pointfill.models.pocketfield.config import PocketfieldConfig
from pointfill.models.pocketfield.extent import MAX_MARGIN, ExtentHead
from pointfill.models.pocketfield.field import FieldHead
from pointfill.models.pocketfield.losses import (
    NetworkOutputs,
    compute_distillation_loss,
    compute_supervised_losses,
)
from pointfill.models.pocketfield.probing import ProbedField
from pointfill.models.pocketfield.scan_grid import BOX_FRACTION, ScanGrid, compute_margins
from pointfill.models.pocketfield.surface import extract_surface_points
from pointfill.models.pocketfield.targets import augment_batch, make_example_list, make_targets
from pointfill.structures import Observation, Prediction, Sample, SampleSource

_CONFIDENT_SENSOR_LOGIT, _MAX_SENSOR_ERROR_LOGIT = -1.0, 1.0
_GRID_PADDING = (1 / BOX_FRACTION - 1) / 2
"""Margins under this fraction of their side fit in the first grid, and need no second pass."""
_GIVEN_MARGIN_TOLERANCE, _PREDICTED_MARGIN_TOLERANCE = 0.3, 1.5
"""The `ScanGrid.tolerance` of a latent code from the caller, and of a predicted one."""
_STRETCHED_RIM = 0.05
_TEACHER_WEIGHT = 3.0
"""The loss weight of a distilled sample, relative to a supervised one."""


@dataclass(frozen=True)
class FieldEncoding(Encoding):
    """The scan's grid in its bounding box, and the encoder's features there."""

    grid: ScanGrid
    encoder_features: EncoderFeatures


class Pocketfield(LatentModel):
    """Predicts the object's box from the scan, then a field whose level set is its surface."""

    config_class = PocketfieldConfig
    generative = True
    static_loss = True

    def __init__(self, config: PocketfieldConfig) -> None:
        super().__init__(config)
        self.encoder, self.decoder = Encoder(config), Decoder(config)
        self.field = FieldHead(config.widths[0], config.head_width)
        self.extent = ExtentHead(config.widths[3])
        self.sensor_error_head = nn.Linear(config.widths[3], 1)
        self._teacher = ProcessLocal()

    @property
    def uses_surroundings(self) -> bool:
        return bool(self.field.from_surroundings.weight.any())

    def migrate(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Also add zeros for the surroundings' layers, if the weights predate them."""
        weights = super().migrate(weights)
        zeros = {
            f"{name}.weight": torch.zeros_like(module.weight)
            for name, module in self.named_modules()
            if isinstance(module, ZeroLinear)
        }
        return (zeros if zeros.keys().isdisjoint(weights) else {}) | weights

    def adam_parameters(self) -> Iterable[nn.Parameter]:
        zero_initialized = [module for module in self.modules() if isinstance(module, ZeroLinear)]
        for module in (
            self.extent.proj,
            self.extent.marginal_head,
            self.encoder.condition_projections,
            *zero_initialized,
        ):
            yield from module.parameters()
        yield from (self.encoder.position_embedding, self.encoder.side_tokens)

    def example(self, sample: Sample, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return make_targets(sample, self.config, rng)

    validation_example = example

    def make_examples(
        self, sample: Sample, rng: np.random.Generator
    ) -> list[dict[str, np.ndarray]]:
        return make_example_list(sample, self.config, rng)

    def before_training(self, source: SampleSource, helpers: dict[str, Model], cache: Path) -> None:
        if TEACHER in helpers:
            # The teacher's fraction of a batch varies, so such steps cannot be replayed.
            self._teacher, self.static_loss = ProcessLocal(helpers[TEACHER]), False

    def augment(self, batch: Batch) -> Batch:
        return augment_batch(batch)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        teacher = cast(Pocketfield | None, self._teacher.value)
        is_distilled = batch["use_distillation"]
        if teacher is None or not self.training or is_distilled.all() or not is_distilled.any():
            terms = compute_supervised_losses(self._compute_outputs(batch), batch)
        else:
            supervised, distilled = (
                {k: v[indices] for k, v in batch.items()}
                for indices in (~is_distilled, is_distilled)
            )
            with torch.no_grad():
                teacher_outputs = teacher._compute_outputs(distilled)
            terms = compute_supervised_losses(self._compute_outputs(supervised), supervised)
            weight = _TEACHER_WEIGHT * is_distilled.sum() / (~is_distilled).sum()
            terms["teacher"] = weight * compute_distillation_loss(
                self._compute_outputs(distilled), teacher_outputs, distilled
            )
        return {"loss": torch.stack(list(terms.values())).sum(), **terms}

    def _compute_outputs(self, targets: Batch) -> NetworkOutputs:
        encoder_features = self.encoder(targets)
        features, margins = self.decoder(encoder_features), targets["margins"].flatten(1)
        extent = self.extent(
            encoder_features.sides, encoder_features.profiles, margins, targets["known"]
        )
        values = self.field(features, targets)
        return NetworkOutputs(
            values,
            features,
            encoder_features.sides,
            extent,
            self._predict_sensor_error(encoder_features),
        )

    def validate(self, batch: Batch) -> dict[str, Tensor]:
        terms = self.loss(batch, 1.0)
        return {"score": terms.pop("loss"), **terms}

    @property
    def code_size(self) -> int:
        return 6

    def encode_scan(self, scan: Observation) -> FieldEncoding:
        return self._encode_scans([scan])[0]

    @torch.no_grad()
    def _encode_scans(self, scans: Sequence[Observation]) -> list[FieldEncoding]:
        """Encode each scan in its bounding box. A missing sensor position is estimated."""
        spacings = [estimate_point_spacing(scan.points) for scan in scans]
        needs_search = [scan.sensor is None and not scan.images for scan in scans]
        sensors: list[Any] = [
            estimate_sensor_positions(scan.points) if searches else [scan.sensor]
            for scan, searches in zip(scans, needs_search, strict=True)
        ]

        def make_grid(n: int, sensor: np.ndarray | None) -> ScanGrid:
            points = scans[n].points
            return ScanGrid(
                scans[n],
                spacings[n],
                None if sensor is None else RangeImage(points, sensor, spacings[n]),
            )

        best: dict[int, tuple[float, FieldEncoding]] = {}
        pending = list(range(len(scans)))
        for rank, threshold in enumerate((_CONFIDENT_SENSOR_LOGIT, _MAX_SENSOR_ERROR_LOGIT)):
            grids = [make_grid(n, sensors[n][rank]) for n in pending]
            for n, encoding in zip(pending, self._encode_grids(grids), strict=True):
                error_logit = float(self._predict_sensor_error(encoding.encoder_features))
                if n not in best or error_logit < best[n][0]:
                    best[n] = error_logit, encoding
            pending = [n for n in pending if needs_search[n] and best[n][0] >= threshold]
        sensorless_encodings = self._encode_grids([make_grid(n, None) for n in pending])
        sensorless = dict(zip(pending, sensorless_encodings, strict=True))
        return [sensorless.get(n, best[n][1]) for n in range(len(scans))]

    def encode_missing(self, encoding: Encoding, missing: Tensor) -> Tensor:
        margins = compute_margins(
            _cast_encoding(encoding).grid.points, missing.detach().cpu().numpy()
        )
        return torch.from_numpy(margins).flatten().to(self.device)

    @torch.no_grad()
    def draw_codes(
        self,
        encoding: Encoding,
        count: int,
        temperature: float = 1.0,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Margins past the scan's box in its frame: low x, high x, low y, and so on."""
        encoding = _cast_encoding(encoding)
        noise = temperature * torch.randn(count, 6, generator=generator) + self.config.boldness
        features = encoding.encoder_features
        margins = self._sample_margins(encoding.grid, features.sides, features.profiles, noise)
        return torch.from_numpy(margins).flatten(1).to(self.device)

    @torch.no_grad()
    def _sample_margins(
        self, grid: ScanGrid, sides: Tensor, profiles: Tensor, noise: Tensor
    ) -> np.ndarray:
        """Map (K, 6) standard normal `noise` to (K, 3, 2) margins in the scan's frame."""
        quantiles = torch.special.ndtr(noise).clamp(0.01, 0.99).to(self.device)
        margins = self.extent.sample_margins(sides, profiles, quantiles)
        return grid.flip_margins(margins.cpu().numpy().reshape(-1, 3, 2))

    def _make_bounds_sampler(self, encoding: FieldEncoding) -> Callable[[int, int], np.ndarray]:
        """Return `Field.sample_bounds`, without a reference to the encoder's large planes."""
        grid, features = encoding.grid, encoding.encoder_features
        sides, profiles = features.sides, features.profiles

        def sample_bounds(count: int, seed: int) -> np.ndarray:
            noise = torch.randn(count, 6, generator=torch.Generator().manual_seed(seed))
            margins = self._sample_margins(grid, sides, profiles, noise)
            return np.stack([grid.low - margins[..., 0], grid.high + margins[..., 1]], axis=1)

        return sample_bounds

    def build(self, encoding: Encoding, code: Tensor, seed: int = 0) -> Prediction:
        return self._build_batch([(_cast_encoding(encoding), code)], seed, _GIVEN_MARGIN_TOLERANCE)[
            0
        ]

    @torch.no_grad()
    def _build_batch(
        self, requests: Sequence[tuple[FieldEncoding, Tensor | None]], seed: int, tolerance: float
    ) -> list[Prediction]:
        """Decode each scan in the box of its code, or in its bounding box if the code is None."""
        grids = [
            _expand_grid(encoding.grid, code, tolerance)
            for encoding, code in requests
            if code is not None
        ]
        expanded_encodings = iter(self._encode_grids(grids))
        encodings = [
            first if code is None else next(expanded_encodings) for first, code in requests
        ]
        features = self.decoder(
            EncoderFeatures.concatenate([encoding.encoder_features for encoding in encodings])
        )
        return [
            extract_surface_points(
                ProbedField(
                    self.field,
                    features.select_row(n),
                    encoding.grid,
                    self._make_bounds_sampler(requests[n][0]),
                ),
                self.config.calibration,
                seed,
            )
            for n, encoding in enumerate(encodings)
        ]

    def sketch(self, encoding: Encoding, points: int, seed: int = 0) -> ProxyDecoder:
        """Extrude the scan's boundary points to the box of the code. No network runs."""
        scan_points = torch.from_numpy(_cast_encoding(encoding).grid.points).to(self.device)
        depths = torch.stack(
            [scan_points - scan_points.amin(0), scan_points.amax(0) - scan_points], dim=-1
        ).flatten(1)
        depths, indices = depths.topk(min(points // 12, len(scan_points)), dim=0, largest=False)
        weights = torch.linspace(1, 0.1, len(indices), device=self.device)[:, None] * (
            depths < _STRETCHED_RIM
        )
        outwards = torch.eye(3).repeat_interleave(2, 0) * torch.tensor([-1, 1]).repeat(3)[:, None]
        rim, directions = scan_points[indices], weights[..., None] * outwards.to(self.device)

        def decode_proxy(codes: Tensor) -> Tensor:
            extruded = (rim + directions * codes[:, None, :, None]).flatten(1, 2)
            return torch.cat(
                [scan_points[: points // 2].expand(len(codes), -1, -1), extruded], dim=1
            )

        return ProxyDecoder(decode_proxy, 0.0, MAX_MARGIN)

    @torch.inference_mode()
    def predict(
        self,
        observations: Sequence[Observation],
        points: int,
        variants: int,
        temperature: float,
        seed: int,
    ) -> list[list[Prediction]]:
        """The number of points follows the surface's area, whatever `points` says."""
        encodings = self._encode_scans(observations)
        codes = [
            self._choose_codes(encoding, variants, temperature, seed) for encoding in encodings
        ]
        rounds = [
            self._build_batch(
                list(zip(encodings, variant_codes, strict=True)), seed, _PREDICTED_MARGIN_TOLERANCE
            )
            for variant_codes in zip(*codes, strict=True)
        ]
        return [list(predictions) for predictions in zip(*rounds, strict=True)]

    def _choose_codes(
        self, encoding: FieldEncoding, count: int, temperature: float, seed: int
    ) -> list[Tensor | None]:
        codes = self.draw_codes(encoding, count, temperature, torch.Generator().manual_seed(seed))
        padding = _GRID_PADDING * torch.from_numpy(encoding.grid.sides).repeat_interleave(2)
        fits_grid = not temperature and bool((codes[0].cpu() < padding).all())
        return [None if fits_grid else code for code in codes]

    def _encode_grids(self, grids: Sequence[ScanGrid]) -> list[FieldEncoding]:
        if not grids:
            return []
        has_context = any(grid.scan.has_context for grid in grids)
        encoder_features = self.encoder(
            collate_examples(
                [grid.make_inputs(self.config, has_context) for grid in grids], self.device
            )
        )
        return [
            FieldEncoding(
                encoder_features.sides[n].mean(dim=0), grid, encoder_features.select_row(n)
            )
            for n, grid in enumerate(grids)
        ]

    def _predict_sensor_error(self, encoder_features: EncoderFeatures) -> Tensor:
        """(B,) logits of the sensor position being wrong."""
        return self.sensor_error_head(encoder_features.sides.mean(dim=1))[:, 0].float()


def _expand_grid(grid: ScanGrid, code: Tensor, tolerance: float) -> ScanGrid:
    margins = code.clamp(0, MAX_MARGIN).view(3, 2).cpu().numpy()
    return ScanGrid(grid.scan, grid.spacing, grid.range_image, margins, tolerance)


def _cast_encoding(encoding: Encoding) -> FieldEncoding:
    return cast(FieldEncoding, encoding)
