"""Flat indices of grid cells as keys, and a hash table that numbers them."""

import numpy as np

from pointfill.ops.jit import kernel

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class KeyIndex:
    """Numbers keys in the order of their first appearance, much faster than by sorting."""

    def __init__(self) -> None:
        self._count, self._keys = 0, np.empty(0, np.int64)
        self._slots = np.zeros(1, np.int32)

    @property
    def keys(self) -> np.ndarray:
        """The distinct keys so far."""
        return self._keys[: self._count]

    def add_keys(self, keys: np.ndarray) -> np.ndarray:
        """Add the int64 `keys` that are new, and return the index of each in `self.keys`."""
        if (capacity := self._count + keys.size) > len(self._keys):
            old_keys, self._keys = self.keys, np.empty(1 << capacity.bit_length(), np.int64)
            self._slots = np.zeros(len(self._keys) * 2, np.int32)
            _insert_keys(old_keys, self._slots, self._keys, 0)
        indices, self._count = _insert_keys(keys.ravel(), self._slots, self._keys, self._count)
        return indices.reshape(keys.shape)


def unravel_indices(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(N, 3) float32 coordinates of flat indices. `np.unravel_index` is much slower."""
    rows = indices // shape[2]
    planes = rows // shape[1]
    columns = planes, rows - planes * shape[1], indices - rows * shape[2]
    return np.stack(columns, axis=1, dtype=np.float32)


@kernel
def _insert_keys(
    keys: np.ndarray, slots: np.ndarray, stored_keys: np.ndarray, count: int
) -> tuple[np.ndarray, int]:
    """Linear probing. A slot holds 0, or one more than an index into `stored_keys`."""
    indices, mask = np.empty(len(keys), np.int64), len(slots) - 1
    for n, key in enumerate(keys):
        slot = np.int64(np.uint64(key) * _HASH_MULTIPLIER >> np.uint64(32)) & mask
        while slots[slot] and stored_keys[slots[slot] - 1] != key:
            slot = slot + 1 & mask
        if not slots[slot]:
            stored_keys[count], count = key, count + 1
            slots[slot] = count
        indices[n] = slots[slot] - 1
    return indices, count
