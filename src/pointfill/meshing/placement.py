"""An object's vertical and its base, and its placement on a printer's bed."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.transform import Rotation

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.geometry.planes import parse_direction
from pointfill.meshing.mesh import Mesh, compute_norms, normalize_rows

if TYPE_CHECKING:
    from trimesh import Trimesh

_MAX_PRINT_HEIGHT = 100_000
"""In millimeters."""
_CUT_FRACTIONS = np.array([0.005, 0.01, 0.02, 0.035, 0.05, 0.08, 0.12, 0.18, 0.25])
"""The heights at which a flat base is tried, as fractions of the solid's height."""
_STABLE_TILT = np.tan(np.radians(12))
"""A solid is stable if it can be tilted this far without falling."""
_CONTACT_HEIGHT = 0.012
"""Points this near the lowest, as a fraction of the size, touch the ground."""
_SCANNED_DISTANCE = 0.02
"""A vertex this near a scanned point, as a fraction of the size, was scanned."""
_CANDIDATE_COUNT, _MAX_HULL_POINTS = 48, 8000
_CONVENTIONAL_UP = np.array([[0.0, 0, 1], [0, 1, 0], [0, -1, 0]])
"""The verticals of most files: Z, Y, and a camera's."""
_CONVENTION_WEIGHTS = np.array([6.0, 6, 3])
"""How much more likely each is than another direction with the same evidence."""
_MAX_LEVEL_SINE = np.sin(np.radians(12))
_MAX_RING_THICKNESS = 0.03
"""Sensors lie on a turntable's ring if they are this coplanar, as a fraction of its radius."""


def parse_placement(up: Any, print_height: float | None) -> np.ndarray | None:
    """Validate both options, and return `up` as a unit vector or None."""
    if print_height is not None and not 0 < print_height <= _MAX_PRINT_HEIGHT:
        raise PointfillError(
            f"print_height must be over 0 and at most {_MAX_PRINT_HEIGHT:,} mm, got {print_height}"
        )
    return None if up is None else parse_direction(up, "up")


def place_on_print_bed(mesh: "Trimesh", up: np.ndarray, print_height: float) -> None:
    """Rotate `up` to Z, scale to `print_height` millimeters, and center on the plane Z = 0."""
    rotation = Rotation.align_vectors([0, 0, 1], up)[0].as_matrix()
    vertices = np.asarray(mesh.vertices - mesh.vertices[mesh.faces[0, 0]]) @ rotation.T
    used = vertices[mesh.referenced_vertices]
    low, high = used.min(axis=0), used.max(axis=0)
    origin = np.append((low[:2] + high[:2]) / 2, low[2])
    mesh.vertices = (vertices - origin) * (print_height / (high[2] - low[2]))
    mesh.metadata["unit"] = "mm"


def find_turntable_verticals(sensors: np.ndarray) -> np.ndarray | None:
    """The possible verticals, if (N, 3) sensors ring the origin in one plane.

    Returns:
        (1, 3) the ring's normal if the sensors look down, (2, 3) both normals if they are level.
    """
    if len(sensors) < 4:
        return None
    center, ranges = sensors.mean(axis=0), compute_norms(sensors)
    _, (longest, shorter, thickness), axes = np.linalg.svd(sensors - center, full_matrices=False)
    is_ring = shorter > 0.3 * longest and thickness < _MAX_RING_THICKNESS * shorter
    if not is_ring or np.ptp(ranges) > 0.25 * ranges.mean():
        return None
    normals = np.array([axes[2], -axes[2]])
    return normals[normals @ center > -_MAX_LEVEL_SINE * ranges.mean()]


def estimate_up(
    solid: Mesh, scanned_points: np.ndarray, candidates: np.ndarray | None = None
) -> np.ndarray:
    """(3,) the most likely vertical of an object whose longest side is about 1.

    The base is a wide side of the scan's convex hull that holds the center of mass, was scanned
    little, and is not the back of a single view. The solid's own hull is no guide, since the model
    rounds a hidden base.

    Args:
        solid: The completed object, oriented as in the user's file.
        candidates: (C, 3) the unit vectors to choose from. By default they are the hull's normals
            and the conventional verticals.
    """
    points = scanned_points[:: len(scanned_points) // _MAX_HULL_POINTS + 1].astype(np.float64)
    if candidates is None:
        candidates = np.concatenate([_CONVENTIONAL_UP, _find_resting_directions(points)])
    area_vectors = solid.area_vectors()
    centers = solid.vertices[solid.faces[:, 0]]
    is_scanned = ops.nearest(centers, points)[0] < _SCANNED_DISTANCE**2
    areas, normals = compute_norms(area_vectors), normalize_rows(area_vectors)
    # The mean scanned normal points to the sensor. Its norm is about 0.7 for a single view.
    view_direction = is_scanned @ area_vectors / (is_scanned @ areas + 1e-30)
    center_of_mass = solid.to_trimesh().center_mass

    def score_direction(up: np.ndarray) -> float:
        heights = points @ up
        contacts = points[heights < heights.min() + _CONTACT_HEIGHT] - center_of_mass
        area, margin = _measure_footprint(contacts, up)
        underside_areas = areas * (normals @ up < -0.7)
        scanned_fraction = is_scanned @ underside_areas / (underside_areas.sum() + 1e-30)
        prior = 1 + _CONVENTION_WEIGHTS @ np.interp(_CONVENTIONAL_UP @ up, [0.999, 1], [0, 1]) ** 2
        prior *= np.interp(view_direction @ up, [0.45, 0.6], [1, 0.03])
        stability = np.interp(margin, [-0.15, 0], [0.1, 1])
        return float(prior * stability * np.sqrt(area + 1e-4) * (1.3 - scanned_fraction) ** 2)

    return max(candidates, key=score_direction)


def find_base_plane(solid: Mesh, up: np.ndarray, max_cut_fraction: float) -> np.ndarray:
    """(a, b, c, d) the lowest plane across `up` whose cut leaves the solid stable.

    If none within `max_cut_fraction` of its height does, it is the most stable of those.
    """
    center = solid.to_trimesh().center_mass
    offsets = solid.vertices - center
    heights = offsets @ up
    cuts = heights.min() + _CUT_FRACTIONS[max_cut_fraction >= _CUT_FRACTIONS] * np.ptp(heights)
    tilts = [_measure_footprint(offsets[heights < cut], up)[1] / max(-cut, 1e-9) for cut in cuts]
    return np.append(up, -center @ up - cuts[np.argmax(np.minimum(tilts, _STABLE_TILT))])


def _find_resting_directions(points: np.ndarray) -> np.ndarray:
    """(C, 3) the inward normals of the convex hull's largest faces."""
    hull = ConvexHull(points, qhull_options="QJ")
    areas = compute_norms(Mesh(points, hull.simplices).area_vectors())
    normals = -hull.equations[:, :3]
    largest = normals[np.argsort(-areas)[:_CANDIDATE_COUNT]]
    # Noise breaks a flat side into many faces, whose mean normal is more accurate.
    return normalize_rows((largest @ normals.T > np.cos(np.radians(2))) * areas @ normals)


def _measure_footprint(points: np.ndarray, up: np.ndarray) -> tuple[float, float]:
    """The area of the points' convex hull seen along `up`, and how far the origin is inside it."""
    try:
        hull = ConvexHull(points @ np.linalg.svd(up[None])[2][1:].T)
    except QhullError:
        return 0.0, -np.inf
    return hull.volume, -float(hull.equations[:, 2].max())
