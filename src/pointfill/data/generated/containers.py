"""Bins and kitchen containers, in meters."""

import numpy as np

from pointfill.data.generated.components import (
    loft_rectangles,
    make_bent_tube,
    make_box,
    make_open_vessel,
    make_rounded_box,
)
from pointfill.data.generated.primitives import (
    make_wheel,
    revolve_profile,
    smooth_polyline,
    sweep_tube,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    rotate_mesh,
    translate_mesh,
)


def generate_wheelie_bin(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.22, 0.33)
    height = sampler.uniform(0.88, 1.08)
    taper = sampler.uniform(0.68, 0.88)
    corner = sampler.uniform(0.04, 0.12)
    z = x * sampler.uniform(1.05, 1.3)
    lip = sampler.uniform(0.015, 0.035)
    radius = sampler.uniform(0.09, 0.15)
    collar, dome = height - sampler.uniform(0.04, 0.12), sampler.uniform(0.01, 0.07)
    levels = [(0, x * taper, z * taper), (collar, x, z), (collar, x + lip, z + lip)]
    levels += [(height, x + lip, z + lip), (height + 0.02, x + lip, z + lip)]
    body = loft_rectangles(
        [
            *levels,
            (height + 0.02 + dome, x * sampler.uniform(0.6, 0.9), z * sampler.uniform(0.6, 0.9)),
        ],
        corner,
    )
    body[..., 1] -= sampler.uniform(0, 0.08) * body[..., 2] * (body[..., 1] > 0.5)
    axle = -z * taper - sampler.uniform(-0.02, 0.04)
    grip = -z - lip - sampler.uniform(0.04, 0.07)
    y = height + 0.01
    side = [
        translate_mesh(make_wheel(radius, 0.05), x * taper + 0.035, radius, axle),
        sweep_tube([[0, radius, axle], [x * taper + 0.03, radius, axle]], 0.012),
        make_bent_tube([[0, y, grip], [0.75 * x, y, grip], [0.75 * x, y - 0.04, -z]], 0.015, 0.02),
    ]
    return merge_meshes([body, mirror_mesh(merge_meshes(side))])


def generate_waste_bin(sampler: ParameterSampler) -> Mesh:
    """Baskets, buckets and drums, open or under a flat, domed or swinging lid."""
    radius, roundness = sampler.uniform(0.12, 0.3), sampler.choice(1, 1, 1, 0.25, 0.4)
    height = radius * sampler.uniform(2, 4.2)
    foot = radius * sampler.choice(1, sampler.uniform(0.68, 0.92), sampler.uniform(0.68, 0.92))
    depth = 1 if roundness == 1 else sampler.uniform(0.6, 1)
    rim = radius * sampler.uniform(1.01, 1.08)
    profile = [[foot, 0], [radius, 0.95 * height], [rim, 0.95 * height], [rim, height]]
    if sampler.bernoulli(0.5):
        parts = [make_open_vessel(profile, sampler.uniform(0.003, 0.01), roundness, depth)]
    else:
        rise = radius * sampler.choice(0.06, sampler.uniform(0.15, 0.4), sampler.uniform(0.5, 1))
        lid = [[rim * np.cos(a), height + rise * np.sin(a)] for a in (0.4, 0.8, 1.2)]
        pedal = make_box(0.04, (0.01, 0.03), (0, foot * depth + 0.05))
        radii, heights = np.array(profile + lid).T
        parts = [
            revolve_profile(radii, heights, roundness, depth),
            sampler.include_with_probability(0.3, pedal),
        ]
    y, out = 0.85 * height, rim + 0.035
    grip = make_bent_tube(
        [[0.9 * radius, y, -0.05], [out, y, -0.05], [out, y, 0.05], [0.9 * radius, y, 0.05]],
        0.007,
        0.02,
    )
    return merge_meshes([*parts, sampler.include_with_probability(0.25, mirror_mesh(grip))])


