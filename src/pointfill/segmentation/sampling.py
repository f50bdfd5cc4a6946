"""A scene's points in canonical coordinates, which is all that later steps read.

A `SceneSample` is the same for any order, pose and unit of the input, and so is every result that
is computed from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.geometry.boxes import Box
from pointfill.geometry.canonical import (
    fit_canonical_frame,
    quantize_points,
    sample_canonical_indices,
)
from pointfill.geometry.clustering import build_neighbor_graph
from pointfill.geometry.local_frame import LocalFrame
from pointfill.geometry.neighborhoods import compute_quantile, estimate_normals
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import compute_norms, normalize_vectors
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.sensor import estimate_viewpoint


@dataclass(frozen=True)
class SceneSample:
    """A subsample of a scene, in random order.

    Attributes:
        frame: The transform from the scene's coordinates to those of `points`.
        points: (N, 3) float32.
        indices: (N,) each point's index in the concatenated frames.
        frame_ids: (N,) each point's frame.
        viewpoints: (V, 3) each frame's given or estimated sensor, or None if one is unknown.
        resolutions: (N,) the smallest length that is resolved at each point. It grows with the
            range, as a sensor's noise and point spacing do, and is the unit of most thresholds.
    """

    frame: LocalFrame
    points: np.ndarray
    indices: np.ndarray
    frame_ids: np.ndarray
    viewpoints: np.ndarray | None
    resolutions: np.ndarray
    normal_neighbor_count: int = CONFIG.normal_neighbor_count

    def __len__(self) -> int:
        return len(self.points)

    def select(self, selection: np.ndarray) -> "SceneSample":
        """Return the points that a mask or an index array picks."""
        rows = np.flatnonzero(selection) if selection.dtype == bool else selection
        return replace(
            self,
            points=self.points.take(rows, axis=0),
            indices=self.indices[rows],
            frame_ids=self.frame_ids[rows],
            resolutions=self.resolutions[rows],
        )

    def downsample(self, max_count: int, voxel_scales: np.ndarray | float = 1.0) -> "SceneSample":
        """Keep one point per voxel of `voxel_scales` resolutions, or larger to meet `max_count`."""
        if not len(self):
            return self
        sizes = voxel_scales * self.resolutions
        size = float(sizes.min())
        levels = np.rint(2 * np.log2(sizes / size)).astype(int)
        groups = {n: np.flatnonzero(levels == n) for n in np.flatnonzero(np.bincount(levels))}
        points = {level: self.points.take(rows, axis=0) for level, rows in groups.items()}
        while True:
            kept = np.concatenate(
                [
                    rows[ops.voxel_downsample(points[level], size * 2 ** (level / 2))]
                    for level, rows in groups.items()
                ]
            )
            if len(kept) <= max_count:
                break
            size *= 1.05 * np.sqrt(len(kept) / max_count)
        # Voxels that are hit first tend to be dense ones, so the order is shuffled again.
        kept = kept[np.argsort(np.sin(1e4 * (self.points[kept] @ np.sqrt([2, 3, 5]))))]
        return self.select(kept)

    @property
    def is_wide_angle(self) -> bool:
        """Whether the points fill a camera's field of view, as a single object does not."""
        if self.rays is None:
            return False
        mean_direction = normalize_vectors(self.rays).mean(axis=0)
        return bool(np.linalg.norm(mean_direction) < CONFIG.max_wide_angle_cosine)

    @cached_property
    def rays(self) -> np.ndarray | None:
        """(N, 3) vectors from each point's viewpoint to it."""
        return None if self.viewpoints is None else self.points - self.viewpoints[self.frame_ids]

    @cached_property
    def normals(self) -> np.ndarray:
        """(N, 3) unit normals. They face the viewpoints, or have either sign without any."""
        normals = estimate_normals(self.points, self.points, self.normal_neighbor_count)
        if self.rays is not None:
            normals[np.einsum("ij,ij->i", normals, self.rays) > 0] *= -1
        return normals.astype(np.float32)

    @cached_property
    def graph(self) -> tuple[np.ndarray, np.ndarray]:
        """(N, K) nearest neighbors, and a mask of those on the same surface."""
        return build_neighbor_graph(self.points, CONFIG.graph_neighbor_count, self.resolutions)

    @cached_property
    def spacings(self) -> np.ndarray:
        """(N,) the square root of the surface area that each point represents."""
        neighbors = self.graph[0]
        radii = compute_norms(self.points - self.points[neighbors[:, -1]])
        return np.asarray(radii * np.sqrt(np.pi / (neighbors.shape[1] - 0.5)))

    @cached_property
    def range_images(self) -> list[RangeImage]:
        """The range image of each frame, if the viewpoints are known."""
        images = []
        for index, viewpoint in enumerate(() if self.viewpoints is None else self.viewpoints):
            if len(view := self.select(self.frame_ids == index)):
                spacing = CONFIG.range_image_spacing * float(view.resolutions.mean())
                images.append(RangeImage(view.points, viewpoint, spacing))
        return images

    def crop(self, box: Box | None) -> "SceneSample":
        """Return the points inside a box in the scene's coordinates; all of them for None."""
        return self if box is None else self.select(box.contains(self.frame.to_world(self.points)))


