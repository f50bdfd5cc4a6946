"""Patches for large holes, cut from the model's solid. The mesh's size is 1."""

import numpy as np

from pointfill import ops
from pointfill.cloud import Cloud
from pointfill.inference.object_scan import ObjectScan
from pointfill.inference.pipeline import predict_objects
from pointfill.meshing.extraction import extract_solid
from pointfill.meshing.holes.boundaries import bridge_loops, find_boundary_loops, sample_loops
from pointfill.meshing.holes.orientation import compute_winding_numbers
from pointfill.meshing.mesh import Mesh, compute_norms, concatenate_meshes, normalize_rows
from pointfill.meshing.noise import measure_surface
from pointfill.models.base import Model

_SAMPLE_COUNT, _SOLID_FACES = 120_000, 60_000
_CLEARANCE = 0.015
"""The solid's surface is removed within this distance of the mesh. Smooth patches span the gap."""
_MAX_BRIDGE_LENGTH = 3.5 * _CLEARANCE
_MAX_WINDING_NUMBER = 0.72
"""The mesh's winding number is 0.5 across a flat hole. A patch with a higher mean is the inner
wall that the model predicts for an open vessel."""
_WINDING_QUERIES, _WINDING_FACES = 40, 20_000
_MIN_PATCH_VERTICES = 20
"""A smooth patch is as good as a smaller one."""


def add_model_patches(
    mesh: Mesh, loops: list[np.ndarray], model: Model
) -> tuple[Mesh, list[np.ndarray]]:
    """The mesh with the parts of the model's solid that lie in its holes, and the holes left."""
    from trimesh.sample import sample_surface

    samples, sampled_faces = sample_surface(mesh.to_trimesh(), _SAMPLE_COUNT, seed=0)
    normals = normalize_rows(mesh.area_vectors())[sampled_faces]
    scan = ObjectScan.from_cloud(Cloud(samples, {"normal": normals}), kind=model.config.frame)
    ((completion,),) = predict_objects(model, [scan])
    if completion.prediction.field is None:
        return mesh, loops
    solid = extract_solid(completion, measure_surface(scan, scan.cloud), _SOLID_FACES)[0]
    solid = Mesh(scan.frame.to_world(solid.vertices), solid.faces).orient_outward()
    points = solid.vertices
    clearances = np.sqrt(ops.nearest(points, samples)[0])
    solid = solid.select_faces((clearances > _CLEARANCE)[solid.faces].all(axis=1))

    labels = solid.label_bodies()
    boundary = np.concatenate([*find_boundary_loops(solid.faces), np.empty(0, int)])
    loop_points = sample_loops(mesh.vertices, loops, _CLEARANCE)
    is_near_loop = ops.nearest(points, loop_points)[0] < _MAX_BRIDGE_LENGTH**2
    # The winding number of a regular subset of the faces is scaled to that of all of them.
    subset = Mesh(mesh.vertices, mesh.faces[:: len(mesh.faces) // _WINDING_FACES + 1])
    scale = compute_norms(mesh.area_vectors()).sum() / compute_norms(subset.area_vectors()).sum()

    def is_valid_patch(label: int) -> bool:
        """Whether it borders on the loops, is no taller than wide, and is no inner wall."""
        members, border = np.flatnonzero(labels == label), boundary[labels[boundary] == label]
        if 2 * is_near_loop[border].sum() <= len(border):
            return False
        if clearances[members].max() > np.ptp(points[border], axis=0).max():
            return False
        queries = points[members[:: len(members) // _WINDING_QUERIES + 1]]
        return bool(scale * compute_winding_numbers(subset, queries).mean() < _MAX_WINDING_NUMBER)

    large = np.flatnonzero(np.bincount(labels) >= _MIN_PATCH_VERTICES)
    if not (valid := [label for label in large.tolist() if is_valid_patch(label)]):
        return mesh, loops
    patches = solid.select_faces(np.isin(labels[solid.faces[:, 0]], valid))
    joined = concatenate_meshes([mesh, patches.remove_unreferenced_vertices()])
    patch_loops = find_boundary_loops(joined.faces[len(mesh.faces) :])
    return joined, bridge_loops(joined, loops, patch_loops, _MAX_BRIDGE_LENGTH)
