"""Solids of completed objects, the repair of meshes, and simulators' files."""

from pointfill.meshing.environment import build_environment_mesh
from pointfill.meshing.holes.pipeline import repair
from pointfill.meshing.mesh import Mesh
from pointfill.meshing.properties import describe_solid
from pointfill.meshing.simulation import (
    DENSITY,
    check_simulation,
    simulation_files,
    write_simulation,
)
from pointfill.meshing.solids import complete_mesh, make_mesh, mesh_of, mesh_of_cloud, mesh_of_parts

__all__ = [
    "DENSITY",
    "Mesh",
    "build_environment_mesh",
    "check_simulation",
    "complete_mesh",
    "describe_solid",
    "make_mesh",
    "mesh_of",
    "mesh_of_cloud",
    "mesh_of_parts",
    "repair",
    "simulation_files",
    "write_simulation",
]