def find_finite_indices(frame: Cloud, max_count: int) -> np.ndarray:
    """Return the indices of a frame's finite points; about `max_count` of a depth image."""
    if frame.grid is None or min(frame.grid) < 2:
        return np.flatnonzero(np.isfinite(frame.points @ np.ones(3)))
    stride = max(round(np.sqrt(len(frame) / max_count)), 1)
    rows, columns = (np.arange(0, count, stride) for count in frame.grid)
    indices = (rows[:, None] * frame.grid[1] + columns).ravel()
    finite = indices[np.isfinite(frame.points.take(indices, axis=0) @ np.ones(3))]
    # A masked image has few finite pixels, and needs a smaller stride.
    is_sparse = stride > 1 and len(finite) < len(indices) // 4
    return find_finite_indices(frame, 4 * max_count) if is_sparse else finite


def sample_scene(
    frames: Sequence[Cloud], count: int, region: Box | None = None
) -> SceneSample | None:
    """Sample the finite points inside `region`, or return None if there are none.

    Args:
        count: The approximate size for one depth image. It grows with the square root of the
            number of frames.
    """
    frame_count = round(count / len(frames) ** 0.5)
    selections = [find_finite_indices(frame, frame_count) for frame in frames]
    if region is not None:
        selections = [
            rows[region.contains(f.points[rows])]
            for f, rows in zip(frames, selections, strict=True)
        ]
    points = np.concatenate(
        [f.points.take(rows, axis=0) for f, rows in zip(frames, selections, strict=True)]
    )
    if not len(points):
        return None
    local_frame = fit_canonical_frame(points)
    order = sample_canonical_indices(points, local_frame, 2 * frame_count * len(frames))
    points = quantize_points(points.take(order, axis=0), local_frame)
    frame_ids = np.repeat(np.arange(len(frames)), list(map(len, selections)))[order]
    indices = np.concatenate(selections)[order] + np.cumsum([0, *map(len, frames)])[frame_ids]

    known = [
        estimate_viewpoint(points[frame_ids == index])
        if frame.sensor is None
        else local_frame.to_local(frame.sensor)
        for index, frame in enumerate(frames)
    ]
    viewpoints = None if any(v is None for v in known) else np.array(known, np.float32)
    if viewpoints is None:
        ranges = CONFIG.virtual_range * np.maximum(compute_norms(points), 0.5)
    else:
        ranges = compute_norms(points - viewpoints[frame_ids])
    near_range = max(compute_quantile(ranges, CONFIG.near_range_quantile), 1e-3)
    resolutions = CONFIG.angular_resolution * np.maximum(ranges, near_range)
    return SceneSample(local_frame, points, indices, frame_ids, viewpoints, resolutions)
