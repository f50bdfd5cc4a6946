"""Furniture legs and frames. Each supports a top of half-sides `x` and `z` at `height`."""

import numpy as np

from pointfill.data.generated.components import make_beam, make_bent_tube, make_box
from pointfill.data.generated.primitives import (
    make_superellipsoid,
    make_torus,
    revolve_profile,
    smooth_polyline,
    sweep_tube,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_linearly,
    repeat_radially,
    rotate_mesh,
    translate_mesh,
)


def make_wooden_leg(sampler: ParameterSampler, radius: float, height: float) -> Mesh:
    """An upright leg: square, tapered, turned, or curved out toward +X and +Z."""
    style = sampler.uniform(0, 1)
    if style < 0.42:
        return make_box(radius, (0, height), radius)
    if style < 0.77:
        return revolve_profile(
            [radius * sampler.uniform(0.5, 0.85), radius],
            [0, height],
            sampler.choice(0, 0, 1),
            sides=10,
        )
    if style < 0.92:
        radii = radius * np.linspace(0.65, 1.1, 10) * sampler.rng.uniform(0.65, 1.25, 10)
        heights = height * np.array([0, 0.05, 0.1, 0.16, 0.45, 0.62, 0.68, 0.72, 0.77, 0.8])
        return merge_meshes(
            [
                revolve_profile(radii, heights, sides=8),
                make_box(radius, (0.8 * height, height), radius),
            ]
        )
    out = radius * np.array([1, -0.5, -0.3, 1, 0])
    path = smooth_polyline(
        np.stack([out, height * np.array([0, 0.15, 0.45, 0.82, 1]), out], axis=1), 1
    )
    return sweep_tube(path, radius * np.linspace(0.55, 1.35, len(path)))


def make_apron(x: float, z: float, top: float, drop: float, thickness: float = 0.02) -> Mesh:
    """Four boards around a rectangle."""
    y, half = (top - drop, top), thickness / 2
    side, end = make_box((x - half, x + half), y, z), make_box(x, y, (z - half, z + half))
    return merge_meshes([mirror_mesh(side), mirror_mesh(end, [2])])


def make_stretchers(sampler: ParameterSampler, x: float, z: float, y: float, radius: float) -> Mesh:
    """Low rails between four legs: at the sides alone, or as an H, a box or a cross."""
    roundness, style = sampler.choice(0, 0, 1), sampler.uniform(0, 1)
    if style < 0.1:
        return mirror_mesh(sweep_tube([[x, y, z], [-x, y, -z]], radius, roundness))
    sides = mirror_mesh(sweep_tube([[x, y, z], [x, y, -z]], radius, roundness))
    if style < 0.3:
        return sides
    y, z = (y, 0) if style < 0.62 else (y * sampler.choice(1, 1.4), z)
    cross = sweep_tube([[x, y, z], [-x, y, z]], radius, roundness)
    return merge_meshes([sides, mirror_mesh(cross, [2]) if z else cross])


