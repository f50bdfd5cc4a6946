"""Shapes of no particular category, as a prior for objects that no mesh collection contains."""

import numpy as np

from pointfill.data.generated.components import make_open_vessel, make_rounded_box
from pointfill.data.generated.figures import Capsule, make_head, mesh_capsules
from pointfill.data.generated.primitives import (
    loft_rings,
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
    rotate_mesh,
    translate_mesh,
)

_MIN_THICKNESS = 0.025
"""The smallest radius or half-side of a part, in a shape of about unit size."""


def generate_revolution(sampler: ParameterSampler) -> Mesh:
    """A solid or hollow surface of revolution, whose radius follows a random walk."""
    knot_count, height = sampler.randint(2, 7), np.exp(sampler.uniform(-1.6, 1.3))
    log_radii = np.cumsum(sampler.rng.normal(0, 0.3, knot_count)).clip(-1.3, 0.4)
    heights = height * np.array([0, *np.sort(sampler.rng.random(knot_count - 2)), 1])
    profile = np.column_stack([0.5 * np.exp(log_radii), heights])
    if knot_count > 2 and sampler.bernoulli(0.6):
        profile = smooth_polyline(profile)
    roundness = depth = 1.0
    if sampler.bernoulli(0.25):
        roundness, depth = sampler.uniform(0.25, 1), sampler.uniform(0.45, 1)
    if sampler.bernoulli(0.3):
        return make_open_vessel(profile, sampler.uniform(0.012, 0.05), roundness, depth)
    return revolve_profile(profile[:, 0], profile[:, 1], roundness, depth, sides=32)


def generate_extrusion(sampler: ParameterSampler) -> Mesh:
    """A star-shaped outline from a random Fourier series, extruded with a bevel."""
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    orders = np.arange(1, sampler.randint(3, 7))
    is_symmetric = sampler.bernoulli(0.65)
    phases = sampler.rng.uniform(0, 0 if is_symmetric else 2 * np.pi, len(orders))
    radii = np.exp(np.cos(np.outer(angles, orders) + phases) @ sampler.rng.normal(0, 0.3 / orders))
    x, z = radii * np.cos(angles), radii * np.sin(angles) * sampler.uniform(0.35, 1)
    half_height = np.exp(sampler.uniform(-2.8, -0.2))
    bevel = sampler.choice(0.02, sampler.uniform(0.03, 0.4))
    scales = 1 - bevel * np.array([1, 0.3, 0, 0, 0.3, 1])[:, None]
    levels = np.array([-1, bevel - 1, 2 * bevel - 1, 1 - 2 * bevel, 1 - bevel, 1])[:, None]
    return loft_rings(stack_xyz(scales * x, half_height * levels, scales * z))


def generate_assembly(sampler: ParameterSampler) -> Mesh:
    """Primitives attached to one another, usually with a mirror plane, like toys and gadgets."""
    rng, is_symmetric = sampler.rng, sampler.bernoulli(0.75)
    body_half_sides = 0.5 * np.exp(rng.uniform(-1.3, 0, 3))
    boxes = [(np.zeros(3), body_half_sides)]
    parts = [_make_primitive(sampler, body_half_sides)]
    for _ in range(sampler.randint(1, 6)):
        parent_center, parent_half_sides = sampler.choice(boxes[0], sampler.choice(*boxes))
        half_sides = (parent_half_sides * np.exp(rng.uniform(-1.5, 0.4, 3))).clip(_MIN_THICKNESS)
        offset = rng.uniform(-0.8, 0.8, 3) * parent_half_sides * (rng.random(3) < 0.6)
        axis = sampler.randint(0, 2)
        distance = 0.8 * parent_half_sides[axis] + sampler.uniform(0, 0.8) * half_sides[axis]
        offset[axis] = sampler.choice(-1, 1, 1) * distance
        pitch = sampler.choice(0, 0, 0, sampler.uniform(-0.9, 0.9))
        center = parent_center + offset
        part = rotate_mesh(_make_primitive(sampler, half_sides), 0, pitch) + center
        boxes.append((center, half_sides))
        parts.append(mirror_mesh(part) if is_symmetric else part)
    if sampler.bernoulli(0.1):  # A handle.
        y, z = body_half_sides[1] + 0.25, 0.7 * body_half_sides[2]
        arch = smooth_polyline([[0, 0, -z], [0, y, -z], [0, y, z], [0, 0, z]])
        parts.append(sweep_tube(arch, sampler.uniform(0.02, 0.05)))
    return merge_meshes(parts)


