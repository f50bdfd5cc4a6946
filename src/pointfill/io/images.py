"""Depth and color images as arrays, from files or from memory."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.errors import PointfillError, import_extra
from pointfill.io import archives, limits, npy
from pointfill.io.colors import convert_colors
from pointfill.io.error_context import guard_read, suppress_warnings

type Grid = tuple[int, int]

ARRAY_SUFFIXES = frozenset({".npy", ".npz", ".mat", ".h5", ".hdf5", ".exr", ".pfm"})
_IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP", "GIF")
_ASPECT_TOLERANCE = 0.01  # 848 x 480 counts as 16:9.
# The names by which an archive or an EXR file with several arrays identifies each kind of image.
_ARRAY_NAMES = {
    "depth": re.compile(r"(?i)(.*[./_])?depths?([._]?(z|v|r|m|mm|map|image|img))?|Z"),
    "color": re.compile(r"(?i)(.*[./_])?(colou?r|rgba?|image)"),
    "mask": re.compile(r"(?i)(.*[./_])?(masks?|labels?|logits|seg(mentation)?)"),
}


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def has_same_aspect(shape: tuple[int, ...], other: Grid) -> bool:
    """Return whether two (rows, columns) shapes are one image at two resolutions."""
    if len(shape) != 2 or min(*shape, *other) < 1:
        return False
    return abs(shape[0] * other[1] / (shape[1] * other[0]) - 1) <= _ASPECT_TOLERANCE


def resize_nearest(image: np.ndarray, shape: Grid) -> np.ndarray:
    """Resize the first two axes by taking the pixel under each new pixel's center."""
    if image.shape[:2] == shape:
        return image
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(shape, image.shape, strict=False)
    )
    return image[rows[:, None], columns]


def make_shape_error(name: str, actual: tuple[int, ...], expected: Grid) -> PointfillError:
    return PointfillError(
        f"{name} has shape {actual}; expected the scan's {expected[0]} rows and "
        f"{expected[1]} columns, or another size with the same aspect ratio"
    )


def read_depth(source: Any) -> np.ndarray:
    """Return the (rows, columns) values of a 16-bit or floating-point image."""
    with open_pixels(source, "depth") as depth:
        if not isinstance(depth, np.ndarray):
            if not depth.mode.startswith(("I", "F")):
                raise PointfillError(
                    f"expected a 16-bit or float depth image, got pixels of mode {depth.mode}"
                )
            depth = read_pages(depth)
        depth = depth.squeeze() if depth.ndim > 2 else depth
        # Renderers store depth as a gray RGB or RGBA image.
        if depth.ndim == 3 and depth.shape[2] in (3, 4) and is_gray(depth[..., :3]):
            depth = depth[..., 0]
        if depth.ndim != 2 or depth.dtype.kind not in "iuf" or not depth.size:
            raise PointfillError(
                f"depth must have one number for each pixel, got {depth.dtype} {depth.shape}"
            )
        if min(depth.shape) <= npy.MAX_UNNAMED_COLUMNS and max(depth.shape) > 8 * min(depth.shape):
            raise PointfillError(f"{depth.shape} is a list of points, and takes no intrinsics")
        limits.PIXELS.check(depth.size)
        return depth


def is_gray(image: np.ndarray) -> bool:
    return np.array_equal(image[..., 1:], image[..., :-1], equal_nan=True)


def read_colors(source: Any, shape: Grid) -> np.ndarray:
    """Return (rows * columns, 3) uint8 colors of a gray, RGB or RGBA image, resized to `shape`."""
    with open_pixels(source, "color") as image:
        if not isinstance(image, np.ndarray):
            image = np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("RGB"))
        if image.shape[:2] != shape and image.shape[:1] == (3,) and image.ndim == 3:
            image = np.moveaxis(image, 0, -1)
        has_channels = image.shape[2:] in ((), (1,), (3,), (4,))
        if not (has_channels and has_same_aspect(image.shape[:2], shape)):
            raise make_shape_error("the color image", image.shape, shape)
        channels = resize_nearest(image, shape).reshape(shape[0] * shape[1], -1)[:, :3]
        return convert_colors(np.broadcast_to(channels, (len(channels), 3)), np.uint8).copy()


