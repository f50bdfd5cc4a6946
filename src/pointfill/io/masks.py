"""Segmentation masks in their common encodings, as one image of integer labels."""

from typing import Any, NamedTuple

import numpy as np

from pointfill.errors import PointfillError
from pointfill.io.images import (
    Grid,
    has_same_aspect,
    is_gray,
    make_shape_error,
    open_pixels,
    read_pages,
    resize_nearest,
)

_MAX_COLOR_COUNT = 1000  # More than any segmenter's objects, and fewer than a photograph's colors.
_MAX_THIN_LABEL_COUNT = (
    4  # More thin labels than this, and than solid ones, are an antialiased edge.
)
# As fractions of the image's border: a value that covers the first is the background, unless a
# conventional background (0, black or transparent) covers the second.
_DOMINANT_BORDER_FRACTION, _CONVENTIONAL_BORDER_FRACTION = 0.5, 0.1
_VOID_VALUES = (255, 65535)
_VOC_VOID_COLOR = (224, 224, 192)
# The mean width of a void outline: at most this many pixels, or this fraction of the image's size.
_MAX_OUTLINE_PIXELS, _MAX_OUTLINE_FRACTION = 7, 0.015


class MaskLabels(NamedTuple):
    """A label image, and the sorted labels that its source has.

    A declared label is absent from the image if other masks cover it or resizing removes it.
    """

    image: np.ndarray
    declared: np.ndarray


def read_masks(source: Any, shape: Grid | None, *, lossy: bool = False) -> np.ndarray:
    """Return (rows, columns) integer labels, in which 0 is the background.

    Args:
        source: An image, an array or a file of either. It holds labels, a color for each object,
            or a stack of binary masks, probabilities or logits. Colors and stacked masks are
            numbered from 1; where masks overlap, the smaller gets the pixel.
        shape: The scan's grid. A mask of another size with the same aspect ratio is resized.
        lossy: Whether to accept a JPEG or a cut-out photograph, as one object's mask.
    """
    return read_mask_labels(source, shape, lossy=lossy).image


def read_mask_labels(
    source: Any, shape: Grid | None, allow_empty: bool = False, *, lossy: bool = False
) -> MaskLabels:
    """As `read_masks`, with the labels that the source declares.

    Args:
        allow_empty: Whether to accept a mask that is all background.
    """
    with open_pixels(source, "mask") as pixels:
        if shape is None:
            raise PointfillError("a mask needs a depth image or an organized cloud, got no grid")
        shape = (shape[0], shape[1])
        if isinstance(pixels, np.ndarray):
            labels, declared = _decode_array(pixels, shape, lossy)
        else:
            labels, declared = _decode_image(pixels, shape, lossy)
        if not has_same_aspect(labels.shape, shape):
            raise make_shape_error("the mask", labels.shape, shape)
        labels = resize_nearest(labels, shape)
        if not (allow_empty or labels.any()):
            raise PointfillError("the mask is empty: all its pixels are background")
        return MaskLabels(labels, declared)


def _decode_image(image: Any, shape: Grid, lossy: bool) -> MaskLabels:
    if image.format == "JPEG":
        if not lossy:
            raise PointfillError("JPEG blurs labels into one another; save the masks as PNG")
        gray = np.asarray(image.convert("L"))
        return _decode_values((gray > gray.max() / 2) * 255)
    pixels = read_pages(image)
    if image.mode == "P" and pixels.ndim == 2:
        return _decode_palette(pixels.astype(np.int64), np.asarray(image.convert("RGBA")))
    if image.mode in ("RGBA", "LA") and pixels.ndim == 3:
        pixels, is_opaque = pixels[..., :-1], pixels[..., -1:] > 0
        # In a cut-out, every opaque pixel is the object, even a black one.
        if not is_opaque.all():
            pixels = is_opaque if lossy or not pixels.any() else pixels * is_opaque
    return _decode_array(pixels, shape, lossy)


def _decode_array(values: np.ndarray, shape: Grid, lossy: bool) -> MaskLabels:
    original_shape = values.shape
    if values.shape[1:] != shape and values.ndim > 2:
        values = values.squeeze()
    if values.ndim == 3 and not values.shape[0]:  # A segmenter that found nothing.
        values = np.zeros(shape, bool)
    if values.ndim == 2:
        if (threshold := _find_score_threshold(values)) is not None:
            return _declare_labels((values > threshold).astype(np.int64))
        return _decode_values(np.nan_to_num(values).astype(np.int64))
    if values.ndim != 3:
        raise make_shape_error("the mask", original_shape, shape)
    if values.shape[:2] != shape and has_same_aspect(values.shape[1:], shape):
        return _decode_stack(values)
    if not has_same_aspect(values.shape[:2], shape):
        raise make_shape_error("the mask", original_shape, shape)
    if values.shape[2] == 4 and values[..., 3].all() and np.ptp(values[..., 3] * 1) == 0:  # RGBA.
        values = values[..., :3]
    if values.shape[2] == 3 and values.max() > 1 and _find_score_threshold(values) is None:
        return _decode_colors(np.nan_to_num(values).astype(np.int64), lossy)
    return _decode_stack(np.moveaxis(values, -1, 0))


