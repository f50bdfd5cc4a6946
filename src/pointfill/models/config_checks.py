"""Range checks of config fields, so that an invalid value is reported before training."""

from pointfill.errors import PointfillError, check_range


def check_field_ranges(config: object, minimum: float, maximum: float, *names: str) -> None:
    """Apply `check_range` to each named field, or to each of its elements."""
    for name in names:
        value = getattr(config, name)
        for element in value if isinstance(value, tuple) else (value,):
            check_range(f"config.{name}", element, minimum, maximum)


def check_widths(config: object, *names: str) -> None:
    """Check that each named width, point count or tuple of them is non-empty and positive."""
    for name in names:
        if getattr(config, name) == ():
            raise PointfillError(f"config.{name} must not be empty, got ()")
    check_field_ranges(config, 1, 1_000_000, *names)
