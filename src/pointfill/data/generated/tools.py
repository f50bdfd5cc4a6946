"""Hand tools and power tools, with a longest side of about 1."""

import numpy as np

from pointfill.data.generated.components import make_rounded_box, revolve_about_z
from pointfill.data.generated.primitives import make_torus, smooth_polyline, sweep_tube
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import Mesh, merge_meshes, rotate_mesh, translate_mesh


def generate_power_tool(sampler: ParameterSampler) -> Mesh:
    """Drills, dryers and glue guns: a barrel on a grip, often on a battery."""
    radius = sampler.uniform(0.1, 0.16)
    length = sampler.uniform(0.55, 0.85)
    height = sampler.uniform(0.55, 0.85)
    nose = radius * sampler.uniform(0.4, 0.8)
    radii = [0.7 * radius, radius, radius, nose, nose, 0.5 * nose]
    stations = length * np.array([-0.4, -0.33, 0.35, 0.5, 0.7, 0.75])
    rake = sampler.uniform(0, 0.18)
    grip = sweep_tube(
        [[0, 0.05, -0.08 - rake], [0, height, -0.08]],
        sampler.uniform(0.07, 0.1),
        sampler.uniform(0.6, 1),
    )
    battery = make_rounded_box(
        sampler.uniform(0.1, 0.17),
        (0, sampler.uniform(0.12, 0.25)),
        (-0.2 - rake, sampler.uniform(0.1, 0.3) - rake),
        0.04,
    )
    barrel = translate_mesh(revolve_about_z(radii, stations, 16), 0, height)
    return merge_meshes(
        [
            barrel,
            grip * [sampler.uniform(0.75, 1), 1, 1],
            sampler.include_with_probability(0.75, battery),
        ]
    )


def generate_hand_tool(sampler: ParameterSampler) -> Mesh:
    """Pens, screwdrivers, hammers, spatulas and brushes, lying along Z."""
    grip = sampler.uniform(0.03, 0.09)
    shaft = sampler.uniform(0.012, 0.04)
    end = sampler.uniform(0.35, 0.9)
    radii = [0.7 * grip, grip, grip * sampler.uniform(0.8, 1.1), shaft, shaft]
    handle = revolve_about_z(radii, [0, 0.03, end, end + 0.04, 1])
    hammer = make_rounded_box(sampler.uniform(0.12, 0.22), 0.045, (0.9, 1), 0.02)
    blade = make_rounded_box(
        sampler.uniform(0.05, 0.16),
        sampler.uniform(0.008, 0.05),
        (sampler.uniform(0.6, 0.8), 1),
        0.03,
    )
    return merge_meshes(
        [handle, sampler.include_with_probability(0.55, sampler.choice(hammer, blade))]
    )


def generate_pliers(sampler: ParameterSampler) -> Mesh:
    """Pliers, clamps and scissors: two arms that cross at a pivot."""
    spread = sampler.uniform(0.08, 0.35)
    jaw = sampler.uniform(0.25, 0.5)
    radius = sampler.uniform(0.02, 0.055)
    thick = sampler.uniform(0.6, 2)
    bow = sampler.uniform(0, 0.14)
    path = smooth_polyline(
        [[spread, 0, jaw - 1], [0.7 * spread, 0, -0.25], [0, 0, 0], [-bow, 0, jaw / 2]]
    )
    arm = sweep_tube([*path, [-sampler.uniform(0, 0.03), 0, jaw]], radius, sampler.uniform(0.4, 1))
    ring = translate_mesh(make_torus(sampler.uniform(0.08, 0.13), 0.025), spread, 0, jaw - 0.95)
    arm = merge_meshes([arm, sampler.include_with_probability(0.35, ring)]) * [1, thick, 1]
    return merge_meshes([arm, rotate_mesh(arm, 2, np.pi)])
