"""The built-in recipes. Each module defines one family as `RECIPES: dict[str, Recipe]`."""

import pkgutil
from importlib import import_module

from pointfill.training.recipe import Recipe


def get_builtin_recipes() -> dict[str, Recipe]:
    recipes: dict[str, Recipe] = {}
    for family in pkgutil.iter_modules(__path__):
        recipes |= import_module(f"{__name__}.{family.name}").RECIPES
    return recipes
