"""Constraints for `adapt`.

A constraint is any differentiable function from (K, N, 3) float64 candidates, in the scan's own
coordinates, to their (K,) costs. A cost is a length in the scan's unit, and zero where it is met.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointfill import ops
from pointfill.errors import PointfillError
from pointfill.geometry.boxes import Box
from pointfill.geometry.filtering import sample_distinct_points
from pointfill.geometry.local_frame import normalize_scan
from pointfill.geometry.neighborhoods import estimate_normals, estimate_point_spacing
from pointfill.geometry.planes import compute_plane_distances, parse_direction, parse_vector
from pointfill.inference.object_scan import find_free_space_points
from pointfill.io import as_cloud
from pointfill.structures import View

_SCAN_POINTS, _OBSTACLE_POINTS = 256, 1024

Cost = Callable[[Tensor], Tensor]


class Constraint:
    """A cost that can be added to others and multiplied by a weight: `a + 2 * b`."""

    def __call__(self, points: Tensor) -> Tensor:
        raise NotImplementedError

    def settle(self, points: np.ndarray, reach: float) -> np.ndarray:
        """Project the points that violate the constraint by less than `reach` onto its boundary."""
        return points

    def allows(self, points: np.ndarray, tolerance: float) -> np.ndarray:
        """Return an (N,) mask of the points that violate it by less than `tolerance`."""
        return np.ones(len(points), bool)

    def list_floors(self) -> list[np.ndarray]:
        """Return the planes that the object must touch."""
        return []

    def __add__(self, other: Cost) -> "Constraint":
        return WeightedSum([self, other])

    def __mul__(self, weight: float) -> "Constraint":
        return WeightedSum([self], weight)

    __radd__, __rmul__ = __add__, __mul__


class WeightedSum(Constraint):
    """The sum of constraints and plain functions, multiplied by `weight`."""

    def __init__(self, terms: Iterable[Cost], weight: float = 1.0) -> None:
        self.terms, self.weight = list(terms), weight
        if not self.terms or not all(map(callable, self.terms)):
            raise PointfillError(
                f"constraints must be one or more callables, got {self.terms!r:.80}"
            )

    def __call__(self, points: Tensor) -> Tensor:
        costs = [_check_cost(term(points), len(points)) for term in self.terms]
        return self.weight * sum(costs[1:], costs[0])

    def settle(self, points: np.ndarray, reach: float) -> np.ndarray:
        for term in self._list_active_constraints():
            points = term.settle(points, reach)
        return points

    def allows(self, points: np.ndarray, tolerance: float) -> np.ndarray:
        allowed = super().allows(points, tolerance)
        for term in self._list_active_constraints():
            allowed &= term.allows(points, tolerance)
        return allowed

    def list_floors(self) -> list[np.ndarray]:
        return [floor for term in self._list_active_constraints() for floor in term.list_floors()]

    def _list_active_constraints(self) -> list[Constraint]:
        return [term for term in self.terms if self.weight > 0 and isinstance(term, Constraint)]


class AgreeWithScan(Constraint):
    """The mean distance from the scan to the object, which is free to extend beyond the scan."""

    def __init__(self, scan: Any) -> None:
        self.scan = torch.from_numpy(_sample_points(scan, _SCAN_POINTS))

    def __call__(self, points: Tensor) -> Tensor:
        return ops.safe_sqrt(ops.nearest(self.scan.expand(len(points), -1, -1), points)[0]).mean(1)


class StayInFront(Constraint):
    """The object's penetration depth behind the plane (a, b, c, d) of a wall."""

    def __init__(self, plane: Any) -> None:
        self.plane = parse_direction(plane, "plane", 4)

    def compute_heights(self, points: Tensor) -> Tensor:
        return points @ torch.from_numpy(self.plane[:3]) + self.plane[3]

    def __call__(self, points: Tensor) -> Tensor:
        return _compute_penetration_cost(-self.compute_heights(points))

    def settle(self, points: np.ndarray, reach: float) -> np.ndarray:
        heights = compute_plane_distances(self.plane, points)
        return points - np.outer(heights * ((-reach < heights) & (heights < 0)), self.plane[:3])

    def allows(self, points: np.ndarray, tolerance: float) -> np.ndarray:
        return compute_plane_distances(self.plane, points) > -tolerance


class StandOnFloor(StayInFront):
    """The lowest point's distance from the plane (a, b, c, d), whose normal points up."""

    def __call__(self, points: Tensor) -> Tensor:
        heights = self.compute_heights(points)
        return heights.amin(1).abs() + (-heights).relu().mean(1)

    def list_floors(self) -> list[np.ndarray]:
        return [self.plane]


