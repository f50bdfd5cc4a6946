"""Tables and desks of particular styles, in meters, facing +Z."""

from pointfill.data.generated import bases
from pointfill.data.generated.components import loft_rectangles, make_box, make_slats
from pointfill.data.generated.primitives import revolve_profile
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.storage import make_cabinet_fronts
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_linearly,
    rotate_mesh,
    translate_mesh,
)

_FOUR_LEGS = (
    *[bases.make_joined_legs] * 4,
    bases.make_metal_frame,
    bases.make_metal_frame,
    bases.make_splayed_legs,
)


def generate_dining_table(sampler: ParameterSampler) -> Mesh:
    z, height = sampler.uniform(0.35, 0.52), sampler.uniform(0.69, 0.74)
    x = sampler.choice(z, sampler.uniform(0.55, 0.8), sampler.uniform(0.7, 1.15))
    overhang = sampler.choice(0, sampler.uniform(0.02, 0.06), sampler.uniform(0.04, 0.14))
    base = sampler.choice(
        *_FOUR_LEGS,
        *_FOUR_LEGS,
        bases.make_crossed_legs,
        bases.make_crossed_legs,
        bases.make_trestle,
        _make_columns,
    )
    return merge_meshes(
        [
            _make_top(sampler, x, z, height),
            base(sampler, x - overhang * sampler.uniform(1, 1.6), z - overhang, height),
        ]
    )


def generate_coffee_table(sampler: ParameterSampler) -> Mesh:
    """Low tables, and the narrow ones for a hall or a bedside."""
    z, x, height = sampler.choice(
        *[(sampler.uniform(0.24, 0.4), sampler.uniform(0.42, 0.65), sampler.uniform(0.3, 0.47))]
        * 3,
        (square := sampler.uniform(0.25, 0.48), square, sampler.uniform(0.3, 0.47)),
        (
            small := sampler.uniform(0.18, 0.28),
            small * sampler.choice(1, 1.25),
            sampler.uniform(0.45, 0.7),
        ),
        (sampler.uniform(0.15, 0.22), sampler.uniform(0.4, 0.65), sampler.uniform(0.72, 0.85)),
    )
    overhang = sampler.choice(0, sampler.uniform(0.01, 0.05))
    base = sampler.choice(*_FOUR_LEGS, bases.make_panels, bases.make_crossed_legs)
    parts = [_make_top(sampler, x, z, height), base(sampler, x - overhang, z - overhang, height)]
    x, z = x - overhang - 0.015, z - overhang - 0.015
    if base in (bases.make_joined_legs, bases.make_metal_frame, bases.make_panels):
        parts.append(
            sampler.include_with_probability(
                0.5, translate_mesh(make_box(x, 0.01, z), y=height * sampler.uniform(0.2, 0.5))
            )
        )
        parts.append(
            sampler.include_with_probability(
                0.2, _make_drawers(sampler, x, (height - sampler.uniform(0.1, 0.15), height), z, 1)
            )
        )
    return merge_meshes(parts)


def generate_round_table(sampler: ParameterSampler) -> Mesh:
    z, height = sampler.choice(
        (sampler.uniform(0.42, 0.65), 0.72),
        (sampler.uniform(0.28, 0.42), 0.72),
        (sampler.uniform(0.18, 0.45), sampler.uniform(0.35, 0.6)),
        (sampler.uniform(0.28, 0.38), sampler.uniform(0.72, 1.1)),
    )
    base = sampler.choice(
        bases.make_central_column,
        bases.make_central_column,
        bases.make_ring_of_legs,
        bases.make_joined_legs,
    )
    x = z * (sampler.choice(1, sampler.uniform(1.3, 1.7)) if base is bases.make_joined_legs else 1)
    square = base is bases.make_central_column and z < 0.45 and sampler.bernoulli(0.35)
    top = revolve_profile(
        [x, x], [height, height + sampler.uniform(0.012, 0.04)], float(not square), z / x, 32
    )
    inset = 0.66 if base is bases.make_joined_legs else 0.9
    return merge_meshes([top, base(sampler, x * inset, z * inset, height)])


