"""Per-axis normalization by the scan's bounding box.

The faces of any box-like scan then have the same coordinates, which a small network learns
faster. The side lengths are inputs of the decoder, so no information is lost.
"""

from torch import Tensor

MIN_BOX_SIDE = 0.15


def compute_box_sides(scan: Tensor) -> Tensor:
    """Return the (B, 3) sides of each (N, 3) scan's origin-centered bounding box."""
    return (2 * scan.mT.abs().contiguous().amax(2)).clamp_min(MIN_BOX_SIDE)


def encode_box_sides(sides: Tensor) -> Tensor:
    """Map side lengths to network inputs with about zero mean and unit scale."""
    return 3 * sides.log() + 2


def decode_box_sides(features: Tensor) -> Tensor:
    """Invert `encode_box_sides`."""
    return ((features - 2) / 3).exp()
