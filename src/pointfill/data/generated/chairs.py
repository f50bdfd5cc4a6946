"""Upright chairs and stools of particular styles, in meters, facing +Z."""

import numpy as np

from pointfill.data.generated import bases
from pointfill.data.generated.components import (
    loft_rectangles,
    make_beam,
    make_bent_tube,
    make_box,
    make_rounded_box,
    make_slats,
    thicken_surface,
)
from pointfill.data.generated.primitives import (
    make_torus,
    revolve_profile,
    smooth_polyline,
    stack_xyz,
    sweep_tube,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_linearly,
    translate_mesh,
)


def generate_dining_chair(sampler: ParameterSampler) -> Mesh:
    """A joined wooden chair, whose rear legs go on up to carry the back."""
    x = sampler.uniform(0.18, 0.24)
    z = sampler.uniform(0.18, 0.23)
    r = sampler.uniform(0.014, 0.024)
    high = sampler.bernoulli(0.1)
    height, back_height = (
        (sampler.uniform(0.6, 0.75), sampler.uniform(0.25, 0.4))
        if high
        else (sampler.uniform(0.39, 0.45), sampler.uniform(0.36, 0.62))
    )
    lean = sampler.choice(0, sampler.uniform(0.05, 0.2), sampler.uniform(0.05, 0.2))
    kick = sampler.choice(0, sampler.uniform(0.02, 0.08))
    roundness = sampler.choice(0, 0, 1)
    post = [[x, 0, -z - kick], [x, height, -z], [x, height + back_height, -z - lean * back_height]]
    back = _make_backrest(sampler, x, back_height, sampler.choice(0, sampler.uniform(0.01, 0.05)))
    back[..., 2] -= lean * back[..., 1]
    pad = make_rounded_box(
        x + r,
        (height, height + sampler.uniform(0.035, 0.08)),
        (r - z, z + 1.5 * r),
        sampler.uniform(0.015, 0.035),
    )
    board = loft_rectangles(
        [(y, x + r, z + r + 0.008) for y in (height, height + sampler.uniform(0.015, 0.03))],
        sampler.uniform(0, 0.06),
    )
    strips = make_slats(
        [[height + 0.01, -z], [height + 0.01, z + r]], x + r, sampler.uniform(0.05, 0.1), 0.8, 0.018
    )
    parts = [
        mirror_mesh(
            merge_meshes(
                [
                    make_bent_tube(post, r, 0.15, roundness),
                    translate_mesh(bases.make_wooden_leg(sampler, r, height), x, 0, z),
                ]
            )
        ),
        bases.make_apron(x, z, height, sampler.uniform(0.03, 0.07)),
        sampler.include_with_probability(
            1 if high else 0.55,
            bases.make_stretchers(
                sampler, x, z + kick / 4, height * sampler.uniform(0.28, 0.5), r / 1.7
            ),
        ),
        sampler.choice(pad, pad, pad, board, board, board, strips),
        translate_mesh(back, 0, height, -z),
    ]
    if sampler.bernoulli(0.22):
        y = height + sampler.uniform(0.19, 0.25)
        rest = make_rounded_box(
            (x - 0.025, x + 0.03), (y, y + 0.028), (-z - lean * 0.22, z + 0.03), 0.01
        )
        parts.append(
            mirror_mesh(
                merge_meshes([rest, sweep_tube([[x, height, z], [x, y, z]], r * 0.9, roundness)])
            )
        )
    if not high and sampler.bernoulli(0.04):
        along = np.linspace(-z - 0.28, z + 0.14, 9)
        runner = stack_xyz(x, 0.45 * along**2 - 0.03, along)
        parts.append(mirror_mesh(sweep_tube(runner, 0.02, 0)))
    chair = merge_meshes(parts)
    # Most seats narrow toward the back.
    chair[..., 0] *= (
        1 + sampler.choice(0, sampler.uniform(0.03, 0.12)) * chair[..., 2].clip(-z, z) / z
    )
    return chair