def make_joined_legs(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    radius = sampler.uniform(0.016, 0.042)
    x, z = x - radius, z - radius
    return merge_meshes(
        [
            mirror_mesh(translate_mesh(make_wooden_leg(sampler, radius, height), x, 0, z), (0, 2)),
            sampler.include_with_probability(
                0.85, make_apron(x, z, height, min(sampler.uniform(0.05, 0.12), height / 3))
            ),
            sampler.include_with_probability(
                0.25,
                make_stretchers(sampler, x, z, height * sampler.uniform(0.15, 0.3), radius * 0.55),
            ),
        ]
    )


def make_splayed_legs(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    inset = min(sampler.uniform(0.1, 0.22) * height, 0.5 * min(x, z))
    radius = sampler.uniform(0.012, 0.026)
    top = np.array([x - inset, height, z - inset])
    leg = sweep_tube([[x, 0, z], top], [radius * sampler.uniform(0.5, 1), radius])
    if sampler.bernoulli(0.2):
        leg = make_bent_tube([top - [0.08, 0, 0], [x, 0, z], top - [0, 0, 0.08]], 0.006, 0.02)
    frame = sampler.include_with_probability(
        0.5, make_apron(top[0], top[2], height, sampler.uniform(0.03, 0.06))
    )
    return merge_meshes([mirror_mesh(leg, (0, 2)), frame])


def make_metal_frame(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    """Square tube: four legs, a closed loop at each end, or the edges of a whole box."""
    r, style = sampler.uniform(0.01, 0.025), sampler.uniform(0, 1)
    x, z = x - r, z - r
    parts = [mirror_mesh(translate_mesh(make_box(r, (0, height), r), x, 0, z), (0, 2))]
    parts.append(make_apron(x, z, height, 2 * r, 2 * r))
    if style < 0.35:
        parts.append(mirror_mesh(make_box((x - r, x + r), (0, 2 * r), z)))
    elif style < 0.55:
        parts.append(make_apron(x, z, 2 * r + sampler.choice(0, 0.12), 2 * r, 2 * r))
    return merge_meshes(parts)


def make_crossed_legs(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    """An X or an A at each end."""
    x = x * sampler.uniform(0.7, 0.95)
    width = sampler.uniform(0.02, 0.06)
    crossed = sampler.bernoulli(0.55)
    top = -0.85 * z if crossed else z * sampler.uniform(0.1, 0.55)
    end = [
        mirror_mesh(
            make_beam([x, 0, 0.9 * z], [x, height, top], width, width * sampler.uniform(1, 1.7)),
            [2],
        )
    ]
    end.append(translate_mesh(make_box(width / 2, (height - 0.04, height), 0.92 * z), x))
    if not crossed:
        end.append(translate_mesh(make_box(width / 2, 0.02, (0.9 * z + top) / 2), x, height / 2))
    return merge_meshes(
        [
            mirror_mesh(merge_meshes(end)),
            sampler.include_with_probability(
                0.75, translate_mesh(make_box(x, 0.02, 0.015), y=height / 2)
            ),
        ]
    )


def make_column_legs(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    """An office desk's two posts, each on a long foot."""
    r, back = sampler.uniform(0.018, 0.035), -z * sampler.choice(0, 0, 0.55)
    end = [
        translate_mesh(make_box(r, (0, height), r * sampler.uniform(1, 2.5)), z=back),
        make_box(r, (0, sampler.uniform(0.025, 0.05)), 0.95 * z),
        make_box(r, (height - 0.03, height), 0.85 * z),
    ]
    rail = translate_mesh(
        make_box(x - r, sampler.choice(0.025, 0.025, 0.14), 0.012),
        0,
        height * sampler.uniform(0.6, 0.8),
        back,
    )
    return merge_meshes(
        [
            mirror_mesh(translate_mesh(merge_meshes(end), x - r)),
            sampler.include_with_probability(0.7, rail),
        ]
    )


def make_central_column(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    """A post on a plate, a tulip's flare, or a turned column on three or four feet."""
    extent = min(x, z, 0.4) * sampler.uniform(0.65, 1)
    radius = sampler.uniform(0.018, 0.045)
    style = sampler.uniform(0, 1)
    if style < 0.35:
        plate = revolve_profile(
            [extent, extent, radius],
            [0, 0.012, sampler.uniform(0.013, 0.04)],
            sampler.choice(0, 1, 1),
        )
        return merge_meshes(
            [plate, revolve_profile([radius] * 2, [0, height], sampler.choice(0, 1, 1), sides=12)]
        )
    if style < 0.55:
        profile = [[extent, 0], [extent, 0.012], [radius, 0.05], [radius, 0.9 * height]]
        radii, heights = smooth_polyline([*profile, [3 * radius, height]]).T
        return revolve_profile(radii, heights, sides=16)
    hub = height * sampler.choice(0.04, sampler.uniform(0.15, 0.4))
    foot = smooth_polyline(
        [[0, hub, 0], [0.5 * extent, hub * sampler.uniform(0.6, 1.1), 0], [1.2 * extent, 0.015, 0]],
        1,
    )
    radii = radius * (1 + sampler.choice(0, 1.5) * sampler.rng.random(8))
    feet = repeat_radially(
        sweep_tube(foot, sampler.uniform(0.012, 0.028), sampler.choice(0, 1)),
        sampler.choice(3, 4, 4),
    )
    return merge_meshes([feet, revolve_profile(radii, np.linspace(0.7 * hub, height, 8), sides=12)])


def make_ring_of_legs(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    """Three or four legs under a round top, straight or bowed inwards."""
    top, radius = min(x, z) * sampler.uniform(0.7, 0.95), sampler.uniform(0.008, 0.022)
    foot = top + height * sampler.uniform(0, 0.16)
    waist = (top + foot) / 2 * sampler.choice(1, 1, 1, sampler.uniform(0.1, 0.6))
    path = smooth_polyline([[foot, 0, 0], [waist, height * 0.5, 0], [top, height, 0]])
    y = height * sampler.uniform(0.25, 0.45)
    ring = make_torus(float(np.interp(y, path[:, 1], path[:, 0])), radius * 0.7, y)
    legs = rotate_mesh(
        repeat_radially(sweep_tube(path, radius), sampler.choice(3, 4, 4)), 1, np.pi / 4
    )
    return merge_meshes([legs, sampler.include_with_probability(0.55, ring)])


def make_sled(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    """A runner of bent tube at each side."""
    r, out = sampler.uniform(0.006, 0.012), x + sampler.uniform(0, 0.05)
    side = [[0, height, 0.7 * z], [x, height, 0.7 * z], [out, 0, z], [out, 0, -1.1 * z]]
    return mirror_mesh(
        make_bent_tube([*side, [x, height, -0.6 * z], [0, height, -0.6 * z]], r, 0.04)
    )


def make_tube_legs(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    """Four legs that run in under the seat."""
    foot = [x + sampler.uniform(0, 0.05), 0, z + sampler.uniform(0.01, 0.07)]
    knee = [0.85 * x, height, 0.75 * z]
    start = [0, height, knee[2] * sampler.choice(0, 1)]
    return mirror_mesh(
        make_bent_tube(
            [start, knee, foot], sampler.uniform(0.008, 0.014), sampler.uniform(0.03, 0.08)
        ),
        (0, 2),
    )


def make_caster_base(sampler: ParameterSampler, height: float) -> Mesh:
    """An office chair's gas lift on five arms with twin casters."""
    extent = sampler.uniform(0.27, 0.35)
    lift = sampler.uniform(0.075, 0.095)
    hub = sampler.uniform(0.1, 0.17)
    arm = sweep_tube(
        [[0, hub, 0], [extent, lift, 0]],
        [sampler.uniform(0.018, 0.027), sampler.uniform(0.011, 0.018)],
        sampler.choice(0, 1),
    )
    caster = merge_meshes(
        [
            translate_mesh(
                rotate_mesh(revolve_profile([0.028] * 2, [-0.025, 0.025], sides=10), 2, np.pi / 2),
                0,
                0.028,
                0.012,
            ),
            make_box(0.008, (0.04, lift), 0.008),
        ]
    )
    radii = [sampler.uniform(0.026, 0.036)] * 2 + [sampler.uniform(0.014, 0.025)] * 2
    column = revolve_profile(radii, [hub - 0.05, 0.65 * height, 0.65 * height, height], sides=10)
    return merge_meshes(
        [
            rotate_mesh(
                repeat_radially(merge_meshes([arm, translate_mesh(caster, extent)]), 5),
                1,
                sampler.uniform(0, 1.3),
            ),
            column,
        ]
    )


def make_trestle(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    x, radius = x * sampler.uniform(0.6, 0.92), sampler.uniform(0.014, 0.04)
    if sampler.bernoulli(0.5):
        end = mirror_mesh(
            sweep_tube([[x, 0, z * 0.9], [x, height, z * sampler.choice(-0.8, 0.4)]], radius, 0),
            [2],
        )
    else:
        post = make_superellipsoid(
            [x, height / 2, 0], [2 * radius, height, sampler.uniform(0.05, z)]
        )
        end = merge_meshes(
            [
                post,
                repeat_linearly(
                    make_superellipsoid([x, 0, 0], [2 * radius, 0.04, 1.8 * z]),
                    1,
                    0.02,
                    height - 0.02,
                    2,
                ),
            ]
        )
    return merge_meshes(
        [
            mirror_mesh(end),
            make_superellipsoid(
                [0, height * sampler.uniform(0.3, 0.9), 0],
                [2 * x, sampler.uniform(0.03, 0.08), 0.03],
            ),
        ]
    )


def make_panels(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    thickness = sampler.uniform(0.018, 0.06)
    parts = [
        mirror_mesh(
            make_superellipsoid([x - thickness / 2, height / 2, 0], [thickness, height, 2 * z])
        )
    ]
    if sampler.bernoulli(0.5):
        drop = height * sampler.uniform(0.3, 1)
        parts.append(
            make_superellipsoid(
                [0, height - drop / 2, -z * sampler.uniform(0.5, 0.95)], [2 * x, drop, 0.018]
            )
        )
    if sampler.bernoulli(0.4):
        parts.append(
            make_superellipsoid(
                [0, height * sampler.uniform(0.05, 0.8), 0], [2 * x, thickness, 2 * z]
            )
        )
    return merge_meshes(parts)
