"""Reading and writing clouds and meshes."""

from pointfill.io.bags import is_bag, read_bag
from pointfill.io.crs import require_lengths
from pointfill.io.depth import from_depth
from pointfill.io.files import (
    COPC,
    MESH_SUFFIXES,
    MESH_WRITABLE,
    READABLE,
    WRITABLE,
    as_cloud,
    can_hold,
    read,
    read_colored_mesh,
    read_mesh,
    write,
    write_mesh,
)
from pointfill.io.flatten import SIGNATURE
from pointfill.io.masks import read_mask_labels, read_masks
from pointfill.io.poses import read_poses
from pointfill.io.prefetch import read_ahead

__all__ = [
    "COPC",
    "MESH_SUFFIXES",
    "MESH_WRITABLE",
    "READABLE",
    "SIGNATURE",
    "WRITABLE",
    "as_cloud",
    "can_hold",
    "from_depth",
    "is_bag",
    "read",
    "read_ahead",
    "read_bag",
    "read_colored_mesh",
    "read_mask_labels",
    "read_masks",
    "read_mesh",
    "read_poses",
    "require_lengths",
    "write",
    "write_mesh",
]