def generate_windsor_chair(sampler: ParameterSampler) -> Mesh:
    """Spindles and a bow, or a rail that wraps around, on a round seat."""
    radius = sampler.uniform(0.19, 0.24)
    height = sampler.uniform(0.41, 0.46)
    r = sampler.uniform(0.009, 0.015)
    wraps = sampler.bernoulli(0.4)
    angles = np.linspace(-1, 1, 13) * (
        sampler.uniform(1.5, 2) if wraps else sampler.uniform(0.75, 1.1)
    )
    rim = 0.92 * radius * np.stack([np.sin(angles), 0 * angles, -np.cos(angles)], axis=1)
    back_height = sampler.uniform(0.22, 0.34) if wraps else sampler.uniform(0.38, 0.55)
    bowed = not wraps and sampler.bernoulli(0.5)
    rise = back_height * (
        1 - sampler.uniform(0.2, 0.45) * np.linspace(-1, 1, 13) ** 4 * (bowed or wraps * 0.5)
    )
    rail = rim * sampler.uniform(1.1, 1.3) + np.outer(rise, [0, 1, -sampler.uniform(0.05, 0.2)])
    top = sweep_tube([rim[0], *rail, rim[-1]], r * 1.2)
    if not bowed:
        top = thicken_surface(
            np.stack([rail, rail + np.array([0, sampler.uniform(0.03, 0.09), 0])]), 0.02
        )
    spindles = [
        sweep_tube([rim[n], rail[n]], r * 0.7) for n in range(0, 13, sampler.choice(2, 2, 3, 4))
    ]
    seat = revolve_profile(
        [radius * 0.95, radius, radius * 0.95], [-0.015, 0, 0.02], sampler.choice(0.6, 1)
    )
    if sampler.bernoulli(0.5):
        base = bases.make_ring_of_legs(sampler, radius, radius, height)
    else:
        foot, hip = radius * sampler.uniform(0.9, 1.1), radius * 0.6
        leg = sweep_tube([[foot, 0, foot], [hip, height, hip]], [r * 1.1, r * 1.5])
        leg_offset = 0.6 * foot + 0.4 * hip
        base = merge_meshes(
            [
                mirror_mesh(leg, (0, 2)),
                bases.make_stretchers(sampler, leg_offset, leg_offset, 0.4 * height, r),
            ]
        )
    return merge_meshes([base, translate_mesh(merge_meshes([seat, top, *spindles]), y=height)])


def generate_shell_chair(sampler: ParameterSampler) -> Mesh:
    """One molded seat and back, on any base."""
    x = sampler.uniform(0.2, 0.27)
    z = sampler.uniform(0.19, 0.23)
    high = sampler.bernoulli(0.18)
    height, back_height = (
        (sampler.uniform(0.6, 0.78), sampler.uniform(0.12, 0.35))
        if high
        else (sampler.uniform(0.4, 0.46), sampler.uniform(0.33, 0.52))
    )
    corners = [
        [-0.025, z + 0.02],
        [0.01, 0.7 * z],
        [0, 0],
        [-0.02, -z],
        [0.55 * back_height, -z - 0.03],
    ]
    y, along = smooth_polyline(
        [*corners, [back_height, -z - back_height * sampler.uniform(0.15, 0.3)]], 1
    ).T[..., None]
    t, u = np.linspace(0, 1, len(y))[:, None], np.linspace(-1, 1, 7)
    waist = sampler.choice(0, sampler.uniform(0, 0.35))
    cup = sampler.choice(
        sampler.uniform(0.01, 0.04), sampler.uniform(0.01, 0.04), sampler.uniform(0.08, 0.2)
    )
    width = x * (
        1
        - waist * np.exp(-(((t - 0.62) / 0.15) ** 2))
        - sampler.uniform(0.05, 0.35) * (2 * t - 1) ** 6
    )
    rim = cup * np.abs(u) ** 3 * (np.sin(np.pi * t) ** 0.7 + 0.15)
    upright = np.clip((t - 0.45) / 0.4, 0, 1)
    grid = np.stack([width * u, y + rim * (1 - upright), along + rim * upright], axis=-1)
    seat = translate_mesh(
        thicken_surface(grid, sampler.choice(0.01, 0.012, sampler.uniform(0.025, 0.05))),
        y=height + 0.012,
    )
    if not high and sampler.bernoulli(0.12):
        return merge_meshes([seat, bases.make_caster_base(sampler, height)])
    base = sampler.choice(
        bases.make_tube_legs,
        bases.make_tube_legs,
        bases.make_sled,
        bases.make_splayed_legs,
        bases.make_central_column,
    )
    spread = 1.15 if base is bases.make_central_column else 0.9
    return merge_meshes([seat, base(sampler, min(x, 0.23) * spread, z * spread, height + 0.005)])


