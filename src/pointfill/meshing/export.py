"""Writing a trimesh mesh with its colors, vertex attributes and unit."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointfill import io
from pointfill.errors import PointfillError

if TYPE_CHECKING:
    from trimesh import Trimesh

_MAX_UNITLESS_GLB_SIZE = 30
"""GLB is in meters. A larger object of unknown unit is more likely in millimeters."""


def write_trimesh(path: Path, mesh: "Trimesh", unit: str | None) -> np.ndarray:
    """As `io.write_mesh`. A unit in `mesh.metadata` takes precedence over `unit`."""
    unit, size = mesh.metadata.get("unit", unit), mesh.extents.max()
    if unit is None and path.suffix.lower() == ".glb" and size > _MAX_UNITLESS_GLB_SIZE:
        raise PointfillError(
            f"{path}: GLB is in meters, but the unit is unknown and the mesh's size is "
            f"{size:.3g}; give the unit with --unit"
        )
    visual: Any = mesh.visual
    colors = visual.vertex_colors if visual.kind == "vertex" else None
    attributes = {name: np.asarray(values) for name, values in mesh.vertex_attributes.items()}
    return io.write_mesh(path, mesh.vertices, mesh.faces, colors, unit, attributes)
