"""Simulated depth frames of objects on a floor. Y is up, and the floor is at zero."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import trimesh

from pointfill import Cloud, from_depth
from pointfill.data.generated import TABLETOP_GENERATORS, generate_shape
from pointfill.data.simulation.depth_camera import simulate_depth_errors
from pointfill.data.simulation.tabletop import sample_stable_pose
from pointfill.geometry.rasterization import rasterize_triangles

UP = np.array([0.0, 1, 0])
FLOOR = np.array([0.0, 1, 0, 0])
TABLE_HEIGHT = 0.72
_OBJECT_SIZE = 0.15
"""Of objects on a table, in meters: the length to which a camera's errors are scaled."""


def make_box(center: Sequence[float], sides: Sequence[float]) -> np.ndarray:
    """(12, 3, 3) triangles of a box."""
    return trimesh.creation.box(sides).triangles + center


def place_on_floor(
    triangles: np.ndarray, yaw: float = 0.0, x: float = 0.0, z: float = 0.0
) -> np.ndarray:
    """Rotate a shape about the vertical, and put it on the floor at (x, z)."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    rotated = triangles @ np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
    low, high = rotated.min(axis=(0, 1)), rotated.max(axis=(0, 1))
    return rotated + np.array([x - (low[0] + high[0]) / 2, -low[1], z - (low[2] + high[2]) / 2])


def render_frame(
    objects: Sequence[np.ndarray],
    sensor: Sequence[float],
    target: Sequence[float] = (0, 0.3, 0),
    fixtures: Sequence[np.ndarray] = (),
    floor: float = 4.0,
    width: int = 400,
    noise: float = 0.0015,
    height: int | None = None,
    focal_ratio: float = 1.1,
    noise_scale: float = 0.0,
    seed: int = 0,
) -> Cloud:
    """An organized cloud whose `label` numbers the objects, and is -1 on floor and fixtures.

    Args:
        focal_ratio: The focal length, in widths of the image.
        noise_scale: At 1 it has a real camera's waves, steps and holes, in place of `noise`.
    """
    sensor, height, focal = np.array(sensor, float), height or 3 * width // 4, focal_ratio * width
    forward = (target - sensor) / np.linalg.norm(target - sensor)
    right = np.cross(forward, UP) / np.linalg.norm(np.cross(forward, UP))
    camera = np.stack([right, np.cross(forward, right), forward])
    fixed = np.concatenate([make_box((0, -0.5, 0), (floor, 1, floor)), *fixtures])
    # Small triangles, so that those behind the camera can be discarded entirely.
    vertices, faces = trimesh.remesh.subdivide_to_size(
        fixed.reshape(-1, 3), np.arange(3 * len(fixed)).reshape(-1, 3), 0.7
    )
    parts = [vertices[faces], *objects]
    labels = np.repeat(np.arange(len(parts)) - 1, [len(part) for part in parts])
    corners = (np.concatenate(parts) - sensor) @ camera.T
    is_in_front = corners[..., 2].min(axis=1) > 0.05
    x, y, z = corners[is_in_front].transpose(2, 0, 1)
    pixels = np.stack([focal * y / z + height / 2, focal * x / z + width / 2, 1 / z], axis=-1)
    inverse_depth, face = rasterize_triangles(pixels, height, width)
    depth = np.where(face < 0, np.nan, 1 / inverse_depth)
    rng = np.random.default_rng(seed)
    if noise_scale:
        square = np.pad(np.nan_to_num(depth, nan=20), ((0, width - height), (0, 0)), "edge")
        pixel = np.linalg.norm(target - sensor) / focal / _OBJECT_SIZE
        depth = simulate_depth_errors(square / _OBJECT_SIZE, pixel, noise_scale, rng)[0][:height]
        depth = np.where(face < 0, np.nan, _OBJECT_SIZE * depth)
    else:
        depth += rng.normal(0, noise, depth.shape)
    frame = from_depth(depth, (focal, focal, width / 2, height / 2), depth_scale=1)
    label = np.where(face < 0, -1, labels[is_in_front][face]).ravel()
    return Cloud(frame.points @ camera + sensor, {"label": label}, sensor, frame.grid)


def render_cluttered_table(
    rng: np.random.Generator,
    count: int = 5,
    pitch: float = 35,
    noise_scale: float = 0.8,
    **camera: Any,
) -> Cloud:
    """A frame of objects crowded on a table in a room, seen from `pitch` degrees above the level.

    The other keywords are those of `render_frame`.
    """
    objects: list[np.ndarray] = []
    for kind in sample_tabletop_kinds(rng, count):
        shape = scale_to_size(generate_shape(kind, rng), rng.uniform(0.09, 0.22))
        if rng.random() < 0.3:
            shape = shape @ sample_stable_pose(shape.reshape(-1, 3), rng)
        shape = place_on_floor(shape, rng.uniform(0, 7))
        objects.append(place_beside(shape, objects, rng.choice([0, 0.02, 0.05]), rng))
    x, _, z = np.abs(np.concatenate(objects)).max(axis=(0, 1)) + rng.uniform(0.05, 0.4, 3)
    top = trimesh.creation.box((2 * x, 0.03, 2 * z)).subdivide_to_size(0.25).triangles
    fixtures = [top + UP * (TABLE_HEIGHT - 0.015)]
    for corner in itertools.product((0.05 - x, x - 0.05), [0.35], (0.05 - z, z - 0.05)):
        fixtures.append(make_box(corner, (0.05, 0.7, 0.05)))
    if rng.random() < 0.7:
        fixtures.append(make_box((0, 1.2, -z - rng.choice([0.06, 0.06, 0.8])), (5, 2.4, 0.1)))
    if rng.random() < 0.5:
        fixtures.append(
            place_on_floor(generate_shape("chair", rng), rng.uniform(0, 7), -x - 0.4, 0)
        )
    distance = rng.uniform(0.7, 1.3) * max(1, count / 8) ** 0.5
    direction = get_view_direction(pitch, rng.uniform(-0.2, 0.7))
    target = UP * (TABLE_HEIGHT + 0.05)
    objects = [shape + UP * TABLE_HEIGHT for shape in objects]
    camera = {
        "width": 640,
        "focal_ratio": rng.uniform(0.85, 1.5),
        "seed": rng.integers(999),
    } | camera
    return render_frame(
        objects,
        target + distance * direction,
        target,
        fixtures,
        5,
        noise_scale=noise_scale,
        **camera,
    )


def sample_tabletop_kinds(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return `count` names of shape generators whose objects fit on a table."""
    weights = np.array([weight for _, weight in TABLETOP_GENERATORS.values()])
    return rng.choice(list(TABLETOP_GENERATORS), count, p=weights / weights.sum())


