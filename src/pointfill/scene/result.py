"""A completed scene, whose clouds, boxes and meshes are built on first access."""

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.geometry.boxes import Box
from pointfill.geometry.planes import compute_plane_distances
from pointfill.geometry.vector_math import is_inside_cube, transform_points
from pointfill.inference.merging import merge_objects
from pointfill.inference.pipeline import ObjectCompletion
from pointfill.models.base import Model
from pointfill.ops.runtime import inference_context, map_parallel
from pointfill.segmentation import ObjectSegment, SceneLayout, SkippedObject

if TYPE_CHECKING:
    from trimesh import Trimesh

    from pointfill.grasping import GraspList

_SURFACE_TOLERANCE = 0.03
"""As a fraction of an object's size: how far its measured points lie from its surface."""
_MAX_ENVIRONMENT_POINTS = 1_000_000
"""Twenty for each face of the environment's mesh. More only cost time and memory."""


@dataclass(frozen=True, eq=False)
class SceneObject:
    """One completed object. A tracker shares it between scenes, so its mesh is built once.

    Attributes:
        up: (3,) the floor's normal, if there is a floor.
    """

    segment: ObjectSegment
    completion: ObjectCompletion
    up: np.ndarray | None
    seed: int

    @cached_property
    def cloud(self) -> Cloud:
        return self.completion.build_cloud(seed=self.seed)

    @cached_property
    def box(self) -> Box:
        scan, points = self.completion.object_scan, self.cloud.points
        up = scan.frame.axes[2] if self.up is None else self.up
        core = np.concatenate([self.segment.input_points, points[len(scan.cloud) :]])
        box = Box.fit_upright(core, up)
        # `input_points` lack the object's base, and only mask bleed lies far outside their box.
        distances = box.excess(points).max(axis=1)
        return Box.fit_upright(points[distances < _SURFACE_TOLERANCE * box.size], up)

    @cached_property
    def mesh(self) -> "Trimesh":
        return self.build_mesh()

    def build_mesh(self, faces: int | None = None) -> "Trimesh":
        from pointfill.meshing import mesh_of

        return mesh_of(self.completion, faces)

    def find_surface_points(self, points: np.ndarray) -> np.ndarray:
        """Return the indices of the (N, 3) points that lie on the object and above its support."""
        frame, surface = self.completion.object_scan.frame, self.completion.prediction.points
        local = transform_points(points, frame.axes.T / frame.size, origin=frame.origin)
        indices = np.flatnonzero(is_inside_cube(local, np.abs(surface).max() + _SURFACE_TOLERANCE))
        if (support := self.completion.object_scan.observation.support) is not None:
            heights = compute_plane_distances(support, local[indices])
            indices = indices[heights > _SURFACE_TOLERANCE]
        return indices[ops.nearest(local[indices], surface)[0] < _SURFACE_TOLERANCE**2]


