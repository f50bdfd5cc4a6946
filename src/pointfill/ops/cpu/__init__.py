"""The operators on NumPy arrays, in Numba. `torch_backend` defines the interface."""

from pointfill.ops.cpu.auction import match
from pointfill.ops.cpu.exhaustive import find_first_within, search_exhaustively
from pointfill.ops.cpu.farthest import sample_farthest
from pointfill.ops.cpu.gradient import compute_distance_gradients
from pointfill.ops.cpu.tree import build_tree as build_index
from pointfill.ops.cpu.tree_traversal import search

__all__ = [
    "build_index",
    "compute_distance_gradients",
    "find_first_within",
    "match",
    "sample_farthest",
    "search",
    "search_exhaustively",
]
