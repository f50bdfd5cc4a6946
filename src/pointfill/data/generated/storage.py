"""Cabinets, bookcases and racks, in meters, facing +Z."""

from itertools import pairwise, product

import numpy as np

from pointfill.data.generated import bases
from pointfill.data.generated.components import make_bent_tube, make_box, make_slats
from pointfill.data.generated.primitives import sweep_tube
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_linearly,
    translate_mesh,
)

type Range = tuple[float, float]


def generate_bookcase(sampler: ParameterSampler) -> Mesh:
    columns = sampler.choice(1, 1, 1, 2, 2, 3, 4)
    height = sampler.choice(
        sampler.uniform(0.75, 1.3), sampler.uniform(1.6, 2.2), sampler.uniform(1.6, 2.2)
    )
    x = columns * (sampler.uniform(0.2, 0.48) if columns < 3 else sampler.uniform(0.17, 0.28))
    closed_fraction = sampler.choice(0, 0, 0, sampler.uniform(0.25, 0.45))
    z, rows = sampler.uniform(0.12, 0.21), round(height / sampler.uniform(0.28, 0.42))
    parts, pitch = [_make_cabinet_frame(sampler, x, height, z, columns, rows, 0.72)], height / rows
    closed_row_count = round(closed_fraction * rows)
    if closed_row_count:
        y = (0, closed_row_count * pitch)
        parts += [
            make_box(x, y, z),
            translate_mesh(make_cabinet_fronts(sampler, (-x, x), y, max(columns, 2), 1), z=z),
        ]
    if sampler.bernoulli(0.2):
        for row in range(closed_row_count, rows):
            start = sampler.uniform(-x, 0.3 * x) + 0.02
            edges = np.linspace(start, sampler.uniform(start + 0.1, x), sampler.randint(2, 6))
            parts += [
                make_box(
                    span,
                    (row * pitch, (row + sampler.uniform(0.5, 0.85)) * pitch),
                    (0.02 - z, z * sampler.uniform(0.2, 0.8)),
                )
                for span in pairwise(edges)
            ]
    return _add_top_and_base(sampler, merge_meshes(parts), x, height, z)


def generate_wardrobe(sampler: ParameterSampler) -> Mesh:
    columns = sampler.choice(1, 2, 2, 2, 3, 4)
    x = columns * sampler.uniform(0.2, 0.3)
    height = sampler.uniform(1.7, 2.3)
    z = sampler.uniform(0.22, 0.32)
    split = sampler.choice(0, 0, sampler.uniform(0.15, 0.3), 0.8) * height
    faces = [make_cabinet_fronts(sampler, (-x, x), (split, height), columns, 1)]
    if split:
        faces.append(make_cabinet_fronts(sampler, (-x, x), (0, split), columns, 1 + (split < 1)))
    return _add_top_and_base(
        sampler,
        merge_meshes([make_box(x, (0, height), z), translate_mesh(merge_meshes(faces), z=z)]),
        x,
        height,
        z,
    )


def generate_dresser(sampler: ParameterSampler) -> Mesh:
    """Chests of drawers, sideboards and bedside tables."""
    x, height = sampler.choice(
        (sampler.uniform(0.18, 0.28), sampler.uniform(0.35, 0.6)),
        (sampler.uniform(0.25, 0.55), sampler.uniform(0.6, 1.25)),
        (sampler.uniform(0.55, 1), sampler.uniform(0.55, 0.85)),
    )
    z = sampler.uniform(0.17, 0.27)
    edges = np.linspace(-x, x, max(round(x / sampler.uniform(0.22, 0.45)), 1) + 1)
    rows = [
        sampler.choice(1, *[max(round(height / sampler.uniform(0.15, 0.26)), 1)] * 2)
        for _ in range(2)
    ]
    faces = [
        make_cabinet_fronts(sampler, span, (0, height), 1, rows[n % 2])
        for n, span in enumerate(pairwise(edges))
    ]
    return _add_top_and_base(
        sampler,
        merge_meshes([make_box(x, (0, height), z), translate_mesh(merge_meshes(faces), z=z)]),
        x,
        height,
        z,
    )


