"""Load a recipe by name, from a TOML file or from the user's code, and override its settings."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from pointfill.errors import PointfillError
from pointfill.models.config_parsing import validate_value
from pointfill.models.migration import migrate_config_keys
from pointfill.training.recipe import Recipe
from pointfill.training.recipes import get_builtin_recipes


def load_recipe(name: str, overrides: Iterable[str] = ()) -> Recipe:
    """Load a recipe name, a TOML file or `module:attribute`, and apply `key=value` overrides."""
    recipe = (
        _read_toml_recipe(Path(name))
        if name.lower().endswith(".toml")
        else _load_named_recipe(name)
    )
    changes: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        *parents, last = key.strip().split(".")
        table = changes
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise PointfillError(f"{override!r}: {parent} was already given a value")
        if not equals:
            raise PointfillError(f"a setting must be written key=value, got {override!r}")
        try:
            table[last] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            table[last] = text.strip()
    return apply_overrides(recipe, changes)


def _load_named_recipe(name: str) -> Recipe:
    if ":" in name:
        return _import_recipe(name)
    recipes = get_builtin_recipes()
    if name not in recipes:
        raise PointfillError(
            f"unknown recipe {name!r}; give a TOML file, module:attribute, "
            f"or one of {', '.join(recipes)}"
        )
    return recipes[name]


def _import_recipe(name: str) -> Recipe:
    try:
        recipe = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise PointfillError(f"{name}: {error}") from error
    if not isinstance(recipe, Recipe):
        raise PointfillError(f"{name} is a {type(recipe).__name__}, not a Recipe")
    return recipe


def _read_toml_recipe(path: Path) -> Recipe:
    try:
        changes = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        base = changes.pop("base", None)
        if not isinstance(base, str):
            raise PointfillError(
                f'base must name a recipe, as in base = "pocketfield", got {base!r}'
            )
        return apply_overrides(_load_named_recipe(base), changes)
    except ValueError as error:
        raise PointfillError(f"{path}: {error}") from error


def _get_members(settings: Any) -> dict[str, Any]:
    if isinstance(settings, dict):
        return dict(settings)
    return {field.name: getattr(settings, field.name) for field in fields(settings)}


def _is_table(value: Any) -> bool:
    return is_dataclass(value) or isinstance(value, dict)


def apply_overrides(settings: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    """Return a copy of a dataclass with nested `changes`, validated against the field types."""
    members = _get_members(settings)
    changed = {}
    for key, value in migrate_config_keys(changes, members).items():
        name = prefix + key
        if key not in members:
            suggestions = difflib.get_close_matches(key, members, 1) or members
            raise PointfillError(
                f"unknown setting {name}; try {', '.join(suggestions) or 'without it'}"
            )
        if name.endswith("architecture") and value != members[key]:
            raise PointfillError(f"{name} cannot be changed to {value!r}; use that model's recipe")
        current = members[key]
        annotation = get_type_hints(type(settings)).get(key, type(current))
        if annotation == dict[str, float]:  # Any key may be added, and `{}` removes them all.
            value = current | value if value and isinstance(value, dict) else value
        elif _is_table(current):
            if not isinstance(value, dict):
                raise PointfillError(
                    f"{name} is a table, got {value!r}; "
                    f"set one of {', '.join(_get_members(current))}"
                )
            changed[key] = apply_overrides(current, value, f"{name}.")
            continue
        elif isinstance(value, bool) and isinstance(current, str):  # As in `config.kl=true`.
            value = str(value).lower()
        changed[key] = validate_value(annotation, value, name)
    return members | changed if isinstance(settings, dict) else replace(settings, **changed)


def flatten_settings(settings: Any, prefix: str = "", defaults: bool = False) -> dict[str, Any]:
    """Return each setting's value, or with `defaults` its default, by its dotted name."""
    flat: dict[str, Any] = {}
    for key, value in _get_members(settings).items():
        if _is_table(value):
            flat |= flatten_settings(value, f"{prefix}{key}.", defaults)
        elif defaults:
            flat[prefix + key] = (
                getattr(type(settings), key, value) if is_dataclass(settings) else None
            )
        else:
            flat[prefix + key] = value
    return flat
