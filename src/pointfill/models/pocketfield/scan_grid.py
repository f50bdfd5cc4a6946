"""A scan's coordinate grid, and the visibility features of positions in it.

Grid coordinates run from -1 to 1, each axis scaled by itself and flipped to put the sensor on its
positive side.
"""

import numpy as np

from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import compute_bounds, transform_points
from pointfill.models.pocketfield.config import PocketfieldConfig
from pointfill.models.pocketfield.occlusion import find_occlusion_edge
from pointfill.models.pocketfield.surroundings import (
    compute_free_space_profiles,
    encode_surroundings,
)
from pointfill.structures import Observation, take_rows

VISIBILITY_CHANNELS, AXIS_CHANNELS, GLOBAL_CHANNELS = 4, 5, 6
INT8_SCALE = 63
"""The visibility volume is stored as int8, multiplied by this."""
BOX_FRACTION = 13 / 16
"""The fraction of the grid that the box spans."""
_MIN_ASPECT_RATIO = 0.35


class ScanGrid:
    """A scan in a box that extends its bounding box by `margins`.

    Args:
        scan: The observation.
        spacing: The distance between its points.
        range_image: Its range image, if the sensor is known.
        margins: (3, 2) distances past the scan's low and high sides. None means that the
            object's extent is unknown, and uses the bounding box.
        tolerance: The margins' uncertainty, in units of `compute_margin_std`.
    """

    def __init__(
        self,
        scan: Observation,
        spacing: float,
        range_image: RangeImage | None,
        margins: np.ndarray | None = None,
        tolerance: float = 0.0,
    ) -> None:
        self.scan, self.spacing, self.range_image = scan, spacing, range_image
        self.points = points = scan.points
        self.occlusion = (
            None
            if range_image is None
            else find_occlusion_edge(points, range_image.sensor, spacing)
        )
        self.has_margins, self.tolerance = margins is not None, tolerance
        self.low, self.high = compute_bounds(points)
        if margins is not None:
            self.low, self.high = self.low - margins[:, 0], self.high + margins[:, 1]
        self.center = ((self.low + self.high) / 2).astype(np.float32)
        self.size = float((self.high - self.low).max())
        self.sides = compute_box_sides(self.low, self.high)
        facing = np.ones(3) if range_image is None else range_image.sensor - self.center
        self.signs = np.where(facing < 0, -1, 1).astype(np.float32)
        self._half_sides = (self.signs * self.sides / (2 * BOX_FRACTION)).astype(np.float32)

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        return transform_points(points, np.diag(1 / self._half_sides), origin=self.center)

    def from_grid(self, grid: np.ndarray) -> np.ndarray:
        return transform_points(grid, np.diag(self._half_sides), shift=self.center)

    def from_cells(self, cells: np.ndarray, resolution: int) -> np.ndarray:
        """Convert cell coordinates, which are integers at the cell centers, to points."""
        return self.from_grid(((2 * cells + 1) / resolution - 1).astype(np.float32))

    def compute_cell_centers(self, resolution: int) -> np.ndarray:
        """(R³, 3) the centers of the grid's cells, in the scan's frame."""
        x, y, z = self.from_cells(np.indices((resolution, 3))[0], resolution).T
        centers = np.empty((resolution, resolution, resolution, 3), np.float32)
        centers[..., 0], centers[..., 1], centers[..., 2] = x[:, None, None], y[:, None], z
        return centers.reshape(-1, 3)

    def to_cells(self, points: np.ndarray, resolution: int) -> tuple[np.ndarray, ...]:
        """Each point's cell, as indices into an (R, R, R) array."""
        cells = ((self.to_grid(points) + 1) * (resolution / 2)).astype(int)
        return tuple(cells.clip(0, resolution - 1).T)

    def flip_margins(self, margins: np.ndarray) -> np.ndarray:
        """Convert (..., 3, 2) margins between the frame's sides and the grid's, either way."""
        return np.where(self.signs[:, None] < 0, margins[..., ::-1], margins)

    def make_inputs(self, config: PocketfieldConfig, surroundings: bool) -> dict[str, np.ndarray]:
        """Return the encoder's inputs.

        Returns:
            `scan`: (N, 3) grid coordinates, and `edge`: (N,) proximity to the occlusion edge.
            `visibility`: (VISIBILITY_CHANNELS, cells) at half the resolution.
            `axes`: (3, AXIS_CHANNELS) and `global_features`: the box, the sensor and the
            occlusion edge, per axis and overall.
            `surroundings`, laid out like `visibility`, and `profiles`: only if requested.
        """
        points = self.points[: config.scan_points]
        edge = np.zeros(len(points), np.float32)
        axes = np.zeros((3, AXIS_CHANNELS), np.float32)
        global_features = np.zeros(GLOBAL_CHANNELS, np.float32)
        axes[:, 0] = 2 * np.log(self.sides / self.size) + 1
        global_features[:3] = (
            self.has_margins,
            self.tolerance,
            np.log(max(self.spacing / self.size, 0.004) / 0.012),
        )
        if self.range_image is not None and self.occlusion is not None:
            offset, strength = (
                np.abs(self.range_image.sensor - self.center),
                2 * self.occlusion.strength,
            )
            distance = max(float(np.linalg.norm(offset)), 0.5 * self.size)
            axes[:, 1] = 2 * offset / distance - 1
            axes[:, 2] = strength * self.occlusion.normal * self.signs
            axes[:, 3:] = 2 * self.flip_margins(self.occlusion.sides)
            global_features[3:] = 1, 2 * self.size / distance, strength
            edge[:] = strength * (1 + self.occlusion.compute_signed_distances(points) / 0.025).clip(
                0, 1
            )
        centers = self.compute_cell_centers(config.resolution // 2)
        visibility = INT8_SCALE * self._compute_visibility(centers)
        inputs = {
            "scan": take_rows(self.to_grid(points), config.scan_points),
            "edge": take_rows(edge, config.scan_points),
            "visibility": visibility.astype(np.int8),
            "axes": axes,
            "global_features": global_features,
        }
        if surroundings:
            context = INT8_SCALE * encode_surroundings(self.scan, centers, self.size)
            profiles = compute_free_space_profiles(self.scan, self.low, self.high)
            profiles[self.signs < 0] = profiles[self.signs < 0, ::-1]
            inputs |= {"surroundings": context.astype(np.int8), "profiles": profiles}
        return inputs

    def make_queries(self, points: np.ndarray, surroundings: bool) -> dict[str, np.ndarray]:
        """Return the field head's inputs at (Q, 3) points."""
        queries = {
            "query_points": self.to_grid(points),
            "query_visibility": self._compute_visibility(points),
        }
        if surroundings:
            queries["query_surroundings"] = encode_surroundings(self.scan, points, self.size)
        return queries

    def _compute_visibility(self, points: np.ndarray) -> np.ndarray:
        """Return (VISIBILITY_CHANNELS, Q) features.

        They are: outside the silhouette, depth behind the scan at two scales, and occluded.
        """
        visibility = np.zeros((VISIBILITY_CHANNELS, len(points)), np.float32)
        if self.range_image is not None and self.occlusion is not None:
            behind = self.range_image.compute_depth_behind(points)
            visibility[0] = outside = np.isinf(behind)
            np.copyto(behind, 0, where=outside)
            visibility[1], visibility[2] = behind / (0.025 * self.size), behind / (0.2 * self.size)
            visibility[3] = self.occlusion.compute_signed_distances(points) / 0.03
            np.tanh(visibility[1:], out=visibility[1:])
            visibility[3] = self.occlusion.strength * (1 + visibility[3])
        return visibility


def compute_box_sides(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the box's sides with a minimum aspect ratio, so that a flat scan has depth."""
    return np.maximum(high - low, _MIN_ASPECT_RATIO * (high - low).max())


def compute_margin_std(margins: np.ndarray) -> np.ndarray:
    """Return each margin's standard deviation at a tolerance of 1."""
    return 0.01 + 0.12 * margins


def compute_margins(scan: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    """(3, 2) how far `ground_truth` extends past the scan's low and high sides."""
    (scan_low, scan_high), (low, high) = compute_bounds(scan), compute_bounds(ground_truth)
    return np.maximum(np.stack([scan_low - low, high - scan_high], axis=1), 0)
