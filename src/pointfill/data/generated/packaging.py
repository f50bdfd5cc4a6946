"""Groceries and round kitchenware, with a longest side of about 1."""

import numpy as np

from pointfill.data.generated.components import (
    loft_rectangles,
    make_box,
    make_open_vessel,
    make_rounded_box,
)
from pointfill.data.generated.primitives import (
    loft_rings,
    revolve_profile,
    smooth_polyline,
    stack_xyz,
    sweep_tube,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import Mesh, merge_meshes, rotate_mesh, translate_mesh


def generate_package(sampler: ParameterSampler) -> Mesh:
    """Boxes, books, bricks and sponges of any proportion."""
    x, y, z = np.exp([sampler.uniform(-0.9, 0), sampler.uniform(-0.7, 0), sampler.uniform(-1.8, 0)])
    return make_rounded_box(
        x,
        y,
        z,
        min(x, y, z)
        * sampler.choice(
            sampler.uniform(0.02, 0.1), sampler.uniform(0.02, 0.1), sampler.uniform(0.1, 0.5)
        ),
    )


def generate_tin(sampler: ParameterSampler) -> Mesh:
    """Tins, tubs and trays with a rounded rectangle for a plan."""
    x = 0.5
    z = sampler.uniform(0.22, 0.5)
    height = sampler.uniform(0.2, 1.1)
    foot, lip = sampler.choice(1, 1, sampler.uniform(0.75, 0.95)), sampler.uniform(1, 1.06)
    levels = [(0, x * foot, z * foot), (0.92 * height, x, z), (0.92 * height, x * lip, z * lip)]
    return loft_rectangles([*levels, (height, x * lip, z * lip)], z * sampler.uniform(0.2, 0.9))


def generate_jar(sampler: ParameterSampler) -> Mesh:
    """Jars, drums, tubs and rolls."""
    radius = 0.5
    height = radius * np.exp(sampler.uniform(-0.5, 1.8))
    foot = sampler.choice(1, 1, 1, sampler.uniform(0.7, 0.95))
    if sampler.bernoulli(0.12):
        core = radius * sampler.uniform(0.3, 0.8)
        ring = revolve_profile(
            [core, radius, radius, core, core], [0, 0, height, height, 0], sides=32
        )
        return ring[64:-64]  # Without its caps.
    lid = radius * sampler.choice(1, sampler.uniform(1, 1.06), sampler.uniform(0.6, 0.95))
    cap = radius * sampler.uniform(0.1, 0.4)
    radii = [0.96 * foot * radius, foot * radius, radius, lid, lid]
    return revolve_profile(
        radii, [0, 0.03, height, height + radius - min(lid, radius), height + cap + 0.2]
    )


def generate_flask(sampler: ParameterSampler) -> Mesh:
    """Flat bottles of sauce, glue or detergent; some lean, or have a spray head or a grip."""
    width = sampler.uniform(0.16, 0.3)
    neck = sampler.uniform(0.04, 0.09)
    shoulder = sampler.uniform(0.55, 0.85)
    profile = [
        [width * sampler.uniform(0.8, 1), 0],
        [width, 0.04],
        [width * sampler.uniform(0.8, 1.1), shoulder / 2],
    ]
    profile += [
        [width * sampler.uniform(0.7, 1), shoulder],
        [neck, sampler.uniform(shoulder + 0.05, 0.92)],
        [neck, 0.93],
    ]
    radii, heights = smooth_polyline(profile, 1).T
    body = revolve_profile(radii, heights, sampler.uniform(0.45, 1))
    body[..., 2] *= np.interp(body[..., 1], [shoulder, 0.92], [sampler.uniform(0.45, 0.85), 1])
    cap = revolve_profile(
        [neck * 1.1, neck * 1.1, neck * sampler.uniform(0.2, 1.1)],
        [0.9, 0.97, sampler.uniform(1, 1.1)],
        sides=12,
    )
    spray = make_rounded_box((-sampler.uniform(0.1, 0.22), 0.1), (0.97, 1.09), neck, 0.03)
    grip = sweep_tube(
        smooth_polyline([[0, 0.88, 0], [width * 1.2, 0.8, 0], [width * 0.8, 0.4, 0]]), 0.035
    )
    mesh = merge_meshes(
        [
            body,
            cap,
            sampler.include_with_probability(0.15, spray),
            sampler.include_with_probability(0.12, grip),
        ]
    )
    mesh[..., 0] += sampler.choice(0, 0, sampler.uniform(0, 0.12)) * mesh[..., 1] ** 3
    return mesh


def generate_pouch(sampler: ParameterSampler) -> Mesh:
    """Bags and tubes, pinched shut at one end or at both."""
    x = sampler.uniform(0.12, 0.42)
    z = sampler.uniform(0.08, 0.2)
    along = np.linspace(0, 1, 10)
    swell = (
        np.sin(np.pi * along) ** sampler.uniform(0.4, 0.8)
        if sampler.bernoulli(0.5)
        else 1 - along ** sampler.uniform(1, 3)
    )
    rings = revolve_profile(np.ones(10), along, sampler.uniform(0.6, 1), sides=16)
    rings[..., 0] *= x
    rings[..., 2] *= z * np.interp(rings[..., 1], along, np.nan_to_num(swell) + 0.04)
    return rings


def generate_pot(sampler: ParameterSampler) -> Mesh:
    """Pots, beakers, pitchers, kettles and watering cans: round, open or lidded."""
    height = sampler.uniform(0.5, 1.5)
    rim = sampler.uniform(0.28, 0.5)
    belly = sampler.uniform(0.36, 0.52)
    profile = smooth_polyline(
        [
            [sampler.uniform(0.25, 0.45), 0],
            [belly, height * sampler.uniform(0.25, 0.6)],
            [rim, height],
        ]
    )
    if sampler.bernoulli(0.55):
        body = make_open_vessel(profile, sampler.uniform(0.012, 0.04))
    else:
        lid = [
            [0.7 * rim, height + sampler.uniform(0, 0.1)],
            [0.06, height + 0.11],
            [0.06, height + sampler.uniform(0.1, 0.2)],
        ]
        body = revolve_profile(*np.concatenate([profile, lid]).T)
    out = belly + sampler.uniform(0.2, 0.35)
    loop = [[rim, 0.9 * height], [out, 0.92 * height], [out, 0.35 * height], [belly, 0.3 * height]]
    handle = sweep_tube(
        smooth_polyline(np.pad(loop, [(0, 0), (0, 1)]) - [0.02, 0, 0]), sampler.uniform(0.025, 0.05)
    )
    spout = sweep_tube(
        [[-belly, 0.35 * height, 0], [-out - sampler.uniform(0, 0.3), height, 0]], [0.08, 0.04]
    )
    return merge_meshes(
        [
            body,
            sampler.include_with_probability(
                0.55, merge_meshes([handle, sampler.include_with_probability(0.35, spout)])
            ),
        ]
    )


def generate_fruit(sampler: ParameterSampler) -> Mesh:
    """Balls, eggs, apples and pears, and long bent ones."""
    angles = np.linspace(0.08, np.pi - 0.08, 14)
    radii, heights = np.sin(angles), -np.cos(angles)
    if sampler.bernoulli(0.3):
        arc, thickness = sampler.uniform(0.1, 1) * heights, sampler.uniform(0.07, 0.16)
        path = np.stack([0.5 * heights, 0 * arc, 0.3 * arc**2], axis=1)
        return sweep_tube(
            path,
            thickness
            * radii ** sampler.uniform(0.3, 0.6)
            * (1 + sampler.uniform(-0.3, 0.3) * heights),
        )
    radii = radii ** sampler.uniform(0.7, 1) * (
        1 + sampler.choice(0, sampler.uniform(0, 0.45)) * heights
    )
    return revolve_profile(radii, -heights * sampler.choice(1, sampler.uniform(0.75, 1.5)))


def generate_fitting(sampler: ParameterSampler) -> Mesh:
    """Machine parts, plugs and gadgets: a body with blocks and bosses on it."""
    x = 0.5
    y = sampler.uniform(0.12, 0.5)
    z = sampler.uniform(0.2, 0.5)
    if sampler.bernoulli(0.35):
        radii = np.repeat([sampler.uniform(0.2, 0.5) for _ in range(3)], 2)
        return revolve_profile(
            radii, np.repeat(np.cumsum([sampler.uniform(0.1, 0.5) for _ in range(4)]), 2)[1:-1]
        )
    parts = [make_rounded_box(x, y, z, min(y, z) * sampler.uniform(0.03, 0.6))]
    for _ in range(sampler.randint(1, 3)):
        size = sampler.uniform(0.08, 0.9 * z)
        rise = y + sampler.uniform(0.05, 0.4)
        offset = sampler.uniform(-0.3, 0.3)
        boss = sampler.choice(
            revolve_profile([size] * 2, [0, rise]),
            make_box(size, (0, rise), z * sampler.uniform(0.5, 1)),
        )
        parts += [
            translate_mesh(boss, offset),
            sampler.include_with_probability(0.3, translate_mesh(boss, -offset)),
        ]
    return merge_meshes(
        [
            *parts,
            sampler.include_with_probability(
                0.2, rotate_mesh(revolve_profile([0.6 * y] * 2, [0, 0.75]), 2, np.pi / 2)
            ),
        ]
    )


def generate_shoe(sampler: ParameterSampler) -> Mesh:
    """Shoes, irons and mice: high at one end, and rounded at the other."""
    along = np.linspace(0, 1, 12)
    widths = sampler.uniform(0.15, 0.3) * (
        np.sin(np.pi * (0.04 + 0.92 * along)) ** sampler.uniform(0.25, 0.6)
    )
    heights = np.interp(
        along,
        [0, sampler.uniform(0.25, 0.5), 0.7, 1],
        [sampler.uniform(0.2, 0.5), sampler.uniform(0.3, 0.5), 0.2, 0.08],
    )
    arch = np.linspace(0, np.pi, 10)
    x, y = np.outer(widths, np.cos(arch)), np.outer(heights, np.abs(np.sin(arch)) ** 0.6)
    return loft_rings(stack_xyz(x, y, along[:, None]))