def scale_to_size(triangles: np.ndarray, size: float) -> np.ndarray:
    return triangles * size / np.ptp(triangles, axis=(0, 1)).max()


def get_view_direction(pitch: float, yaw: float) -> np.ndarray:
    """Return the unit vector to a camera at `pitch` degrees above the level and `yaw` radians."""
    pitch = np.radians(min(pitch, 89.9))
    return np.array([np.cos(pitch) * np.sin(yaw), np.sin(pitch), np.cos(pitch) * np.cos(yaw)])


def place_beside(
    shape: np.ndarray, others: list[np.ndarray], gap: float, rng: np.random.Generator
) -> np.ndarray:
    """Move a shape outward in a random direction until its footprint is `gap` from the others'."""
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    axes = np.stack([np.cos(angles), 0 * angles, np.sin(angles)])
    highs = np.reshape([(other.reshape(-1, 3) @ axes).max(axis=0) for other in others], (-1, 32))
    direction, max_offset = (
        axes[:, rng.integers(32)],
        highs.max(initial=0) + 2 * np.abs(shape).max(),
    )
    steps = np.arange(0, max_offset + abs(gap) + 0.01, 0.002)
    lows = (shape.reshape(-1, 3) @ axes).min(axis=0)
    margins = lows + steps[:, None, None] * (direction @ axes) - highs
    return shape + direction * steps[(margins.max(axis=2) > gap).all(axis=1).argmax()]


def make_tote(length: float, height: float, width: float, thickness: float = 0.008) -> np.ndarray:
    """Return the triangles of an open box on the floor, with the given inner sides."""
    x, z = (length + thickness) / 2, (width + thickness) / 2
    panels = [make_box((0, thickness / 2, 0), (2 * x, thickness, 2 * z))]
    for sign in -1, 1:
        panels.append(make_box((sign * x, height / 2, 0), (thickness, height, 2 * z)))
        panels.append(make_box((0, height / 2, sign * z), (2 * x, height, thickness)))
    return np.concatenate(panels)


def make_shelf(length: float, height: float, depth: float, levels: Sequence[float]) -> np.ndarray:
    """Return the triangles of a shelf that is open toward +Z. `levels` are its boards' tops."""
    panels = [make_box((0, height / 2, -depth / 2), (length, height, 0.016))]
    panels += [
        make_box((x, height / 2, 0), (0.016, height, depth)) for x in (-length / 2, length / 2)
    ]
    panels += [make_box((0, y - 0.008, 0), (length, 0.016, depth)) for y in levels]
    return np.concatenate(panels)


@dataclass(frozen=True)
class OccludedObject:
    """A frame of one object behind a low screen.

    Attributes:
        frame: The scene, in which the object has label 0.
        triangles: The complete object.
    """

    frame: Cloud
    triangles: np.ndarray

    @classmethod
    def render(cls, shape: np.ndarray, rng: np.random.Generator) -> "OccludedObject":
        """The screen occludes the lowest 15 to 30% of its far side, and more of its near one."""
        shape = place_on_floor(scale_to_size(shape, 1), rng.uniform(0, 2 * np.pi))
        (_, top, near), far = shape.max(axis=(0, 1)), shape[..., 2].min()
        sensor = np.array([0, top + rng.uniform(0.15, 0.45), rng.uniform(2.6, 3.2)])
        hidden_height, screen_z = rng.uniform(0.15, 0.3) * top, near + 0.45
        screen_height = hidden_height + (sensor[1] - hidden_height) * (screen_z - far) / (
            sensor[2] - far
        )
        screen = make_box((0, screen_height / 2, screen_z), (1.5, screen_height, 0.03))
        return cls(render_frame([shape], sensor, (0, top / 3, far / 2), [screen], floor=5.0), shape)

    @property
    def scan(self) -> Cloud:
        return self.frame.select(self.frame.attributes["label"] == 0)
