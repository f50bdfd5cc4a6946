import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def train(
    recipe: Annotated[
        str, Argument(help="A name from `pointfill models`, a TOML file, or module:attribute.")
    ],
    data: Annotated[
        Path, Option(help="A prepared set, a benchmark, scan/ and truth/, or depth frames.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="The run's directory.")],
    max_minutes: Annotated[
        float | None, Option(help="The whole run's wall-clock budget, over all resumes.")
    ] = None,
    max_steps: Annotated[
        int | None, Option(help="The model's budget of steps, over all resumes.")
    ] = None,
    pause_after: Annotated[
        float | None,
        Option(metavar="MINUTES", help="Save and stop this invocation after this time."),
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Start from this model's weights.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated."),
    ] = None,
    workers: Annotated[
        int | None, Option(help="Processes that make samples.  [default: the spare cores]")
    ] = None,
    cpu: Annotated[bool, Option("--cpu", help="Stay on the CPU where there is a GPU.")] = False,
) -> None:
    """Train a model into OUT/model.safetensors. The same command run again resumes."""
    enable_local_recipes(recipe)
    from pointfill.training import run
    from pointfill.training.settings import load_recipe

    run.train(
        load_recipe(recipe, overrides or ()),
        data,
        out,
        max_steps=max_steps,
        max_minutes=max_minutes,
        pause_after=pause_after,
        start_from=start_from,
        workers=workers,
        cpu=cpu,
    )


def enable_local_recipes(recipe: str) -> None:
    """Let `module:attribute` name a module in the current directory, as it would for `python`."""
    if ":" in recipe or recipe.lower().endswith(".toml"):
        sys.path.append(str(Path.cwd()))