def generate_tube_chair(sampler: ParameterSampler) -> Mesh:
    """A cantilever or a stacking chair: a seat and a back on bent tube."""
    x = sampler.uniform(0.2, 0.26)
    z = sampler.uniform(0.2, 0.24)
    height = sampler.uniform(0.41, 0.45)
    r = sampler.uniform(0.009, 0.014)
    back_height = sampler.uniform(0.34, 0.5)
    pad = sampler.choice(0.012, sampler.uniform(0.03, 0.07))
    lean = sampler.uniform(0.08, 0.25)
    top = [[x, height, -z], [x, height + back_height, -z - lean * back_height]]
    top += [[0, *top[1][1:]]] * sampler.randint(0, 1)
    if sampler.bernoulli(0.45):
        frame = [
            make_bent_tube(
                [[0, 0, -z - 0.04], [x, 0, -z - 0.04], [x, 0, z], [x, height, z], *top], r
            )
        ]
    else:
        front = make_bent_tube(
            [[x, 0, z + sampler.uniform(0, 0.05)], [x, height, z - 0.02], [x, height, -z]], r
        )
        frame = [front, make_bent_tube([[x, 0, -z - sampler.uniform(0.03, 0.12)], *top], r)]
    if sampler.bernoulli(0.35):
        y = height + sampler.uniform(0.19, 0.24)
        frame.append(
            make_bent_tube(
                [[x, height, z - 0.06], [x + 0.03, y, z - 0.04], [x, y, -z - lean * 0.21]], r
            )
        )
    back = _make_panel(
        x,
        back_height * sampler.uniform(0.15, 0.6),
        back_height + 0.01,
        sampler.uniform(0, 0.04),
        pad,
    )
    back[..., 2] -= lean * back[..., 1]
    seat = make_rounded_box(x + r, (height, height + pad + r), (0.03 - z, z + 0.01), 0.025)
    return merge_meshes(
        [mirror_mesh(merge_meshes(frame)), seat, translate_mesh(back, 0, height, r - z)]
    )


