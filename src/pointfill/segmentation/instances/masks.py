"""Corrections of a segmenter's masks: bleed onto the background, and near duplicates."""

import numpy as np

from pointfill import ops
from pointfill.geometry.morphology import dilate_mask
from pointfill.geometry.neighborhoods import compute_quantile
from pointfill.geometry.vector_math import compute_norms
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.layout import Label

_PADDING = 4


def remove_mask_bleed(
    image: np.ndarray, indices: np.ndarray, sensor: np.ndarray, target_count: int
) -> np.ndarray:
    """Return the (M, 3) masked points that belong to the object, by region growing from a trimap.

    The mask's eroded core and the background each grow over the border between them, and stop at
    depth discontinuities. What only the background reaches is bleed. A thin handle is reached by
    neither, and stays.

    Args:
        image: (rows, columns, 3) an organized cloud.
        indices: The mask's finite pixels, in row-major order.
        target_count: A mask with many more pixels is sampled with a stride.
    """
    stride = max(round(np.sqrt(len(indices) / target_count)), 1)
    width = np.sqrt(len(indices)) / stride
    border = max(round(CONFIG.mask_border * width), CONFIG.min_mask_border)
    rows, columns = np.divmod(indices, image.shape[1])
    padding = _PADDING * stride
    top, left = (max(pixels.min() - padding, 0) for pixels in (rows, columns))
    window = image[top : rows.max() + padding + 1, left : columns.max() + padding + 1]
    mask = np.zeros(window.shape[:2], bool)
    mask[rows - top, columns - left] = True
    mask, offsets = mask[::stride, ::stride], window[::stride, ::stride] - sensor
    ranges = compute_norms(offsets)

    is_pair = mask[:, 1:] & mask[:, :-1]
    if not is_pair.any():
        return np.asarray(image[rows, columns])
    ray_steps = compute_norms(np.diff(offsets / ranges[..., None], axis=1)[is_pair])
    pixel_size = compute_quantile(ray_steps, 0.5) * compute_quantile(ranges[mask], 0.5)
    max_step = pixel_size * max(CONFIG.depth_step * width, CONFIG.min_depth_step)
    links = [np.abs(np.diff(ranges, axis=axis)) < max_step for axis in (0, 1)]
    near_background = ~mask & np.isfinite(ranges)
    for _ in range(border):
        near_background = dilate_mask(near_background, (0, 1))
    core = _grow_region(mask & ~near_background, links, mask, 2 * border)
    background = ~dilate_mask(dilate_mask(mask, (0, 1)), (0, 1))
    is_kept = mask & ~_grow_region(background, links, ~core, 2 * border + 2)
    if is_kept.sum() < CONFIG.min_kept_fraction * mask.sum():
        is_kept = mask

    # Background that is seen through a hole in the object lies far behind it.
    depths = np.sort(ranges[is_kept])
    max_gap = CONFIG.max_depth_gap * pixel_size * max(mask.shape)
    main = max(np.split(depths, 1 + np.flatnonzero(np.diff(depths) > max_gap)), key=len)
    return np.asarray(offsets[is_kept & (ranges >= main[0]) & (ranges <= main[-1])] + sensor)


def _grow_region(
    seeds: np.ndarray, links: list[np.ndarray], allowed: np.ndarray, step_count: int
) -> np.ndarray:
    """Geodesic dilation of `seeds` over the `allowed` pixels, along the linked edges."""
    region, (vertical, horizontal) = seeds.copy(), links
    for _ in range(step_count):
        region[1:] |= region[:-1] & vertical & allowed[1:]
        region[:-1] |= region[1:] & vertical & allowed[:-1]
        region[:, 1:] |= region[:, :-1] & horizontal & allowed[:, 1:]
        region[:, :-1] |= region[:, 1:] & horizontal & allowed[:, :-1]
    return region


def find_duplicate_masks(groups: dict[Label, np.ndarray], column_count: int) -> dict[Label, Label]:
    """Map each label that is only a thin rim along another's outline to that other label.

    Such a rim is what remains of two nearly equal masks after they are drawn into one image.

    Args:
        groups: Each label's pixels, as row-major indices.
    """
    labels = sorted(groups, key=lambda label: -len(groups[label]))
    pixels = [np.stack(np.divmod(groups[label], column_count)) for label in labels]
    lows = np.array([each.min(axis=1) for each in pixels])
    highs = np.array([each.max(axis=1) for each in pixels])
    counts = np.array([each.shape[1] for each in pixels])
    duplicates: dict[Label, Label] = {}
    for index, label in enumerate(labels):
        width = max(CONFIG.max_rim_width * np.sqrt(counts[index]), CONFIG.min_mask_border)
        is_candidate = counts < CONFIG.max_rim_area * counts[index]
        is_candidate &= ((lows >= lows[index] - width) & (highs <= highs[index] + width)).all(
            axis=1
        )
        is_candidate &= (highs - lows > CONFIG.min_rim_span * (highs - lows)[index]).all(axis=1)
        for other in np.flatnonzero(is_candidate) if label not in duplicates else ():
            rim, mask = (
                np.pad(pixels[n].T, ((0, 0), (0, 1))).astype(np.float32) for n in (other, index)
            )
            if compute_quantile(ops.nearest(rim, mask)[0], 0.95) <= width**2:
                duplicates.setdefault(labels[other], label)
    return duplicates
