"""One completion of a file, with its lazily computed solids and normals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud, get_added_mask
from pointfill.geometry.boxes import Box
from pointfill.geometry.neighborhoods import estimate_normals
from pointfill.grasping import DEFAULT_GRIPPER_WIDTH, GraspList
from pointfill.inference.merging import get_confidence_name
from pointfill.inference.pipeline import ObjectCompletion
from pointfill.meshing import mesh_of, mesh_of_cloud
from pointfill.scene import Scene
from pointfill.viewer.saved_scene import SavedObject
from pointfill.viewer.source import ViewOptions

if TYPE_CHECKING:
    from trimesh import Trimesh

_MAX_DRAWN_POINTS = 400_000
_MAX_NORMAL_SAMPLES = 30_000
_DEFAULT_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class DisplayedCompletion:
    """A completed cloud, or a file as it is.

    Attributes:
        object_indices: (N,) each point's object index; -1 on the background.
        tags: Its description in the status line and in a download's name, such as "variant 2".
        completions: Each object's prediction, unless it was read from a file.
        status_message: Additional text for the status line.
        steps: Each builds one step of the search that led to it.
        scene: The completed scene, from which the command would write its files.
        saved_objects: Each object's entry in the `scene.json` that the file was written with.
    """

    cloud: Cloud
    object_indices: np.ndarray
    options: ViewOptions
    tags: tuple[str, ...] = ()
    completions: Sequence[ObjectCompletion] = ()
    status_message: str = ""
    steps: Sequence[Callable[[], ObjectCompletion]] = ()
    scene: Scene | None = None
    saved_objects: Sequence[SavedObject] = ()
    _solids: "dict[int, Trimesh]" = field(default_factory=dict)

    @cached_property
    def added(self) -> np.ndarray:
        return get_added_mask(self.cloud)

    @property
    def is_complete(self) -> bool:
        """Whether its objects are complete, and so have solids."""
        return bool(self.completions or self.added.any())

    @cached_property
    def confidence(self) -> np.ndarray | None:
        """(N,) the model's confidence, which is 1 on the scan, if the model gives one."""
        values = self.cloud.attributes.get(get_confidence_name(self.cloud))
        if values is None or values.ndim != 1 or values.dtype.kind != "f" or not self.added.any():
            return None
        return np.where(self.added, np.nan_to_num(values), 1)

    @property
    def has_envelopes(self) -> bool:
        return bool(self.scene) or any(each.envelope is not None for each in self.saved_objects)

    @property
    def has_grasps(self) -> bool:
        return bool(self.scene) or any(each.grasps is not None for each in self.saved_objects)

    @cached_property
    def envelopes(self) -> "list[Trimesh]":
        if self.scene:
            return self.scene.compute_envelopes(self.options.coverage or _DEFAULT_COVERAGE)
        return [each.envelope for each in self.saved_objects if each.envelope is not None]

    @cached_property
    def grasps(self) -> list[GraspList]:
        if self.scene:
            return self.scene.plan_grasps(1, self.options.gripper_width or DEFAULT_GRIPPER_WIDTH)
        return [each.grasps for each in self.saved_objects if each.grasps is not None]

    def get_box(self, index: int, up: np.ndarray) -> Box:
        """An object's upright bounding box. In a scene it is the one in `scene.json`."""
        if self.scene:
            return self.scene.boxes[index]
        if self.saved_objects:
            return self.saved_objects[index].box
        return Box.fit_upright(self.cloud.points[self.object_indices == index], up)

    def get_solid(self, index: int) -> "Trimesh":
        if self.saved_objects and (solid := self.saved_objects[index].solid) is not None:
            return solid
        if index not in self._solids:
            mesh_options = self.options.faces, self.options.flat_base
            self._solids[index] = (
                mesh_of(self.completions[index], *mesh_options)
                if self.completions
                else mesh_of_cloud(self.cloud.select(self.object_indices == index), *mesh_options)
            )
        return self._solids[index]

    @cached_property
    def drawn_indices(self) -> np.ndarray:
        """The indices of the points that are sent to the browser, in random order."""
        return np.random.default_rng(0).permutation(len(self.cloud))[:_MAX_DRAWN_POINTS]

    @cached_property
    def normals(self) -> np.ndarray:
        """(len(drawn_indices), 3) unoriented normals, for shading."""
        points = self.cloud.points[self.drawn_indices] - self.cloud.points[0]
        subsample = points[:_MAX_NORMAL_SAMPLES]
        return estimate_normals(subsample, subsample, 16)[ops.nearest(points, subsample)[1]]
