"""A t-SNE plot of latent codes and weights (HyperPocket, Figure 6)."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pointfill.errors import import_extra
from pointfill.io.atomic import atomic_path


def draw_embedding(
    path: str | Path, spaces: dict[str, tuple[np.ndarray, np.ndarray]], cuts: Iterable[str]
) -> None:
    """Plot each space with a line between an object's two cuts, and a histogram of their distances.

    Args:
        spaces: By name, (2N, 2) positions of the first cuts then the second, and (N,) distances.
        cuts: The two cuts' names.
    """
    panels, names = len(spaces) + 1, list(cuts)
    figure = import_extra("matplotlib.figure", "embed").Figure(
        figsize=(4.6 * panels, 4.4), layout="constrained"
    )
    *plots, histogram = figure.subplots(1, panels)
    bins = np.linspace(0, max(1, *(distances.max() for _, distances in spaces.values())), 31)
    for n, (name, (positions, distances)) in enumerate(spaces.items()):
        pairs = positions.reshape(2, -1, 2)
        plots[n].plot(pairs[..., 0], pairs[..., 1], color="0.8", linewidth=0.6, zorder=0)
        for cut, points in zip(names, pairs, strict=True):
            plots[n].scatter(*points.T, s=14, label=cut)
        plots[n].set(title=f"t-SNE of the {name}", xticks=[], yticks=[])
        histogram.hist(distances, bins, alpha=0.6, color=f"C{n + 2}", label=name)
    plots[0].legend()
    histogram.legend()
    histogram.set(
        title="Distance between two cuts of one object",
        xlabel="fraction of the mean distance between objects",
        ylabel="objects",
    )
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png", dpi=100)
