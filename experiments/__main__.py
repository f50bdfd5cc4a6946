"""python -m experiments [NAME...] --data DATA -o DIRECTORY"""

from itertools import product
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from experiments import hyperpocket, mspcn
from experiments.report import format_report
from experiments.workspace import Workspace
from pointfill import PointfillError
from pointfill.io.atomic import atomic_path

EXPERIMENTS = hyperpocket.EXPERIMENTS | mspcn.EXPERIMENTS


def run_experiments(
    data: Annotated[Path, Option(help="A set of chairs made by `pointfill prepare`.")],
    out: Annotated[Path, Option("--out", "-o", help="The directory of the runs and claims.md.")],
    names: Annotated[
        list[str] | None, Argument(help=f"Of {', '.join(EXPERIMENTS)}.  [default: the main ones]")
    ] = None,
    steps: Annotated[int, Option(min=2, help="Each model's training steps.")] = 2000,
    seeds: Annotated[int, Option(min=1, help="The number of runs of each model.")] = 3,
    limit: Annotated[int, Option(min=3, help="The maximum number of test shapes.")] = 150,
) -> None:
    """Train and measure the experiments' rows, seed by seed. The same command resumes."""
    workspace, report_path = Workspace(data, out, steps, limit), out / "claims.md"
    names = names or [name for name, experiment in EXPERIMENTS.items() if experiment.is_main]
    try:
        if unknown := set(names) - EXPERIMENTS.keys():
            raise PointfillError(f"names must be among {', '.join(EXPERIMENTS)}, got {unknown}")
        workspace.initialize()
        for seed, name in product(range(seeds), names):
            for label, row in EXPERIMENTS[name].rows.items():
                typer.echo(f"{name}, seed {seed}: {label}")
                workspace.measure_row(row, seed)
            with atomic_path(report_path) as temporary:
                temporary.write_text(format_report(EXPERIMENTS.values(), workspace, seeds), "utf-8")
    except (PointfillError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from error
    typer.echo(f"the claims and their tables are in {report_path}")


if __name__ == "__main__":
    typer.run(run_experiments)
