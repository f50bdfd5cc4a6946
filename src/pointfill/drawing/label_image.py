"""A label image as a PNG whose pixel values are the labels."""

from pathlib import Path

import numpy as np
from PIL import Image

from pointfill.drawing.colors import get_object_colors

_VOID_LABEL = 255
"""Readers of 8-bit masks take this value for Pascal VOC's outline."""


def save_label_image(path: Path, labels: np.ndarray) -> None:
    """Write (H, W) `labels`, with 0 as the background, as a palette or a 16-bit image.

    Labels that 16 bits cannot hold are replaced by their ranks.
    """
    if labels.max() > np.iinfo(np.uint16).max:
        labels = np.searchsorted(np.union1d(labels, 0), labels)
    if labels.max() >= _VOID_LABEL:
        image = Image.fromarray(labels.astype(np.uint16))
    else:
        image = Image.fromarray(labels.astype(np.uint8))
        colors = 255 * get_object_colors(np.arange(labels.max()))
        image.putpalette(bytes(3) + colors.round().astype(np.uint8).tobytes())
    image.save(path, "PNG", bits=8)
