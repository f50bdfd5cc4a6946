"""Intrinsics as calibration tools, drivers and datasets store them.

Every source becomes a tree of named values. A camera is a node of that tree with a matrix or with
focal lengths, and it inherits what its parents state, such as a size or a depth scale.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.cameras import Camera
from pointfill.io.distortion import Distortion
from pointfill.io.documents import (
    normalize_key,
    parse_yaml,
    read_document,
    read_text,
    split_rows,
    to_numbers,
)
from pointfill.io.error_context import guard_read
from pointfill.io.images import Grid, has_same_aspect, is_path
from pointfill.io.text_layout import count_numbers

type Fields = dict[str, Any]
type TreePath = tuple[str, ...]

# Each field's spellings, as `normalize_key` returns them.
_SPELLINGS = {
    "matrix": "intrinsicmatrix cameramatrix camk k intrinsics intrinsic intrinsicsmatrix mtx camin",
    "fx": "fx flx fu focallengthx focalx",
    "fy": "fy fly fv focallengthy focaly",
    "cx": "cx ppx cu u0 principalpointx",
    "cy": "cy ppy cv v0 principalpointy",
    "skew": "skew",
    "field_of_view": "cameraanglex",
    "width": "width w imagewidth imgwidth resolutionx",
    "height": "height h imageheight imgheight resolutiony",
    "size": "resolution imagesize",
    "depth_scale": "depthscale",
    "scale": "scale",
    "values_per_meter": "depthmapfactor factordepth depthshift pngdepthscale",
    "meters_per_value": "integerdepthscale depthunitscalefactor depthunits",
    "model": "distortionmodel distorsion distortiontype cameramodel model type",
    "is_fisheye": "isfisheye fisheyemodel fisheye",
    "coefficients": "d kc coeffs disto coefficients",
    "radial": "radialdistortion",
    "tangential": "tangentialdistortion",
    "file": "filepath",
    "depth_file": "depthfilepath",
    "roi": "roi",
    **{name: name for name in ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2")},
}
_FIELD_NAMES = {key: name for name, keys in _SPELLINGS.items() for key in keys.split()}
_COEFFICIENTS_KEY = re.compile(r"(lens|cam|camera)?dist(ortion)?((coef|param|vec|matrix).*|s)?")
# Trees are also written as dotted keys (ORB-SLAM), with slashes (HDF5), or by stream (depth_K).
_PREFIXED_KEY = re.compile(r"(.+?[./]|(?:depth|color|rgb)_)(.+)")
_MODEL_LABEL = re.compile(r"distor[st]ion|(camera)?model")
_BROWN_CONRADY_ORDER = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FISHEYE_MODELS = re.compile(r"fisheye|equi(distant|\b)|kannala|kb4")
_UNSUPPORTED_MODELS = re.compile(
    r"ftheta|omni|equirect|spher|prismfisheye|fisheye624|scaramuzza|\b(fov|ds|eucm|ucm|mei)\b"
)
_OBJECT_ATTRIBUTES = (
    *("intrinsic_matrix", "K", "k", "fx", "fy", "cx", "cy", "ppx", "ppy", "width", "height"),
    *("D", "d", "coeffs", "distortion_model", "model", "roi"),
)
_FOCAL_FIELDS = frozenset({"matrix", "fx", "field_of_view"})
_ROI_FIELDS = ("x_offset", "y_offset", "width", "height")
_MAX_TREE_DEPTH = 6
_EXPECTED = "intrinsics must be fx fy cx cy, or a 3 x 3 camera matrix"


def read_camera(intrinsics: Any, shape: Grid, frame_name: str = "") -> Camera:
    """Return the camera of a depth image, scaled to its shape.

    Args:
        intrinsics: Four numbers, a matrix, a dictionary, a file, or an object such as ROS's
            `CameraInfo` or Open3D's or RealSense's intrinsics.
        frame_name: The image's file name without its suffix. It selects a camera from a file
            with one for each frame.
    """
    if is_path(intrinsics):
        with guard_read(intrinsics) as path:
            document = read_document(path)
            document = _parse_text(path) if document is None else document
            return read_camera(document, shape, frame_name)
    if names := [name for name in _OBJECT_ATTRIBUTES if hasattr(intrinsics, name)]:
        intrinsics = {name: getattr(intrinsics, name) for name in names}
    if not _is_tree(intrinsics):
        intrinsics = {"K": intrinsics}
    nodes = _find_camera_nodes(intrinsics)
    if not nodes:
        raise PointfillError(
            f"{_EXPECTED} under a key such as K, camera_matrix or intrinsic_matrix, "
            f"got the keys {str(list(intrinsics))[:120]}"
        )
    return _select_camera(nodes, shape, frame_name).fit_image(shape)


def _is_tree(node: Any) -> bool:
    """Return whether a node has named children. An OpenCV matrix counts as a value."""
    if isinstance(node, list):
        return bool(node) and isinstance(node[0], Mapping)
    return isinstance(node, Mapping) and isinstance(node.get("data", {}), Mapping)


def _get_field_name(key: Any) -> str | None:
    key = normalize_key(key)
    return "coefficients" if _COEFFICIENTS_KEY.fullmatch(key) else _FIELD_NAMES.get(key)


def _find_camera_nodes(root: Any) -> dict[TreePath, Fields]:
    """Return the fields of each node that has a camera, or that is a frame which inherits one."""
    nodes = {}
    pending: list[tuple[TreePath, Any, Fields]] = [((), root, {})]
    for path, node, inherited in pending:
        limits.DOCUMENT_NODES.check(len(pending))
        fields, children = _split_node(node)
        if has_camera := not _FOCAL_FIELDS.isdisjoint(fields):
            inherited = {k: v for k, v in inherited.items() if k not in _FOCAL_FIELDS}
        file_name = fields.pop("depth_file", None) or fields.pop("file", None)
        fields = inherited | fields
        if file_name:
            path = (*path, PurePosixPath(str(file_name)).stem)
        if has_camera or (file_name and not _FOCAL_FIELDS.isdisjoint(fields)):
            nodes[path] = fields
        if len(path) < _MAX_TREE_DEPTH:
            pending += [((*path, name), child, fields) for name, child in children.items()]
    return nodes


def _split_node(node: Any) -> tuple[Fields, dict[str, Any]]:
    """Return a node's recognized values by field name, and its subtrees by key."""
    if not isinstance(node, Mapping):
        return {}, {f"[{i}]": child for i, child in enumerate(node) if isinstance(child, Mapping)}
    fields: Fields = {}
    children: dict[str, Any] = {}
    items = list(node.items())
    for index, (key, value) in enumerate(items):
        name = _get_field_name(key)
        if name in ("coefficients", "size") and isinstance(value, Mapping) and _is_tree(value):
            items += value.items() if index < len(node) else ()
        elif _is_tree(value) and name != "roi":
            children[str(key)] = value
        elif name == "model" or (normalize_key(key) == "distortion" and isinstance(value, str)):
            # Kalibr names both a camera model and a distortion model.
            model = normalize_key(value) if not isinstance(value, list | dict) else ""
            fields["model"] = f"{fields.get('model', '')} {model}"
        elif name and value is not None:
            fields[name] = value
            fields |= {"is_bop": True} if normalize_key(key) == "camk" else {}
        elif match := _PREFIXED_KEY.fullmatch(str(key)):
            children.setdefault(match[1], {})[match[2]] = value
    return fields, children


