"""HyperPocket's Figure 6: objects as latent codes, and as the weights generated for them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from pointfill.data.benchmarks import Case
from pointfill.data.benchmarks.base import pad_to_min_points, resample_points, split_in_half
from pointfill.data.benchmarks.missing_shapenet import GROUND_TRUTH_POINT_COUNT
from pointfill.drawing.embedding import draw_embedding
from pointfill.errors import PointfillError, import_extra
from pointfill.geometry.local_frame import normalize_scan
from pointfill.io.atomic import atomic_path
from pointfill.models.base import Model
from pointfill.models.latent import HypernetworkModel, LatentModel

FORMAT, VERSION = "pointfill-embedding", 1
_CUTS = {"cut across X": np.array([1.0, 0, 0]), "cut across Z": np.array([0, 0, 1.0])}
_MIN_SHAPES = 3


@dataclass(frozen=True)
class Space:
    """One way to describe objects.

    Attributes:
        distances: (2N, 2N) between the descriptions of N objects' first cuts, then their second.
    """

    distances: np.ndarray

    @property
    def between_cuts(self) -> np.ndarray:
        """(N,) each object's distance to its other cut, over the mean of other objects' to it.

        0 means that the cut does not matter, and 1 that it matters as much as the object.
        """
        count = len(self.distances) // 2
        across = self.distances[:count, count:]
        mean_distance = across[~np.eye(count, dtype=bool)].mean()
        return across.diagonal() / (mean_distance or 1)

    def compute_tsne(self, seed: int) -> np.ndarray:
        """Return (2N, 2) t-SNE coordinates."""
        tsne = import_extra("sklearn.manifold", "embed").TSNE(
            perplexity=min(30, (len(self.distances) - 1) / 3),
            metric="precomputed",
            init="random",
            random_state=seed,
        )
        return tsne.fit_transform(self.distances)


@dataclass(frozen=True)
class Embedding:
    """Objects, each cut in two ways, in the space of `codes` and in that of `weights`, if any."""

    cases: Sequence[Case]
    spaces: dict[str, Space]

    def draw(self, path: str | Path, seed: int = 0) -> None:
        """The t-SNE of each space, with a line between an object's cuts, and the histogram."""
        spaces = {
            name: (space.compute_tsne(seed), space.between_cuts)
            for name, space in self.spaces.items()
        }
        draw_embedding(path, spaces, _CUTS)

    def write_json(self, path: str | Path) -> None:
        content = {
            "format": FORMAT,
            "version": VERSION,
            "names": [case.name for case in self.cases],
            "between_cuts": {
                name: space.between_cuts.tolist() for name, space in self.spaces.items()
            },
        }
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


@torch.no_grad()
def compute_embedding(
    model: Model, cases: Sequence[Case], count: int = 100, seed: int = 0
) -> Embedding:
    """Describe up to `count` random objects of the cases, each halved across X and across Z."""
    if not isinstance(model, LatentModel):
        raise PointfillError(f"embed needs a latent code, and {type(model).__name__} has none")
    shapes = list({case.shape: case for case in cases if case.truth}.values())
    if min(len(shapes), count) < _MIN_SHAPES:
        raise PointfillError(
            f"embed needs at least {_MIN_SHAPES} complete shapes, got {min(len(shapes), count)}"
        )
    indices = np.sort(np.random.default_rng(seed).permutation(len(shapes))[:count])
    chosen = [shapes[index] for index in indices]
    ground_truths = [
        resample_points(case.truth(), GROUND_TRUTH_POINT_COUNT) for case in chosen if case.truth
    ]
    descriptors = [
        _compute_descriptors(model, *split_in_half(points, cut))
        for cut in _CUTS.values()
        for points in ground_truths
    ]
    spaces = {}
    for name in descriptors[0]:
        vectors = torch.stack([descriptor[name] for descriptor in descriptors]).cpu().double()
        spaces[name] = Space(torch.cdist(vectors, vectors).fill_diagonal_(0).numpy())
    return Embedding(chosen, spaces)


def _compute_descriptors(
    model: LatentModel, observed: np.ndarray, missing: np.ndarray
) -> dict[str, torch.Tensor]:
    frame, scan = normalize_scan(pad_to_min_points(observed), None, model.config.frame)
    encoding = model.encode_scan(scan)
    if model.code_size:
        code = model.encode_missing(encoding, torch.from_numpy(frame.to_local(missing)))
    else:
        code = encoding.features.new_zeros(0)
    vectors = {"codes": torch.cat([encoding.features, code])}
    if isinstance(model, HypernetworkModel):
        vectors["weights"] = model.generate_weights(encoding, code[None])[0]
    return vectors
