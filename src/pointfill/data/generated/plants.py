"""Potted plants, in meters."""

import numpy as np

from pointfill.data.generated.primitives import revolve_profile, sweep_tube
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import Mesh, merge_meshes, rotate_mesh, translate_mesh


def generate_houseplant(sampler: ParameterSampler) -> Mesh:
    radius = sampler.uniform(0.1, 0.22)
    height = radius * sampler.uniform(1.2, 2.6)
    foot = sampler.uniform(0.55, 0.95)
    lip = sampler.choice(1, 1.08)
    radii = radius * np.array([foot, sampler.uniform((1 + foot) / 2, 1.1), 1, lip, lip, 0.92, 0.9])
    heights = height * np.array([0, 0.5, 0.88, 0.88, 1, 1, 0.88])
    pot = revolve_profile(radii, heights, sampler.choice(1, 1, 1, 0), sides=20)
    foliage = sampler.choice(_make_rosette, _make_rosette, _make_bush, _make_bush, _make_palm)(
        sampler, radius
    )
    return merge_meshes([pot, translate_mesh(foliage, y=0.88 * height)])


def _make_leaf(length: float, width: float, rise: float, droop: float, steps: int = 6) -> Mesh:
    """A blade that leaves the origin toward +X at the angle `rise`, and bends down by `droop`."""
    t = np.linspace(0, 1, steps + 1)
    angles = rise - droop * t[1:] ** 1.5
    moves = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1) * length / steps
    rib = np.cumsum([np.zeros(3), *moves], axis=0)
    half = np.outer(width * (np.sin(np.pi * t) + 0.08), [0, 0, 1])
    a, b = rib - half, rib + half
    return np.stack([a[:-1], b[:-1], b[1:], a[:-1], b[1:], a[1:]], axis=1).reshape(-1, 3, 3)


def _make_rosette(sampler: ParameterSampler, radius: float) -> Mesh:
    length = radius * sampler.uniform(2.2, 5)
    width = sampler.uniform(0.03, 0.13)
    droop = sampler.uniform(0.2, 2)
    low = sampler.uniform(0.5, 1.25)
    return merge_meshes(
        rotate_mesh(
            _make_leaf(
                length * sampler.uniform(0.6, 1),
                length * width,
                sampler.uniform(low, 1.55),
                droop * sampler.uniform(0.5, 1),
            ),
            1,
            2.4 * n,
        )
        for n in range(sampler.randint(10, 36))
    )


def _make_palm(sampler: ParameterSampler, radius: float) -> Mesh:
    parts = []
    for _ in range(sampler.randint(1, 3)):
        tip = radius * np.array(
            [sampler.uniform(-0.6, 0.6), sampler.uniform(1.5, 6), sampler.uniform(-0.6, 0.6)]
        )
        parts += [
            sweep_tube([[0, 0, 0], tip], radius * sampler.uniform(0.06, 0.14)),
            _make_rosette(sampler, 0.7 * radius) + tip,
        ]
    return merge_meshes(parts)


def _make_bush(sampler: ParameterSampler, radius: float) -> Mesh:
    """Leaves scattered through a ball, on branches."""
    crown_radii = radius * sampler.uniform(1.2, 2.6) * np.array([1, sampler.uniform(0.8, 1.6), 1])
    center = np.array(
        [0, 0.8 * crown_radii[1] + radius * sampler.choice(0, sampler.uniform(0.5, 3)), 0]
    )
    count, size = sampler.randint(80, 400), crown_radii[0] * sampler.uniform(1.6, 2.8)
    outward = sampler.rng.normal(size=(count, 3))
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    leaf_centers = center + outward * crown_radii * sampler.rng.uniform(0.2, 1, (count, 1)) ** 0.4
    normals = outward + sampler.rng.normal(0, 0.5, (count, 3)) + [0, 0.7, 0]
    along = np.cross(normals, sampler.rng.normal(size=(count, 3)))
    across = np.cross(normals, along)
    a, b = (
        v / np.linalg.norm(v, axis=1, keepdims=True) * size / count**0.5 for v in (along, across)
    )
    leaves = leaf_centers[:, None] + np.stack([a, 0.55 * b, -a, -a, -0.55 * b, a], axis=1)
    fork = center - [0, 0.7 * crown_radii[1], 0]
    branches = [
        sweep_tube([fork, leaf_center], radius * 0.025, 0) for leaf_center in leaf_centers[:10]
    ]
    return merge_meshes(
        [leaves.reshape(-1, 3, 3), sweep_tube([[0, 0, 0], fork], radius * 0.08), *branches]
    )
