from pathlib import Path
from typing import Annotated

from typer import Option, echo

from pointfill.cli._options import Categories, Split


def embed(
    data: Annotated[
        Path, Option(help="Any set that `evaluate` takes and that has complete shapes.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="PNG", help="The image.")] = Path(
        "embedding.png"
    ),
    model: Annotated[str, Option(help="A model with a latent code.")] = "hyperpocket",
    split: Split = None,
    category: Categories = None,
    count: Annotated[int, Option(min=3, max=2000, help="The maximum number of objects.")] = 100,
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, help="Seeds the choice of objects and t-SNE.")
    ] = 0,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the distances.")] = None,
) -> None:
    """Draw the t-SNE of latent codes and of generated weights, for objects cut in two ways."""
    from pointfill.evaluation import embedding, open_suite
    from pointfill.evaluation.suite import list_index_files
    from pointfill.io.outputs import OutputValidator
    from pointfill.models import find_model, load_model

    cases = open_suite(data, split=split, categories=category or ()).cases
    OutputValidator([find_model(model), *list_index_files(data)]).check(json, image=out)
    result = embedding.compute_embedding(load_model(model), cases, count, seed)
    result.draw(out, seed)
    if json:
        result.write_json(json)
    echo(f"{out}: {len(result.cases)} objects")
    for name, space in result.spaces.items():
        ratio = space.between_cuts.mean()
        echo(f"{name}: two cuts of one object lie {ratio:.2f} times as far apart as two objects")
