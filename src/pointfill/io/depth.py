"""Depth images as organized clouds, and the masks and colors that are registered to them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io.camera_files import read_camera
from pointfill.io.cameras import compute_rays
from pointfill.io.images import is_path, read_colors, read_depth
from pointfill.io.masks import read_masks
from pointfill.units import METERS_PER_UNIT, check_unit

_SATURATED_VALUE = 65535
# Renderers fill the background with the largest half float, with 1e10, or with their far plane.
_MAX_FLOAT_DEPTH = 65504
_MIN_FAR_PLANE_FRACTION = 0.01  # Of the pixels, at exactly the maximum depth.
_MIN_FAR_PLANE_RATIO = 5  # To the median of the other depths. A wall behind the objects is nearer.
# Median depths in meters. A table top in centimeters lies beyond the maximum.
_MIN_MEDIAN_DEPTH, _MAX_MEDIAN_DEPTH = 0.01, 25.0
_MIN_METRIC_DEPTH_SCALE = 100  # A smaller `depth_scale` converts to a unit other than the meter.


def from_depth(
    depth: Any,
    intrinsics: Any,
    depth_scale: float | None = None,
    mask: Any = None,
    color: Any = None,
    max_depth: float | None = None,
    pose: Any = None,
    unit: str | None = None,
) -> Cloud:
    """Back-project a depth image into an organized cloud, in meters by default.

    The camera is at the origin, with x to the right, y down and z forward.

    Args:
        depth: (rows, columns) distances along z, or an image file. Pixels that are zero, not
            finite, saturated or a renderer's background have no depth, and become NaN.
        intrinsics: fx fy cx cy in pixels, a 3 x 3 camera matrix, a dictionary, a `CameraInfo`
            message, or a file. A stated image size is scaled to, and lens distortion is removed.
        depth_scale: Depth values per unit of the cloud. By default it is the camera file's, or
            else integers are millimeters and floats are meters.
        mask: (rows, columns), or an image file. Pixels where it is zero become NaN. Several
            labels are kept as the attribute `label`, and are completed as separate objects.
        color: (rows, columns, 3) RGB registered to the depths, or an image file.
        max_depth: Points beyond it, in the cloud's unit, become NaN.
        pose: (4, 4) camera-to-world transform. With it, the cloud is in the world frame.
        unit: The unit of the depth values, which are converted to meters. With `depth_scale`,
            it is the unit of the cloud.
    """
    check_unit(unit)
    image = read_depth(depth)
    shape = (image.shape[0], image.shape[1])
    camera = read_camera(intrinsics, shape, Path(depth).stem if is_path(depth) else "")
    x, y = compute_rays(camera)
    is_measured = _find_measured_pixels(image)
    if camera.distortion:
        has_ray = np.isfinite(x)
        if (is_measured & ~has_ray).sum() > is_measured.sum() / 2:
            raise PointfillError(
                f"the distortion coefficients {camera.distortion.coefficients} cannot be "
                "inverted for most pixels; check their order and their model"
            )
        is_measured &= has_ray

    if depth_scale is None:
        depth_scale, unit = _infer_depth_scale(image, is_measured, camera.depth_scale, unit), "m"
    elif not 0 < depth_scale < np.inf:
        raise PointfillError(f"depth_scale must be a positive number, got {depth_scale}")
    elif unit is None and (image.dtype.kind == "f" or depth_scale >= _MIN_METRIC_DEPTH_SCALE):
        unit = "m" if _is_plausible_in_meters(image[is_measured], depth_scale) else None

    z = np.where(is_measured, image.astype(np.float64) / depth_scale, np.nan)
    cloud = Cloud(
        np.stack([x * z, y * z, z], axis=-1).reshape(-1, 3),
        sensor=np.zeros(3),
        grid=shape,
        unit=unit,
        source_paths=_list_paths(depth, intrinsics),
    )
    cloud = apply_images(cloud, mask, color, max_depth)
    return cloud if pose is None else cloud.apply_pose(pose)


def apply_images(cloud: Cloud, mask: Any, color: Any, max_depth: float | None) -> Cloud:
    """Return the cloud with an image's colors, and with NaN outside `mask` and past `max_depth`."""
    if paths := _list_paths(mask, color):
        cloud = replace(cloud, source_paths=cloud.source_paths + paths)
    if color is not None:
        if cloud.grid is None:
            raise PointfillError("a color image needs a depth image or an organized cloud")
        colors = read_colors(color, cloud.grid)
        cloud = replace(cloud, attributes=cloud.attributes | {"color": colors})
    if mask is not None:
        labels = read_masks(mask, cloud.grid, lossy=True).ravel()
        cloud = _keep_points(cloud, labels > 0, "inside the mask")
        if labels[labels > 0].min() != labels.max():
            name = "mask_label" if "label" in cloud.attributes else "label"
            attributes, metadata = {name: labels.astype(np.int32)}, {"labels": name}
            cloud = replace(
                cloud, attributes=cloud.attributes | attributes, metadata=cloud.metadata | metadata
            )
    if max_depth is not None:
        if cloud.sensor is None:
            raise PointfillError(f"max_depth={max_depth:g} needs a cloud whose sensor is known")
        offsets = cloud.points - cloud.sensor
        x, y, z = (offsets if cloud.pose is None else offsets @ cloud.pose[:3, :3]).T
        has_camera_axes = cloud.pose is not None or not cloud.sensor.any()
        is_camera = cloud.grid is not None and has_camera_axes and not (z < 0).any()
        depths = z if is_camera else np.sqrt(x * x + y * y + z * z)
        cloud = _keep_points(cloud, depths <= max_depth, f"within max_depth={max_depth:g}")
    return cloud


