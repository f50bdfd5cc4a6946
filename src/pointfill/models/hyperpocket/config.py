"""Settings of HyperPocket, HyperPocket(Rec) and HyperCloud."""

from dataclasses import dataclass
from typing import Literal

from pointfill.models.base import ModelConfig
from pointfill.models.config_checks import check_field_ranges, check_widths

Prior = Literal["sphere", "ball", "ball_to_sphere"]


def _compute_ramp(progress: float, length: float, step_count: int) -> float:
    """Rise from 0 to 1 until `progress` is `length`, in discrete steps.

    Each new value makes a GPU record its CUDA graph again.
    """
    return 1.0 if progress >= length else int(step_count * progress / length) / step_count


@dataclass(frozen=True, kw_only=True)
class HyperConfig(ModelConfig):
    """The defaults are the paper's sizes, with the true KL term.

    Attributes:
        missing_points: The number of input points of the missing part's encoder.
        output_points: The number of points that the target network maps in a training step.
        box_units: Normalize input and output points by the scan's box; see `layers.box`.
        octaves: Frequencies of the sines and cosines that are appended to x, y and z.
        encoder_widths: The layers before the scan's max-pool.
        missing_widths: The same for the missing part.
        pooled_width: The layer after each max-pool.
        standardise: Normalize each max-pool's channels, by running statistics.
        scan_code_size: The length of z_e, and of HyperCloud's code.
        missing_code_size: The length of z_m.
        hyper_widths: The hypernetwork's layers before its heads.
        target_widths: The target network's hidden layers.
        prior: The distribution of the target network's input. `ball_to_sphere` anneals from the
            unit ball to the unit sphere.
        prior_anneal_fraction: The fraction of the run that this takes.
        knee: 0 trains on the paper's squared Chamfer distance, summed over the batch, and selects
            the best weights by it. A positive value trains on `chamfer_loss`'s logarithmic one.
        precision_weight: See `chamfer_loss`; only with a positive `knee`.
        reach: `chamfer_loss`'s `recall_weight`; only with a positive `knee`.
        chamfer_weight: The weight of the Chamfer term.
        kl: `released` is the term in the authors' code, which drives the variance to zero.
        kl_weight: The paper's lambda.
        kl_warmup: The fraction of the run over which lambda rises from zero.
        free_bits: The KL divergence per latent dimension, in nats, that is not penalized.
        best_guesses: The fraction of each batch that is decoded from z_m = 0, so that temperature
            0 gives a trained best guess. Depth views are selected before plane cuts.
        zero_latent_recall_weight: Replaces `reach` for those samples, which should add only
            likely surfaces.
        code_gain: Scales z_m, so that the much longer z_e does not dominate the hypernetwork.
        sigma: The prior's standard deviation at temperature 1 (Appendix C).
        most_stretch: Points whose spacing exceeds this multiple of the median are removed; see
            `remove_sparse_points`. 0 keeps all.
        missing_distance: Where the missing part is not given, it is the surface farther than
            this from the scan.
        bfloat16: `sample` encodes in bfloat16 where the CPU has it. Only wide layers get faster.
    """

    missing_points: int = 1024
    output_points: int = 2048
    box_units: bool = False
    octaves: int = 0
    encoder_widths: tuple[int, ...] = (64, 128, 256, 512, 512)
    missing_widths: tuple[int, ...] = (64, 128, 256, 512, 512)
    pooled_width: int = 512
    standardise: bool = False
    scan_code_size: int = 128
    missing_code_size: int = 128
    hyper_widths: tuple[int, ...] = (64, 128, 512, 1024, 2048)
    target_widths: tuple[int, ...] = (32, 64, 128, 64)
    prior: Prior = "ball_to_sphere"
    prior_anneal_fraction: float = 0.05
    knee: float = 0.0
    precision_weight: float = 1.0
    reach: float = 0.0
    chamfer_weight: float = 0.05
    kl: Literal["true", "released"] = "true"
    kl_weight: float = 1.0
    kl_warmup: float = 0.1
    free_bits: float = 0.05
    best_guesses: float = 0.0
    zero_latent_recall_weight: float = 0.0
    code_gain: float = 1.0
    sigma: float = 1.0
    most_stretch: float = 0.0
    missing_distance: float = 0.03
    bfloat16: bool = False

    def __post_init__(self) -> None:
        check_widths(self, "scan_points", "whole_points", "missing_points", "output_points")
        check_widths(self, "encoder_widths", "missing_widths", "hyper_widths", "target_widths")
        check_widths(self, "pooled_width", "scan_code_size", "missing_code_size")
        check_field_ranges(self, 0, 12, "octaves")
        check_field_ranges(
            self, 0, 1, "prior_anneal_fraction", "knee", "kl_warmup", "missing_distance"
        )
        check_field_ranges(self, 0, 0.95, "best_guesses")
        check_field_ranges(self, 0, 1e6, "precision_weight", "chamfer_weight", "kl_weight")
        check_field_ranges(
            self, 0, 100, "free_bits", "sigma", "reach", "zero_latent_recall_weight", "code_gain"
        )
        if self.most_stretch:
            check_field_ranges(self, 1, 100, "most_stretch")

    def get_prior_min_radius(self, progress: float) -> float:
        """Return the minimum radius of the prior's points at `progress`."""
        if self.prior == "ball_to_sphere":
            return _compute_ramp(progress, self.prior_anneal_fraction, 100)
        return float(self.prior == "sphere")

    def get_kl_scale(self, progress: float) -> float:
        """Return the factor of `kl_weight` at `progress`."""
        return _compute_ramp(progress, self.kl_warmup, 20)