def _find_score_threshold(values: np.ndarray) -> float | None:
    """Return the threshold for probabilities or logits, or None for labels."""
    if values.dtype.kind != "f":
        return None
    minimum, maximum = (f.reduce(values, None, initial=0) for f in (np.fmin, np.fmax))
    is_integral = not (np.nan_to_num(values) % 1).any()
    if minimum < -1 or (minimum < 0 and not is_integral):  # A label of -1 is a background.
        return 0.0
    if minimum == 0 and maximum <= 1:
        return 0.5
    if not is_integral:
        raise PointfillError(
            "a mask must hold integer labels, probabilities from 0 to 1, or logits; "
            f"got fractions from {minimum:g} to {maximum:g}"
        )
    return None


def _decode_stack(stack: np.ndarray) -> MaskLabels:
    """Decode (N, rows, columns) masks, or the scores of N classes that include a background."""
    threshold = _find_score_threshold(stack)
    masks = stack > (threshold or 0)
    areas = masks.sum(axis=(1, 2))
    labels = np.zeros(stack.shape[1:], np.int64)
    for index in np.argsort(-areas, kind="stable"):
        labels[masks[index]] = index + 1
    declared = np.flatnonzero(areas) + 1
    # One object's scores are low on the background, so only a background class covers the border.
    is_semantic = labels.all() or (threshold is not None and _find_dominant_value(labels))
    if not is_semantic or len(declared) < 2:
        return MaskLabels(labels, declared)
    if threshold is not None and (masks != stack).any():
        labels = np.where(labels > 0, np.nan_to_num(stack).argmax(axis=0) + 1, 0)
    return _declare_labels(np.where(labels == _find_dominant_value(labels), 0, labels))


def _decode_values(values: np.ndarray) -> MaskLabels:
    """Decode integer labels. Their background is 0 unless the border shows another convention."""
    background, dominant = 0, _find_dominant_value(values)
    if dominant is not None and dominant != 0 and values.min() != values.max():
        is_marker = dominant < 0 or dominant in _VOID_VALUES
        if not (values == 0).any():
            background = dominant
        elif is_marker and _compute_border_fraction(values == 0) < _CONVENTIONAL_BORDER_FRACTION:
            if dominant > 0 and np.isin(values, (0, dominant)).all():
                raise PointfillError(
                    f"the mask is black on a white ({dominant}) background, so the object could "
                    "be either; save the object as white, or as 1, on a background of 0"
                )
            background = dominant
    labels = _move_background(values, background).clip(0)
    return _declare_labels(_remove_outlines(labels, _VOID_VALUES))


def _decode_palette(indices: np.ndarray, rgba: np.ndarray) -> MaskLabels:
    """Keep a palette's indices as labels. Its background need not be index 0."""
    used, first_pixels = np.unique(indices, return_index=True)
    colors = rgba.reshape(-1, 4)[first_pixels]
    blank = used[~colors[:, :3].any(axis=1) | (colors[:, 3] == 0)].tolist()
    if len(used) == 1:
        return _declare_labels(np.zeros_like(indices) if blank else indices)
    background = _choose_background(indices, [*blank, 0] if used[0] == 0 else blank)
    is_voc_void = (colors[:, :3] == _VOC_VOID_COLOR).all(axis=1)
    white = used[(colors[:, :3] == 255).all(axis=1)].tolist()
    unlabeled = used[is_voc_void].tolist()
    if background not in (0, *white) and len(used) > 2:
        unlabeled += blank
    labels = _move_background(
        np.where(np.isin(indices, unlabeled), background, indices), background
    )
    return _declare_labels(_remove_outlines(labels, {*_VOID_VALUES, *blank, *white} - {0}))


