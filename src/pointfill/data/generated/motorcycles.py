"""Motor scooters and motorcycles, in meters, which travel along +Z."""

import numpy as np

from pointfill.data.generated.components import (
    fillet_polyline,
    loft_sections,
    make_bent_tube,
    make_box,
    make_rounded_box,
    thicken_surface,
)
from pointfill.data.generated.primitives import (
    make_superellipsoid,
    make_torus,
    revolve_profile,
    stack_xyz,
    sweep_tube,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_radially,
    rotate_mesh,
    translate_mesh,
)


def generate_scooter(sampler: ParameterSampler) -> Mesh:
    radius = sampler.uniform(0.21, 0.27)
    base = sampler.uniform(0.6, 0.72)
    seat = sampler.uniform(0.72, 0.8)
    x = sampler.uniform(0.17, 0.24)
    tail = -base - sampler.uniform(0.15, 0.3)
    body = loft_sections(
        [tail, -base, -0.3, -0.08],
        x * np.array([0.4, 1, 1, 0.7]),
        [0.55, 0.38, 0.22, 0.22],
        [seat - 0.08] * 4,
        0.6,
    )
    head = np.array([0, sampler.uniform(0.95, 1.05), base - sampler.uniform(0.25, 0.32)])
    y, z = fillet_polyline(
        [[0.23, -0.15], [0.23, base - 0.38], [0.55, base - 0.26], head[1:] - [0.08, 0]], 0.1
    ).T[..., None]
    u = np.linspace(-1, 1, 5)
    shield = stack_xyz((x + 0.04 - 0.1 * y**3) * u, y, z - 0.06 * u**2)
    nose = make_superellipsoid(
        [0, 0.66, base - 0.17],
        [sampler.uniform(0.2, 0.42), sampler.uniform(0.45, 0.6), sampler.uniform(0.2, 0.4)],
        0.85,
    )
    parts = [
        body,
        make_rounded_box(0.75 * x, (seat - 0.12, seat), (tail + 0.15, -0.1), 0.06),
        thicken_surface(shield, sampler.uniform(0.05, 0.1)),
        nose,
        translate_mesh(_make_wheel(sampler, radius, 0.06), 0, radius, -base),
        make_rounded_box(0.16, (0.17, 0.35), (-base - 0.05, -0.2), 0.05),
        sampler.include_with_probability(
            0.35,
            make_rounded_box(0.2, (seat - 0.05, seat + 0.25), (tail - 0.15, tail + 0.22), 0.09),
        ),
        _make_steering(sampler, head, radius, base, 0.055),
    ]
    return _add_side_stand(sampler, merge_meshes(parts))


def generate_motorcycle(sampler: ParameterSampler) -> Mesh:
    radius = sampler.uniform(0.29, 0.34)
    base = sampler.uniform(0.68, 0.83)
    seat = sampler.uniform(0.68, 0.85)
    head = np.array([0, sampler.uniform(0.92, 1.05), base - sampler.uniform(0.3, 0.42)])
    tail = -base - sampler.uniform(0.1, 0.3)
    kick = sampler.uniform(0, 0.14)
    saddle = loft_sections(
        [tail, -base + 0.1, -0.3, -0.05],
        [0.06, 0.15, 0.17, 0.11],
        seat + np.array([kick - 0.1, -0.16, -0.22, -0.2]),
        seat + np.array([kick, kick, 0, 0.02]),
        0.6,
    )
    pipe = [
        [0.1, 0.5, 0.3],
        [0.14, 0.2, 0.32],
        [0.17, 0.22, -0.3],
        [0.2, sampler.uniform(0.3, 0.55), -base - 0.15],
    ]
    exhaust = merge_meshes(
        [
            make_bent_tube(pipe[:3], 0.022, 0.12),
            sweep_tube(pipe[2:], [0.035, sampler.uniform(0.04, 0.065)]),
        ]
    )
    side = [
        sweep_tube([[0.12, radius, -base], [0.13, 0.36, -0.15]], 0.03, 0),
        sweep_tube([[0.12, radius, -base + 0.05], [0.12, seat - 0.12, -0.45]], 0.024),
        make_bent_tube(
            [head - [0, 0.1, 0], [0.09, 0.22, 0.3], [0.12, 0.22, -0.22], [0.1, seat - 0.1, -0.22]],
            0.02,
        ),
        sampler.include_with_probability(
            0.25,
            make_rounded_box(
                (0.16, sampler.uniform(0.32, 0.42)), (0.36, 0.7), (-base - 0.22, -base + 0.25), 0.06
            ),
        ),
    ]
    parts = [
        saddle,
        make_superellipsoid(
            [0, seat + 0.02, head[2] - 0.3],
            [sampler.uniform(0.28, 0.42), sampler.uniform(0.22, 0.32), sampler.uniform(0.5, 0.62)],
            0.8,
        ),
        make_rounded_box(sampler.uniform(0.14, 0.22), (0.18, 0.45), (-0.25, 0.25), 0.07),
        make_rounded_box(
            sampler.uniform(0.1, 0.19), (0.4, seat - 0.08), (sampler.uniform(-0.35, 0), 0.28), 0.05
        ),
        sampler.include_with_probability(
            0.35,
            make_superellipsoid(
                [0, 0.68, head[2]],
                [sampler.uniform(0.42, 0.55), sampler.uniform(0.6, 0.85), 0.7],
                0.85,
            ),
        ),
        translate_mesh(_make_wheel(sampler, radius, sampler.uniform(0.06, 0.09)), 0, radius, -base),
        mirror_mesh(exhaust) if sampler.bernoulli(0.4) else exhaust,
        mirror_mesh(merge_meshes(side)),
        _make_steering(sampler, head, radius, base, 0.055),
    ]
    return _add_side_stand(sampler, merge_meshes(parts))


