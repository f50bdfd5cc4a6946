"""A scan's colors on a mesh."""

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.io.colors import convert_colors, is_rgb

_MAX_POINTS = 200_000


def transfer_colors(vertices: np.ndarray, cloud: Cloud) -> np.ndarray | None:
    """(V, 3) bytes from the cloud's nearest points, if it has colors."""
    colors = cloud.attributes.get("color")
    if colors is None or not is_rgb(colors):
        return None
    step = len(cloud) // _MAX_POINTS + 1
    nearest = ops.nearest(vertices, cloud.points[::step])[1]
    return convert_colors(colors[::step], np.uint8)[nearest]
