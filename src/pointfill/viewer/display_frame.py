"""The page's coordinates: Z up, the floor at 0, and the objects of about unit size.

A browser's float32 could not hold map coordinates.
"""

from dataclasses import dataclass

import numpy as np

from pointfill.drawing.image_grid import make_level_view_rotation
from pointfill.geometry.local_frame import LocalFrame
from pointfill.geometry.vertical import infer_sensor_position
from pointfill.viewer.source import Source

_MAX_SAMPLE_POINTS = 16_384
_OUTLIER_FRACTION = 0.002
"""The fraction of the points that may lie outside each side of the objects' box."""


@dataclass(frozen=True)
class DisplayFrame:
    """The transform from a file's coordinates to the page's.

    Attributes:
        frame: Its origin is under the objects' center, and its Y axis points away from the sensor.
        height: The objects' top, in the page's unit.
    """

    frame: LocalFrame
    height: float

    @classmethod
    def from_source(cls, source: Source, up: np.ndarray) -> "DisplayFrame":
        points = source.cloud.points
        if source.layout is not None:  # Mask bleed may lie far behind its object.
            points = np.concatenate([segment.points for segment in source.layout.segments])
        points = points[np.random.default_rng(0).permutation(len(points))[:_MAX_SAMPLE_POINTS]]
        sensor_position = infer_sensor_position(source.views[0])
        toward = (
            source.axes[2]
            if sensor_position is None
            else sensor_position - np.median(points, axis=0)
        )
        right, _, front = make_level_view_rotation(up, toward)
        axes = np.stack([right, -front, up])
        low, high = np.quantile(
            (points - points[0]) @ axes.T, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], axis=0
        )
        if source.floor is not None:
            low[2] = -source.floor[3] - points[0] @ up
        origin = points[0] + np.append((low + high)[:2] / 2, low[2]) @ axes
        size = float((high - low).max()) or 1.0
        return cls(LocalFrame(origin, axes, size), float(high[2] - low[2]) / size)

    def get_floor_plane(self, floor_offset: float) -> np.ndarray:
        """The plane (a, b, c, d) at `floor_offset` under the origin, in the file's coordinates."""
        up = self.frame.axes[2]
        return np.append(up, floor_offset * self.frame.size - self.frame.origin @ up)
