"""Watertight solids of completed objects, in the user's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError, check_count
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.inference.object_scan import ObjectScan
from pointfill.inference.pipeline import (
    CompletionOptions,
    ObjectCompletion,
    predict_objects,
    run_pipeline,
)
from pointfill.io import as_cloud
from pointfill.meshing.colors import transfer_colors
from pointfill.meshing.extraction import extract_solid
from pointfill.meshing.mesh import Mesh, compute_norms
from pointfill.meshing.noise import MeasuredSurface, measure_surface
from pointfill.meshing.placement import (
    estimate_up,
    find_base_plane,
    find_turntable_verticals,
    parse_placement,
    place_on_print_bed,
)
from pointfill.models import DEFAULT_MODEL
from pointfill.ops.runtime import inference_context, map_parallel

if TYPE_CHECKING:
    from trimesh import Trimesh

DEFAULT_FACES = 100_000
"""Half of the maximum that MuJoCo accepts."""
MIN_FACES, MAX_FACES = 20, 10_000_000
MIN_RESOLUTION, MAX_RESOLUTION = 16, 320
_MAX_FLAT_BASE_CUT, _MAX_PRINT_CUT = 0.25, 0.035
"""The fraction of the height that `flat_base` may cut off, and that `print_height` alone may."""
_BASE_SEARCH_FACES = 20_000
"""The budget of the preliminary mesh on which the base is chosen."""


@dataclass(frozen=True)
class _MeshOptions:
    """The validated arguments of the public functions."""

    faces: int | None = None
    flat_base: bool = False
    up: Any = None
    print_height: float | None = None
    resolution: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "up", parse_placement(self.up, self.print_height))
        if self.faces is not None:
            check_count("faces", self.faces, MIN_FACES, MAX_FACES)
        if self.resolution is not None:
            check_count("resolution", self.resolution, MIN_RESOLUTION, MAX_RESOLUTION)


def complete_mesh(
    scan: Any,
    model: ModelLike = DEFAULT_MODEL,
    *,
    faces: int | None = None,
    flat_base: bool = False,
    up: Any = None,
    print_height: float | None = None,
    seed: int = 0,
    sensor: Any = None,
    one_object: bool = False,
    align: bool = False,
    device: str | torch.device | None = None,
) -> "Trimesh":
    """The complete object as a watertight solid, in the scan's pose and unit, with its colors.

    Args:
        faces: The maximum number of triangles. The default is 100,000.
        flat_base: Cut the underside flat, so that the solid stands.
        up: (3,) the vertical for `flat_base` and `print_height`. By default it is estimated.
        print_height: Stand the solid on Z = 0, and scale it to this height in millimeters.

    The other arguments are those of `complete`. A scene gives a body for each object.
    """
    mesh_options = _MeshOptions(faces, flat_base, up, print_height)
    options = CompletionOptions(seed=seed, sensor=sensor, one_object=one_object, align=align)
    (result,) = run_pipeline(scan, resolve_model(model, device), options)
    return _build_merged_mesh(result.completions, mesh_options)


def make_mesh(cloud: Any, resolution: int | None = None) -> Mesh:
    """The vertices and faces of the solid of a completed cloud, from any model or file.

    Args:
        resolution: Cells along the object's longest side. By default it follows the scan.
    """
    solid = mesh_of_cloud(cloud, resolution=resolution)
    return Mesh(np.array(solid.vertices), np.array(solid.faces))


def mesh_of_parts(
    parts: Sequence[ObjectCompletion],
    faces: int | None = None,
    flat_base: bool = False,
    *,
    up: Any = None,
    print_height: float | None = None,
) -> "Trimesh":
    """One mesh with the solids of several objects, which share `faces` equally."""
    return _build_merged_mesh(parts, _MeshOptions(faces, flat_base, up, print_height))


def mesh_of(
    completion: ObjectCompletion, faces: int | None = None, flat_base: bool = False
) -> "Trimesh":
    """One object's solid.

    Its `vertex_attributes["confidence"]` is each vertex's probability of being correct, and its
    `metadata["confidence"]` is their mean over the surface. A model without a field has neither.
    """
    return _build_object_mesh(completion, _MeshOptions(faces, flat_base))[0]


def mesh_of_cloud(
    cloud: Any,
    faces: int | None = None,
    flat_base: bool = False,
    *,
    resolution: int | None = None,
    support: np.ndarray | None = None,
) -> "Trimesh":
    """The solid of a complete cloud, whose inside the default model predicts."""
    options = _MeshOptions(faces, flat_base, resolution=resolution)
    return _build_cloud_mesh(as_cloud(cloud).finite(), support, options)[0]


def _build_merged_mesh(completions: Sequence[ObjectCompletion], options: _MeshOptions) -> "Trimesh":
    from trimesh.util import concatenate

    total, count = options.faces or DEFAULT_FACES, len(completions)
    if total < MIN_FACES * count:
        raise PointfillError(
            f"faces must be at least {MIN_FACES * count} for {count} objects, got {total}"
        )
    build = partial(_build_object_mesh, options=replace(options, faces=total // count))
    solids, verticals = zip(*map_parallel(build, completions), strict=True)
    mesh = solids[0] if count == 1 else cast("Trimesh", concatenate(solids))
    if options.print_height is not None:
        place_on_print_bed(mesh, verticals[0], options.print_height)
    return mesh


@inference_context()
def _build_object_mesh(
    completion: ObjectCompletion, options: _MeshOptions
) -> tuple["Trimesh", np.ndarray | None]:
    """The solid, and its vertical in the user's coordinates if `options` need one."""
    scan = completion.object_scan
    if completion.prediction.field is None:
        if (plane := scan.observation.support) is not None:
            up = plane[:3] @ scan.frame.axes
            plane = np.append(up, plane[3] * scan.frame.size - up @ scan.frame.origin)
        return _build_cloud_mesh(completion.build_cloud(), plane, options)
    return _build_solid(completion, measure_surface(scan, scan.cloud), options, has_confidence=True)


