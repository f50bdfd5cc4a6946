"""Ships of length 1, which sail along +Z with their deck at y = 0."""

import numpy as np

from pointfill.data.generated.components import loft_rectangles, make_box, revolve_about_z
from pointfill.data.generated.primitives import (
    loft_rings,
    revolve_profile,
    smooth_polyline,
    sweep_tube,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import Mesh, merge_meshes, translate_mesh


def generate_ship(sampler: ParameterSampler) -> Mesh:
    """Freighters, liners, warships and trawlers."""
    make_superstructure, beam = sampler.choice(
        *[(_make_freighter, sampler.uniform(0.06, 0.085))] * 2,
        (_make_liner, sampler.uniform(0.06, 0.095)),
        (_make_warship, sampler.uniform(0.05, 0.07)),
        (_make_trawler, sampler.uniform(0.11, 0.17)),
    )
    return merge_meshes(
        [
            _make_hull(
                sampler, beam, beam * sampler.uniform(0.6, 1.2), sampler.uniform(0.15, 0.35)
            ),
            make_superstructure(sampler, beam),
        ]
    )


def generate_sailing_boat(sampler: ParameterSampler) -> Mesh:
    beam = sampler.uniform(0.12, 0.17)
    height = sampler.uniform(0.9, 1.3)
    mast = sampler.uniform(0.03, 0.14)
    belly, top = sampler.uniform(0, 0.12), [0, height, mast]
    sails = np.array(
        [[top, [0, 0.12, mast], [belly, 0.12, -0.4]], [top, [0, 0.04, 0.5], [belly, 0.07, mast]]]
    )
    parts = [
        _make_hull(sampler, beam, sampler.uniform(0.08, 0.12), -0.05),
        loft_rectangles([(0, 0.6 * beam, 0.2), (0.04, 0.5 * beam, 0.16)], 0.05),
        sweep_tube([[0, 0, mast], top], 0.007),
        sweep_tube(sails[0, 1:], 0.006),
        sampler.include_with_probability(0.6, sails),
        sampler.include_with_probability(0.6, make_box(0.008, (-0.22, -0.05), 0.07)),
    ]
    return merge_meshes(parts)


def _make_hull(sampler: ParameterSampler, beam: float, depth: float, shoulder: float) -> Mesh:
    """Full as far as `shoulder`, and then narrowing to a raked and raised bow."""
    outline = [
        [-0.5, sampler.uniform(0.55, 0.95)],
        [-0.36, 1],
        [shoulder, 1],
        [(shoulder + 0.55) / 2, 0.7],
        [0.5, 0.02],
    ]
    z, width = smooth_polyline(outline, 1).T[..., None]
    bilge = sampler.uniform(0.5, 0.95)
    across = np.array([1, (1 + bilge) / 2, 0.85 * bilge, -0.85 * bilge, -(1 + bilge) / 2, -1])
    down = np.array([0, 0.7, 1, 1, 0.7, 0])
    bow = np.clip((z - 0.2) / 0.3, 0, 1) ** 2
    y = depth * (sampler.uniform(0, 0.4) * bow * (1 - down) - down)
    return loft_rings(
        np.stack(
            [beam * width * across, y, z - depth * sampler.uniform(0.3, 1) * down * bow], axis=-1
        )
    )


def _make_decks(
    sampler: ParameterSampler, x: float, z: float, length: float, tall: float, count: int
) -> Mesh:
    """A stepped superstructure with a mast and a funnel."""
    parts = []
    shrink = sampler.uniform(0.7, 0.93)
    corner = sampler.choice(0, 0.4 * x)
    for n in range(count):
        half, half_length = x * (1 - 0.08 * n), length * shrink**n
        parts.append(loft_rectangles([(y * tall, half, half_length) for y in (n, n + 1)], corner))
    top = count * tall
    funnel = revolve_profile(
        [0.3 * x, 0.25 * x],
        [0, top + sampler.uniform(0.3, 0.8) * x],
        0.7,
        sampler.uniform(1, 1.6),
        10,
    )
    mast = sweep_tube([[0, top, 0], [0, top + x * sampler.uniform(0.5, 1.4), 0]], 0.04 * x)
    yard = translate_mesh(make_box(0.4 * x, 0.002, 0.002), y=top + 0.4 * x)
    parts += [
        translate_mesh(funnel, z=-0.6 * half_length),
        translate_mesh(merge_meshes([mast, yard]), z=0.4 * half_length),
    ]
    return translate_mesh(merge_meshes(parts), z=z)


def _make_freighter(sampler: ParameterSampler, beam: float) -> Mesh:
    parts = [
        _make_decks(
            sampler,
            0.85 * beam,
            -sampler.uniform(0.34, 0.39),
            sampler.uniform(0.035, 0.06),
            sampler.uniform(0.015, 0.022),
            sampler.randint(3, 5),
        )
    ]
    stack = sampler.choice(0.008, 0.008, 0.05)
    bays = sampler.randint(4, 9)
    cranes = sampler.bernoulli(0.35)
    for z in np.linspace(-0.24, 0.27, bays):
        parts.append(
            translate_mesh(
                make_box(0.78 * beam, (0, stack * sampler.uniform(0.6, 1)), 0.22 / bays), z=z
            )
        )
        if cranes and stack < 0.01:
            jib = [[0, 0, z + 0.03], [0, 0.06, z + 0.03], [0, 0.07, z - 0.04]]
            parts += [sweep_tube(jib[:2], 0.005), sweep_tube(jib[1:], 0.003)]
    return merge_meshes([*parts, sweep_tube([[0, 0, 0.44], [0, 0.07, 0.44]], 0.003)])


def _make_liner(sampler: ParameterSampler, beam: float) -> Mesh:
    return _make_decks(
        sampler,
        0.95 * beam,
        -0.07,
        sampler.uniform(0.28, 0.35),
        sampler.uniform(0.015, 0.025),
        sampler.randint(2, 5),
    )


def _make_warship(sampler: ParameterSampler, beam: float) -> Mesh:
    barrel = translate_mesh(revolve_about_z([0.003] * 2, [0, 0.055], 6), y=0.015)
    turret = merge_meshes(
        [loft_rectangles([(0, 0.018, 0.022), (0.024, 0.012, 0.015)], 0.008), barrel]
    )
    decks = [
        _make_decks(sampler, 0.75 * beam, z, sampler.uniform(0.07, 0.13), 0.02, sampler.randint(*n))
        for z, n in ((0.08, (2, 4)), (-0.14, (1, 2)))
    ]
    return merge_meshes(
        [
            *decks,
            translate_mesh(turret, z=0.3),
            sampler.include_with_probability(0.6, translate_mesh(turret * [1, 1, -1], z=-0.35)),
        ]
    )


def _make_trawler(sampler: ParameterSampler, beam: float) -> Mesh:
    return _make_decks(
        sampler,
        0.65 * beam,
        sampler.uniform(-0.2, 0.1),
        sampler.uniform(0.12, 0.24),
        sampler.uniform(0.055, 0.08),
        sampler.randint(1, 2),
    )