def _select_camera(nodes: dict[TreePath, Fields], shape: Grid, frame_name: str) -> Camera:
    """Choose among several cameras by the frame's name, and then by the image's size."""
    frame_key = frame_name.lstrip("0")
    frame_nodes = {
        path: fields
        for path, fields in nodes.items()
        if frame_name and any(part.lstrip("0") == frame_key for part in path)
    }
    cameras = {_build_camera(fields): path for path, fields in (frame_nodes or nodes).items()}
    same_size = [camera for camera in cameras if camera.shape == shape]
    same_aspect = [c for c in cameras if c.shape is None or has_same_aspect(c.shape, shape)]
    if len(candidates := same_size or same_aspect or list(cameras)[:1]) > 1:
        names = ", ".join("/".join(cameras[camera]) for camera in candidates[:6])
        raise PointfillError(
            f"{len(candidates)} different cameras fit the depth image ({names}); give "
            "--intrinsics only one of them, or name the image after its frame"
        )
    return candidates[0]


def _build_camera(fields: Fields) -> Camera:
    width, height = _get_number(fields, "width"), _get_number(fields, "height")
    size = fields.get("size")
    size = to_numbers(re.findall(r"\d+", size) if isinstance(size, str) else size, "size")
    if size.size == 2:
        width, height = size.ravel()
    camera = _parse_matrix(fields["matrix"]) if "matrix" in fields else None
    if camera is None or fields.keys() >= {"fx", "fy", "cx", "cy"}:
        camera = _parse_named_values(fields, width, height)
    roi = fields.get("roi")  # ROS states the intrinsics of the whole sensor, and a crop of it.
    roi = roi if isinstance(roi, Mapping) else {n: getattr(roi, n, 0) for n in _ROI_FIELDS}
    x_offset, y_offset, roi_width, roi_height = (_get_number(roi, name) for name in _ROI_FIELDS)
    if roi_width and roi_height:
        camera = replace(camera, cx=camera.cx - x_offset, cy=camera.cy - y_offset)
        width, height = roi_width, roi_height
    return replace(
        camera,
        shape=(round(height), round(width)) if width >= 1 and height >= 1 else None,
        depth_scale=_parse_depth_scale(fields),
        distortion=_parse_distortion(fields),
    )


