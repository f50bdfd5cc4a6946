"""Type validation of configs, for checkpoints and for the overrides of a recipe.

Pydantic is imported on first use, so that loading a shipped model does not pay for it.
"""

import json
import math
from dataclasses import asdict, fields
from typing import Any, cast

from pointfill.errors import PointfillError
from pointfill.models.base import ModelConfig
from pointfill.models.migration import migrate_config_keys
from pointfill.models.registry import get_model_class

MAX_INTEGER = 2**18
"""The limit on every integer in a checkpoint's config, such as a width or a point count."""
MAX_LIST_LENGTH = 1024


def validate_value(annotation: Any, value: Any, name: str) -> Any:
    """Convert `value` to the type `annotation`, or raise an error that calls it `name`."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(annotation).validate_python(value, extra="forbid")
    except ValidationError as error:
        details = error.errors()[0]
        if isinstance(cause := details.get("ctx", {}).get("error"), PointfillError):
            raise cause from None
        path = ".".join(map(str, [name, *details["loc"]]))
        if details["type"] == "unexpected_keyword_argument":
            raise PointfillError(f"unknown setting {path}") from error
        raise PointfillError(f"{path} = {details['input']!r:.60}: {details['msg']}") from error


def parse_config_json(architecture: str, text: str, *, trusted: bool = False) -> ModelConfig:
    """Parse a checkpoint's config, of this release or an earlier one.

    Args:
        architecture: A name in the model registry.
        text: A JSON object with the fields of that architecture's `config_class`.
        trusted: Skip the validation. Only for the package's own files, whose configs are flat.
    """
    config_class, values = get_model_class(architecture).config_class, json.loads(text)
    if isinstance(values, dict):
        values = migrate_config_keys(values, {field.name for field in fields(config_class)})
    if trusted:
        values = {key: tuple(v) if type(v) is list else v for key, v in values.items()}
        return config_class(**cast(dict[str, Any], values))
    config = validate_value(config_class, values, "config")
    _check_limits(asdict(config), "config")
    if min(config.scan_points, config.whole_points) < 1:
        raise PointfillError(
            "config.scan_points and config.whole_points must be positive, "
            f"got {config.scan_points} and {config.whole_points}"
        )
    return config


def _check_limits(value: Any, name: str) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _check_limits(item, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        if len(value) > MAX_LIST_LENGTH:
            raise PointfillError(f"{name} may have {MAX_LIST_LENGTH} items, got {len(value)}")
        for item in value:
            _check_limits(item, name)
    elif isinstance(value, int) and abs(value) > MAX_INTEGER:
        raise PointfillError(f"{name} must be at most {MAX_INTEGER}, got {value!r:.60}")
    elif isinstance(value, float) and math.isnan(value):
        raise PointfillError(f"{name} must be a number, got {value}")