def _decode_colors(image: np.ndarray, lossy: bool) -> MaskLabels:
    """Number the colors of an RGB image in sorted order."""
    if is_gray(image):
        return _decode_values(image[..., 0])
    weights = np.array([1 << 32, 1 << 16, 1])
    codes = image @ weights
    palette = np.unique(codes)
    if len(palette) > _MAX_COLOR_COUNT:
        if lossy and palette[0] == 0:  # A photograph that is black around the object.
            return _declare_labels((codes > 0).astype(np.int64))
        raise PointfillError(f"expected a mask, got a picture with {len(palette):,} colors")
    background = _choose_background(codes, [0] if palette[0] == 0 else [])
    white = 255 * weights.sum()
    # Black marks unlabeled pixels, unless it is on white or is the only object.
    black = [] if background == white or len(palette) == 2 else [0]
    objects = np.setdiff1d(palette, [background, weights @ _VOC_VOID_COLOR, *black])
    labels = np.where(np.isin(codes, objects), np.searchsorted(objects, codes) + 1, 0)
    is_black_or_white = np.isin(objects, [0, white])
    cleaned = _remove_outlines(labels, np.flatnonzero(is_black_or_white) + 1)
    if cleaned is not labels:  # Number the remaining colors without a gap.
        cleaned = np.searchsorted(np.union1d(cleaned, 0), cleaned)
    return _declare_labels(cleaned)


def _get_border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[1:-1, 0], image[1:-1, -1]])


def _compute_border_fraction(mask: np.ndarray) -> float:
    return float(_get_border(mask).mean())


def _find_dominant_value(image: np.ndarray) -> int | None:
    """Return the value that covers most of the image's border, if there is one."""
    values, counts = np.unique(_get_border(image), return_counts=True)
    is_dominant = counts.max() > _DOMINANT_BORDER_FRACTION * counts.sum()
    return int(values[counts.argmax()]) if is_dominant else None


def _choose_background(image: np.ndarray, conventional: list[int]) -> int:
    """Return the background's value, given those that are a background by convention."""
    fractions = {value: _compute_border_fraction(image == value) for value in conventional}
    best = max(fractions, key=fractions.__getitem__, default=None)
    dominant = _find_dominant_value(image)
    if best is not None and (dominant is None or fractions[best] >= _CONVENTIONAL_BORDER_FRACTION):
        return best
    if dominant is None:
        raise PointfillError(
            "the mask's background is ambiguous: no pixel is black, and no color covers "
            "most of the border; save the background as black or as label 0"
        )
    return dominant


def _move_background(values: np.ndarray, background: int) -> np.ndarray:
    """Return labels with `background` as 0. An object whose value was 0 gets the next free one."""
    if background == 0:
        return values
    is_background = values == background
    free_label = values.max(where=~is_background, initial=0) + 1
    return np.where(is_background, 0, np.where(values == 0, free_label, values))


def _remove_outlines(labels: np.ndarray, candidates: Any) -> np.ndarray:
    """Clear each candidate label that is a thin band around other objects, as VOC's void is."""
    max_width = max(_MAX_OUTLINE_PIXELS, _MAX_OUTLINE_FRACTION * max(labels.shape))
    for candidate in candidates:
        is_candidate = labels == candidate
        if not is_candidate.any():
            continue
        is_object = (labels > 0) & ~is_candidate
        contact_length = sum(
            np.count_nonzero(first[1:] & second[:-1]) + np.count_nonzero(first[:-1] & second[1:])
            for first, second in ((is_candidate, is_object), (is_candidate.T, is_object.T))
        )
        if is_candidate.sum() <= max_width * contact_length:
            labels = np.where(is_candidate, 0, labels)
    return labels


def _declare_labels(labels: np.ndarray) -> MaskLabels:
    """List the labels. The many that antialiased edges add fill no 3 x 3 block, and are cleared."""
    values = np.union1d(labels[:, 0], labels[:, 1:][labels[:, 1:] != labels[:, :-1]])
    if min(labels.shape) < 3 or len(values) <= _MAX_THIN_LABEL_COUNT:
        return MaskLabels(labels, values[values > 0])
    blocks = np.lib.stride_tricks.sliding_window_view(labels, (3, 3))
    for sample in (blocks[::8, ::8], blocks):  # A subsample suffices for a sharp mask.
        centers = sample[..., 1, 1]
        is_uniform = np.all([sample[..., i, j] == centers for i, j in np.ndindex(3, 3)], axis=0)
        solid = np.unique(centers[is_uniform])
        if len(values) - len(solid) <= max(_MAX_THIN_LABEL_COUNT, len(solid)):
            return MaskLabels(labels, values[values > 0])
    if not solid.any():
        return MaskLabels(labels, values[values > 0])
    return MaskLabels(np.where(np.isin(labels, solid), labels, 0), solid[solid > 0])
