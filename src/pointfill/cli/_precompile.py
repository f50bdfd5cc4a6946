"""On a first run, a second process compiles the search kernels while this one imports torch.

This process loads them from Numba's disk cache, or compiles them as usual if the other one fails.
The kernels are divided so that both processes finish at about the same time.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pointfill import ops
from pointfill.geometry.axes import estimate_object_axes
from pointfill.geometry.clustering import label_components
from pointfill.geometry.range_image import RangeImage
from pointfill.geometry.vector_math import transform_points
from pointfill.geometry.viewpoint import compute_occluded_fractions
from pointfill.ops.cpu import tree_traversal
from pointfill.ops.cpu.cores import count_usable_cores
from pointfill.ops.cpu.triplane import sample_triplane
from pointfill.ops.jit import announce_compilation, needs_compilation

_POINTS = np.random.default_rng(0).random((64, 3), np.float32)


@contextmanager
def precompile_kernels() -> Iterator[None]:
    """Compile the kernels during the block, which loads a model, unless they are cached."""
    if (
        count_usable_cores() == 1
        or not sys.executable
        or not needs_compilation(tree_traversal._traverse_tree)
    ):
        yield
        return
    announce_compilation()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield
            _compile_other_kernels()
            process.wait()
        finally:
            process.terminate()


def _compile_other_kernels() -> None:
    """Compile the kernels of a completion that do not use the neighbor search."""
    points, sensor = _POINTS, np.ones(3)
    ops.voxel_downsample(points, 1)
    label_components(np.zeros((2, 2), np.int64), np.zeros((2, 2), bool))
    doubles = transform_points(points.astype(np.float64), dtype=np.float64)
    transform_points(transform_points(doubles))  # From float64 and from float32.
    RangeImage(points, sensor, 1).compute_depth_behind(points)
    compute_occluded_fractions(points, sensor[None], 1.0)
    sample_triplane(np.zeros((3, 2, 2, 64)), np.zeros((2, 2, 2, 64)), points)


if __name__ == "__main__":
    gc.disable()
    estimate_object_axes(_POINTS)  # It searches for neighbors and computes their PCA.
    ops.farthest_points(_POINTS, 2)
    gc.freeze()  # The command waits until this process has ended.
