import numpy as np
import pytest
import torch

from pointfill import PointfillError
from pointfill.models.base import collate_examples
from pointfill.training.packing import pack_examples, unpack_examples


def make_example(seed):
    rng = np.random.default_rng(seed)
    return {
        "flag": np.array(seed % 2 == 0),
        "points": rng.random((3, 5), np.float32).T,
        "bytes": rng.integers(-9, 9, 11, np.int8),
        "count": np.array(seed),
        "doubles": rng.random((2, 2))[::-1],
        "nothing": np.empty((0, 3), np.float32),
    }


@pytest.mark.parametrize("count", [1, 3])
def test_unpack_examples_matches_collate_examples(count):
    examples = [make_example(seed) for seed in range(count)]
    torch.testing.assert_close(
        unpack_examples(*pack_examples(examples)), collate_examples(examples), rtol=0, atol=0
    )


def test_pack_examples_rejects_differing_dtypes():
    with pytest.raises(PointfillError, match="'count'"):
        pack_examples([make_example(0), make_example(1) | {"count": np.array(1.0)}])
