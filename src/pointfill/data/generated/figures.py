"""Figures, animals and busts: smooth unions of capsules, meshed by marching cubes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter
from skimage.measure import marching_cubes

from pointfill.data.generated.primitives import revolve_profile
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import Mesh, merge_meshes

type Capsule = tuple[ArrayLike, ArrayLike, float, float]
"""The two end points of a capsule, and its radius at each."""
_GRID_SIZE = 37


def mesh_capsules(
    sampler: ParameterSampler,
    capsules: Sequence[Capsule],
    max_sharpness: float = 70,
    roughness: float = 0,
) -> Mesh:
    """Mesh the smooth union of `capsules`, clipped at Y = 0, with noise of sigma `roughness`."""
    ends = np.array([capsule[:2] for capsule in capsules], np.float32)
    radii = np.array([capsule[2:] for capsule in capsules], np.float32)
    low = (ends - radii[..., None]).min(axis=(0, 1)) - 0.08
    high = (ends + radii[..., None]).max(axis=(0, 1)) + 0.08
    step = (high - low).max() / _GRID_SIZE
    cells = np.indices(np.ceil((high - low) / step).astype(int) + 1, np.float32)
    nodes = cells.reshape(3, -1) * step + low[:, None]
    sharpness, density = sampler.uniform(25, max_sharpness), np.full(nodes.shape[1], 1e-30)
    for (start, stop), (start_radius, stop_radius) in zip(ends, radii, strict=True):
        axis, offsets = stop - start, nodes - start[:, None]
        along = (axis @ offsets / (axis @ axis + 1e-9)).clip(0, 1)
        distances = np.linalg.norm(offsets - axis[:, None] * along, axis=0)
        density += np.exp(
            sharpness * (start_radius + along * (stop_radius - start_radius) - distances)
        )
    depth = np.log(density) / sharpness
    if roughness:
        white_noise = sampler.rng.standard_normal(cells.shape[1:])
        noise = gaussian_filter(white_noise, sampler.uniform(0.7, 2.5)).ravel()
        depth += roughness * noise / noise.std()
    depth = np.minimum(depth, nodes[1]).reshape(cells.shape[1:])
    vertices, faces = marching_cubes(np.pad(depth, 1, constant_values=-1), 0)[:2]
    return ((vertices - 1) * step + low)[faces].astype(float)


def mirror_capsule(capsule: Capsule) -> list[Capsule]:
    start, stop, start_radius, stop_radius = capsule
    return [
        capsule,
        (np.multiply(start, [-1, 1, 1]), np.multiply(stop, [-1, 1, 1]), start_radius, stop_radius),
    ]


def make_head(sampler: ParameterSampler, center: np.ndarray, radius: float) -> list[Capsule]:
    """A skull with a nose, a snout or a beak, and often ears."""
    yaw = sampler.choice(0, sampler.uniform(-1, 1))
    ahead, aside = np.array([[np.sin(yaw), 0, np.cos(yaw)], [1, 0, -np.sin(yaw)]])
    snout = center + radius * (sampler.uniform(0.5, 1.5) * ahead - [0, sampler.uniform(0, 0.5), 0])
    capsules: list[Capsule] = [(center, center, radius, radius)]
    capsules.append((center, snout, 0.7 * radius, radius * sampler.uniform(0.2, 0.55)))
    if sampler.bernoulli(0.6):
        rise = np.array(
            [
                0,
                sampler.choice(
                    sampler.uniform(0.8, 1.3), sampler.uniform(1.5, 3), sampler.uniform(-0.5, 0.5)
                ),
                -0.2,
            ]
        )
        out = sampler.uniform(0.6, 1.1)
        size = radius * sampler.uniform(0.2, 0.35)
        tips = [center + radius * (rise + side * out * aside) for side in (-1, 1)]
        capsules += [((center + tip) / 2, tip, size, 0.8 * size) for tip in tips]
    return capsules


def generate_animal(sampler: ParameterSampler) -> Mesh:
    """Standing, sitting and crouching quadrupeds, and birds."""
    girth = sampler.uniform(0.13, 0.28)
    half = sampler.uniform(0.08, 0.3)
    leg = sampler.choice(sampler.uniform(-0.06, 0.03), sampler.uniform(0.08, 0.35))
    rump = np.array([0, girth + sampler.choice(leg, leg, -0.04), -half])
    chest = np.array([0, girth + leg + sampler.choice(0, 0, sampler.uniform(0, 0.25)), half])
    skull = girth * sampler.uniform(0.45, 0.9)
    head = chest + np.array([0, sampler.uniform(0.05, 0.35), sampler.uniform(0.05, 0.25)])
    capsules: list[Capsule] = [
        (rump, chest, girth * sampler.uniform(0.9, 1.15), girth * sampler.uniform(0.8, 1))
    ]
    capsules += [(chest, head, 0.6 * girth, 0.6 * skull), *make_head(sampler, head, skull)]
    tail = rump + np.array([0, sampler.uniform(-0.1, 0.35), -girth - sampler.uniform(0.02, 0.25)])
    capsules.append((rump, tail, girth * sampler.uniform(0.2, 0.7), sampler.uniform(0.025, 0.05)))
    if leg > 0.05 or sampler.bernoulli(0.5):
        thigh, stance = girth * sampler.uniform(0.3, 0.5), girth * sampler.uniform(0.5, 0.8)
        for hip in rump, chest:
            foot = [stance, 0.02, hip[2] + sampler.uniform(-0.05, 0.15)]
            capsules += mirror_capsule(
                ([0.55 * girth, *hip[1:]], foot, thigh, thigh * sampler.uniform(0.55, 0.9))
            )
    return mesh_capsules(sampler, capsules) * [sampler.uniform(0.75, 1.1), 1, 1]


def generate_figure(sampler: ParameterSampler) -> Mesh:
    """Dolls, apes and statues on two legs, robed or seated, some on a plinth."""
    girth = sampler.uniform(0.1, 0.24)
    leg = sampler.choice(sampler.uniform(0.15, 0.5), sampler.uniform(0.15, 0.5), 0.08)
    torso = sampler.uniform(0.15, 0.35)
    hips = np.array([0, leg + 0.05, 0])
    neck = np.array([0, leg + 0.05 + torso, sampler.uniform(-0.03, 0.1)])
    skull = sampler.uniform(0.08, 0.2)
    head = neck + np.array([0, 0.7 * girth + 0.7 * skull, sampler.uniform(0, 0.06)])
    capsules: list[Capsule] = [
        (hips, neck, girth, girth * sampler.uniform(0.75, 1.1)),
        *make_head(sampler, head, skull),
    ]
    if sampler.bernoulli(0.3):
        capsules.append((hips, [0, 0, 0], girth, girth * sampler.uniform(0.9, 1.5)))
    else:
        foot = [
            girth * sampler.uniform(0.5, 1.1),
            0.04,
            sampler.uniform(0, 0.06) if leg > 0.1 else sampler.uniform(0.2, 0.35),
        ]
        capsules += mirror_capsule(
            ([0.5 * girth, hips[1], 0], foot, 0.55 * girth, girth * sampler.uniform(0.35, 0.55))
        )
    arm, is_symmetric = girth * sampler.uniform(0.28, 0.45), sampler.bernoulli(0.6)
    for side in (1,) if is_symmetric else (1, -1):
        shoulder = neck + np.array([side * 0.9 * girth, 0, 0])
        elbow = shoulder + np.array(
            [
                side * sampler.uniform(0.03, 0.18),
                sampler.uniform(-0.22, 0.05),
                sampler.uniform(-0.04, 0.1),
            ]
        )
        hand = elbow + np.array(
            [
                side * sampler.uniform(-0.12, 0.08),
                sampler.uniform(-0.2, 0.15),
                sampler.uniform(0, 0.18),
            ]
        )
        for part in (shoulder, elbow, arm, 0.85 * arm), (elbow, hand, 0.85 * arm, 0.8 * arm):
            capsules += mirror_capsule(part) if is_symmetric else [part]
    plinth = revolve_profile(
        [girth * sampler.uniform(1.4, 2)] * 2,
        [-sampler.uniform(0.03, 0.15), 0.01],
        sampler.choice(0, 1),
    )
    return merge_meshes(
        [
            mesh_capsules(sampler, capsules) * [1, 1, sampler.uniform(0.75, 1.05)],
            sampler.include_with_probability(0.25, plinth),
        ]
    )


def generate_lump(sampler: ParameterSampler) -> Mesh:
    """Stones, plush toys and carvings: a large capsule with smaller ones attached."""
    bulk = sampler.uniform(0.2, 0.35)
    center = np.array([0, bulk * sampler.uniform(0.5, 1.2), 0])
    capsules: list[Capsule] = [
        (center, center + sampler.rng.normal(0, 0.15, 3), bulk, bulk * sampler.uniform(0.6, 1))
    ]
    for _ in range(sampler.randint(1, 6)):
        direction = sampler.rng.normal(size=3)
        root = center + 0.8 * bulk * direction / np.linalg.norm(direction)
        capsule = (
            root,
            root + 0.08 * direction,
            sampler.uniform(0.07, 0.2),
            sampler.uniform(0.04, 0.15),
        )
        capsules += mirror_capsule(capsule) if sampler.bernoulli(0.5) else [capsule]
    return mesh_capsules(sampler, capsules)