@dataclass(frozen=True)
class Scene:
    """A completed scene, in the coordinates of its frames. Its lists have one entry per object.

    Clouds and meshes are built on first access.

    Attributes:
        layout: The segmentation, before completion.
        input_paths: The files that were read.
    """

    layout: SceneLayout
    _objects: list[SceneObject]
    _model: Model
    input_paths: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        floor = None if self.floor is None else self.floor.round(4).tolist()
        return f"Scene({len(self.labels)} objects, floor={floor})"

    @property
    def labels(self) -> list[int | float]:
        """The labels of the masks or the points; if none were given, 1, 2 and so on."""
        return [segment.label for segment in self.layout.segments]

    @property
    def skipped(self) -> list[SkippedObject]:
        """The `label` and `reason` of each labeled object that was not completed."""
        return self.layout.skipped

    @property
    def completions(self) -> list[ObjectCompletion]:
        """The model's predictions."""
        return [each.completion for each in self._objects]

    @cached_property
    def objects(self) -> list[Cloud]:
        """Each object's scanned points followed by its added ones, as from `complete`."""
        return map_parallel(attrgetter("cloud"), self._objects)

    @cached_property
    def boxes(self) -> list[Box]:
        """Each completed object's bounding box, without mask bleed; upright if there is a floor."""
        return map_parallel(attrgetter("box"), self._objects)

    @cached_property
    def meshes(self) -> list["Trimesh"]:
        """Each object as a watertight solid."""
        return map_parallel(attrgetter("mesh"), self._objects)

    def make_meshes(self, faces: int | None = None) -> list["Trimesh"]:
        """Build each object's watertight solid with at most `faces` triangles."""
        return map_parallel(lambda each: each.build_mesh(faces), self._objects)

    def compute_envelopes(self, coverage: float = 0.9) -> list["Trimesh"]:
        """Return a mesh around each solid that encloses the object with probability `coverage`."""
        from pointfill.meshing.envelope import build_envelope, check_coverage

        threshold = check_coverage(coverage, self._model)
        return map_parallel(
            lambda each: build_envelope(each.completion, each.mesh, threshold), self._objects
        )

    def plan_grasps(self, count: int = 5, gripper_width: float = 0.08) -> list["GraspList"]:
        """Return up to `count` parallel-jaw grasps for each object, best first.

        Args:
            gripper_width: The hand's largest opening, in meters.
        """
        from pointfill.grasping import check_grasp_options, plan_grasps

        check_grasp_options(count, gripper_width)
        if (meters_per_unit := self.layout.frames[0].meters_per_unit) is None:
            raise PointfillError(
                "grasps need the scene's unit, got unit=None; give --unit, or unit= to read"
            )
        seed = self._objects[0].seed if self._objects else 0
        return plan_grasps(
            self.completions, self.meshes, self.layout, meters_per_unit, count, gripper_width, seed
        )

    @cached_property
    @inference_context()
    def environment(self) -> "Trimesh | None":
        """An open mesh of all measured surfaces that belong to no object, if there are any."""
        from pointfill.meshing import build_environment_mesh

        stride = sum(map(len, self.layout.environment)) // _MAX_ENVIRONMENT_POINTS + 1

        def remove_object_points(cloud: Cloud) -> Cloud:
            """A segmenter's mask can miss its object's border."""
            points = np.ascontiguousarray(cloud.points[::stride])
            is_kept = np.ones(len(points), bool)
            for each in self._objects:
                is_kept[each.find_surface_points(points)] = False
            return Cloud(points.compress(is_kept, axis=0), sensor=cloud.sensor)

        viewpoint = None
        if self.floor is not None and (segments := self.layout.segments):
            center = np.mean([segment.center for segment in segments], axis=0)
            viewpoint = center + segments[0].size * self.floor[:3]
        clouds = map_parallel(remove_object_points, filter(len, self.layout.environment))
        return build_environment_mesh(clouds, viewpoint=viewpoint)

    @property
    def floor(self) -> np.ndarray | None:
        """(a, b, c, d) with ax + by + cz + d = 0 on the floor or table; its unit normal is up."""
        return self.layout.floor

    @cached_property
    def ground(self) -> np.ndarray:
        """The floor; without one, the plane under all objects that faces the image's up, or Z."""
        if self.floor is not None:
            return self.floor
        up = np.array([0.0, 0, 1]) if self.layout.up is None else self.layout.up
        return np.append(up, -min(((cloud.points @ up).min() for cloud in self.objects), default=0))

    @property
    def walls(self) -> list[np.ndarray]:
        """The walls' planes in the form of `floor`, facing the room."""
        return self.layout.walls

    @property
    def supports(self) -> list[np.ndarray | None]:
        """The plane under each object, or None if it is suspended."""
        return [segment.support for segment in self.layout.segments]

    @cached_property
    def scan(self) -> Cloud:
        """The finite scanned points of all frames, with the sensor if there is only one."""
        return self.layout.cloud.finite()

    @property
    def indices(self) -> list[np.ndarray]:
        """The indices of each object's scanned points in `scan` and in `cloud`."""
        return self.layout.finite_indices

    @cached_property
    def cloud(self) -> Cloud:
        """Every scanned point in its order, then the added ones; `object` is the object's index."""
        return merge_objects(self.scan, self.objects, self.indices)

    @property
    def label_images(self) -> list[np.ndarray | None]:
        """For each frame, its objects' labels in the form of `masks`, or None without a grid."""
        return self.layout.label_images

    @property
    def unit(self) -> str | None:
        """The unit of all coordinates, if the frames state it."""
        return self.layout.frames[0].unit

    @property
    def is_posed(self) -> bool:
        """Whether the coordinates are those of a world frame, through the frames' poses."""
        return any(frame.pose is not None for frame in self.layout.frames)
