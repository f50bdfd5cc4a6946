"""Lamps, in meters."""

import numpy as np

from pointfill.data.generated.components import make_bent_tube
from pointfill.data.generated.primitives import (
    loft_rings,
    make_superellipse,
    make_superellipsoid,
    revolve_profile,
    smooth_polyline,
    sweep_tube,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    repeat_radially,
    rotate_mesh,
    translate_mesh,
)


def generate_floor_lamp(sampler: ParameterSampler) -> Mesh:
    height = sampler.uniform(1.15, 1.65)
    radius = sampler.uniform(0.13, 0.25)
    style = sampler.uniform(0, 1)
    head = _make_shade(sampler, radius)
    if style < 0.15:
        hub = height * sampler.uniform(0.55, 0.95)
        legs = repeat_radially(
            sweep_tube(
                [[sampler.uniform(0.22, 0.35), 0, 0], [0, hub, 0]], sampler.uniform(0.009, 0.016)
            ),
            3,
        )
        return merge_meshes(
            [legs, sweep_tube([[0, hub, 0], [0, height, 0]], 0.012), translate_mesh(head, y=height)]
        )
    parts, stem = [_make_foot(sampler, sampler.uniform(0.11, 0.18))], sampler.uniform(0.008, 0.016)
    if style < 0.3:
        arm_length = sampler.uniform(0.3, 1)
        arc = smooth_polyline(
            [
                [0, 0, 0],
                [0, height * 1.1, 0],
                [0.7 * arm_length, height * 1.25, 0],
                [arm_length, height * 1.1, 0],
            ]
        )
        return merge_meshes(
            [
                *parts,
                sweep_tube(arc, stem),
                translate_mesh(_make_shade(sampler, 0.7 * radius), *arc[-1]),
            ]
        )
    parts.append(sweep_tube([[0, 0, 0], [0, height, 0]], stem))
    if style < 0.5:
        for n in range(sampler.randint(1, 3)):
            spot = translate_mesh(
                rotate_mesh(
                    _make_reflector(sampler, sampler.uniform(0.05, 0.08)),
                    2,
                    sampler.uniform(0.6, 2.2),
                ),
                stem,
                height - 0.22 * n,
            )
            parts.append(rotate_mesh(spot, 1, sampler.uniform(0, 6.3)))
    else:
        parts.append(translate_mesh(head * [1, -0.5, 1] if style < 0.62 else head, y=height))
    return merge_meshes(parts)


def generate_table_lamp(sampler: ParameterSampler) -> Mesh:
    radius, height = sampler.uniform(0.1, 0.2), sampler.uniform(0.18, 0.42)
    body = np.stack(
        [radius * sampler.rng.uniform(0.1, 0.7, 4), height * np.linspace(0, 0.8, 4)], axis=1
    )
    radii, heights = smooth_polyline([*body, [0.01, 0.85 * height]], 1).T
    vase = revolve_profile(radii, heights, sampler.choice(1, 1, 1, 0), sides=16)
    base = (
        vase
        if sampler.bernoulli(0.6)
        else _make_foot(sampler, radius * sampler.uniform(0.45, 0.75))
    )
    top = height + 0.8 * radius
    return merge_meshes(
        [
            base,
            sweep_tube([[0, 0, 0], [0, top, 0]], sampler.uniform(0.005, 0.012)),
            translate_mesh(_make_shade(sampler, radius), y=top),
        ]
    )


def generate_desk_lamp(sampler: ParameterSampler) -> Mesh:
    """A reflector on a jointed arm or a gooseneck."""
    elbow = [sampler.uniform(-0.15, 0.03), sampler.uniform(0.22, 0.38), 0]
    wrist = [sampler.uniform(0.06, 0.3), sampler.uniform(0.33, 0.55), 0]
    path = [[0, 0, 0], elbow, wrist]
    arm = make_bent_tube(path, sampler.uniform(0.005, 0.01), sampler.choice(0.02, 0.2))
    if sampler.bernoulli(0.3):
        arm = merge_meshes(
            translate_mesh(make_bent_tube(path, 0.004, 0.02), s, -s) for s in (-0.01, 0.01)
        )
    head = rotate_mesh(
        _make_reflector(sampler, sampler.uniform(0.045, 0.09)), 2, sampler.uniform(0, 1.1)
    )
    return merge_meshes(
        [_make_foot(sampler, sampler.uniform(0.06, 0.1)), arm, translate_mesh(head, *wrist)]
    )


