"""A point cloud with its attributes, unit, sensor and pose."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.errors import PointfillError
from pointfill.thumbnail import render_thumbnail
from pointfill.units import METERS_PER_UNIT, check_unit

# The largest error in a rotation's singular values. Matrices printed with two decimals pass.
_RIGIDITY_TOLERANCE = 0.01
_BLOCK_SIZE = 8192


@dataclass(eq=False, repr=False)
class Cloud:
    """Points in their own coordinate frame and unit.

    Attributes:
        points: (N, 3) float64. Missing measurements are NaN.
        attributes: Arrays of N rows, by name. `color` is (N, 3) and `normal` is (N, 3).
        sensor: (3,) position from which the points were measured, if known.
        grid: (rows, columns) of an organized cloud, whose points are in row-major order.
        crs: The coordinate reference system as WKT or as `EPSG:<code>`, if known.
        metadata: What a format needs to write the cloud back unchanged, by format.
        unit: The unit of the coordinates, if known: m, cm, mm, um, km, in, ft or us-ft.
        pose: The (4, 4) camera-to-world transform that has been applied to the points, if any.
        source_paths: The files that were read to build the cloud.
    """

    points: np.ndarray
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    sensor: np.ndarray | None = None
    grid: tuple[int, int] | None = None
    crs: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    unit: str | None = None
    pose: np.ndarray | None = None
    source_paths: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        self.points = np.asarray(self.points, dtype=np.float64)
        if self.points.ndim != 2 or self.points.shape[1] != 3:
            raise PointfillError(f"points must have shape (N, 3), not {self.points.shape}")
        self.attributes = {name: np.asarray(v) for name, v in self.attributes.items()}
        for name, values in self.attributes.items():
            if values.shape[:1] != (len(self),):
                raise PointfillError(
                    f"attribute {name!r} has shape {values.shape} for {len(self)} points"
                )
        if self.sensor is not None:
            self.sensor = np.asarray(self.sensor, dtype=np.float64)
            if self.sensor.shape != (3,) or not np.isfinite(self.sensor).all():
                raise PointfillError(
                    f"sensor must be three finite numbers, got {self.sensor.ravel()[:9].tolist()}"
                )
        if self.grid is not None and self.grid[0] * self.grid[1] != len(self):
            raise PointfillError(f"grid {self.grid} does not match the {len(self)} points")
        check_unit(self.unit)
        if self.pose is not None:
            self.pose = as_rigid_transform(self.pose)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"Cloud({len(self)} points, attributes={list(self.attributes)})"

    def _repr_png_(self) -> bytes | None:
        if self.pose is not None or self.crs:
            up = (0.0, 0, 1)
        else:  # A camera's y axis points down.
            is_camera = self.sensor is not None and not self.sensor.any()
            up = (0.0, -1 if is_camera else 1, 0)
        return render_thumbnail(self.points, get_added_mask(self), np.array(up))

    @property
    def meters_per_unit(self) -> float | None:
        """The length of `unit` in meters, or None if the unit is unknown."""
        return None if self.unit is None else METERS_PER_UNIT[self.unit]

    def select(self, indices: np.ndarray) -> "Cloud":
        """Return the points picked by a mask or by indices, with their attributes and no grid."""
        attributes = {name: values[indices] for name, values in self.attributes.items()}
        return replace(self, points=self.points[indices], attributes=attributes, grid=None)

    def finite(self) -> "Cloud":
        """Return the cloud without its missing measurements."""
        if (finite := np.isfinite(self.points)).all():
            return self
        x, y, z = finite.T
        return self.select(x & y & z)

    def apply_pose(self, pose: Any) -> "Cloud":
        """Return the cloud with its points, normals and sensor in the world frame.

        Args:
            pose: (4, 4) rigid camera-to-world transform, with its translation in the cloud's
                unit. A cloud without a `sensor` is taken to be measured from the origin.
        """
        pose = as_rigid_transform(pose)
        rotation, translation = pose[:3, :3], pose[:3, 3]
        attributes = dict(self.attributes)
        normals = attributes.get("normal")
        if normals is not None and normals.shape[1:] == (3,) and normals.dtype.kind in "iuf":
            rotated = _transform_vectors(normals, rotation, 0.0)
            attributes["normal"] = rotated.astype(np.result_type(normals, np.float32))
        return replace(
            self,
            points=_transform_vectors(self.points, rotation, translation),
            attributes=attributes,
            sensor=translation if self.sensor is None else rotation @ self.sensor + translation,
            pose=pose if self.pose is None else pose @ self.pose,
            crs=None,
        )

    def convert_unit(self, unit: str) -> "Cloud":
        """Return the cloud with its points, sensor and pose scaled from its own unit to `unit`."""
        check_unit(unit)
        if self.meters_per_unit is None:
            raise PointfillError(f"cannot convert a cloud with unit=None to {unit}; give --unit")
        if unit == self.unit:
            return self
        scale = self.meters_per_unit / METERS_PER_UNIT[unit]
        pose = self.pose
        if pose is not None:
            pose = pose.copy()
            pose[:3, 3] *= scale
        sensor = None if self.sensor is None else self.sensor * scale
        points = self.points * scale
        return replace(self, points=points, sensor=sensor, pose=pose, unit=unit, crs=None)


def _transform_vectors(
    vectors: np.ndarray, rotation: np.ndarray, translation: np.ndarray | float
) -> np.ndarray:
    """Rotate and translate (N, 3) vectors, in blocks for which BLAS starts no threads."""
    transformed = np.empty(vectors.shape)
    for start in range(0, len(vectors), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        transformed[block] = vectors[block] @ rotation.T + translation
    return transformed


def concatenate_clouds(clouds: Sequence[Cloud]) -> Cloud:
    """Join clouds of one unit. An attribute is 0 for a cloud that lacks it.

    The result of several clouds has no sensor, pose or grid.
    """
    if len(clouds) == 1:
        return clouds[0]
    templates = {name: v for cloud in clouds[::-1] for name, v in cloud.attributes.items()}
    attributes = {}
    for name, template in templates.items():
        zeros = np.zeros((1, *template.shape[1:]), template.dtype)
        parts = [c.attributes.get(name, zeros.repeat(len(c), axis=0)) for c in clouds]
        if len(shapes := {part.shape[1:] for part in parts}) > 1:
            raise PointfillError(
                f"attribute {name!r} differs in shape between the views: {sorted(shapes)}"
            )
        attributes[name] = np.concatenate(parts)
    return replace(
        clouds[0],
        points=np.concatenate([cloud.points for cloud in clouds]),
        attributes=attributes,
        sensor=None,
        grid=None,
        pose=None,
        source_paths=tuple(dict.fromkeys(path for c in clouds for path in c.source_paths)),
    )


def get_added_mask(cloud: Cloud) -> np.ndarray:
    """Return (N,) True for the points that a completion added."""
    observed = cloud.attributes.get("observed")
    if observed is None or observed.dtype != bool or observed.ndim != 1:
        return np.zeros(len(cloud), bool)
    return ~observed


def as_rigid_transform(pose: Any, name: str = "pose") -> np.ndarray:
    """Return a (4, 4) or (3, 4) pose as (4, 4) float64 with an exactly orthonormal rotation.

    Args:
        name: What to call the pose in the error, if it is not rigid.
    """
    try:
        matrix = np.array(pose, np.float64)
    except (ValueError, TypeError, RuntimeError) as error:
        raise PointfillError(f"{name} must be a 4 x 4 matrix, got {type(pose).__name__}") from error
    if matrix.shape == (3, 4):
        matrix = np.vstack([matrix, [0, 0, 0, 1]])
    if matrix.shape != (4, 4):
        raise PointfillError(f"{name} must be a 4 x 4 matrix, got shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise PointfillError(f"{name} must be finite, got {matrix[~np.isfinite(matrix)][0]}")
    left, scales, right = np.linalg.svd(matrix[:3, :3])
    if np.abs(matrix[3] - [0, 0, 0, 1]).max() > 1e-4:
        cause = f"its last row is {matrix[3].round(4).tolist()}, expected [0, 0, 0, 1]"
    elif np.abs(scales - 1).max() > _RIGIDITY_TOLERANCE:
        cause = f"it scales its axes by {scales.round(4).tolist()}, expected 1"
    elif np.linalg.det(matrix[:3, :3]) < 0:
        cause = "it is a reflection, with determinant -1"
    else:
        matrix[3] = 0, 0, 0, 1
        if np.abs(scales - 1).max() > 1e-12:  # An exact rotation keeps every bit.
            matrix[:3, :3] = left @ right
        return matrix
    raise PointfillError(f"{name} is not a rigid transform: {cause}")
