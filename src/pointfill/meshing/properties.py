"""A solid's mass properties and its box."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pointfill.meshing.mesh import Mesh

if TYPE_CHECKING:
    from trimesh import Trimesh


def compute_mass_properties(mesh: "Trimesh") -> tuple[float, np.ndarray, np.ndarray]:
    """The volume, the center of mass, and the (3, 3) inertia about it at a density of 1."""
    # Integrals in map coordinates would lose all their significant digits.
    origin = mesh.bounds.mean(axis=0)
    centered = Mesh(mesh.vertices - origin, mesh.faces).to_trimesh()
    return float(centered.volume), centered.center_mass + origin, centered.moment_inertia


def describe_solid(mesh: "Trimesh") -> dict[str, Any]:
    """A solid's properties for a JSON file, in the mesh's own coordinates and unit.

    Returns:
        `volume`; `centre_of_mass`; `inertia` about that, at a density of 1; `oriented_box`, the
        smallest box in any pose, with its `centre`, its unit `axes` as rows and its `size` along
        them, longest first; and `confidence`, the fraction of the surface that the model expects
        to be correct, or None.
    """
    from trimesh.bounds import oriented_bounds

    volume, center, inertia = compute_mass_properties(mesh)
    points = np.asarray(mesh.vertices) - center
    axes = oriented_bounds(_select_extreme_points(points))[0][:3, :3]
    axes = axes[np.argsort(-np.ptp(points @ axes.T, axis=0))]
    axes[2] = np.cross(axes[0], axes[1])
    low, high = (points @ axes.T).min(axis=0), (points @ axes.T).max(axis=0)
    return {
        "volume": volume,
        "centre_of_mass": center.tolist(),
        "inertia": inertia.tolist(),
        "oriented_box": {
            "centre": (center + (low + high) / 2 @ axes).tolist(),
            "axes": axes.tolist(),
            "size": (high - low).tolist(),
        },
        "confidence": mesh.metadata.get("confidence"),
    }


def _select_extreme_points(points: np.ndarray) -> np.ndarray:
    """The farthest points in 200 directions, at unit size. Their hull is nearly the same."""
    directions = np.random.default_rng(0).normal(size=(200, 3))
    return points[np.unique((directions @ points.T).argmax(axis=1))] / np.abs(points).max()
