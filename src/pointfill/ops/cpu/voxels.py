"""Voxel grids of any extent, by a hash table of the occupied cells."""

import numpy as np

from pointfill.errors import PointfillError
from pointfill.ops.cpu.simd import get_pointer, maximum, minimum
from pointfill.ops.jit import kernel

_MAX_CELLS_PER_AXIS = 2.0**52  # float64 cannot resolve more.
_COUNT_TOLERANCE = 0.02  # The relative excess of occupied voxels that ends the size search.


class VoxelGrid:
    """Grids of any size over one (N, 3) cloud, all starting at its minimum corner."""

    def __init__(self, cloud: np.ndarray) -> None:
        self.cloud = cloud.astype(np.float64, copy=False)
        self.corner = np.zeros(3)
        self.side = _measure_bounds(self.cloud, self.corner) if len(cloud) else 0.0
        if not np.isfinite(self.side):
            raise PointfillError("points must be finite, got NaN or infinity")

    def first_indices(self, size: float) -> np.ndarray:
        """The first point in each occupied voxel, ascending."""
        if self.side > size * _MAX_CELLS_PER_AXIS:
            raise PointfillError(f"size {size:g} is too small for a cloud of extent {self.side:g}")
        count = len(self.cloud)
        max_cell_count = min(count, int(self.side / size + 1) ** 3)
        table = np.zeros(1 << (3 * max_cell_count).bit_length(), np.int32)
        cells, indices = (
            np.empty((max_cell_count + 1, 3), np.int64),
            np.empty(max_cell_count + 1, np.int64),
        )
        return indices[
            : _find_first_indices(self.cloud, self.corner, size, table, cells, indices)
        ].copy()

    def sample(self, count: int) -> np.ndarray:
        """Exactly `count` ascending indices, from a grid with barely more occupied voxels."""
        total = len(self.cloud)
        if count in (0, total) or not self.side:
            return np.arange(count)
        # The size `fine` gives at least `count` voxels, and `coarse` gives fewer.
        min_size = 2 * self.side / _MAX_CELLS_PER_AXIS
        fine, coarse, size = min_size, 2 * self.side, self.side / count**0.5
        best_indices, exponent = None, 0.5
        for _ in range(24):
            indices = self.first_indices(size)
            if len(indices) >= count:
                fine, best_indices = size, indices
            else:
                coarse = size
            if count <= len(indices) <= count * (1 + _COUNT_TOLERANCE) or coarse < fine * 1.01:
                break
            # A surface occupies about size ** -2 voxels. Other clouds need a larger exponent.
            size = max(
                size * (len(indices) / (count * (1 + _COUNT_TOLERANCE / 2))) ** exponent, min_size
            )
            exponent *= 1.5
            if not fine < size < coarse:
                size, exponent = fine**0.5 * coarse**0.5, 0.5
        if best_indices is None:
            best_indices = self.first_indices(min_size)
        if len(best_indices) < count:  # Too few distinct points: repeat some.
            repeats = np.delete(np.arange(total), best_indices)
            return np.union1d(best_indices, _select_evenly(repeats, count - len(best_indices)))
        return _select_evenly(best_indices, count)


def _select_evenly(indices: np.ndarray, count: int) -> np.ndarray:
    return indices[np.arange(count) * len(indices) // count]


@kernel
def _measure_bounds(cloud: np.ndarray, corner: np.ndarray) -> float:
    """Write the minimum corner and return the longest side, or NaN if a point is not finite."""
    x0 = y0 = z0 = np.inf
    x1 = y1 = z1 = -np.inf
    nan_flag = 0.0
    for i in range(cloud.shape[0]):
        point = get_pointer(cloud, i)
        x, y, z = point[0], point[1], point[2]
        x0, y0, z0 = minimum(x, x0), minimum(y, y0), minimum(z, z0)
        x1, y1, z1 = maximum(x, x1), maximum(y, y1), maximum(z, z1)
        nan_flag += 0 * (x + y + z)
    corner[0], corner[1], corner[2] = x0, y0, z0
    return maximum(maximum(x1 - x0, y1 - y0), z1 - z0) + nan_flag


@kernel
def _find_first_indices(
    cloud: np.ndarray,
    corner: np.ndarray,
    size: float,
    table_array: np.ndarray,
    cells: np.ndarray,
    index_array: np.ndarray,
) -> int:
    """A slot of the table is 0, or one more than its voxel's number in `cells` and `indices`."""
    table, indices, last_slot = (
        get_pointer(table_array, 0),
        get_pointer(index_array, 0),
        table_array.size - 1,
    )
    x0, y0, z0, cell_count = corner[0], corner[1], corner[2], 0
    for i in range(cloud.shape[0]):
        point = get_pointer(cloud, i)
        x = np.int64((point[0] - x0) / size)
        y = np.int64((point[1] - y0) / size)
        z = np.int64((point[2] - z0) / size)
        slot = x * 0x4F1BBCDCBFA53E0B + y * 0x2545F4914F6CDD1D + z * 0x61C8864680B583EB
        slot = (slot ^ slot >> 29) * 0x3C79AC492BA7B653 >> 31
        while True:
            slot = slot + 1 & last_slot
            if not table[slot]:
                cell = get_pointer(cells, cell_count)
                cell[0], cell[1], cell[2], indices[cell_count] = x, y, z, i
                table[slot] = cell_count = cell_count + 1
                break
            cell = get_pointer(cells, table[slot] - 1)
            if not cell[0] ^ x | cell[1] ^ y | cell[2] ^ z:
                break
    return cell_count
