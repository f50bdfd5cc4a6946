import os
import subprocess
import sys

SCRIPT = """
from importlib import reload
import numpy as np
from pointfill import ops
from pointfill.ops.cpu import tree_traversal
from pointfill.ops.cpu.tree_traversal import _traverse_tree
from pointfill.cli import _precompile

_precompile.count_usable_cores = lambda: 2
with _precompile.precompile_kernels():
    pass
ops.k_nearest(*np.ones((2, 99, 3), np.float32), 2)
print(len(_traverse_tree.stats.cache_hits), len(_traverse_tree.stats.cache_misses))
print(_precompile.needs_compilation(reload(tree_traversal)._traverse_tree))
"""


def test_precompile_kernels_caches_neighbor_search(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    stdout = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment)
    assert stdout.split() == [b"1", b"0", b"False"]
