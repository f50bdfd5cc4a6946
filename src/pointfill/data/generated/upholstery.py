"""Padded furniture, in meters, facing +Z."""

import numpy as np

from pointfill.data.generated import bases
from pointfill.data.generated.components import (
    extrude_profile,
    fillet_polyline,
    make_bent_tube,
    make_box,
    make_rounded_box,
    make_slats,
    revolve_about_z,
)
from pointfill.data.generated.primitives import (
    loft_rings,
    make_superellipse,
    revolve_profile,
    smooth_polyline,
)
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    mirror_mesh,
    repeat_linearly,
    rotate_mesh,
    translate_mesh,
)


def generate_couch(sampler: ParameterSampler) -> Mesh:
    return _make_padded_seats(sampler, sampler.choice(2, 2, 3, 3), sampler.uniform(0.68, 0.95))


def generate_armchair(sampler: ParameterSampler) -> Mesh:
    return _make_padded_seats(sampler, 1, sampler.uniform(0.7, 1.1))


def generate_tub_chair(sampler: ParameterSampler) -> Mesh:
    """One padded wall wraps around the seat and falls toward the front."""
    x = sampler.uniform(0.24, 0.36)
    z = sampler.uniform(0.24, 0.33)
    wall = sampler.uniform(0.025, 0.07)
    seat = sampler.uniform(0.4, 0.47)
    lift = sampler.choice(
        sampler.uniform(0.02, 0.12), sampler.uniform(0.2, 0.34), sampler.uniform(0.2, 0.34)
    )
    top = sampler.uniform(0.68, 0.95)
    bend, arm = x * sampler.uniform(0.5, 1), min(top, sampler.uniform(0.55, 0.7))
    path = fillet_polyline([[-x, z], [-x, 0.1], [-x, -z], [x, -z], [x, 0.1], [x, z]], 2 * bend)
    outward = np.gradient(path, axis=0)[:, ::-1] * [1, -1]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    tall = arm - lift + (top - arm) * np.clip((0.1 - path[:, 1]) / (0.8 * z + 0.1), 0, 1) ** 2
    across, up = make_superellipse(0.35, 12).T
    y = np.outer(tall, (up + 1) / 2)
    flat = (
        path[:, None] + outward[:, None] * (wall * across + sampler.uniform(0, 0.22) * y)[..., None]
    )
    walls = loft_rings(np.stack([flat[..., 0], y + lift, flat[..., 1]], axis=-1))
    pad = loft_rings(np.array([np.insert(path, 1, level, axis=1) for level in (lift, seat - 0.05)]))
    parts = [
        walls,
        pad,
        make_rounded_box(x - wall, (seat - 0.09, seat), (wall - 0.8 * z, z + 0.02), 0.04),
    ]
    base = sampler.choice(
        bases.make_splayed_legs, bases.make_splayed_legs, bases.make_central_column
    )
    return merge_meshes(
        [
            *parts,
            base(sampler, 0.95 * x, 0.9 * z, lift)
            if lift > 0.15
            else _make_feet(sampler, 0.8 * x, 0.8 * z, lift),
        ]
    )


def generate_easy_chair(sampler: ParameterSampler) -> Mesh:
    """A low, reclined pad between two open side frames."""
    x = sampler.uniform(0.26, 0.33)
    z = sampler.uniform(0.26, 0.33)
    seat = sampler.uniform(0.33, 0.42)
    top = sampler.uniform(0.72, 1.02)
    head = [top, -z - sampler.uniform(0.25, 0.45) * (top - seat)]
    profile = smooth_polyline([[seat, z], [seat - 0.08, -0.8 * z], head], 1)
    arm = seat + sampler.uniform(0.14, 0.2)
    r = sampler.uniform(0.012, 0.02)
    style = sampler.uniform(0, 1)
    rear = float(np.interp(arm, [seat - 0.08, top], [-0.8 * z, head[1]]))
    frame = [[x, 0, z], [x, arm, z * sampler.uniform(0.75, 1)], [x, arm - 0.03, rear]]
    if style < 0.35:
        frame = [[x, 0, -z - 0.12], *frame]
    else:
        frame += [[x, 0, -z - sampler.uniform(0.05, 0.2)], *[frame[0]] * (style < 0.55)]
    side = translate_mesh(
        translate_mesh(
            make_bent_tube(frame, r, sampler.uniform(0.03, 0.12), sampler.choice(0, 1)), -x
        )
        * [sampler.uniform(1, 2), 1, 1],
        x + r,
    )
    rail = make_box(x + r, (seat - 0.06, seat - 0.02), (0.78 * z, 0.92 * z))
    return merge_meshes(
        [extrude_profile(profile, x, sampler.uniform(0.03, 0.13)), mirror_mesh(side), rail]
    )