def generate_desk(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.5, 0.9)
    z = sampler.uniform(0.27, 0.42)
    height = sampler.uniform(0.7, 0.75)
    style = sampler.uniform(0, 1)
    boarded = style < 0.5
    base = (
        bases.make_panels
        if boarded
        else sampler.choice(
            *_FOUR_LEGS, bases.make_column_legs, bases.make_column_legs, bases.make_column_legs
        )
    )
    parts = [make_box(x, (height, height + sampler.uniform(0.018, 0.04)), z)]
    if boarded:
        parts.append(mirror_mesh(make_box((x - 0.04, x - 0.015), (0, height), z - 0.01)))
        screen = make_box(
            x - 0.02, (sampler.choice(0, sampler.uniform(0.25, 0.5)), height), (0.03 - z, 0.05 - z)
        )
        parts.append(sampler.include_with_probability(0.8, screen))
    else:
        parts.append(base(sampler, x - 0.02, z - 0.02, height))
    if base is not bases.make_column_legs and sampler.bernoulli(0.75 if boarded else 0.45):
        half = min(sampler.uniform(0.17, 0.24), 0.33 * x)
        low = (
            sampler.choice(0, 0.05, sampler.uniform(0.3, 0.55))
            if boarded
            else sampler.uniform(0.35, 0.6)
        )
        unit = translate_mesh(
            _make_drawers(sampler, half, (low, height), z - 0.025, round((height - low) / 0.2)),
            x - half - 0.02,
        )
        parts.append(mirror_mesh(unit) if x > 0.62 and sampler.bernoulli(0.45) else unit)
    parts.append(
        sampler.include_with_probability(
            0.2, make_box(0.45 * x, (height - 0.1, height - sampler.choice(0, 0.08)), 0.85 * z)
        )
    )
    if sampler.bernoulli(0.13):
        return_length = sampler.uniform(0.5, 0.9)
        wing = [make_box((-x, 0.5 - x), (height, height + 0.025), (z, z + return_length))]
        parts += [
            *wing,
            translate_mesh(make_box((-x, 0.5 - x), (0, height), 0.012), z=z + return_length - 0.03),
        ]
    elif sampler.bernoulli(0.15):
        parts.append(_make_hutch(sampler, x, z, height))
    return merge_meshes(parts)


def generate_workbench(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.55, 1)
    z = sampler.uniform(0.27, 0.4)
    height = sampler.uniform(0.78, 0.9)
    r = sampler.uniform(0.018, 0.045)
    legs = x - sampler.choice(r, sampler.uniform(0.06, 0.2))
    depth = z - r - 0.01
    shelf = sampler.uniform(0.12, 0.3)
    vise = make_box(
        (0.6 * x, 0.85 * x),
        (height - 0.1, height + sampler.uniform(0.04, 0.14)),
        (z - 0.03, z + 0.1),
    )
    parts = [
        make_box(x, (height, height + sampler.uniform(0.03, 0.08)), z),
        mirror_mesh(translate_mesh(make_box(r, (0, height), r), legs, 0, depth), (0, 2)),
        bases.make_apron(legs, depth, height, sampler.uniform(0.05, 0.14)),
        bases.make_apron(legs, depth, shelf, sampler.uniform(0.04, 0.08)),
        sampler.include_with_probability(0.7, make_box(legs, (shelf, shelf + 0.02), depth)),
        sampler.include_with_probability(
            0.3,
            _make_drawers(sampler, legs, (height - sampler.uniform(0.15, 0.3), height), depth, 1),
        ),
        sampler.include_with_probability(0.25, vise),
        sampler.include_with_probability(0.3, _make_hutch(sampler, x, z, height)),
    ]
    return merge_meshes(parts)


def _make_top(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    thickness = sampler.choice(
        sampler.uniform(0.01, 0.025), sampler.uniform(0.02, 0.04), sampler.uniform(0.03, 0.06)
    )
    if sampler.bernoulli(0.12):
        y = height + thickness / 2
        if sampler.bernoulli(0.5):
            return make_slats([[y, -z], [y, z]], x, sampler.uniform(0.06, 0.15), 0.9, thickness)
        return rotate_mesh(
            make_slats([[y, -x], [y, x]], z, sampler.uniform(0.06, 0.12), 0.88, thickness),
            1,
            1.5708,
        )
    return loft_rectangles(
        [(height, x, z), (height + thickness, x, z)],
        sampler.choice(0, 0, 0, sampler.uniform(0.02, 0.08)),
    )


def _make_columns(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    column = bases.make_central_column(sampler, x, z, height)
    return mirror_mesh(translate_mesh(column, 0.55 * x)) if x > 1.5 * z else column


def _make_drawers(
    sampler: ParameterSampler, x: float, y: tuple[float, float], z: float, rows: int
) -> Mesh:
    faces = make_cabinet_fronts(sampler, (-x, x), y, max(round(x / 0.25), 1), max(rows, 1))
    return merge_meshes([make_box(x, y, z), translate_mesh(faces, z=z)])


def _make_hutch(sampler: ParameterSampler, x: float, z: float, height: float) -> Mesh:
    """Shelves or a tool board along the back of a top."""
    top, span = height + sampler.uniform(0.15, 0.75), (-z, sampler.uniform(0.15, 0.28) - z)
    sides = make_box((x - 0.025, x), (height, top), sampler.choice(span, (-z, 0.04 - z)))
    shelves = repeat_linearly(
        make_box(x, 0.01, span), 1, top, (top + height) / 2, 1 + (top > height + 0.45)
    )
    board = sampler.include_with_probability(0.7, make_box(x, (height, top), (-z, 0.012 - z)))
    return merge_meshes([mirror_mesh(sides), shelves, board])
