"""Cut meshes with planes, and stretch them between the cuts."""

import numpy as np

from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import Mesh, merge_meshes
from pointfill.geometry.vector_math import compute_bounds


def split_mesh(mesh: Mesh, axis: int, level: float) -> tuple[Mesh, Mesh]:
    """Return the parts of `mesh` below and above a plane, dividing the triangles it crosses."""
    high = mesh[..., axis] > level
    count = high.sum(axis=1)
    parts = [mesh[count == 0]], [mesh[count == 3]]
    for side, crossed in ((1, count == 1), (0, count == 2)):
        # Start with the vertex that is the only one on its side of the plane.
        order = (np.argmax(high[crossed] == side, axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(mesh[crossed], order[..., None], axis=1).transpose(1, 0, 2)
        ab, ac = (a + (e - a) * ((level - a[:, axis]) / (e - a)[:, axis])[:, None] for e in (b, c))
        parts[side].append(np.stack([a, ab, ac], axis=1))
        parts[1 - side].extend([np.stack([ab, b, c], axis=1), np.stack([ab, c, ac], axis=1)])
    return merge_meshes(parts[0]), merge_meshes(parts[1])


def stretch_slab(mesh: Mesh, axis: int, start: float, stop: float, factor: float) -> Mesh:
    """Scale the slab from `start` to `stop` about its center, and translate the rest with it."""
    below, rest = split_mesh(mesh, axis, start)
    mesh = merge_meshes([below, *split_mesh(rest, axis, stop)])
    mesh[..., axis] += (factor - 1) * (mesh[..., axis].clip(start, stop) - (start + stop) / 2)
    return mesh


def stretch_piecewise(sampler: ParameterSampler, mesh: Mesh, strength: float) -> Mesh:
    """Change the proportions of `mesh` and keep its details: longer legs, or a wider seat.

    Horizontal slabs are centered, which keeps mirror symmetry. A square footprint stays square.
    """
    low, high = compute_bounds(mesh)
    middle, sides = (low + high) / 2, high - low
    start = sampler.uniform(0.05, 0.55)
    slab = low[1] + sides[1] * np.array([start, min(start + sampler.uniform(0.25, 0.5), 0.92)])
    mesh = stretch_slab(
        mesh, 1, slab[0], slab[1], np.exp(1.3 * sampler.uniform(-strength, strength))
    )
    if abs(sides[0] - sides[2]) < 0.02 * sides[0]:
        return mesh  # The footprint may be circular, and stretching a slab would distort it.
    for axis in (0, 2):
        if sampler.bernoulli(0.7):
            half_width = sides[axis] * sampler.uniform(0.2, 0.38)
            factor = np.exp(sampler.uniform(-strength, strength))
            mesh = stretch_slab(
                mesh, axis, middle[axis] - half_width, middle[axis] + half_width, factor
            )
    return mesh
