"""Length units."""

import math

from pointfill.errors import PointfillError

METERS_PER_UNIT = {
    "m": 1.0,
    "cm": 0.01,
    "mm": 0.001,
    "in": 0.0254,
    "ft": 0.3048,
    "us-ft": 1200 / 3937,  # The US survey foot of State Plane coordinates.
    "um": 1e-6,
    "km": 1000.0,
}


def check_unit(unit: str | None) -> None:
    if unit is not None and not (isinstance(unit, str) and unit in METERS_PER_UNIT):
        raise PointfillError(f"unit must be one of {', '.join(METERS_PER_UNIT)}, got {unit!r}")


def find_unit(meters_per_unit: float) -> str | None:
    """Return the name of the unit with this length in meters, or None if there is none."""
    for unit, meters in METERS_PER_UNIT.items():
        # The two feet differ by 2e-6, and files print about seven digits.
        if math.isclose(meters, meters_per_unit, rel_tol=5e-7):
            return unit
    return None