def generate_task_chair(sampler: ParameterSampler) -> Mesh:
    """An office chair with a shaped back, and often arms and a headrest."""
    x = sampler.uniform(0.22, 0.27)
    z = sampler.uniform(0.21, 0.25)
    height = sampler.uniform(0.38, 0.48)
    pad = sampler.uniform(0.05, 0.11)
    gap = sampler.choice(0.04, 0.04, sampler.uniform(0.1, 0.22))
    back_height = gap + (sampler.uniform(0.45, 0.72) if gap < 0.1 else sampler.uniform(0.26, 0.48))
    t, u = np.linspace(0, 1, 9)[:, None], np.linspace(-1, 1, 7)
    width = (
        x
        * sampler.uniform(0.85, 1.02)
        * (1 - sampler.uniform(0, 0.22) * t - sampler.uniform(0.1, 0.35) * (2 * t - 1) ** 6)
    )
    depth = sampler.uniform(0.02, 0.07) * u**2 + sampler.uniform(0, 0.035) * np.sin(2 * np.pi * t)
    grid = stack_xyz(width * u, gap + (back_height - gap) * t, depth)
    back = [thicken_surface(grid, sampler.uniform(0.025, 0.1))]
    if back_height > 0.55 and sampler.bernoulli(0.3):
        back.append(
            make_rounded_box(
                sampler.uniform(0.11, 0.16), (back_height + 0.03, back_height + 0.18), 0.03, 0.03
            )
        )
        back.append(make_box(0.025, (back_height - 0.1, back_height + 0.08), (-0.035, -0.015)))
    spine = [[0, -0.02, z], [0, -0.02, -0.045], [0, (gap + back_height) / 2, -0.03]]
    upright = merge_meshes([*back, make_bent_tube(spine, 0.012, roundness=0) * [2.5, 1, 1]])
    upright[..., 2] -= sampler.uniform(0.04, 0.25) * upright[..., 1]
    seat = make_rounded_box(x, (0, pad), z, sampler.uniform(0.03, 0.05))
    parts = [seat, translate_mesh(upright, z=-z - 0.01), make_box(0.08, (-0.05, 0), 0.11)]
    y = pad + sampler.uniform(0.17, 0.23)
    out = x + sampler.uniform(0.025, 0.05)
    style = sampler.uniform(0, 1)
    if style < 0.4:
        post = make_bent_tube(
            [[0.05, -0.015, -0.03], [out, -0.015, -0.03], [out, y, -0.03]], 0.015, 0.05, 0
        )
        rest = make_rounded_box(
            (out - 0.04, out + 0.04), (y, y + 0.03), (-0.13, sampler.uniform(0.09, 0.16)), 0.015
        )
        parts.append(mirror_mesh(merge_meshes([post, rest])))
    elif style < 0.78:
        loop = [
            [x - 0.03, 0, sampler.uniform(0, 0.12)],
            [out, y, sampler.uniform(0.12, 0.22)],
            [out, y, -z * sampler.uniform(0.6, 1)],
        ]
        parts.append(
            mirror_mesh(
                make_bent_tube(
                    [*loop, [x - 0.03, 0, -z * sampler.uniform(0.2, 0.7)]],
                    sampler.uniform(0.013, 0.022),
                    0.08,
                )
            )
        )
    return merge_meshes(
        [translate_mesh(merge_meshes(parts), y=height), bases.make_caster_base(sampler, height)]
    )


def generate_bar_stool(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.15, 0.2)
    height = sampler.choice(
        sampler.uniform(0.4, 0.48), sampler.uniform(0.6, 0.8), sampler.uniform(0.6, 0.8)
    )
    pad = sampler.uniform(0.025, 0.09)
    round_seat = revolve_profile(
        x * np.array([0.93, 1, 1, 0.85]), height + pad * np.array([0, 0.2, 0.7, 1])
    )
    style = sampler.uniform(0, 1)
    if style < 0.35:
        r, splay = sampler.uniform(0.011, 0.021), sampler.uniform(0, 0.1)
        leg_offset = x - 1.5 * r
        rungs = [
            bases.make_apron(leg_offset, leg_offset, height * y, 2 * r)
            for y in (1, sampler.uniform(0.25, 0.5))
        ]
        frame = merge_meshes(
            [
                mirror_mesh(
                    translate_mesh(make_box(r, (0, height), r), leg_offset, 0, leg_offset), (0, 2)
                ),
                *rungs,
            ]
        )
        frame[..., [0, 2]] *= 1 + splay * (height - frame[..., 1:2]) / x
        parts = [
            frame,
            make_rounded_box(x, (height, height + pad), x, sampler.choice(0.004, 0.025)),
        ]
    elif style < 0.7:
        parts = [round_seat, bases.make_ring_of_legs(sampler, x, x, height)]
    else:
        footrest = merge_meshes(
            [
                translate_mesh(make_torus(0.12, 0.01), z=0.11),
                sweep_tube([[0, 0, 0], [0, 0, 0.02]], 0.02),
            ]
        )
        parts = [round_seat, bases.make_central_column(sampler, 0.25, 0.25, height)]
        parts.append(
            sampler.include_with_probability(
                0.7 * (height > 0.5), translate_mesh(footrest, y=height * 0.42)
            )
        )
    if sampler.bernoulli(0.3):
        back_height = pad + sampler.uniform(0.15, 0.3)
        posts = mirror_mesh(sweep_tube([[0.7 * x, 0, 0], [0.75 * x, back_height, -0.02]], 0.01))
        back = translate_mesh(
            _make_panel(
                x,
                back_height - sampler.uniform(0.06, 0.14),
                back_height,
                0.05,
                sampler.uniform(0.012, 0.04),
            ),
            z=-0.01,
        )
        parts.append(translate_mesh(merge_meshes([posts, back]), 0, height, -0.65 * x))
    return merge_meshes(parts)


