"""Outdoor furniture of slats and canvas, in meters, facing +Z."""

import numpy as np

from pointfill.data.generated.components import (
    extrude_profile,
    fillet_polyline,
    make_beam,
    make_bent_tube,
    make_box,
    make_slats,
)
from pointfill.data.generated.primitives import make_wheel, smooth_polyline, sweep_tube
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_linearly,
    translate_mesh,
)


def generate_folding_chair(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.19, 0.25)
    z = sampler.uniform(0.2, 0.26)
    height = sampler.uniform(0.42, 0.46)
    top = sampler.uniform(0.76, 0.92)
    r = sampler.uniform(0.009, 0.016)
    roundness = sampler.choice(0, 1)
    back = -z * sampler.uniform(0.85, 1.2)
    long_leg = sweep_tube([[x, 0, z], [x, top, back]], r, roundness)
    knee = sampler.choice([height, 0.7 * z], [0.68 * top, z + 0.68 * (back - z)])
    short_leg = sweep_tube([[x - 2 * r, 0, -z], [x - 2 * r, *knee]], r, roundness)
    rungs = [
        sweep_tube([[-x, 0.1 * top, s], [x, 0.1 * top, s]], 0.8 * r) for s in (0.8 * z, -0.85 * z)
    ]
    start = sampler.uniform(0.68, 0.85)
    rest = [[t * top, z + t * (back - z) + r] for t in (start, 1)]
    seat = [[height, -0.55 * z], [height + 0.01, 1.05 * z]]
    pitch = sampler.choice(1, sampler.uniform(0.045, 0.08))
    boards = [make_slats(part, x, pitch, 0.8 if pitch < 1 else 1, 0.018) for part in (rest, seat)]
    rail = make_beam([x - r, *seat[0]], [x - r, *seat[1]], 0.02, 0.025)
    return merge_meshes([mirror_mesh(merge_meshes([long_leg, short_leg, rail])), *rungs, *boards])


def generate_deck_chair(sampler: ParameterSampler) -> Mesh:
    """Canvas slung between three crossed frames."""
    x = sampler.uniform(0.26, 0.32)
    top = sampler.uniform(0.72, 1)
    front = sampler.uniform(0.3, 0.42)
    back = -sampler.uniform(0.45, 0.65)
    head, knee = np.array([top, back]), np.array([front, sampler.uniform(0.42, 0.55)])
    foot = np.array([0, sampler.uniform(0.25, 0.45)])
    heel = np.array([0, back - sampler.uniform(-0.05, 0.15)])
    frames = [(foot, head), (heel, knee), (0.88 * heel + 0.12 * knee, 0.3 * foot + 0.7 * head)]
    parts = [
        mirror_mesh(make_beam([x + side, *a], [x + side, *b], 0.02, 0.04))
        for (a, b), side in zip(frames, (0, -0.022, 0.022), strict=True)
    ]
    parts += [sweep_tube([[-x, *end], [x, *end]], 0.014) for end in (head, knee, foot, heel)]
    sag = [front * sampler.uniform(0.3, 0.7), sampler.uniform(-0.05, 0.1)]
    parts.append(
        extrude_profile(
            smooth_polyline([head, (head + sag) / 2 - 0.03, sag, knee]), x - 0.04, 0.005
        )
    )
    arm = [[x + 0.03, 0.52 * top, 0.48 * foot[1] + 0.52 * back], [x + 0.03, 0.52 * top, 0.35]]
    rest = merge_meshes(
        [
            make_beam(arm[0], arm[1], 0.05, 0.02),
            make_beam(arm[1], [x, 0.8 * front, 0.3], 0.02, 0.035),
        ]
    )
    return merge_meshes([*parts, sampler.include_with_probability(0.3, mirror_mesh(rest))])


def generate_lounger(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.28, 0.36)
    height = sampler.uniform(0.22, 0.36)
    length = sampler.uniform(1.1, 1.35)
    angle = sampler.uniform(0.35, 1.1)
    head = [height + 0.75 * np.sin(angle), -0.75 * np.cos(angle)]
    knee = [height + sampler.choice(0, 0, sampler.uniform(0.05, 0.14)), 0.45 * length]
    profile = fillet_polyline([head, [height, 0], knee, [height, length]], 0.1)
    bed = sampler.choice(
        make_slats(profile, x, sampler.uniform(0.06, 0.1), 0.8, 0.018),
        extrude_profile(profile, x, sampler.uniform(0.01, 0.08)),
    )
    r = sampler.uniform(0.013, 0.024)
    roundness = sampler.choice(0, 1)
    splay = sampler.choice(0, 0.1)
    side = [sweep_tube(np.insert(profile, 0, x, axis=1), r, roundness)]
    for z, out in ((0, -splay - 0.1), (0.85 * length, splay)):
        side.append(sweep_tube([[x, height, z], [x, 0, z + out]], r, roundness))
    side.append(
        sweep_tube([[x, 0, -splay - 0.1], [x, *(0.6 * np.array(head) + [0.4 * height, 0])]], r / 2)
    )
    arm = make_bent_tube(
        [[x, height, 0.4], [x, height + 0.2, 0.35], [x, height + 0.2, -0.2 / np.tan(angle)]], r
    )
    side += [
        sampler.include_with_probability(0.4, arm),
        sampler.include_with_probability(
            0.25, translate_mesh(make_wheel(0.08, 0.03), x + 0.03, 0.08, -splay - 0.1)
        ),
    ]
    return merge_meshes([bed, mirror_mesh(merge_meshes(side))])