def _make_primitive(sampler: ParameterSampler, half_sides: np.ndarray) -> Mesh:
    """A rounded box, an ellipsoid, or a cylinder or truncated cone along any axis."""
    x, y, z = half_sides
    if sampler.bernoulli(0.5):
        rounding = sampler.choice(sampler.uniform(0.03, 0.2), sampler.uniform(0.2, 0.95))
        return make_rounded_box(x, y, z, rounding * half_sides.min())
    if sampler.bernoulli(0.3):
        angles = np.linspace(0.1, np.pi - 0.1, 9)
        return revolve_profile(np.sin(angles), -np.cos(angles), sides=16) * half_sides
    taper = sampler.choice(1, 1, sampler.uniform(0.3, 1))
    cylinder = revolve_profile([x, taper * x], [-y, y], sides=20)
    axis = sampler.randint(0, 2)
    return cylinder if axis == 1 else rotate_mesh(cylinder, axis, np.pi / 2)


def generate_sculpture(sampler: ParameterSampler) -> Mesh:
    """A curved spine of varying radius with pairs of jointed limbs, sometimes on a base."""
    spine, radii = _sample_spine(sampler)
    capsules: list[Capsule] = list(zip(spine[:-1], spine[1:], radii[:-1], radii[1:], strict=True))
    if sampler.bernoulli(0.7):
        capsules += make_head(sampler, spine[-1], sampler.uniform(0.06, 0.17))
    for _ in range(sampler.randint(0, 4)):
        joint = sampler.randint(0, len(spine) - 1)
        capsules += _make_limb_pair(sampler, spine[joint], radii[joint])
    body = mesh_capsules(sampler, capsules, max_sharpness=90, roughness=sampler.uniform(0, 0.013))
    body[..., 0] *= sampler.uniform(0.7, 1.2)
    low, high = body.min(axis=(0, 1)), body.max(axis=(0, 1))
    if low[1] >= 0.02 or not sampler.bernoulli(0.2):
        return body
    x, _, z = (high - low) * sampler.uniform(0.3, 0.55)
    heights = [-sampler.uniform(0.03, 0.15), 0.02]
    base = revolve_profile([x, x], heights, sampler.choice(0, 1), z / x)
    return merge_meshes([body, translate_mesh(base, z=(low[2] + high[2]) / 2)])


def _sample_spine(sampler: ParameterSampler) -> tuple[np.ndarray, np.ndarray]:
    """Return (J, 3) joints on or above the ground, and the radius at each."""
    rng, count = sampler.rng, sampler.randint(3, 8)
    curvature = sampler.uniform(0.2, 0.9)
    pitches = sampler.uniform(-0.4, 1.6) + np.cumsum(rng.normal(0, curvature, count))
    lateral_steps = rng.normal(0, sampler.choice(0, 0, sampler.uniform(0, 0.5)), count)
    steps = stack_xyz(lateral_steps, np.sin(pitches), np.cos(pitches))
    joints = np.cumsum(steps, axis=0) * sampler.uniform(0.7, 1.4) / count
    phases = np.pi * np.linspace(sampler.uniform(0, 0.4), sampler.uniform(0.7, 1), count)
    radii = sampler.uniform(0.064, 0.24) * (0.25 + np.sin(phases))
    radii = (radii * rng.lognormal(0, 0.15, count)).clip(_MIN_THICKNESS)
    clearance = sampler.choice(sampler.uniform(-0.08, 0), sampler.uniform(0, 0.3))
    joints[:, 1] += clearance - (joints[:, 1] - radii).min()
    return joints, radii


def _make_limb_pair(
    sampler: ParameterSampler, joint: np.ndarray, joint_radius: float
) -> list[Capsule]:
    """Return two mirrored limbs of two capsules each, which usually end on the ground."""
    root = np.array([0.5 * joint_radius, 0, 0])
    tip = root + sampler.rng.normal(0, 0.2, 3)
    if sampler.bernoulli(0.6):
        tip = root + np.array(
            [sampler.uniform(0, 0.1), 0.02 - joint[1], sampler.uniform(-0.15, 0.2)]
        )
    knee = (root + tip) / 2 + sampler.rng.normal(0, 0.05, 3)
    root_radius = joint_radius * sampler.uniform(0.3, 0.7)
    tip_radius = max(0.5 * root_radius, _MIN_THICKNESS)
    return [
        (joint + start * mirror, joint + stop * mirror, start_radius, tip_radius)
        for start, stop, start_radius in ((root, knee, root_radius), (knee, tip, tip_radius))
        for mirror in ([1, 1, 1], [-1, 1, 1])
    ]


def warp_mesh(sampler: ParameterSampler, mesh: Mesh) -> Mesh:
    """Displace a mesh of unit size by a smooth random field, which re-poses an organic shape."""
    frequencies, phases = sampler.rng.normal(0, 2.5, (3, 6)), sampler.rng.uniform(0, 2 * np.pi, 6)
    amplitudes = sampler.rng.normal(0, sampler.uniform(0.01, 0.035), (6, 3))
    return mesh + np.sin(mesh @ frequencies + phases) @ amplitudes