def generate_tv_unit(sampler: ParameterSampler) -> Mesh:
    """A low case with some bays open."""
    x = sampler.uniform(0.25, 1)
    height = sampler.uniform(0.28, 0.6)
    z = sampler.uniform(0.18, 0.27)
    columns = sampler.randint(1, 3)
    columns = min(max(columns, round(x * 2)), round(x * 5))
    parts = [_make_cabinet_frame(sampler, x, height, z, columns, sampler.randint(1, 2), 0.75)]
    closed_indices, rows = sampler.choice((0, 2), (1,), (0,), ()), sampler.randint(1, 2)
    for n, span in enumerate(pairwise(np.linspace(-x, x, columns + 1))):
        if n in closed_indices:
            y = (0, height / (2 if columns == 1 else 1))
            parts += [
                make_box(span, y, z),
                translate_mesh(make_cabinet_fronts(sampler, span, y, 1, rows), z=z),
            ]
    return _add_top_and_base(sampler, merge_meshes(parts), x, height, z)


def generate_rack(sampler: ParameterSampler) -> Mesh:
    """Shelves on posts, with open sides."""
    x = sampler.uniform(0.25, 0.7)
    z = sampler.uniform(0.14, 0.28)
    height = sampler.uniform(0.7, 2.1)
    r = sampler.uniform(0.01, 0.024)
    levels = np.linspace(
        sampler.uniform(0.06, 0.2),
        height - sampler.choice(0.02, 0.02, 0.1),
        round(height / sampler.uniform(0.3, 0.5)) + 1,
    )
    bays = 1 + sampler.bernoulli(0.2)
    x *= 1 + 0.6 * (bays - 1)
    shelf = sampler.choice(
        *[make_box(x, sampler.uniform(0.008, 0.02), z)] * 3,
        make_slats([[0, -z], [0, z]], x, 0.08, 0.75, 0.018),
    )
    shelf = merge_meshes(
        [shelf, sampler.include_with_probability(0.4, bases.make_apron(x, z, 0, 0.04))]
    )
    post = mirror_mesh(sweep_tube([[0, 0, z], [0, height, z]], r, sampler.choice(0, 0, 1)), [2])
    brace = sweep_tube([[-x, 0.25 * height, -z], [x, 0.75 * height, -z]], 0.005)
    parts = [
        repeat_linearly(post, 0, -x, x, bays + 1),
        *(translate_mesh(shelf, y=y) for y in levels),
    ]
    mesh = merge_meshes([*parts, sampler.include_with_probability(0.25, mirror_mesh(brace))])
    if sampler.bernoulli(0.12):
        mesh[..., 2] = (mesh[..., 2] + z) * (1.2 - 0.85 * mesh[..., 1] / height)
    return mesh


def generate_counter(sampler: ParameterSampler) -> Mesh:
    """Kitchen units under a worktop, some with a sink."""
    columns = sampler.randint(1, 3)
    z = sampler.uniform(0.27, 0.31)
    height = sampler.uniform(0.82, 0.9)
    x, y = columns * sampler.uniform(0.2, 0.32), (height, height + 0.035)
    body = height - 0.17
    faces = [
        make_cabinet_fronts(sampler, (-x, x), (0.1, body), columns, sampler.choice(1, 1, 2, 3))
    ]
    faces.append(make_cabinet_fronts(sampler, (-x, x), (body, height), columns, 1))
    parts = [
        make_box(x, (0, 0.1), (-z, z - 0.05)),
        make_box(x, (0.1, body), z),
        translate_mesh(merge_meshes(faces), z=z),
    ]
    if x < 0.28 or sampler.bernoulli(0.55):
        return merge_meshes(
            [*parts, make_box(x, (body, height), z), make_box(x + 0.01, y, (-z, z + 0.03))]
        )
    half, rim = sampler.uniform(0.18, min(0.4, x - 0.05)), (body, y[1])
    tap = make_bent_tube(
        [[0, body, 0.05 - z], [0, height + 0.3, 0.05 - z], [0, height + 0.28, 0.22 - z]], 0.012
    )
    walls = [
        mirror_mesh(make_box((half, x), rim, z)),
        mirror_mesh(make_box(half, rim, (z - 0.09, z)), [2]),
    ]
    return merge_meshes([*parts, *walls, tap])


