"""Masks in each encoding give the same labels."""

import numpy as np
import pytest
from depth_fixtures import BALL, COLUMN, INTRINSICS, LABELS, ROW, SHAPE, save_pixels
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageFilter
from scipy import ndimage

from pointfill import PointfillError, io

STACK = np.stack([LABELS > 0, LABELS == 2])
ONE_HOT = np.stack([LABELS == 1, LABELS == 2, LABELS == 0])
RGBA = np.array([[0, 0, 0, 255], [0, 90, 9, 255], [200, 0, 0, 255]], "u1")
VIRIDIS = np.array([[68, 1, 84], [33, 145, 140], [253, 231, 37]], "u1")
NOISE = np.random.default_rng(0).uniform(-1, 1, ONE_HOT.shape)
OUTLINED = np.where(ndimage.binary_dilation(LABELS, iterations=3) & (LABELS == 0), 255, LABELS)
VOC_COLORS = np.zeros((256, 3), "u1")
VOC_COLORS[[1, 2, 255]] = (0, 128, 0), (128, 0, 0), (224, 224, 192)


def make_palette_image(indices, colors):
    image = Image.fromarray(indices.astype("u1"))
    image.putpalette(np.array(colors, "u1").tobytes())
    return image


def enlarge_image(values, axes=(0, 1)):
    return values.repeat(3, axes[0]).repeat(3, axes[1])


ENCODINGS = {
    "uint8.png": LABELS,
    "uint16.png": LABELS.astype("u2"),
    "gray.png": np.dstack([LABELS] * 3),
    "rgb.png": RGBA[LABELS, :3],
    "rgba.png": RGBA[LABELS],
    "rgba.npy": RGBA[LABELS],
    "floats.npy": LABELS.astype("f4"),
    "stack.npz": STACK,
    "channels-last.npy": np.moveaxis(STACK, 0, -1) * np.uint8(255),
    "probabilities.npy": STACK[:, None] * 0.8 + 0.1,
    "logits.npz": (STACK[:, None] - 0.5) * 16,
    "noisy-logits.npy": (STACK - 0.5) * 3 + NOISE[:2],
    "class-logits.npy": ONE_HOT * 5 + NOISE,
    "class-logits-last.npy": np.moveaxis(ONE_HOT * 5 + NOISE, 0, -1),
    "one-hot.npy": ONE_HOT,
    "negative-background.npy": np.where(LABELS, LABELS.astype(int), -1),
    "white-background.png": np.where(LABELS, LABELS, 255),
    "color-map.png": VIRIDIS[LABELS],
    "color-map-palette.png": make_palette_image(LABELS, VIRIDIS),
    "white-rgb.png": np.where(LABELS[..., None], RGBA[LABELS, :3], 255),
    "black-outline.png": np.where(OUTLINED[..., None] == 255, 0, VIRIDIS[LABELS]),
    "black-corner.png": VIRIDIS[LABELS] * (ROW + COLUMN > 9)[..., None],
    "void.png": OUTLINED,
    "void-palette.png": make_palette_image(OUTLINED, RGBA[:, :3]),
    "voc-palette.png": make_palette_image(OUTLINED, VOC_COLORS),
    "voc-rgb.png": VOC_COLORS[OUTLINED],
    "larger.png": enlarge_image(LABELS),
    "larger-rgb.png": enlarge_image(VIRIDIS[LABELS]),
    "larger-stack.npy": enlarge_image(STACK[:, None], (2, 3)),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_read_masks_decodes_encoding(tmp_path, name):
    path = save_pixels(tmp_path / name, ENCODINGS[name])
    assert_array_equal(io.read_masks(path, SHAPE), LABELS)
    assert io.read_mask_labels(path, SHAPE).declared.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("indices", "colors", "expected"),
    [
        (LABELS * 7, np.arange(255, 0, -1), LABELS * 7),
        (LABELS == 0, [255] * 3 + [0] * 3, LABELS > 0),
        (np.array([2, 1, 0])[LABELS], RGBA[::-1, :3], LABELS),
        (np.array([2, 1, 0])[LABELS], VIRIDIS[::-1], LABELS),
        (LABELS, [9] * 3 + [0] * 3 + [200] * 3, LABELS),
    ],
    ids=["indices", "black second", "black last", "tinted last", "black object"],
)
def test_read_masks_finds_background_of_palette(tmp_path, indices, colors, expected):
    path = save_pixels(tmp_path / "a.png", make_palette_image(indices, colors))
    assert_array_equal(io.read_masks(path, SHAPE), expected)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([0, 128, 255])[LABELS],
        np.array([0, 255, 1])[LABELS],
        (LABELS > 0) * 255,
        np.where(LABELS == 2, 0, 1),
        np.ones(SHAPE, int),
    ],
    ids=["128 and 255", "255 and 1", "white", "all but a hole", "all"],
)
def test_read_masks_keeps_plain_labels(labels):
    assert_array_equal(io.read_masks(labels, SHAPE), labels)


def test_read_masks_keeps_object_zero_on_negative_background():
    assert_array_equal(io.read_masks(np.array([-1, 1, 0])[LABELS], SHAPE), LABELS)


def test_read_masks_thresholds_single_logit_map():
    assert_array_equal(io.read_masks(((LABELS > 0) - 0.5) * 3 + NOISE[0], SHAPE), LABELS > 0)


def test_read_mask_labels_declares_labels_that_vanish():
    covered = io.read_mask_labels(np.stack([LABELS == 1, LABELS == 2, LABELS > 0]), SHAPE)
    assert (np.unique(covered.image).tolist(), covered.declared.tolist()) == ([0, 1, 2], [1, 2, 3])
    large = enlarge_image(LABELS)
    large[0, 0] = 9
    resized = io.read_mask_labels(large, SHAPE)
    assert (resized.image.max(), resized.declared.tolist()) == (2, [1, 2, 9])


@pytest.mark.parametrize("mask", [0 * LABELS, np.zeros((0, 1, *SHAPE), bool)])
def test_read_mask_labels_accepts_empty_mask_on_request(mask):
    labels, declared = io.read_mask_labels(mask, SHAPE, allow_empty=True)
    assert (labels.shape, labels.any(), len(declared)) == (SHAPE, False, 0)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (0 * LABELS, "mask is empty"),
        (BALL == 0, "inside the mask"),
        (LABELS.T, "mask has shape"),
        (STACK[:, :45], "mask has shape"),
        ((LABELS == 0) * 255, "black on a white"),
        (VIRIDIS[np.arange(80) * 3 // 80][None].repeat(60, 0), "background is ambiguous"),
        (LABELS * 1.25, "fractions"),
    ],
)
def test_from_depth_names_cause_of_unusable_mask(mask, cause):
    with pytest.raises(PointfillError, match=cause):
        io.from_depth(BALL, INTRINSICS, mask=mask)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_from_depth_takes_antialiased_mask_as_one_object(tmp_path, name):
    sharp = Image.fromarray((BALL > 0) * np.uint8(255))
    path = save_pixels(tmp_path / name, sharp.filter(ImageFilter.GaussianBlur(0.4)))
    cloud = io.from_depth(np.ones(SHAPE), INTRINSICS, mask=path)
    assert_allclose(len(cloud.finite()), (BALL > 0).sum(), rtol=0.15)
    assert not cloud.attributes
