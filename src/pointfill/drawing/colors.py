"""The colors of the pictures and of the viewer, as RGB from 0 to 1."""

import numpy as np

from pointfill.cloud import Cloud

OBSERVED, ADDED, GROUND_TRUTH = (0.25, 0.47, 0.85), (0.98, 0.6, 0.2), (0.66, 0.68, 0.7)
BACKGROUND = (0.82, 0.83, 0.85)
"""Points of no object: a scene's table, walls and clutter."""
VIRIDIS = np.array([[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]])
BLUE_TO_RED = np.array(
    [[49, 84, 181], [90, 190, 200], [250, 220, 90], [245, 140, 50], [200, 25, 40]]
)
_OBJECT_PALETTE = np.array(
    [
        [86, 148, 232],
        [236, 104, 96],
        [98, 190, 120],
        [244, 200, 78],
        [164, 126, 222],
        [78, 198, 204],
        [238, 140, 190],
        [176, 138, 104],
    ]
)


def apply_colormap(values: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """(N, 3) colors for (N,) values from 0 to 1, between evenly spaced RGB bytes."""
    positions = np.linspace(0, 1, len(stops))
    return np.stack([np.interp(values, positions, channel) for channel in stops.T], axis=1) / 255


def color_by_origin(added: np.ndarray) -> np.ndarray:
    """(N, 3) orange where the mask is set, and blue elsewhere."""
    return np.where(added[:, None], ADDED, OBSERVED)


def get_object_colors(object_indices: np.ndarray | int) -> np.ndarray:
    """(..., 3) a color for each object index, and gray for -1."""
    object_indices = np.asarray(object_indices)
    return np.where(
        object_indices[..., None] < 0,
        BACKGROUND,
        _OBJECT_PALETTE[object_indices % len(_OBJECT_PALETTE)] / 255,
    )


def get_cloud_colors(cloud: Cloud) -> np.ndarray | None:
    """(N, 3) the cloud's `color`, whether its range is 1, 255 or 65,535."""
    colors = cloud.attributes.get("color")
    if colors is None or colors.ndim != 2 or colors.shape[1] < 3 or colors.dtype.kind not in "uif":
        return None
    rgb = np.nan_to_num(colors[:, :3].astype(np.float32))
    maximum = rgb.max(initial=0)
    if maximum == 0:  # Drivers without a color camera fill the field with black.
        return None
    return np.clip(rgb / (1 if maximum <= 1 else 255 if maximum <= 255 else 65535), 0, 1)