def generate_ceiling_lamp(sampler: ParameterSampler) -> Mesh:
    """A pendant, a bar of spots, or a chandelier."""
    drop, style = sampler.uniform(0.15, 0.7), sampler.uniform(0, 1)
    rose = revolve_profile([sampler.uniform(0.04, 0.07)] * 2, [-0.025, 0], sides=12)
    if style < 0.25:
        x, count = sampler.uniform(0.15, 0.4), sampler.randint(2, 4)
        spot = _make_reflector(sampler, sampler.uniform(0.03, 0.05))
        spots = [
            translate_mesh(
                merge_meshes(
                    [
                        sweep_tube([[0, 0, 0], [0, 0.07, 0]], 0.006),
                        rotate_mesh(
                            rotate_mesh(spot, 0, sampler.uniform(0, 1)), 1, sampler.uniform(-1, 1)
                        ),
                    ]
                ),
                s,
                -0.08,
            )
            for s in np.linspace(-x, x, count)
        ]
        return merge_meshes([make_superellipsoid([0, -0.01, 0], [2 * x + 0.1, 0.02, 0.05]), *spots])
    cord = sweep_tube([[0, 0, 0], [0, -drop, 0]], sampler.uniform(0.003, 0.008))
    if style < 0.75:
        return merge_meshes(
            [
                rose,
                cord,
                translate_mesh(
                    sampler.choice(_make_shade, _make_reflector)(
                        sampler, sampler.uniform(0.1, 0.25)
                    ),
                    y=-drop,
                ),
            ]
        )
    arm_length = sampler.uniform(0.18, 0.35)
    arm = sweep_tube(
        smooth_polyline(
            [
                [0, 0, 0],
                [0.6 * arm_length, -sampler.uniform(0, 0.15), 0],
                [arm_length, -0.03, 0],
                [arm_length, 0.05, 0],
            ],
            1,
        ),
        0.007,
    )
    cup = revolve_profile(
        [0.015, sampler.uniform(0.02, 0.05), sampler.uniform(0.02, 0.07)],
        [0.04, 0.07, sampler.uniform(0.12, 0.18)],
        sides=10,
    )
    return merge_meshes(
        [
            rose,
            cord,
            translate_mesh(
                repeat_radially(
                    merge_meshes([arm, translate_mesh(cup, arm_length)]), sampler.randint(3, 6)
                ),
                y=-drop,
            ),
        ]
    )


def _make_foot(sampler: ParameterSampler, radius: float) -> Mesh:
    edge = sampler.uniform(0.01, 0.03)
    return revolve_profile(
        [radius, radius, 0.012],
        [0, edge, edge + sampler.choice(0, sampler.uniform(0, 0.05))],
        sampler.choice(1, 1, 1, 0),
    )


def _make_sheet(profile: np.ndarray, roundness: float = 1) -> Mesh:
    """A thin surface around the Y axis, open at both ends."""
    section = make_superellipse(roundness, 20)
    return loft_rings(
        np.array([np.insert(r * section, 1, y, axis=1) for r, y in profile]), capped=False
    )


def _make_shade(sampler: ParameterSampler, radius: float) -> Mesh:
    """A drum, a cone or a globe with a bulb in it, which hangs from the origin."""
    if sampler.bernoulli(0.15):
        return make_superellipsoid([0, -0.6 * radius, 0], [1.6 * radius] * 3, 1)
    tall = radius * sampler.uniform(0.9, 1.7)
    top = radius * sampler.choice(1, sampler.uniform(0.4, 0.85), sampler.uniform(0.4, 0.85))
    profile = np.array(
        [[top, 0], [(top + radius) / 2 * sampler.choice(1, 1, 0.9), -tall / 2], [radius, -tall]]
    )
    spider = repeat_radially(sweep_tube([[0, 0, 0], [top, 0, 0]], 0.003, 0), 3)
    bulb = revolve_profile([0.012, 0.03, 0.015], tall * np.array([-0.6, -0.3, 0]), sides=8)
    return merge_meshes([_make_sheet(profile, sampler.choice(1, 1, 1, 1, 0)), spider, bulb])


def _make_reflector(sampler: ParameterSampler, radius: float) -> Mesh:
    """A dome, a cone or a can that shines down from the origin."""
    socket, tall = radius * sampler.uniform(0.2, 0.9), radius * sampler.uniform(0.8, 2)
    belly = [radius * sampler.uniform(0.65, 1), -tall * sampler.uniform(0.3, 0.6)]
    return _make_sheet(
        smooth_polyline(
            [[0, 0.015], [socket, 0.015], [socket, -0.2 * tall], belly, [radius, -tall]], 1
        )
    )