class StayOutOf(Constraint):
    """The object's penetration depth through other surfaces, from the side of its scan."""

    def __init__(self, geometry: Any, scan: Any) -> None:
        surface, scan_points = (
            _sample_points(geometry, _OBSTACLE_POINTS),
            _sample_points(scan, _SCAN_POINTS),
        )
        normals = estimate_normals(surface, surface, 12)
        normals *= np.sign(np.einsum("ij,ij->i", normals, scan_points.mean(axis=0) - surface))[
            :, None
        ]
        self.surface, self.normals = torch.from_numpy(surface), torch.from_numpy(normals)
        self.radius = 1.5 * estimate_point_spacing(surface)

    def depths(self, points: Tensor) -> Tensor:
        """Return the depths of (..., 3) points behind the surface; zero beyond its boundary."""
        indices = ops.nearest(points.detach().reshape(-1, 3), self.surface)[1].view(
            points.shape[:-1]
        )
        offsets = points - self.surface[indices]
        depths = -(offsets * self.normals[indices]).sum(-1)
        lateral_squared = offsets.square().sum(-1) - depths.square()
        return depths.relu() * (lateral_squared < (self.radius + 0.3 * depths).square())

    def __call__(self, points: Tensor) -> Tensor:
        return _compute_penetration_cost(self.depths(points))

    def allows(self, points: np.ndarray, tolerance: float) -> np.ndarray:
        # A scanned surface is rougher than a plane.
        return self.depths(torch.from_numpy(points)).numpy() < 4 * tolerance


class StayOutOfSight(Constraint):
    """The object's extension into the free space between the sensor and the scene."""

    def __init__(self, scene: Any, scan: Any, sensor: Any = None) -> None:
        scene = as_cloud(scene).finite()
        if sensor is None and scene.sensor is None:
            raise PointfillError("sensor must be given for a scene without Cloud.sensor, got None")
        sensor = parse_vector(scene.sensor if sensor is None else sensor, "sensor")
        scan_points = as_cloud(scan).finite().points
        self.frame, observation = normalize_scan(scan_points, views=[View(scene.points, sensor)])
        self.images = observation.images
        self.scan = torch.from_numpy(_sample_points(scan_points, _SCAN_POINTS))

    def __call__(self, points: Tensor) -> Tensor:
        flat = points.flatten(0, 1)
        in_free_space = torch.from_numpy(~self.allows(flat.detach().numpy(), 0))
        distances = flat.new_zeros(len(flat))
        if in_free_space.any():
            distances[in_free_space] = ops.safe_sqrt(ops.nearest(flat[in_free_space], self.scan)[0])
        return distances.view(len(points), -1).mean(1)

    def allows(self, points: np.ndarray, tolerance: float) -> np.ndarray:
        return ~find_free_space_points(self.images, self.frame.to_local(points))


class FitBox(Constraint):
    """The mean distance between the object's six sides and those of a box.

    Args:
        axes: (3, 3) orthonormal rows; by default the coordinate axes.
        fill: With False, the object may be smaller than the box.
    """

    def __init__(self, centre: Any, sides: Any, axes: Any = None, *, fill: bool = True) -> None:
        axes = np.eye(3) if axes is None else np.asarray(axes, np.float64)
        self.box = Box(parse_vector(centre, "centre"), axes, parse_vector(sides, "sides"))
        if axes.shape != (3, 3) or not np.allclose(axes @ axes.T, np.eye(3), atol=1e-3):
            raise PointfillError(f"axes must be 3 orthonormal rows, got {axes.tolist()}")
        self.fill = fill

    def __call__(self, points: Tensor) -> Tensor:
        centre, axes, sides = map(torch.tensor, (self.box.centre, self.box.axes, self.box.sides))
        box_points = (points - centre) @ axes.T
        excess = torch.stack([box_points.amax(1), -box_points.amin(1)], 1) - sides / 2
        return (excess.abs() if self.fill else excess.relu()).mean((1, 2))

    def allows(self, points: np.ndarray, tolerance: float) -> np.ndarray:
        return self.box.excess(points).max(axis=1) < tolerance


class PaperCost(Constraint):
    """CD(P, P_e) + CD(P, P_f): HyperPocket's own cost for a scene (Section 4).

    Each Chamfer distance runs both ways, so the whole object is attracted to the scan and to the
    floor. The squares are divided by the scan's size, to give a length.

    Args:
        floor: P_f, points of the floor under the object.
    """

    def __init__(self, scan: Any, floor: Any) -> None:
        self.parts = [torch.from_numpy(_sample_points(p, _SCAN_POINTS)) for p in (scan, floor)]
        self.size = (self.parts[0].amax(0) - self.parts[0].amin(0)).max()

    def __call__(self, points: Tensor) -> Tensor:
        from pointfill.metrics import chamfer_l2

        scan_points, floor = (chamfer_l2(points, p.expand(len(points), -1, -1)) for p in self.parts)
        return (scan_points + floor) / self.size


def _sample_points(cloud: Any, count: int) -> np.ndarray:
    points = sample_distinct_points(as_cloud(cloud).finite().points, count)
    if not len(points):
        raise PointfillError("a constraint's cloud must have finite points, got none")
    return points


def _compute_penetration_cost(depths: Tensor) -> Tensor:
    """Average the largest 2% of (K, N) depths, so that one thin part is not diluted."""
    return depths.relu().topk(max(depths.shape[1] // 50, 1), dim=1).values.mean(1)


def _check_cost(cost: Any, count: int) -> Tensor:
    if not isinstance(cost, Tensor) or cost.shape != (count,):
        shape = tuple(cost.shape) if isinstance(cost, Tensor | np.ndarray) else type(cost).__name__
        raise PointfillError(f"a constraint must return a tensor of shape ({count},), got {shape}")
    if not cost.isfinite().all():
        raise PointfillError(f"a constraint must return finite costs, got {cost.tolist()!r:.80}")
    return cost
