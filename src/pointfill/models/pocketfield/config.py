from dataclasses import dataclass

from pointfill.errors import PointfillError, check_range
from pointfill.models.base import ModelConfig
from pointfill.models.config_checks import check_field_ranges


@dataclass(frozen=True, kw_only=True)
class PocketfieldConfig(ModelConfig):
    """Pocketfield's sizes.

    Attributes:
        resolution: The side of each plane, a multiple of 16. The volume's is a quarter of it.
        widths: The planes' channels at the full, half, quarter and eighth resolution.
        volume_width: The volume's channels.
        blocks: The decoder's residual blocks at half and at quarter resolution.
        attention_layers: The encoder's and the decoder's transformer layers.
        head_width: The width of the network that reads the planes and the volume at a query.
        queries: Labeled points in each training sample.
        boldness: The offset of sampled margins, in standard deviations. A box that is too
            small costs more than one too large.
        calibration: (a, b): a point's confidence has the odds a * o^b, for the field's odds o.
            The field is overconfident, so both are fitted to each set of weights.
        envelope_thresholds: Conformal thresholds of the envelope at coverages 0.50, 0.51 and so
            on; empty if these weights are not calibrated.
    """

    scan_points: int = 12288
    whole_points: int = 16384
    resolution: int = 64
    widths: tuple[int, int, int, int] = (32, 64, 128, 224)
    volume_width: int = 48
    blocks: int = 2
    attention_layers: tuple[int, int] = (5, 2)
    head_width: int = 96
    queries: int = 3072
    boldness: float = 0.1
    calibration: tuple[float, float] = (0.3, 0.77)
    envelope_thresholds: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.resolution % 16 or not 16 <= self.resolution <= 256:
            raise PointfillError(
                f"resolution must be a multiple of 16, up to 256, got {self.resolution}"
            )
        if any(width <= 0 or width % 2 for width in self.widths) or self.widths[3] % 32:
            raise PointfillError(
                f"widths must be even, and the last a multiple of 32, got {self.widths}"
            )
        check_field_ranges(self, 0, 32, "blocks", "attention_layers")
        check_field_ranges(self, -3, 3, "boldness")
        check_field_ranges(self, 1e-6, 100, "calibration")
        check_field_ranges(self, 8, 1_000_000, "volume_width", "head_width", "queries")
        check_field_ranges(self, -1e6, 1e6, "envelope_thresholds")
        check_range(
            "the length of config.envelope_thresholds", len(self.envelope_thresholds), 0, 50
        )