def generate_carton(sampler: ParameterSampler) -> Mesh:
    """A closed box, a gable-topped drink carton, or a packing case with its flaps up."""
    x, style = sampler.uniform(0.035, 0.1), sampler.uniform(0, 1)
    z, height = x * sampler.uniform(0.3, 1), x * sampler.uniform(0.7, 3.4)
    if style < 0.55:
        return make_rounded_box(x, (0, height), z, x * sampler.uniform(0.01, 0.08))
    if style < 0.8:
        z, height = x * sampler.uniform(0.7, 1), x * sampler.uniform(2.5, 5.5)
        ridge = height + z * sampler.uniform(0.5, 0.9)
        levels = [(0, x, z), (height, x, z), (ridge, x, 0.03 * z), (ridge + 0.35 * z, x, 0.03 * z)]
        return loft_rectangles(levels, 0.04 * x)
    z, height = x * sampler.uniform(0.6, 1), x * sampler.uniform(0.8, 1.7)
    flaps = [
        rotate_mesh(
            translate_mesh(
                rotate_mesh(make_box(a, (0, z), 0.01 * x), 0, sampler.uniform(0, 2.4)), 0, height, b
            ),
            1,
            n * np.pi / 2,
        )
        for n, (a, b) in enumerate([(x, z), (z, x)] * 2)
    ]
    return merge_meshes(
        [
            make_open_vessel([[x, 0], [x, height]], 0.02 * x, 0, z / x),
            sampler.include_with_probability(0.6, merge_meshes(flaps)),
        ]
    )


def generate_can(sampler: ParameterSampler) -> Mesh:
    radius = sampler.uniform(0.03, 0.055)
    height = radius * sampler.uniform(0.7, 4.8)
    neck = sampler.choice(1, 1, 0.83)
    dip = radius * sampler.uniform(0.02, 0.1)
    bevel = min(0.25 * radius, 0.2 * height)
    radii = radius * np.array([neck, 1, 1, neck, neck - 0.05, neck - 0.07])
    return revolve_profile(radii, [0, bevel, height - bevel, height, height, height - dip])


def generate_bottle(sampler: ParameterSampler) -> Mesh:
    radius = sampler.uniform(0.03, 0.05)
    neck = sampler.choice(sampler.uniform(0.011, 0.018), sampler.uniform(0.011, 0.018), 0.026)
    body = radius * sampler.uniform(2, 5)
    shoulder = body + radius * sampler.uniform(0.4, 2)
    top = shoulder + sampler.choice(0.01, sampler.uniform(0.02, 0.09))
    waist = radius * sampler.choice(1, 1, sampler.uniform(0.82, 1.1))
    profile = [
        [0.85 * radius, 0],
        [radius, 0.008],
        [waist, body / 2],
        [radius, body],
        [neck, shoulder],
    ]
    radii, heights = smooth_polyline([*profile, [neck, top]], 1).T
    flat = sampler.bernoulli(0.3)
    flask = revolve_profile(radii, heights, sampler.uniform(0.5, 0.9) if flat else 1, sides=20)
    if flat:
        squash = np.interp(flask[..., 1], [body, shoulder], [sampler.uniform(0.5, 0.7), 1])
        flask[..., 2] *= squash
    return merge_meshes(
        [
            flask,
            revolve_profile(
                [neck * sampler.uniform(1, 1.25)] * 2,
                [top, top + sampler.uniform(0.01, 0.025)],
                sides=12,
            ),
        ]
    )