@inference_context()
def _build_cloud_mesh(
    cloud: Cloud, support: np.ndarray | None, options: _MeshOptions
) -> tuple["Trimesh", np.ndarray | None]:
    scan = ObjectScan.from_cloud(replace(cloud, sensor=None), support=support)
    ((completion,),) = predict_objects(resolve_model(DEFAULT_MODEL), [scan])
    observed = cloud.attributes.get("observed")
    if observed is not None and observed.ndim == 1:
        cloud = cloud.select(observed.astype(bool))
    # The model treats the predicted points as measurements, so its confidence is not valid.
    return _build_solid(completion, measure_surface(scan, cloud), options, has_confidence=False)


def _build_solid(
    completion: ObjectCompletion,
    measured: MeasuredSurface | None,
    options: _MeshOptions,
    has_confidence: bool,
) -> tuple["Trimesh", np.ndarray | None]:
    scan, frame = completion.object_scan, completion.object_scan.frame
    base_plane = up = None
    if options.flat_base or options.print_height is not None:
        preliminary = extract_solid(completion, measured, _BASE_SEARCH_FACES)[0]
        up = _find_up(scan, preliminary) if options.up is None else options.up
        max_cut = _MAX_FLAT_BASE_CUT if options.flat_base else _MAX_PRINT_CUT
        base_plane = find_base_plane(preliminary, frame.axes @ up, max_cut)
    max_faces = options.faces or (MAX_FACES if options.resolution else DEFAULT_FACES)
    local, solid = extract_solid(completion, measured, max_faces, options.resolution, base_plane)

    vertices = frame.to_world(local.vertices)
    faces = local.faces if np.linalg.det(frame.axes) > 0 else local.faces[:, ::-1]
    mesh = Mesh(vertices, faces).to_trimesh(transfer_colors(vertices, scan.cloud))
    mesh.metadata["confidence"] = None
    if has_confidence:
        confidence = solid.compute_confidence(local.vertices.astype(np.float32))
        mesh.vertex_attributes["confidence"] = confidence
        areas = compute_norms(local.area_vectors())
        mesh.metadata["confidence"] = float((areas @ confidence[faces]).mean() / areas.sum())
    return mesh, up


def _find_up(scan: ObjectScan, solid: Mesh) -> np.ndarray:
    """The vertical in the user's coordinates: a turntable's axis, the support's, or an estimate."""
    observation, axes = scan.observation, scan.frame.axes
    verticals = find_turntable_verticals(np.array([image.sensor for image in observation.images]))
    if verticals is None and observation.support is not None:
        return observation.support[:3] @ axes
    candidates = None if verticals is None else verticals @ axes
    rotated = Mesh(solid.vertices @ axes, solid.faces).orient_outward()
    return estimate_up(rotated, observation.points @ axes, candidates)