def _make_wheel(sampler: ParameterSampler, radius: float, tire: float) -> Mesh:
    spokes = repeat_radially(
        make_box((0, radius - tire), 0.012, sampler.uniform(0.008, 0.025)), sampler.randint(3, 9)
    )
    hub = revolve_profile([radius * sampler.uniform(0.25, 0.5)] * 2, [-0.04, 0.04], sides=12)
    return rotate_mesh(merge_meshes([make_torus(radius - tire, tire), spokes, hub]), 2, np.pi / 2)


def _make_steering(
    sampler: ParameterSampler, head: np.ndarray, radius: float, base: float, tire: float
) -> Mesh:
    """The front wheel with its fork, mudguard, lamp, bars and mirrors."""
    hub, lift = np.array([0, radius, base]) - head, sampler.uniform(0.02, 0.14)
    grip = np.array([sampler.uniform(0.3, 0.4), lift, -sampler.uniform(0.05, 0.18)])
    glass = grip * [0.85, 1, 0.3] + [0, 0.2, 0]
    mirror = merge_meshes(
        [
            sweep_tube([grip * [0.55, 1, 0.3], glass], 0.007),
            translate_mesh(make_box(0.055, 0.035, 0.012), *glass),
        ]
    )
    fork = translate_mesh(sweep_tube([hub, [0, 0, 0]], 0.024), 0.085)
    side = [
        fork,
        make_bent_tube([[0, 0, 0], [0.12, lift, 0], grip], 0.016),
        sampler.include_with_probability(0.7, mirror),
    ]
    angles = np.linspace(sampler.uniform(0.6, 1.1), sampler.uniform(2.2, 3), 7)[:, None]
    u = np.linspace(-1, 1, 3)
    guard_radius = radius + 0.03 - 0.03 * u**2
    guard = stack_xyz(0.075 * u, guard_radius * np.sin(angles), guard_radius * np.cos(angles))
    screen = translate_mesh(
        rotate_mesh(
            make_box(sampler.uniform(0.15, 0.24), (0, sampler.uniform(0.2, 0.45)), 0.005), 0, -0.45
        ),
        z=0.13,
    )
    parts = [
        mirror_mesh(merge_meshes(side)),
        merge_meshes([_make_wheel(sampler, radius, tire), thicken_surface(guard, 0.012)]) + hub,
    ]
    parts += [
        make_superellipsoid([0, -0.04, 0.09], [sampler.uniform(0.18, 0.32), 0.18, 0.2], 0.8),
        sampler.include_with_probability(0.3, screen),
    ]
    return (
        rotate_mesh(merge_meshes(parts), 1, sampler.choice(0, sampler.uniform(-0.55, 0.55))) + head
    )


def _add_side_stand(sampler: ParameterSampler, machine: Mesh) -> Mesh:
    """Return `machine` upright, or leaning on a side stand."""
    if sampler.bernoulli(0.55):
        return machine
    stand = sweep_tube([[0.1, 0.25, -0.15], [0.28, 0.05, -0.2]], 0.012)
    return rotate_mesh(merge_meshes([machine, stand]), 2, -sampler.uniform(0.1, 0.22))