def generate_park_bench(sampler: ParameterSampler) -> Mesh:
    return _make_slatted_seat(
        sampler,
        sampler.uniform(0.6, 1),
        sampler.uniform(0.4, 0.46),
        sampler.uniform(0.35, 0.48),
        sampler.uniform(0.1, 0.3),
        sampler.bernoulli(0.55),
    )


def generate_garden_chair(sampler: ParameterSampler) -> Mesh:
    return _make_slatted_seat(
        sampler,
        sampler.uniform(0.23, 0.3),
        sampler.uniform(0.33, 0.44),
        sampler.uniform(0.4, 0.7),
        sampler.uniform(0.1, 0.45),
        sampler.bernoulli(0.8),
    )


def generate_picnic_table(sampler: ParameterSampler) -> Mesh:
    x = sampler.uniform(0.7, 1.1)
    z = sampler.uniform(0.33, 0.42)
    height = sampler.uniform(0.7, 0.77)
    seat = sampler.uniform(0.4, 0.45)
    half_depth = z + sampler.uniform(0.32, 0.42)
    end = x * sampler.uniform(0.62, 0.8)
    fill = sampler.uniform(0.88, 0.98)
    top = make_slats([[height, -z], [height, z]], x, sampler.uniform(0.1, 0.2), fill, 0.04)
    bench = make_slats(
        [[seat, half_depth - sampler.uniform(0.22, 0.28)], [seat, half_depth]],
        x,
        sampler.uniform(0.1, 0.3),
        fill,
        0.04,
    )
    frame = [
        make_beam(
            [end, 0, half_depth * sampler.uniform(0.7, 0.9)], [end, height, z * 0.55], 0.04, 0.09
        ),
        translate_mesh(
            make_box(0.02, (seat - 0.11, seat - 0.02), (0, half_depth - 0.02)), end + 0.04
        ),
        translate_mesh(make_box(0.02, (height - 0.1, height - 0.02), (0, z - 0.02)), end + 0.04),
    ]
    brace = sweep_tube([[end, seat - 0.06, 0], [0.25 * end, height - 0.03, 0]], 0.024, 0)
    halves = [mirror_mesh(bench, [2]), mirror_mesh(merge_meshes(frame), (0, 2))]
    return merge_meshes([top, *halves, sampler.include_with_probability(0.7, mirror_mesh(brace))])


def _make_slatted_seat(
    sampler: ParameterSampler, x: float, height: float, tall: float, lean: float, arms: bool
) -> Mesh:
    z = sampler.uniform(0.2, 0.26)
    r = sampler.uniform(0.016, 0.03)
    roundness = sampler.choice(0, 0, 1)
    pitch = sampler.uniform(0.05, 0.14)
    fill = sampler.uniform(0.65, 0.92)
    end = x - sampler.choice(r, 0.12 * x)
    hip, head = np.array([height - lean * 0.12, -z]), np.array([height + tall, -z - lean * tall])
    low = hip + sampler.uniform(0.1, 0.4) * (head - hip)
    parts = [make_slats([hip, [height, z + r]], x, pitch, fill, 0.025)]
    if sampler.bernoulli(0.55):
        parts.append(translate_mesh(make_slats([low, head], x, pitch, fill, 0.025), z=r))
    else:
        bar = make_beam([0, *low], [0, *head], pitch * fill * 0.8, 0.016)
        parts.append(
            repeat_linearly(bar, 0, pitch / 2 - end, end - pitch / 2, round(2 * end / pitch))
        )
        parts += [
            translate_mesh(make_box(x, 0.03, 0.016), 0, *position) for position in (low, head)
        ]
    y = height + sampler.uniform(0.18, 0.25) * arms
    side = [
        make_bent_tube(
            [[end, 0, -z - sampler.uniform(0, 0.14)], [end, *hip], [end, *head]], r, 0.12, roundness
        ),
        sweep_tube([[end, 0, z], [end, y, z - 0.02]], r, roundness),
        make_beam([end, hip[0] - 0.035, -z], [end, height - 0.035, z], 1.5 * r, 0.05),
        sampler.include_with_probability(
            0.35, make_beam([end, 0.15, -z - 0.04], [end, 0.15, z], 1.3 * r, 0.035)
        ),
    ]
    if arms:
        rear = -z - lean * (y - height)
        side.append(
            make_beam([end, y, rear], [end, y, z + 0.04], sampler.uniform(0.04, 0.1), 0.028)
        )
    return merge_meshes([*parts, mirror_mesh(merge_meshes(side))])