def _get_number(fields: Mapping[str, Any], name: str) -> float:
    """Return the finite number in a field, or 0 if the field is absent."""
    values = to_numbers(fields.get(name, 0), name)
    if values.size != 1 or not np.isfinite(values).all():
        raise PointfillError(f"{name} must be one finite number, got {values.ravel()[:9].tolist()}")
    return values.item()


def _parse_named_values(fields: Fields, width: float, height: float) -> Camera:
    if "fx" not in fields and width and height:  # NeRF's synthetic scenes give only an angle.
        focal_length = width / 2 / np.tan(_get_number(fields, "field_of_view") / 2)
        fields = {"fx": focal_length, "fy": focal_length, "cx": width / 2, "cy": height / 2}
    names = ("fx", "fy", "cx", "cy")
    if missing := [name for name in names if name not in fields]:
        raise PointfillError(f"{_EXPECTED}, got no {', '.join(missing)}")
    camera = _parse_matrix([_get_number(fields, name) for name in names])
    return replace(camera, skew=_get_number(fields, "skew"))


def _parse_matrix(numbers: Any) -> Camera:
    values = to_numbers(numbers, "intrinsics")
    if values.size not in (4, 9, 12, 16):
        raise PointfillError(f"{_EXPECTED}, got {values.size} values")
    if values.size == 4:
        fx, fy, cx, cy = values.ravel()
        values = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    matrix = values.reshape(4 if values.size == 16 else 3, -1)[:3, :3]
    if matrix[2, :2].any():  # Open3D, ARKit and MATLAB store it in column-major order.
        matrix = matrix.T
    (fx, skew, cx), (zero, fy, cy), last_row = matrix.tolist()
    if not (np.isfinite(matrix).all() and last_row == [0, 0, 1] and zero == 0 and fx > 0 and fy):
        raise PointfillError(f"{_EXPECTED} with positive focal lengths, got {matrix.tolist()}")
    return Camera(fx, fy, cx, cy, skew)