def _make_panel(x: float, low: float, high: float, dish: float, thickness: float) -> Mesh:
    """An upright board whose middle bows back by `dish`."""
    u = np.linspace(-1, 1, 7 if dish else 2)
    return thicken_surface(stack_xyz(x * u, [[low], [high]], dish * (u**2 - 1)), thickness)


def _make_backrest(sampler: ParameterSampler, x: float, back_height: float, dish: float) -> Mesh:
    """Fill the space between two posts with a pad, rungs, spindles, a splat or a lattice."""
    rail = sampler.uniform(0.04, 0.1)
    low = back_height * sampler.uniform(0.15, 0.35)
    style = sampler.uniform(0, 1)
    if style < 0.2:
        bottom = sampler.choice(0, low, back_height * 0.5)
        return make_rounded_box(
            x + 0.022, (bottom, back_height + 0.02), sampler.uniform(0.02, 0.035), 0.025
        )
    if style < 0.3:
        return _make_panel(x, back_height * sampler.uniform(0.2, 0.75), back_height, dish, 0.016)
    top = _make_panel(x, back_height - rail, back_height, dish, 0.02)
    if style < 0.55:
        rung = _make_panel(x, 0, rail * sampler.uniform(0.4, 0.9), dish, 0.016)
        count = sampler.randint(1, 4)
        return merge_meshes(
            [
                top,
                repeat_linearly(
                    rung, 1, back_height * 0.3, back_height * (1 - 0.7 / count) - rail, count
                ),
            ]
        )
    span = (low, back_height - rail / 2)
    if style < 0.76:
        bars = repeat_linearly(
            make_box(sampler.uniform(0.006, 0.018), span, 0.007),
            0,
            -0.62 * x,
            0.62 * x,
            sampler.randint(3, 6),
        )
    elif style < 0.84:
        bars = make_box(x * sampler.uniform(0.2, 0.45), span, 0.007)
    elif style < 0.92:
        bars = mirror_mesh(make_beam([-x, low, 0], [x, span[1], 0], 0.022, 0.018))
    else:
        count = sampler.randint(3, 7)
        upright = repeat_linearly(make_box(0.009, span, 0.006), 0, -0.75 * x, 0.75 * x, count)
        level = repeat_linearly(
            _make_panel(x, 0, 0.018, 0, 0.01), 1, low, back_height - rail, count + 1
        )
        bars, dish = merge_meshes([upright, level]), 0
        top = _make_panel(x, back_height - rail, back_height, 0, 0.02)
    bars[..., 2] += dish * ((bars[..., 0] / x) ** 2 - 1)
    return merge_meshes([top, bars, _make_panel(x, low - 0.02, low + 0.02, dish, 0.018)])
