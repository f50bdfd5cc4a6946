"""Uniform subsets of a cloud, as int64 indices."""

import operator

import numpy as np

from pointfill.errors import PointfillError
from pointfill.ops.cpu.voxels import VoxelGrid
from pointfill.ops.inputs import Inputs, wrap_operator
from pointfill.ops.padded import Array, get_namespace, is_tensor


def _check_sample_count(count: int, inputs: Inputs) -> int:
    size = inputs.clouds[0].shape[1]
    if count < 0 or (count > size and not inputs.padded):
        raise PointfillError(f"count is out of range: cannot sample {count} of {size} points")
    return operator.index(count)


def _to_numpy(inputs: Inputs) -> np.ndarray:
    (clouds,) = inputs.clouds
    return clouds.cpu().numpy() if is_tensor(clouds) else clouds


@wrap_operator
def farthest_points(points: Array, count: int, start: Array | int | None = None) -> Array:
    """Distinct indices, (count) or (B, count), each the farthest from those before it.

    Args:
        points: One cloud or a batch. A list or a `Padded` batch gives -1 past a cloud's length.
        start: The first index, for all clouds or for each. By default it is 0.
    """
    inputs = Inputs(points, ragged=True)
    count, (clouds,), (lengths,) = _check_sample_count(count, inputs), inputs.clouds, inputs.lengths
    xp, (batch, size, dimension) = get_namespace(clouds), clouds.shape
    if inputs.padded and not (batch and size):
        return inputs.to_output(xp.full((batch, count), -1, dtype=xp.int64, device=clouds.device))
    if start is not None:
        max_index = size - 1 if lengths is None else (lengths - 1).clip(min=0)
        start = inputs.check_per_cloud("start", start, clouds, max_index)
    if dimension == 3:
        indices = inputs.backend.sample_farthest(*inputs.build_indexes(), min(count, size), start)
    else:
        from pointfill.ops import torch_backend

        clouds, lengths, start = map(inputs.from_backend, (clouds, lengths, start))
        indices = torch_backend.sample_farthest(
            torch_backend.build_index(clouds, lengths), min(count, size), start
        )
    if count > size:
        indices = indices[:, [*range(size)] + [0] * (count - size)]
        indices[:, size:] = -1
    return inputs.to_output(indices)


@wrap_operator
def voxel_downsample(points: Array, size: float) -> Array:
    """The first point in each occupied voxel of one (N, 3) cloud, ascending.

    The grid starts at the cloud's minimum corner, so moving the cloud keeps the same indices.
    """
    if not size > 0:
        raise PointfillError(f"size must be positive, got {size}")
    inputs = Inputs(points)
    clouds = _to_numpy(inputs)
    if len(clouds) != 1:
        raise PointfillError(
            f"points must be one cloud, got {len(clouds)}; use voxel_sample for a batch"
        )
    return inputs.to_output(VoxelGrid(clouds[0]).first_indices(float(size))[None])


@wrap_operator
def voxel_sample(points: Array, count: int) -> Array:
    """Distinct ascending indices, (count) or (B, count), one per voxel of a searched size."""
    inputs = Inputs(points)
    count = _check_sample_count(count, inputs)
    clouds = _to_numpy(inputs)
    indices = np.empty((len(clouds), count), np.int64)
    for row, cloud in zip(indices, clouds, strict=True):
        row[:] = VoxelGrid(cloud).sample(count)
    return inputs.to_output(indices)


@wrap_operator
def stratified_sample(points: Array, count: int) -> Array:
    """Distinct indices, (count) or (B, count), at equal strides along a Hilbert curve.

    Like a random sample it keeps the cloud's density, but it leaves no clusters and no holes.
    """
    inputs = Inputs(points)
    count = _check_sample_count(count, inputs)
    (tree,) = Inputs(_to_numpy(inputs)).build_indexes()
    ranks = (2 * np.arange(count) + 1) * tree.size // max(2 * count, 1)
    return inputs.to_output(tree.indices[:, ranks].astype(np.int64))
