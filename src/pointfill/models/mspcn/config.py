"""Settings of MSPCN."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from pointfill.errors import PointfillError
from pointfill.models.config_checks import check_field_ranges, check_widths
from pointfill.models.dense import DenseConfig

Supervision = Literal["gt", "vd", "mcs", "lcs", "mvcs"]
_MAX_SMOOTH_POINTS = 1024


@dataclass(frozen=True, kw_only=True)
class MspcnConfig(DenseConfig):
    """The defaults are the paper's best model: four stages, MVCS and folding.

    Attributes:
        stages: The points that each stage makes; each a multiple of the one before.
        decoder_widths: The hidden layers of the fully connected first stage.
        smooth: Neighboring points of the first stage get correlated updates; see `FirstStage`.
        unit: The kind of upsampling unit.
        unit_widths: The width of each unit's two hidden layers; the last serves further units.
        grid_span: The first folding unit's grid has this half-width.
        repulsion_weight: Multiplies the repulsion loss of PU-Net units.
        supervision: What every stage but the last is trained towards (Table 1). `mcs` and
            `mvcs` take their critical points from the recipe's auxiliary model `task`,
            and `lcs` from `sampler`.
        uniform_stages: This many first stages get voxel-downsampled points whatever the
            strategy, as the first of the paper's four does.
        critical_candidates: Critical sets are picked from this many of a shape's points.
        stage_share: Eq. 8's n, as a fraction of the run. 0 trains all stages from the start.
        stage_weights: Eq. 7's alphas once released; by default 1, 2, 3 and so on.
        noisy_scan_fraction: The fraction of training scans in which some points are
            replaced by noise.
        max_noise_fraction: The maximum fraction of such a scan's points.
        noise_weight: The weight of a loss that supervises the attention with the noise labels.
    """

    attention: bool = True
    stages: tuple[int, ...] = (256, 1024, 4096, 16384)
    decoder_widths: tuple[int, ...] = (1024, 1024)
    smooth: bool = False
    unit: Literal["folding", "punet"] = "folding"
    unit_widths: tuple[int, ...] = (512,)
    grid_span: float = 0.05
    repulsion_weight: float = 0.01
    supervision: Supervision = "mvcs"
    uniform_stages: int = 1
    critical_candidates: int = 16384
    stage_share: float = 0.1
    stage_weights: tuple[float, ...] = ()
    noisy_scan_fraction: float = 0.0
    max_noise_fraction: float = 0.3
    noise_weight: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_widths(self, "stages", "decoder_widths", "unit_widths", "critical_candidates")
        check_field_ranges(self, 1e-4, 10, "grid_span")
        check_field_ranges(self, 0, 1, "noisy_scan_fraction", "max_noise_fraction")
        check_field_ranges(self, 0, 1e6, "repulsion_weight", "uniform_stages", "noise_weight")
        check_field_ranges(self, 1e-6, 1e6, "stage_weights")
        if any(larger % smaller or larger == smaller for smaller, larger in pairwise(self.stages)):
            raise PointfillError(
                f"each of config.stages must be a multiple of the one before, got {self.stages}"
            )
        if self.smooth and self.stages[0] > _MAX_SMOOTH_POINTS:
            raise PointfillError(
                f"config.smooth needs config.stages[0] <= {_MAX_SMOOTH_POINTS}, got {self.stages}"
            )
        if self.stage_weights and len(self.stage_weights) != len(self.stages):
            raise PointfillError(
                f"config.stage_weights must have {len(self.stages)} items, got {self.stage_weights}"
            )
        if not 0 <= self.stage_share * len(self.stages) < 1:
            raise PointfillError(
                f"config.stage_share must lie from 0 to under 1/{len(self.stages)}, "
                f"or the last stage is never trained, got {self.stage_share}"
            )
