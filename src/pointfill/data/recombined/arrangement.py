"""Arrange shapes beside and on top of one another."""

import numpy as np

from pointfill.data.generated import containers
from pointfill.data.generated.sampler import ParameterSampler
from pointfill.data.generated.transforms import (
    Mesh,
    merge_meshes,
    repeat_linearly,
    rotate_mesh,
    translate_mesh,
)
from pointfill.data.outer_surface import Shape
from pointfill.geometry.vector_math import compute_bounds


def arrange_side_by_side(sampler: ParameterSampler, shape: Shape, other: Shape) -> Mesh:
    """Return a row of copies of `shape`, in which `other` may replace the second copy."""
    # Only an upright module that faces Z forms a row; other modules are stacked.
    if shape.sides[2] > 1.25 * shape.sides[0] or shape.sides[0] > 1.2 * shape.sides[1]:
        return repeat_linearly(shape.triangles, 1, 0, shape.sides[1], 2)
    width, count = shape.sides[0], sampler.randint(2, 3)
    row = [translate_mesh(shape.triangles, x=n * width) for n in range(count)]
    scale = shape.sides / other.sides
    if scale.max() < 1.5 * scale.min() and sampler.bernoulli(0.6):
        row[1] = translate_mesh(other.triangles * scale, x=width)
    return merge_meshes(row)


def add_objects_on_top(sampler: ParameterSampler, shape: Shape) -> Mesh:
    """Return `shape` with up to three containers on its top, if the top is flat."""
    top = shape.surface[shape.surface[:, 1] > shape.sides[1] / 2 - 0.004]
    parts = [shape.triangles]
    if len(top) > 0.05 * len(shape.surface):
        for _ in range(sampler.randint(1, 3)):
            generator = sampler.choice(
                containers.generate_bottle,
                containers.generate_bowl,
                containers.generate_carton,
                containers.generate_mug,
            )
            container = rotate_mesh(generator(sampler), 1, sampler.uniform(0, 6.3))
            low, high = compute_bounds(container)
            size = min(sampler.uniform(0.08, 0.2), 0.5 * shape.sides[[0, 2]].min())
            position = top[sampler.randint(0, len(top) - 1)] * [0.65, 1, 0.65]
            parts.append(
                translate_mesh(container, y=-low[1]) * size / (high - low).max() + position
            )
    return np.concatenate(parts)
