"""Procedural vehicles, which travel along +Z."""

import numpy as np

from pointfill.data.generated.components import loft_sections
from pointfill.data.generated.primitives import (
    make_superellipsoid,
    make_torus,
    make_wheel,
    smooth_polyline,
    sweep_tube,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_radially,
    rotate_mesh,
)


def generate_car(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.18, 0.23)
    radius = sampler.uniform(0.065, 0.095)
    waist = sampler.uniform(0.17, 0.24)
    roof = sampler.uniform(0.29, 0.44)
    stations, plan = [-0.5, -0.47, -0.3, 0.25, 0.45, 0.5], np.array([0.8, 0.95, 1, 1, 0.93, 0.7])
    body = loft_sections(
        stations,
        x * plan,
        radius * (1.6 - plan),
        waist * np.array([0.85, 1, 1, 1, 0.87, 0.7]),
        sampler.uniform(0.15, 0.45),
    )
    rear, front = sampler.uniform(-0.49, -0.1), sampler.uniform(0.15, 0.35)
    stations = [
        rear,
        rear + sampler.uniform(0.01, 0.14),
        front - sampler.uniform(0.06, 0.17),
        front,
    ]
    cabin = loft_sections(
        stations,
        [x * 0.88] * 4,
        [waist * 0.6] * 4,
        [waist, roof, roof, waist],
        sampler.uniform(0.2, 0.45),
    )
    tire = make_wheel(radius, 0.055) + np.array([x - 0.022, radius, sampler.uniform(0.28, 0.33)])
    return merge_meshes([body, cabin, mirror_mesh(tire, (0, 2))])


def generate_cycle(sampler: ParameterSampler) -> Mesh:
    """Bicycles, scooters and motorcycles."""
    motor = sampler.bernoulli(0.55)
    radius = sampler.uniform(0.22, 0.34)
    base = sampler.uniform(0.55, 0.78) if motor else sampler.uniform(0.48, 0.58)
    tire, tube = (
        (sampler.uniform(0.05, 0.09), sampler.uniform(0.025, 0.04))
        if motor
        else (sampler.uniform(0.018, 0.04), sampler.uniform(0.015, 0.028))
    )
    disc = [
        make_torus(radius - tire, tire),
        make_superellipsoid([0, 0, 0], [radius * 0.4, 0.1, radius * 0.4], 0.5, 1),
    ]
    if motor:
        disc.append(
            repeat_radially(
                sweep_tube([[0, 0, 0], [radius - tire, 0, 0]], sampler.uniform(0.012, 0.05)),
                sampler.randint(3, 6),
            )
        )
    tires = rotate_mesh(merge_meshes(disc), 2, np.pi / 2)
    rear, crank = np.array([0.05, radius, -base]), np.array([0, radius * 0.9, -0.1])
    saddle = np.array([0, sampler.uniform(0.7, 0.95), -0.27])
    head = np.array([0, sampler.uniform(0.8, 0.98), base - sampler.uniform(0.15, 0.3)])
    bar = smooth_polyline(
        [
            [0, 0, 0],
            [0, 0.08, 0],
            [0.15, sampler.uniform(0.08, 0.2), 0],
            [sampler.uniform(0.25, 0.38), sampler.uniform(0.08, 0.2), -sampler.uniform(0, 0.15)],
        ],
        1,
    )
    fork = sweep_tube([[0.06, radius, base] - head, [0.04, 0, 0]], tube * 0.8)
    steering = merge_meshes(
        [
            mirror_mesh(merge_meshes([fork, sweep_tube(bar, 0.016)])),
            tires + ([0, radius, base] - head),
        ]
    )
    parts = [
        tires + rear * [0, 1, 1],
        rotate_mesh(steering, 1, sampler.choice(0, sampler.uniform(-0.6, 0.6))) + head,
    ]
    low = saddle + 0.2 * (crank - saddle)
    parts += [
        sweep_tube(ends, tube)
        for ends in ([crank, saddle], [crank, head - [0, 0.1, 0]], [low, head])
    ]
    parts += [mirror_mesh(sweep_tube([rear, end], tube * 0.7)) for end in (crank, low)]
    if not motor:
        pedal = sweep_tube(
            [
                crank - [0.15, 0.14, 0],
                crank - [0.06, 0.14, 0],
                crank + np.array([0.06, 0.14, 0]),
                crank + np.array([0.15, 0.14, 0]),
            ],
            0.018,
        )
        return merge_meshes(
            [
                *parts,
                pedal,
                make_wheel(0.1, 0.03) + crank,
                make_superellipsoid(saddle, [0.16, 0.06, 0.27], 0.8),
            ]
        )
    body_panels = [
        (
            [0, 0.42, 0],
            [sampler.uniform(0.3, 0.5), sampler.uniform(0.35, 0.5), sampler.uniform(0.5, 0.9)],
        ),
        (
            [0, saddle[1] - 0.08, -0.45],
            [sampler.uniform(0.25, 0.4), sampler.uniform(0.15, 0.35), sampler.uniform(0.6, 1)],
        ),
        ([0, sampler.uniform(0.6, 0.82), 0.15], [sampler.uniform(0.28, 0.45), 0.3, 0.55]),
        (head + np.array([0, -0.08, 0.1]), np.array([0.5, 0.7, 0.45]) * sampler.uniform(0.35, 1.1)),
        ([0, 2 * radius, base], [0.18, 0.1, 0.45]),
    ]
    parts += [
        make_superellipsoid(position, sides, sampler.uniform(0.45, 0.9))
        for position, sides in body_panels
    ]
    pannier = make_superellipsoid(
        [0.22, sampler.uniform(0.3, 0.6), -base],
        [sampler.uniform(0.1, 0.22), sampler.uniform(0.1, 0.35), 0.5],
        0.5,
    )
    return merge_meshes([*parts, mirror_mesh(pannier) if sampler.bernoulli(0.6) else pannier])