@contextmanager
def open_pixels(source: Any, kind: str) -> Iterator[Any]:
    """Yield a numeric array or a Pillow image. An error in the block names the file, if any.

    Args:
        kind: "depth", "color" or "mask", which selects an array from a file with several.
    """
    if not is_path(source):
        is_pillow_image = hasattr(source, "getpalette")
        yield source if is_pillow_image else _check_numeric(npy.as_array(source))
        return
    with guard_read(source) as path:
        if path.suffix.lower() in ARRAY_SUFFIXES:
            yield _check_numeric(_load_array(path, kind))
        else:
            with open_image(path) as image:
                yield image


@contextmanager
def open_image(source: Path | BytesIO) -> Iterator[Any]:
    """Open an image with Pillow, and check its size before any pixel is decoded."""
    from PIL import Image, UnidentifiedImageError

    try:
        with suppress_warnings():
            image = Image.open(source, formats=_IMAGE_FORMATS)
    except UnidentifiedImageError as error:
        raise PointfillError(
            f"unsupported or damaged image; expected one of {', '.join(_IMAGE_FORMATS)}, "
            f"or a file of arrays ({' '.join(sorted(ARRAY_SUFFIXES))})"
        ) from error
    with image:
        limits.PIXELS.check(image.width * image.height * getattr(image, "n_frames", 1))
        yield image


def read_pages(image: Any) -> np.ndarray:
    """Return a Pillow image's pixels, stacked along a first axis if it has several pages."""
    from PIL import ImageSequence

    if getattr(image, "n_frames", 1) == 1:
        return np.asarray(image)
    return np.stack([np.asarray(page) for page in ImageSequence.Iterator(image)])


def _check_numeric(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind not in "biuf":
        raise PointfillError(f"an image's pixels must be numbers, got {pixels.dtype}")
    return pixels


def _load_array(path: Path, kind: str) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix in (".npy", ".pfm"):
        return npy.load_array(path) if suffix == ".npy" else _read_pfm(path)
    arrays = _read_exr(path) if suffix == ".exr" else archives.read_arrays(path)
    names = [name for name in arrays if name in (kind, f"{kind}s")]
    names = names or list(filter(_ARRAY_NAMES[kind].fullmatch, arrays)) or list(arrays)
    if len(names) > 1 and kind in names:
        names = [kind]
    if len(names) != 1:
        raise PointfillError(f"expected one array called {kind!r}, got {list(arrays)[:12]}")
    return arrays[names[0]]


def _read_exr(path: Path) -> dict[str, np.ndarray]:
    """Return the channels by name. OpenEXR joins R, G, B and A into one array."""
    openexr = import_extra("OpenEXR", "exr")
    with path.open("rb") as file:
        if file.read(4) != b"\x76\x2f\x31\x01":
            raise PointfillError("not an EXR file: it does not start with the magic number")
    with openexr.File(str(path), header_only=True) as image:
        windows = [part.header["dataWindow"] for part in image.parts]
    limits.PIXELS.check(sum(int(np.prod(high.astype(int) - low + 1)) for low, high in windows))
    with openexr.File(str(path)) as image:
        arrays = {n: c.pixels for part in image.parts for n, c in part.channels.items()}
    if not arrays:
        raise PointfillError("truncated or damaged: no channel could be read")
    return arrays


def _read_pfm(path: Path) -> np.ndarray:
    """Read a portable float map, whose rows run from the bottom up. Pillow reads only gray ones."""
    with path.open("rb") as file:
        header = re.match(rb"P([fF])\s+(\d+)\s+(\d+)\s+(\S+)\r?\s", file.read(128))
        if header is None:
            raise PointfillError("not a PFM file: it does not start with 'Pf' or 'PF' and a size")
        shape = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
        limits.PIXELS.check(shape[0] * shape[1])
        file.seek(header.end())
        value_count = shape[0] * shape[1] * shape[2]
        limits.check_available_bytes(4 * value_count, limits.count_remaining_bytes(file))
        values = np.fromfile(file, "<f4" if float(header[4]) < 0 else ">f4", value_count)
    return values.reshape(shape)[::-1]