def _parse_depth_scale(fields: Fields) -> float | None:
    """Return depth values per meter. The meanings of `depth_scale` differ in magnitude."""
    names = ("values_per_meter", "meters_per_value", "depth_scale")
    values_per_meter, meters_per_value, stated = (_get_number(fields, name) for name in names)
    if (minimum := min(values_per_meter, meters_per_value, stated)) < 0:
        raise PointfillError(f"depth_scale must be positive, got {minimum:g}")
    # Replica's `scale` is values per meter, and instant-ngp's, which is small, scales the scene.
    if isinstance(scale := fields.get("scale"), int | float) and 100 <= scale < np.inf:
        return scale
    if values_per_meter or meters_per_value:
        return values_per_meter or 1 / meters_per_value
    if not stated or (stated == 1 and "is_bop" not in fields):  # The pixels' type decides.
        return None
    if stated >= 100:  # Open3D and TUM give values per meter.
        return stated
    # RealSense gives meters per value, and BOP millimeters per value.
    return 1 / stated if stated < 0.01 else 1000 / stated


def _parse_distortion(fields: Fields) -> Distortion | None:
    model = fields.get("model", "")
    is_fisheye = bool(_FISHEYE_MODELS.search(model))
    is_fisheye |= str(fields.get("is_fisheye")).lower() in ("1", "true")
    names = ("k1", "k2", "k3", "k4") if is_fisheye else _BROWN_CONRADY_ORDER
    for group, members in (("radial", sorted(names)[:-2]), ("tangential", ("p1", "p2"))):
        values = to_numbers(fields.get(group), f"{group} distortion").ravel()
        fields = fields | dict(zip(members, values, strict=False))
    values = to_numbers(fields.get("coefficients"), "distortion coefficients").ravel()
    if not len(values):
        values = np.array([_get_number(fields, name) for name in names])
        if not is_fisheye and values[5] and "k5" not in fields:
            raise PointfillError(
                f"k4 is {values[5]:g} without k5 and k6, which is ambiguous; "
                "add distortion_model: equidistant for a fisheye lens, or k5 and k6"
            )
    count = 4 if is_fisheye else 12
    is_unsupported = _UNSUPPORTED_MODELS.search(model) or values[count:].any()
    if is_unsupported or not np.isfinite(values).all():
        raise PointfillError(
            f"unsupported distortion model {model.strip()!r} with coefficients {values.tolist()}; "
            "expected Brown-Conrady (plumb_bob, rational_polynomial) or equidistant"
        )
    # A fisheye lens without coefficients is still not a pinhole.
    if not (is_fisheye or values.any()):
        return None
    return Distortion(tuple(np.pad(values, (0, count))[:count].tolist()), is_fisheye)


def _parse_text(path: Path) -> Any:
    """Parse bare numbers, `name value` pairs, or a header above a row of values."""
    text = read_text(path)
    if re.search(r"(?m)^distortion_model:", text):  # `rostopic echo`, saved under any name.
        return parse_yaml(text)
    fields: dict[str, Any] = {}
    unnamed: list[str] = []
    header: list[str] = []
    target = unnamed  # The list that a row of only numbers continues.
    for cells in filter(None, split_rows(text)):
        number_count = count_numbers(cells)
        if number_count and len(header) == len(cells) and "fy" in map(_get_field_name, header):
            fields |= zip(header, cells, strict=True)
            header = []
            continue
        if number_count == len(cells):
            target += cells
            continue
        is_comment = cells[0] == "#"
        cells = cells[is_comment:]
        header = [] if number_count else cells
        if not (number_count or is_comment) and _MODEL_LABEL.match(normalize_key(cells[0])):
            fields["model"] = fields.get("model", "") + "".join(cells[1:])
        runs = [list(run) for _, run in groupby(cells, lambda cell: count_numbers([cell]))]
        for words, numbers in zip(runs[::2], [*runs[1::2], []], strict=False):
            key = next(filter(_get_field_name, ("".join(words), words[0])), None)
            target = unnamed
            if key and _get_field_name(key) != "model" and not (is_comment and numbers):
                target = fields[key] = list(numbers)
    fields = {key: value for key, value in fields.items() if value}
    if _FOCAL_FIELDS.isdisjoint(map(_get_field_name, fields)):
        fields["K"] = unnamed
    return fields