def generate_mug(sampler: ParameterSampler) -> Mesh:
    """Mugs, cups and jugs."""
    radius = sampler.uniform(0.036, 0.05)
    height = radius * sampler.uniform(1.4, 3)
    foot = radius * sampler.choice(0.97, 0.97, sampler.uniform(0.5, 0.85))
    profile = smooth_polyline(
        [[foot, 0], [(foot + 3 * radius) / 4, 0.3 * height], [radius, height]], 1
    )
    out, inner = radius * sampler.uniform(1.55, 1.85), (foot + 3 * radius) / 4 - 0.003
    loop = [[radius - 0.002, 0.84 * height, 0], [out, 0.88 * height, 0], [out, 0.35 * height, 0]]
    handle = sweep_tube(
        smooth_polyline([*loop, [inner, 0.22 * height, 0]]), sampler.uniform(0.003, 0.0055)
    ) * [1, 1, sampler.uniform(1, 1.8)]
    return merge_meshes(
        [
            make_open_vessel(profile, sampler.uniform(0.002, 0.005)),
            sampler.include_with_probability(0.8, handle),
        ]
    )


def generate_bowl(sampler: ParameterSampler) -> Mesh:
    """Bowls, plates and saucepans."""
    radius, style = sampler.uniform(0.07, 0.14), sampler.uniform(0, 1)
    if style < 0.25:
        height = radius * sampler.uniform(0.35, 1.3)
        pan = make_open_vessel(
            [[0.9 * radius, 0], [radius, 0.25 * height], [radius, height]], 0.003
        )
        handle = sweep_tube(
            [[radius, 0.85 * height, 0], [radius * sampler.uniform(2.2, 2.8), 1.1 * height, 0]],
            0.009,
        )
        ears = mirror_mesh(
            make_box((radius, radius + 0.03), (0.8 * height, 0.8 * height + 0.008), 0.035)
        )
        return merge_meshes([pan, sampler.choice(handle, ears)])
    height = radius * sampler.choice(
        sampler.uniform(0.15, 0.3), sampler.uniform(0.5, 1), sampler.uniform(0.5, 1)
    )
    foot = radius * sampler.uniform(0.35, 0.6)
    belly = [radius * sampler.uniform(0.75, 1), height * sampler.uniform(0.2, 0.45)]
    outside = smooth_polyline([[foot, 0], belly, [radius, height]])
    inside = outside[::-1] * [0.96, 0.95] + [0, 0.05 * height]
    return revolve_profile(*np.concatenate([outside, inside]).T)


def generate_vessel(sampler: ParameterSampler) -> Mesh:
    """Bottles, vases, bowls, mugs and cartons."""
    knots = sampler.randint(2, 5)
    profile = np.stack(
        [sampler.rng.uniform(0.45, 1, knots) * sampler.uniform(0.2, 0.9), np.linspace(0, 1, knots)],
        1,
    )
    if sampler.bernoulli(0.4):
        profile[:, 0] = profile[0, 0]
    if sampler.bernoulli(0.45):
        neck = profile[-1, 0] * sampler.uniform(0.15, 0.5)
        profile = np.concatenate(
            [profile, [[neck, sampler.uniform(1.05, 1.4)], [neck, sampler.uniform(1.4, 1.7)]]]
        )
    profile = smooth_polyline(profile, sampler.randint(0, 2))
    handle_at = float(np.interp(0.5, profile[:, 1], profile[:, 0]))
    if sampler.bernoulli(0.45):
        profile = np.concatenate(
            [profile, np.maximum(profile[::-1] - [sampler.uniform(0.01, 0.04), 0], [0.01, 0.04])]
        )
    roundness = sampler.choice(1, 1, 1, 0.4, 0)
    parts = [
        revolve_profile(
            profile[:, 0],
            profile[:, 1],
            roundness,
            1 if roundness == 1 else sampler.uniform(0.4, 1),
        )
    ]
    if sampler.bernoulli(0.3):
        inner, outer = handle_at * 0.9, handle_at + sampler.uniform(0.2, 0.35)
        parts.append(
            sweep_tube(
                smooth_polyline(
                    [[inner, 0.25, 0], [outer, 0.3, 0], [outer, 0.85, 0], [inner, 0.85, 0]]
                ),
                sampler.uniform(0.025, 0.05),
            )
        )
    return merge_meshes(parts)
