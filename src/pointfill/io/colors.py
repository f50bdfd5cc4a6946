"""Conversion of colors between the ranges 0 to 1, uint8 and uint16."""

import numpy as np

# Shading and interpolation overshoot 1 slightly, and no 8-bit image is this dark.
_MAX_NORMALIZED_VALUE = 1.5


def is_rgb(values: np.ndarray | None) -> bool:
    return values is not None and values.shape[1:] == (3,) and values.dtype.kind in "iuf"


def convert_colors(colors: np.ndarray, dtype: np.typing.DTypeLike) -> np.ndarray:
    """Return the colors scaled to the full range of uint8 or uint16, or to 0 to 1 as floats.

    The source range is inferred from the maximum, since many files store bytes in wider types.
    """
    is_float = np.dtype(dtype).kind == "f"
    target_range = 1 if is_float else 256 ** np.dtype(dtype).itemsize - 1
    maximum = np.fmax.reduce(colors, None, initial=0)
    if colors.dtype.kind == "f" and maximum <= _MAX_NORMALIZED_VALUE:
        source_range = 1
    else:
        source_range = 255 if maximum < 256 else 65535
    if colors.dtype == dtype and source_range == target_range:
        return colors
    normalized = np.nan_to_num(colors.astype(float) / source_range).clip(0, 1)
    return (normalized if is_float else np.rint(normalized * target_range)).astype(dtype)
