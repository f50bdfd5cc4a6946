"""Agglomeration of convex parts into objects.

An ensemble of small perceptrons predicts whether two parts belong to one object. It is fitted on
simulated scenes by `python -m benchmarks.merge_model`.
"""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from pointfill.geometry.clustering import label_components
from pointfill.segmentation.config import CONFIG
from pointfill.segmentation.instances.part_graph import PartGraph

MODEL_PATH = Path(__file__).with_name("merge_model.npz")

type PairScorer = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From (M, F) features, the (M,) indices of both groups, and each part's group, to logits."""


@cache
def load_layers() -> list[np.ndarray]:
    """Return each layer's (members, inputs + 1, outputs) weights. The last row is the bias."""
    with np.load(MODEL_PATH) as archive:
        return list(archive.values())


def predict_logits(features: np.ndarray, layers: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (M,) log-odds that the pairs with these (M, F) features are one object."""
    for layer in layers[:-1]:
        features = np.maximum(features @ layer[:, :-1] + layer[:, -1:], 0)
    return np.asarray((features @ layers[-1][:, :-1] + layers[-1][:, -1:]).mean(axis=0)[:, 0])


def agglomerate_parts(graph: PartGraph, score_pairs: PairScorer | None = None) -> np.ndarray:
    """Return each part's object, counted from 0.

    In each round, every group joins its best larger neighbor if the logit passes that round's
    threshold. It joins only one, so a fragment between two objects does not connect them.

    Args:
        score_pairs: Replaces the shipped model, for training.
    """
    labels = np.arange(len(graph.counts))
    for threshold in CONFIG.merge_logits:
        large, small = graph.list_candidate_pairs()
        if not len(large):
            break
        features = graph.compute_pair_features(large, small)
        logits = np.full(graph.distances.shape, -np.inf)
        if score_pairs is None:
            logits[small, large] = predict_logits(features, load_layers())
        else:
            logits[small, large] = score_pairs(features, large, small, labels)
        ratios = graph.counts[small] / graph.counts[large] / CONFIG.fragment_ratio
        logits[small, large] += CONFIG.merge_logits[-1] * np.maximum(1 - ratios, 0)
        roots = label_components(
            logits.argmax(axis=1)[:, None], logits.max(axis=1)[:, None] > threshold
        )
        groups = np.unique(roots, return_inverse=True)[1]
        graph, labels = graph.merge_parts(groups), groups[labels]
    return labels
