"""Camera poses from matrices, TUM trajectories, and Open3D's and nerfstudio's files."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.cloud import as_rigid_transform
from pointfill.errors import PointfillError
from pointfill.io.documents import (
    Rows,
    normalize_key,
    read_document,
    read_text,
    split_rows,
    to_numbers,
)
from pointfill.io.error_context import guard_read
from pointfill.io.text_layout import count_numbers

_CAMERA_TO_WORLD_KEYS = (
    *("cameratoworld", "cam2world", "c2w", "pose", "poses", "camerapose", "cameraposes"),
    *("transform", "transforms", "matrix", "matrices", "frames", "parameters", "data"),
)
_WORLD_TO_CAMERA_KEYS = ("worldtocamera", "world2cam", "w2c")
_TUM_COLUMNS = ("timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw")
_NAMED_COLUMNS = ("x", "y", "z", "qx", "qy", "qz", "qw")  # A header may also call x tx or px.
_OPENGL_TO_OPENCV = np.diag([1.0, -1, -1, 1])
_QUATERNION_NORM_TOLERANCE = 0.01


def read_poses(path: str | os.PathLike[str]) -> np.ndarray:
    """Read (N, 4, 4) rigid camera-to-world transforms, in the file's order.

    The camera's axes are those of `from_depth`: x right, y down and z forward.

    Args:
        path: 4 x 4 or 3 x 4 matrices as text, NPY, NPZ, MAT, JSON or YAML; a TUM trajectory;
            Open3D's `.log` or JSON trajectory; or nerfstudio's `transforms.json`.
    """
    with guard_read(path) as file:
        document = read_document(file)
        matrices = _parse_text(file) if document is None else _parse_document(document)
        if not matrices:
            raise PointfillError("the file contains no poses")
        names = (f"pose {number} of {len(matrices)}" for number in range(1, len(matrices) + 1))
        return np.stack(list(map(as_rigid_transform, matrices, names)))


def build_transform(translation: Any, quaternion: Any) -> np.ndarray:
    """Return the (4, 4) transform of a translation and a unit quaternion (x, y, z, w)."""
    norm = np.linalg.norm(quaternion)
    if not abs(norm - 1) <= _QUATERNION_NORM_TOLERANCE:
        raise PointfillError(
            f"not a rigid transform: the quaternion {np.round(quaternion, 4).tolist()} "
            f"has norm {norm:.4g}, expected 1"
        )
    x, y, z, w = np.divide(quaternion, norm)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    transform = np.eye(4)
    transform[:3, :3] += 2 * w * cross + 2 * cross @ cross
    transform[:3, 3] = translation
    return transform


def _parse_document(node: Any) -> list[np.ndarray]:
    if isinstance(node, list) and node and isinstance(node[0], dict):
        return [matrix for item in node for matrix in _parse_document(item)]
    if not isinstance(node, dict):
        return _split_matrices(to_numbers(node, "poses"))
    fields = {normalize_key(key): value for key, value in node.items()}
    if "transformmatrix" in fields:  # nerfstudio's camera looks along -z, with y up.
        return [matrix @ _OPENGL_TO_OPENCV for matrix in _parse_rigid(fields["transformmatrix"])]
    # Elsewhere, "extrinsic" is used for either direction.
    inverse_keys = (*_WORLD_TO_CAMERA_KEYS, *["extrinsic"] * ("classname" in fields))
    for key in (*_CAMERA_TO_WORLD_KEYS, *inverse_keys):
        if key in fields and key in inverse_keys:
            return [np.linalg.inv(matrix) for matrix in _parse_rigid(fields[key])]
        if key in fields:
            return _parse_document(fields[key])
    is_per_frame = all(any(map(str.isdecimal, key)) for key in fields)
    if is_per_frame and all(map(str.isdecimal, fields)):
        fields = dict(sorted(fields.items(), key=lambda item: int(item[0])))
    if is_per_frame:
        return [matrix for item in fields.values() for matrix in _parse_document(item)]
    raise PointfillError(
        f"expected the key 'camera_to_world' or 'world_to_camera', got {list(node)[:12]}"
    )


def _parse_rigid(node: Any) -> list[np.ndarray]:
    return [as_rigid_transform(matrix) for matrix in _parse_document(node)]


def _split_matrices(values: np.ndarray) -> list[np.ndarray]:
    """Split an array into matrices, by the length of its rows."""
    width = values.shape[-1] if values.ndim else 0
    if width == len(_TUM_COLUMNS):
        return [build_transform(row[1:4], row[4:]) for row in values.reshape(-1, width)]
    if width == 4 and values.ndim == 2:
        has_last_rows = (values == [0, 0, 0, 1]).all(axis=1).any()
        width = 12 if len(values) % 3 == 0 and not has_last_rows else 16
    elif width == 4 and values.ndim > 2:
        width *= values.shape[-2]
    if width not in (12, 16) or values.size % width:
        raise PointfillError(
            f"expected 4 x 4 matrices, or TUM rows of {' '.join(_TUM_COLUMNS)}, "
            f"got values of shape {values.shape}"
        )
    matrices = values.reshape(-1, width // 4, 4)
    # Open3D, ARKit and OpenGL store matrices in column-major order.
    if width == 16 and not matrices[:, :3, 3].any() and matrices[:, 3, :3].any():
        matrices = matrices.transpose(0, 2, 1)
    return list(matrices)


def _parse_text(path: Path) -> list[np.ndarray]:
    header: list[str] = []
    rows: Rows = []
    for line_number, cells in enumerate(split_rows(read_text(path)), 1):
        if "qw" in (names := [normalize_key(cell) for cell in cells if cell != "#"]):
            header = [name.removeprefix("t").removeprefix("p") for name in names]
            continue
        if cells[:1] == ["#"] or count_numbers(cells) <= len(cells) / 2:
            continue  # A comment or a title.
        width = len(header or (rows[0] if rows else cells))
        if len(cells) < 4 and width <= 4:
            continue  # The frame numbers that precede each matrix in Open3D's .log.
        if len(cells) != width or not (header or count_numbers(cells) == width):
            raise PointfillError(
                f"line {line_number}: expected {width} numbers, got {' '.join(cells)[:80]!r}"
            )
        rows.append(cells)
    if not (header and rows):
        return _split_matrices(to_numbers(rows, "poses")) if rows else []
    if missing := [name for name in _NAMED_COLUMNS if name not in header]:
        raise PointfillError(f"expected the columns {' '.join(_TUM_COLUMNS)}, got no {missing[0]}")
    table = to_numbers([[row[header.index(n)] for n in _NAMED_COLUMNS] for row in rows], "poses")
    return [build_transform(row[:3], row[3:]) for row in table]
