"""The shipped models and the recipes, as text."""

import json
import re
from pathlib import Path

from pointfill.models import DEFAULT_MODEL, list_shipped_models
from pointfill.models.checkpoint import read_info
from pointfill.training.recipes import get_builtin_recipes
from pointfill.training.settings import flatten_settings, load_recipe


def format_catalog() -> str:
    recipes, shipped = get_builtin_recipes(), list_shipped_models()
    width = max(map(len, [*recipes, *shipped]), default=0)
    lines = ["Shipped models, for --model and --from:"]
    for name, path in shipped.items():
        details = [
            _format_file_size(path),
            read_info(path).licence,
            "default" * (name == DEFAULT_MODEL),
        ]
        lines.append(f"  {name:{width}}  {', '.join(filter(None, details))}")
    lines += ["", "Recipes, for train:"]
    lines += [f"  {name:{width}}  {recipe.description}" for name, recipe in recipes.items()]
    return "\n".join(lines)


def describe_model(path: Path) -> str:
    info = read_info(path)
    details = {
        "file": f"{path} ({_format_file_size(path)})",
        "architecture": info.architecture,
        "licence": info.licence or "not stated",
        "origin": info.origin or "not stated",
        **flatten_settings(info.config, "config."),
    }
    lines = [f"{name}: {value}" for name, value in details.items()]
    # Control characters from a file must not reach the terminal.
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def format_recipe_toml(name: str) -> str:
    lines = [] if name.lower().endswith(".toml") else [f"base = {json.dumps(name)}"]
    for key, value in flatten_settings(load_recipe(name)).items():
        # JSON's numbers, strings and lists are TOML's too, but TOML has no null.
        key = ".".join(map(_quote_toml_key, key.split(".")))
        line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
        lines.append(f"# {key} is not set" if value is None else line)
    return "\n".join(lines)


def _quote_toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else json.dumps(key, ensure_ascii=False)


def _format_file_size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"