def _list_paths(*sources: Any) -> tuple[Path, ...]:
    return tuple(Path(source).absolute() for source in sources if is_path(source))


def _keep_points(cloud: Cloud, is_kept: np.ndarray, region: str) -> Cloud:
    points = np.where(is_kept[:, None], cloud.points, np.nan)
    if np.isnan(points).all():
        raise PointfillError(f"no measurement lies {region}")
    return replace(cloud, points=points)


def _find_measured_pixels(image: np.ndarray) -> np.ndarray:
    is_measured = image > 0
    is_measured &= (
        image < _MAX_FLOAT_DEPTH if image.dtype.kind == "f" else image != _SATURATED_VALUE
    )
    maximum = image.max(where=is_measured, initial=0)
    is_at_maximum = image == maximum
    if is_at_maximum.mean() >= _MIN_FAR_PLANE_FRACTION and is_at_maximum.sum() > 1:
        is_nearer = is_measured & ~is_at_maximum
        if is_nearer.any() and maximum >= _MIN_FAR_PLANE_RATIO * _estimate_median(image[is_nearer]):
            return is_nearer
    return is_measured


def _estimate_median(values: np.ndarray) -> float:
    return float(np.median(values[:: len(values) // 4096 + 1].astype(np.float64)))


def _is_plausible_in_meters(values: np.ndarray, depth_scale: float) -> bool:
    if not len(values):
        return True
    return _MIN_MEDIAN_DEPTH <= _estimate_median(values) / depth_scale <= _MAX_MEDIAN_DEPTH


def _infer_depth_scale(
    image: np.ndarray, is_measured: np.ndarray, stated_scale: float | None, unit: str | None
) -> float:
    """Return depth values per meter. By ROS's REP 118, integers are mm and floats are meters."""
    if image.dtype.kind != "f":
        # Integers cannot be meters, so "m" can only mean the cloud's unit.
        return 1 / METERS_PER_UNIT[unit] if unit and unit != "m" else stated_scale or 1000
    if unit:
        return 1 / METERS_PER_UNIT[unit]
    depths = image[is_measured]
    if len(depths) and depths.max() == 1 and depths.min() < _MIN_MEDIAN_DEPTH:
        raise PointfillError(
            "float depths must be meters, but these are normalized from 0 to 1; "
            "give the metric depth image, or --unit m if they are meters"
        )
    # A camera file's scale describes the raw integers, which a driver has often converted already.
    for depth_scale in filter(None, (1, stated_scale)):
        if _is_plausible_in_meters(depths, depth_scale):
            return depth_scale
    raise PointfillError(
        f"float depths must be meters, but their median is {_estimate_median(depths):.4g}; "
        "give --unit mm, cm or m, or --depth-scale 1000 for millimeters"
    )