def make_cabinet_fronts(
    sampler: ParameterSampler, x: Range, y: Range, columns: int, rows: int
) -> Mesh:
    """A grid of doors or drawers on the plane z = 0, each with a handle."""
    width, tall = (x[1] - x[0]) / columns / 2, (y[1] - y[0]) / rows / 2
    gap = sampler.uniform(0.002, 0.012)
    out = sampler.uniform(0.03, 0.05)
    handle_length = sampler.choice(0.013, sampler.uniform(0.04, 0.08), sampler.uniform(0.04, 0.08))
    face = [make_box(width - gap, tall - gap, (0, 0.018))]
    if min(width, tall) > 0.14 and sampler.bernoulli(0.3):
        face.append(make_box(width - 0.06, tall - 0.06, (0, 0.028)))
    door = tall > 1.1 * width
    handle = (
        make_box(0.009, handle_length, (0, out))
        if door
        else make_box(handle_length, 0.009, (0, out))
    )
    handle = sampler.include_with_probability(0.88, handle)
    parts = []
    for column, row in product(range(columns), range(rows)):
        position = x[0] + (2 * column + 1) * width, y[0] + (2 * row + 1) * tall
        beside = door * (width - 0.04) * (-1) ** column
        parts.append(
            translate_mesh(merge_meshes([*face, translate_mesh(handle, beside)]), *position)
        )
    return merge_meshes(parts)


def _make_cabinet_frame(
    sampler: ParameterSampler,
    x: float,
    height: float,
    z: float,
    columns: int,
    rows: int,
    back_probability: float,
) -> Mesh:
    half = sampler.uniform(0.008, 0.02)
    uprights = repeat_linearly(make_box(half, (0, height), z), 0, half - x, x - half, columns + 1)
    shelves = repeat_linearly(
        make_box(x, half * sampler.choice(1, 0.7), z), 1, half, height - half, rows + 1
    )
    return merge_meshes(
        [
            uprights,
            shelves,
            sampler.include_with_probability(
                back_probability, make_box(x, (0, height), (-z, 0.008 - z))
            ),
        ]
    )


def _add_top_and_base(
    sampler: ParameterSampler, body: Mesh, x: float, height: float, z: float
) -> Mesh:
    """Add an overhanging top, and a plinth or feet, to a cabinet's `body`."""
    lip, style = sampler.uniform(0.01, 0.035), sampler.uniform(0, 1)
    body = merge_meshes(
        [
            body,
            sampler.include_with_probability(
                0.4,
                make_box(
                    x + lip, (height, height + sampler.uniform(0.018, 0.04)), (-z, z + lip + 0.015)
                ),
            ),
        ]
    )
    if style < 0.25:
        return body
    if style < (0.6 if height < 1.3 else 0.85):
        step = sampler.choice(0, 0, -0.03, 0.015)
        return merge_meshes(
            [body, make_box(x + step, (-sampler.uniform(0.04, 0.1), 0), (-z, z + step))]
        )
    lift = sampler.uniform(0.04, 0.12) if height > 0.9 else sampler.uniform(0.05, 0.28)
    foot = translate_mesh(
        bases.make_wooden_leg(sampler, sampler.uniform(0.016, 0.028), lift), x - 0.03, 0, z - 0.03
    )
    feet = mirror_mesh(foot, (0, 2))
    if lift > 0.12 and sampler.bernoulli(0.4):
        feet = sampler.choice(bases.make_splayed_legs, bases.make_metal_frame)(sampler, x, z, lift)
    return merge_meshes([translate_mesh(body, y=lift), feet])