def generate_bedstead(sampler: ParameterSampler) -> Mesh:
    x = sampler.choice(0.47, 0.47, 0.72, 0.82, 0.92) + sampler.uniform(0, 0.04)
    z = sampler.uniform(0.97, 1.07)
    lift = sampler.choice(0.02, sampler.uniform(0.1, 0.25))
    deck = lift + sampler.uniform(0.12, 0.25)
    top, head = deck + sampler.uniform(0.1, 0.22), sampler.uniform(0.7, 1.25)
    pillow = make_rounded_box(
        min(0.33, x * 0.42 + 0.1), (top - 0.02, top + 0.12), (0.06 - z, 0.48 - z), 0.07
    )
    parts = [
        make_box(x, (lift, deck), z),
        make_rounded_box(x - 0.02, (deck - 0.05, top), z - 0.02, 0.05),
        sampler.include_with_probability(
            0.85, mirror_mesh(translate_mesh(pillow, x / 2)) if x > 0.6 else pillow
        ),
        sampler.include_with_probability(
            0.55,
            make_rounded_box(
                x + 0.025, (deck - sampler.uniform(0, 0.12), top + 0.04), (0.55 - z, z), 0.07
            ),
        ),
        _make_feet(sampler, x - 0.03, z - 0.03, lift),
    ]
    style, r = sampler.uniform(0, 1), sampler.uniform(0.018, 0.035)
    for end, tall in ((-z, head), (z, sampler.choice(0, sampler.uniform(deck, 0.8 * head)))):
        if not tall:
            continue
        board = make_rounded_box(x + 0.02, (lift, tall), 1.3 * r, 0.02)
        if style > 0.5:
            bars = make_slats([[deck, 0], [tall, 0]], x, sampler.uniform(0.12, 0.25), 0.6, 0.02)
            if style > 0.7:
                bars = repeat_linearly(make_box(r / 2, (deck, tall), 0.01), 0, -x, x, round(x * 16))
            posts = mirror_mesh(translate_mesh(make_box(r, (0, tall + 0.04), r), x))
            board = merge_meshes([bars, posts, make_box(x, (tall - 0.05, tall), 0.015)])
        parts.append(translate_mesh(board, z=end))
    return merge_meshes(parts)


def _make_padded_seats(sampler: ParameterSampler, seats: int, height: float) -> Mesh:
    width = sampler.uniform(0.5, 0.72 if seats > 1 else 0.6)
    z = sampler.uniform(0.36, 0.47)
    soft = sampler.uniform(0.025, 0.08)
    lift = sampler.choice(0.02, sampler.uniform(0.04, 0.12), sampler.uniform(0.1, 0.22))
    seat = sampler.uniform(0.4, 0.47)
    back = sampler.uniform(0.1, 0.22)
    x = seats * width / 2
    arm = sampler.uniform(0.07, 0.24)
    rest = sampler.uniform(0.53, 0.68)
    lean = sampler.uniform(0, 0.2)
    arm *= sampler.bernoulli(0.9)
    wall = make_rounded_box(x + arm * sampler.choice(0.2, 1), (lift, height), (-z, back - z), soft)
    pads = make_rounded_box(
        width / 2, (seat - sampler.uniform(0.1, 0.16), seat), (back - z, z + 0.02), soft
    )
    pillow = make_rounded_box(
        width / 2,
        (seat - 0.02, height + sampler.uniform(-0.04, 0.1)),
        (0, sampler.uniform(0.12, 0.2)),
        1.4 * soft,
    )
    pillow[..., 2] += back - z + 0.02 - (0.12 + lean) * (pillow[..., 1] - seat)
    wall[..., 2] -= lean * (wall[..., 1] - seat)
    seat_unit = merge_meshes(
        [pads, sampler.include_with_probability(0.7 if seats > 1 else 0.45, pillow)]
    )
    parts = [
        wall,
        make_rounded_box(x + arm / 2, (lift, seat - 0.1), (0.02 - z, z), soft / 2),
        repeat_linearly(seat_unit, 0, width / 2 - x, x - width / 2, seats),
        _make_feet(sampler, x + arm - 0.07, z - 0.07, lift),
    ]
    if arm:
        side = make_rounded_box((x, x + arm), (lift, rest), z, soft * sampler.uniform(0.5, 1.5))
        side[..., 1] -= (
            sampler.choice(0, 0, sampler.uniform(-0.1, 0.2)) * side[..., 2] * (side[..., 1] > seat)
        )
        radii = max(0.62 * arm, 0.06) * np.array([0.7, 1, 1, 0.7])
        roll = translate_mesh(
            revolve_about_z(radii, [-z, 0.02 - z, z - 0.01, z + 0.01]), x + 0.65 * arm, rest - 0.04
        )
        wing = make_rounded_box(
            (x, x + 0.08), (rest - 0.05, height - 0.02), (-z, back - z + 0.16), 0.04
        )
        wing[..., 2] -= lean * (wing[..., 1] - seat)
        parts.append(
            mirror_mesh(
                merge_meshes(
                    [
                        side,
                        sampler.include_with_probability(0.3, roll),
                        sampler.include_with_probability(0.5 * (height > 0.95), wing),
                    ]
                )
            )
        )
    if seats > 2 and sampler.bernoulli(0.25):
        chaise_end = z + sampler.uniform(0.5, 0.8)
        parts.append(make_rounded_box((x - width, x), (lift, seat), (0, chaise_end), soft))
        parts.append(
            translate_mesh(
                _make_feet(sampler, width / 2 - 0.06, 0, lift), x - width / 2, 0, chaise_end - 0.07
            )
        )
    if seats > 1 and sampler.bernoulli(0.25):
        throw_pillow = rotate_mesh(
            rotate_mesh(make_rounded_box(0.2, 0.19, 0.06, 0.06), 0, -0.4),
            1,
            -sampler.uniform(0.2, 0.8),
        )
        parts.append(
            mirror_mesh(translate_mesh(throw_pillow, x - 0.2, seat + 0.16, back - z + 0.27))
        )
    return merge_meshes(parts)


def _make_feet(sampler: ParameterSampler, x: float, z: float, lift: float) -> Mesh:
    radius = sampler.uniform(0.018, 0.035)
    foot = revolve_profile(
        [radius * sampler.uniform(0.5, 1), radius], [0, lift + 0.02], sampler.choice(0, 1), sides=8
    )
    return mirror_mesh(translate_mesh(foot, x, 0, z), (0, 2))
