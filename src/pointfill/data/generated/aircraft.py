"""Aircraft of length 1, which fly along +Z."""

import numpy as np

from pointfill.data.generated.components import loft_sections, make_box, revolve_about_z
from pointfill.data.generated.primitives import (
    loft_rings,
    make_superellipse,
    make_superellipsoid,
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


def generate_airliner(sampler: ParameterSampler) -> Mesh:
    r = sampler.uniform(0.042, 0.058)
    span = sampler.uniform(0.42, 0.52)
    sweep = sampler.uniform(0.48, 0.72)
    rise = sampler.uniform(0.07, 0.12)
    rear_engines, chord = sampler.bernoulli(0.25), sampler.uniform(0.17, 0.24)
    front, level = sampler.uniform(0.11, 0.17) - 0.06 * rear_engines, -0.55 * r
    girth = r * np.array([0.12, 0.55, 1, 1, 0.85, 0.5, 0.08])
    middle = r * np.array([0.55, 0.38, 0, 0, -0.08, -0.22, -0.3])
    stations = [-0.5, -0.38, -0.2, 0.35, 0.43, 0.475, 0.5]
    kink, fin = 0.33 * span, sampler.uniform(0.13, 0.18)
    outer = _make_wing(span - kink, 0.58 * chord, sampler.uniform(0.25, 0.4), sweep, rise)
    side = [
        translate_mesh(_make_wing(kink, chord, 0.58, sweep, rise), 0, level, front),
        translate_mesh(outer, kink, level + rise * kink, front - sweep * kink),
    ]
    winglet = rotate_mesh(_make_wing(0.035, 0.035, 0.4, 0.9, 0), 2, 1.3)
    side.append(
        sampler.include_with_probability(
            0.4, translate_mesh(winglet, span, level + rise * span, front - sweep * span)
        )
    )
    pod = revolve_about_z(
        r * sampler.uniform(0.42, 0.6) * np.array([0.3, 0.75, 1, 0.9]), [-0.06, -0.03, 0.02, 0.05]
    )
    tail = _make_wing(sampler.uniform(0.14, 0.19), 0.095, 0.35, sweep + 0.1, rise)
    if rear_engines:
        side += [
            translate_mesh(pod, 1.4 * r, 0.4 * r, -0.25),
            translate_mesh(tail, 0, fin + 0.4 * r, -0.31 - 0.85 * fin),
        ]
    else:
        side.append(translate_mesh(tail, 0, 0.45 * r, -0.38))
        for x in span * np.array([0.35, 0.64])[: sampler.choice(1, 1, 1, 2)]:
            side.append(
                translate_mesh(pod, x, level + rise * x - 0.5 * r, front - sweep * x + 0.015)
            )
    body = loft_sections(stations, girth, middle - girth, middle + girth, 1)
    parts = [
        body,
        mirror_mesh(merge_meshes(side)),
        translate_mesh(_make_fin(fin, 0.16, 0.4, 0.85), 0, 0.4 * r, -0.31),
    ]
    return merge_meshes(
        [
            *parts,
            sampler.include_with_probability(
                0.5, _make_landing_gear(0.08, level, -1.75 * r, front - chord, 0.38, 0.014)
            ),
        ]
    )


def generate_fighter(sampler: ParameterSampler) -> Mesh:
    r = sampler.uniform(0.038, 0.055)
    span = sampler.uniform(0.27, 0.38)
    delta = sampler.bernoulli(0.35)
    chord, taper, front = (
        (sampler.uniform(0.5, 0.62), 0.06, 0.16)
        if delta
        else (sampler.uniform(0.28, 0.4), sampler.uniform(0.2, 0.35), sampler.uniform(0.05, 0.13))
    )
    sweep = chord * (1 - taper) / span + sampler.choice(0, sampler.uniform(0, 0.35)) * (not delta)
    girth = r * np.array([0.7, 0.9, 1, 0.85, 0.55, 0.04])
    widths = girth * (1 + sampler.uniform(0, 0.9) * np.array([1, 1, 1, 0.2, 0, 0]))
    body = loft_sections(
        [-0.48, -0.3, 0.08, 0.22, 0.37, 0.5], widths, -girth, girth, sampler.uniform(0.6, 1)
    )
    fin = _make_fin(
        sampler.uniform(0.14, 0.2), sampler.uniform(0.18, 0.26), 0.3, sampler.uniform(0.7, 1.1)
    )
    fins = (
        mirror_mesh(translate_mesh(rotate_mesh(fin, 2, -sampler.uniform(0, 0.4)), 1.1 * r))
        if sampler.bernoulli(0.35)
        else fin
    )
    missile = revolve_about_z([0.002, 0.012, 0.012, 0.002], [-0.11, -0.07, 0.06, 0.11], 8)
    side = [
        translate_mesh(
            _make_wing(span, chord, taper, sweep, sampler.uniform(-0.08, 0.04)) * [1, 0.45, 1],
            z=front,
        ),
        sampler.include_with_probability(
            1 - delta,
            translate_mesh(
                _make_wing(span * sampler.uniform(0.5, 0.65), 0.17, 0.3, 0.85, 0) * [1, 0.5, 1],
                z=-0.3,
            ),
        ),
        sampler.include_with_probability(
            0.4, translate_mesh(missile, span / 2, -0.02, front - chord * 0.6)
        ),
    ]
    canopy = make_superellipsoid(
        [0, 0.8 * r, sampler.uniform(0.2, 0.27)], [1.1 * r, 1.4 * r, sampler.uniform(0.16, 0.24)], 1
    )
    gear = sampler.include_with_probability(
        0.4, _make_landing_gear(0.08, 0, -r - 0.05, -0.1, 0.27, 0.018)
    )
    return merge_meshes(
        [
            body,
            canopy,
            translate_mesh(fins, 0, 0.5 * r, -0.22),
            mirror_mesh(merge_meshes(side)),
            gear,
        ]
    )


def generate_propeller_plane(sampler: ParameterSampler) -> Mesh:
    """Light aircraft, biplanes and twin-engined ones, with straight wings."""
    r = sampler.uniform(0.052, 0.078)
    span = sampler.uniform(0.52, 0.72)
    chord = sampler.uniform(0.15, 0.22)
    twin = sampler.bernoulli(0.35)
    front = sampler.uniform(0.14, 0.2) if twin else sampler.uniform(0.24, 0.32)
    taper = sampler.uniform(0.45, 1)
    girth = r * np.array([0.15, 0.5, 1, 1, 0.75, 0.15 if twin else 0.5])
    middle = r * np.array([0.45, 0.2, 0, 0, -0.2, -0.2])
    stations = [-0.5, -0.25, 0.05, 0.28, 0.4, 0.5]
    body = loft_sections(
        stations, 0.85 * girth, middle - girth, middle + girth, sampler.uniform(0.55, 1)
    )
    levels = sampler.choice([-0.7 * r], [-0.7 * r], [r], [r], [r] if twin else [-0.8 * r, 1.8 * r])
    rise = sampler.uniform(0.01, 0.1)
    plane = _make_wing(
        span, chord, taper, chord * (1 - taper) / span * sampler.uniform(0.2, 0.6), rise
    )
    side = [translate_mesh(plane, 0, level, front) for level in levels]
    side.append(
        translate_mesh(
            _make_wing(span * sampler.uniform(0.28, 0.36), 0.12, 0.65, 0.15, 0), 0, 0.45 * r, -0.37
        )
    )
    blades = rotate_mesh(
        _make_rotor(sampler, sampler.uniform(0.09, 0.13), 0.009, max_blades=4), 0, np.pi / 2
    )
    parts = [
        body,
        translate_mesh(
            _make_fin(sampler.uniform(0.14, 0.19), 0.16, 0.5, sampler.uniform(0.2, 0.7)),
            0,
            0.4 * r,
            -0.33,
        ),
    ]
    if twin:
        pod = revolve_about_z([0.008, 0.03, 0.03, 0.006], [-chord, -0.04, 0.08, 0.12])
        engine = merge_meshes([pod, translate_mesh(blades * 0.75, z=0.1)])
        side.append(translate_mesh(engine, 0.3 * span, levels[0] + 0.3 * span * rise, front))
    else:
        parts.append(translate_mesh(blades, 0, -0.2 * r, 0.5))
        parts.append(
            sampler.include_with_probability(
                0.5 * (levels[0] < 0),
                make_superellipsoid([0, 0.8 * r, 0.13], [1.2 * r, 1.4 * r, 0.26], 1),
            )
        )
    if levels[-1] > 0 and not twin:
        x, z = 0.55 * span, front - chord / 2
        foot = [x, levels[0] + rise * x, z] if len(levels) > 1 else [0.7 * r, -0.6 * r, z]
        side.append(sweep_tube([foot, [x, levels[-1] + rise * x, z]], 0.004))
    gear = _make_landing_gear(0.13, -0.6 * r, -r - 0.06, front - chord * 0.6, 0.4, 0.028)
    return merge_meshes(
        [*parts, mirror_mesh(merge_meshes(side)), sampler.include_with_probability(0.7, gear)]
    )


def generate_helicopter(sampler: ParameterSampler) -> Mesh:
    r, radius = sampler.uniform(0.075, 0.11), sampler.uniform(0.42, 0.52)
    girth = r * np.array([0.12, 0.25, 0.9, 1, 0.8, 0.15])
    middle = r * np.array([0.55, 0.45, 0.05, 0, -0.15, -0.4])
    body = loft_sections(
        [-0.5, sampler.uniform(-0.15, 0), 0.1, 0.3, 0.43, 0.5],
        0.8 * girth,
        middle - girth,
        middle + girth,
        0.8,
    )
    rotor = merge_meshes(
        [
            _make_rotor(sampler, radius, 0.014, max_blades=5),
            sweep_tube([[0, 0.01, 0], [0, -r, 0]], 0.01),
        ]
    )
    y = -r - 0.04
    struts = [sweep_tube([[0.4 * r, -0.7 * r, z], [r, y, z]], 0.005) for z in (0.14, 0.32)]
    skid = merge_meshes([sweep_tube([[r, y, 0.07], [r, y, 0.42]], 0.005), *struts])
    parts = [
        body,
        make_superellipsoid([0, r, 0.17], [r, 0.8 * r, 0.26], 0.7),
        translate_mesh(rotor, 0, 1.4 * r + 0.035, 0.22),
        translate_mesh(rotate_mesh(rotor * 0.2, 2, -np.pi / 2), 0.02, r, -0.48),
        translate_mesh(_make_fin(0.12, 0.07, 0.6, 0.5), 0, 0.5 * r, -0.43),
        translate_mesh(make_box(0.08, 0.003, 0.02), 0, 0.5 * r, -0.35),
    ]
    return merge_meshes([*parts, mirror_mesh(skid)])


def _make_wing(span: float, chord: float, taper: float, sweep: float, rise: float) -> Mesh:
    """A wing along +X whose leading edge starts at the origin."""
    along, up = make_superellipse(1, 8).T
    root = chord * np.stack([0 * up, 0.05 * up, (along - 1) / 2], axis=1)
    return loft_rings(np.stack([root, root * taper + span * np.array([1, rise, -sweep])]))


def _make_fin(height: float, chord: float, taper: float, sweep: float) -> Mesh:
    return rotate_mesh(_make_wing(height, chord, taper, sweep, 0), 2, np.pi / 2) * [0.7, 1, 1]


def _make_rotor(
    sampler: ParameterSampler, radius: float, half_width: float, max_blades: int
) -> Mesh:
    """Two or more blades around the Y axis."""
    return rotate_mesh(
        repeat_radially(make_box((0, radius), 0.002, half_width), sampler.randint(2, max_blades)),
        1,
        sampler.uniform(0, 3),
    )


def _make_landing_gear(
    x: float, top: float, bottom: float, main: float, nose: float, radius: float
) -> Mesh:
    def make_leg(x: float, z: float) -> Mesh:
        tire = rotate_mesh(
            revolve_about_z([radius] * 2, [-0.4 * radius, 0.4 * radius]), 1, np.pi / 2
        )
        return merge_meshes(
            [
                sweep_tube([[0.4 * x, top, z], [x, bottom, z]], 0.004),
                translate_mesh(tire, x, bottom, z),
            ]
        )

    return merge_meshes([mirror_mesh(make_leg(x, main)), make_leg(0, nose)])
