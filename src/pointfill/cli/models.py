from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from pointfill.cli.train import enable_local_recipes
from pointfill.errors import PointfillError


def models(
    model: Annotated[
        str | None, Argument(help="Describe this shipped model, checkpoint or run instead.")
    ] = None,
    recipe: Annotated[
        str | None, Option(help="Print this recipe's settings, as TOML that `train` takes.")
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write MODEL in half precision, for shipping.")
    ] = None,
    licence: Annotated[str | None, Option(help="The exported weights' licence.")] = None,
    origin: Annotated[str | None, Option(help="How and on what they were trained.")] = None,
) -> None:
    """List the shipped models and the recipes."""
    from pointfill.models import find_model
    from pointfill.training import catalog

    if (export and not model) or ((licence or origin) and not export) or (recipe and model):
        raise PointfillError("give one of: MODEL, MODEL --export FILE [--licence ...], --recipe R")
    if model and export:
        from pointfill.io.outputs import OutputValidator
        from pointfill.models.checkpoint import export_model

        if export.suffix.lower() != ".safetensors":
            raise PointfillError(f"{export}: weights are exported only as .safetensors")
        OutputValidator([find_model(model)]).check(export)
        export_model(find_model(model), export, licence, origin)
    if model:
        echo(catalog.describe_model(export or find_model(model)))
    elif recipe:
        enable_local_recipes(recipe)
        echo(catalog.format_recipe_toml(recipe))
    else:
        echo(catalog.format_catalog())
