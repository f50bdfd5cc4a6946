"""Kitchen and household machines, in meters, facing +Z."""

import numpy as np

from pointfill.data.generated import bases
from pointfill.data.generated.components import (
    loft_rectangles,
    make_bent_tube,
    make_box,
    make_rounded_box,
    revolve_about_z,
)
from pointfill.data.generated.primitives import revolve_profile
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.storage import make_cabinet_fronts
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_linearly,
    translate_mesh,
)


def generate_stove(sampler: ParameterSampler) -> Mesh:
    x = sampler.choice(0.25, 0.3, 0.3, 0.45)
    z = sampler.uniform(0.28, 0.33)
    height = sampler.uniform(0.83, 0.9)
    ring = revolve_profile(
        [sampler.uniform(0.06, 0.1)] * 2, [height, height + sampler.uniform(0.005, 0.035)], sides=12
    )
    knob = translate_mesh(revolve_about_z([0.02, 0.017], [z, z + 0.03], 8), y=height - 0.06)
    parts = [
        make_box(x, (0.04, height), z),
        make_box(x - 0.02, (0, 0.04), z - 0.03),
        make_box(x - 0.015, (sampler.uniform(0.08, 0.22), height - 0.13), (z, z + 0.02)),
        translate_mesh(_make_handle(0.8 * x), 0, height - 0.18, z),
        mirror_mesh(translate_mesh(ring, x / 2, 0, 0.45 * z), (0, 2)),
        repeat_linearly(knob, 0, -0.75 * x, 0.75 * x, sampler.randint(4, 6)),
        sampler.include_with_probability(
            0.45,
            make_box(
                x,
                (height, height + sampler.uniform(0.04, 0.22)),
                (-z, sampler.uniform(0.02, 0.08) - z),
            ),
        ),
    ]
    return merge_meshes(parts)


def generate_appliance(sampler: ParameterSampler) -> Mesh:
    """Fridges, washing machines and microwave ovens."""
    x = sampler.uniform(0.27, 0.33)
    z = sampler.uniform(0.26, 0.34)
    style = sampler.uniform(0, 1)
    if style < 0.35:
        radius = sampler.uniform(0.17, 0.23)
        door = revolve_about_z(
            radius * np.array([1, 0.95, 0.72, 0.6]), z + np.array([0, 0.04, 0.04, 0.005]), 20
        )
        panel = make_box(x - 0.01, (0.72, 0.84), (z, z + 0.012))
        return merge_meshes(
            [
                make_rounded_box(x, (0, 0.85), z, sampler.uniform(0.005, 0.03)),
                translate_mesh(door, y=sampler.uniform(0.4, 0.47)),
                panel,
            ]
        )
    if style < 0.55:
        height, z = sampler.uniform(0.27, 0.38), sampler.uniform(0.16, 0.23)
        door = make_cabinet_fronts(sampler, (-x, 0.5 * x), (0, height), 1, 1)
        return merge_meshes(
            [
                make_rounded_box(x, (0, height), z, sampler.uniform(0.004, 0.02)),
                translate_mesh(door, z=z),
            ]
        )
    height = sampler.choice(0.85, sampler.uniform(1.3, 2), sampler.uniform(1.3, 2))
    columns = 1 + sampler.bernoulli(0.2)
    x, split = x * (1 + 0.5 * (columns - 1)), height * sampler.choice(0.36, 0.7)
    doors = [
        make_cabinet_fronts(sampler, (-x, x), y, columns, 1)
        for y in ((0.05, split), (split, height))
    ]
    return merge_meshes(
        [
            make_rounded_box(x, (0, height), z, sampler.uniform(0.005, 0.04)),
            translate_mesh(merge_meshes(doors), z=z),
        ]
    )


def generate_wood_stove(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.2, 0.36)
    lift = sampler.choice(0.02, sampler.uniform(0.1, 0.25), sampler.uniform(0.1, 0.25))
    tall = sampler.uniform(0.45, 0.9)
    z = x * sampler.uniform(0.65, 1)
    top = lift + tall
    corner = sampler.choice(0.01, 0.03, 0.3)
    flue = [[0, top - 0.1, -0.3 * z], [0, top + sampler.uniform(0.15, 1), -0.3 * z]]
    flue += [[0, flue[1][1], -z - 0.3]] * sampler.bernoulli(0.35)
    inset = 0.65 if corner > 0.1 else 0.88
    parts = [
        loft_rectangles([(lift, x, z), (top, x, z)], corner),
        loft_rectangles([(y, x + 0.02, z + 0.02) for y in (top, top + 0.025)], corner),
        make_box(0.65 * x, (lift + 0.2 * tall, top - 0.15 * tall), (0, z + 0.02)),
        mirror_mesh(
            translate_mesh(bases.make_wooden_leg(sampler, 0.025, lift), inset * x, 0, inset * z),
            (0, 2),
        ),
        sampler.include_with_probability(
            0.8, make_bent_tube(flue, sampler.uniform(0.055, 0.08), 0.12)
        ),
    ]
    return merge_meshes(parts)


def generate_screen(sampler: ParameterSampler) -> Mesh:
    """Monitors, televisions and open laptops."""
    x = sampler.uniform(0.2, 0.55)
    tall, lift = x * sampler.uniform(1.1, 1.55), sampler.uniform(0.04, 0.15)
    if sampler.bernoulli(0.25):
        lid = make_rounded_box(x, (0, tall), 0.02 * x, 0.01)
        lid[..., 2] -= sampler.uniform(0, 0.5) * lid[..., 1]
        return merge_meshes([lid, make_rounded_box(x, (0, 0.08 * x), (0, tall), 0.01)])
    parts = [
        make_rounded_box(x, (lift, lift + tall), sampler.uniform(0.008, 0.03), 0.008),
        make_rounded_box(
            0.7 * x,
            (lift + 0.1 * tall, lift + 0.75 * tall),
            (-sampler.uniform(0.03, 0.07), 0),
            0.02,
        ),
        make_box(sampler.uniform(0.02, 0.06), (0, lift + 0.3 * tall), (-0.06, -0.03)),
        revolve_profile(
            [x * sampler.uniform(0.35, 0.55)] * 2,
            [0, 0.015],
            sampler.choice(0, 0.3, 1),
            sampler.uniform(0.5, 0.8),
        ),
    ]
    return merge_meshes(parts)


def _make_handle(x: float) -> Mesh:
    return make_bent_tube([[-x, 0, 0], [-x, 0, 0.06], [x, 0, 0.06], [x, 0, 0]], 0.009, 0.015)
