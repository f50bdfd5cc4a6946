"""The arrays in ROS's image and point cloud messages."""

import struct
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.columns import build_cloud_from_columns
from pointfill.io.coordinates import mask_no_data
from pointfill.io.images import open_image, read_depth
from pointfill.io.pcd import unpack_colors

DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
# The values of `sensor_msgs/PointField.datatype`.
_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))
_PNG_SIGNATURE = b"\x89PNG"


def decode_depth_image(message: Any) -> np.ndarray:
    """Return the pixels of an `Image`, or of a `CompressedImage` that holds a PNG."""
    if hasattr(message, "format"):
        return _decode_compressed_depth(message)
    if message.encoding not in DEPTH_ENCODINGS:
        raise PointfillError(
            f"a depth image's encoding must be one of {', '.join(DEPTH_ENCODINGS)}, "
            f"got {message.encoding!r}"
        )
    dtype = np.dtype(DEPTH_ENCODINGS[message.encoding])
    return _view_rows(message, dtype, message.step)


def _view_rows(message: Any, dtype: np.dtype, row_step: int) -> np.ndarray:
    """View a message's data as (height, width) elements, without the padding of its rows."""
    limits.check_available_bytes(message.height * row_step, len(message.data))
    limits.check_available_bytes(message.width * dtype.itemsize, row_step)
    dtype = dtype.newbyteorder(">" if message.is_bigendian else "<")
    shape, strides = (message.height, message.width), (row_step, dtype.itemsize)
    return np.ndarray(shape, dtype, np.ascontiguousarray(message.data), strides=strides)


def _decode_compressed_depth(message: Any) -> np.ndarray:
    """`compressedDepth` puts 12 bytes before the PNG, and stores floats as inverse depths."""
    data = message.data.tobytes()
    if (start := data.find(_PNG_SIGNATURE, 0, 16)) < 0:
        raise PointfillError(f"compressed depth must be a PNG, got the format {message.format!r}")
    with open_image(BytesIO(data[start:])) as image:
        pixels = read_depth(image)
    if not message.format.startswith("32FC1"):
        return pixels
    numerator, offset = struct.unpack_from("<2f", data, 4)
    return np.divide(numerator, pixels - offset, out=np.zeros(pixels.shape), where=pixels > 0)


def decode_point_cloud(message: Any) -> Cloud:
    """Return the points, attributes and grid of a `PointCloud2`, in meters."""
    fields = [field for field in message.fields if field.name not in ("", "_")]
    if unknown := {field.datatype for field in fields} - _FIELD_TYPES.keys():
        raise PointfillError(f"a PointField's datatype must be from 1 to 10, got {min(unknown)}")
    layout = {
        "names": [field.name for field in fields],
        "formats": [(_FIELD_TYPES[f.datatype], (f.count,) * (f.count > 1)) for f in fields],
        "offsets": [field.offset for field in fields],
        "itemsize": message.point_step,
    }
    # Some drivers leave `row_step` at zero for a single row.
    row_step = message.row_step if message.height > 1 else message.width * message.point_step
    records = _view_rows(message, np.dtype(layout), row_step)  # type: ignore[call-overload]
    columns = {}
    for field in fields:
        values = records[field.name]
        native = values.astype(values.dtype.newbyteorder("="))
        columns[field.name] = native.reshape(records.size, *values.shape[2:])
    grid = (message.height, message.width) if min(records.shape) > 1 else None
    cloud = build_cloud_from_columns(unpack_colors(columns))
    return mask_no_data(replace(cloud, grid=grid, unit="m"))
