"""Straight and turning flights of stairs, in meters."""

import numpy as np

from pointfill.data.generated.components import make_beam, make_box
from pointfill.data.generated.primitives import sweep_tube
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    rotate_mesh,
    translate_mesh,
)


def generate_staircase(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.36, 0.55)
    rise = sampler.uniform(0.17, 0.2)
    run = sampler.uniform(0.22, 0.29)
    style = sampler.choice("solid", "closed", "open", "open", "spine")
    rails = sampler.choice((), (1,), (1,), (-1, 1))
    spacing = sampler.choice(1, 1, 2, 4)

    def make_flight(steps: int, floor: float) -> Mesh:
        """It starts at z = 0 and climbs toward -Z."""
        parts, top = [], np.array([0, steps * rise, -steps * run])
        for n in range(steps):
            y, z = (n + 1) * rise, (-n * run, -(n + 1) * run)
            parts.append(make_box(x, (-floor if style == "solid" else y - 0.04, y), z))
            if style == "closed":
                parts.append(make_box(x, (y - rise, y), (z[0] - 0.02, z[0])))
            if n % spacing == 0 or n == steps - 1:
                parts += [
                    translate_mesh(
                        make_box(0.012, (y, y + 0.85), 0.012), s * (x - 0.03), 0, z[0] - run / 2
                    )
                    for s in rails
                ]
        if style == "spine":
            parts.append(translate_mesh(make_beam([0, 0, 0], top, 0.12, 0.14), z=-run / 2))
        elif style != "solid":
            parts.append(
                mirror_mesh(translate_mesh(make_beam([0, 0, 0], top, 0.04, 0.26), x, 0.05))
            )
        parts += [
            translate_mesh(sweep_tube([[0, 0, 0], top], 0.025), s * (x - 0.03), 0.85 + rise / 2)
            for s in rails
        ]
        return translate_mesh(merge_meshes(parts), y=floor)

    total = sampler.randint(11, 15)
    if sampler.bernoulli(0.5):
        return make_flight(sampler.choice(total, total, sampler.randint(3, 8)), 0)
    first, back = sampler.randint(3, 8), sampler.bernoulli(0.4)
    y, z = first * rise, -first * run
    landing = make_box(
        (-x - 2 * x * back, x), (0 if style == "solid" else y - 0.12, y), (z - 2 * x, z)
    )
    second = make_flight(total - first, y)
    second = (
        translate_mesh(rotate_mesh(second, 1, np.pi), -2 * x, 0, z)
        if back
        else translate_mesh(rotate_mesh(second, 1, np.pi / 2), -x, 0, z - x)
    )
    return merge_meshes([make_flight(first, 0), landing, second])
