import numpy as np
from scene_fixtures import render_stacked_cans

from benchmarks.merge_model import build_example, collect_pairs, generate_example
from pointfill.segmentation.instances.merging import load_layers, predict_logits


def test_merge_parts_matches_direct_reduction():
    graph = build_example([render_stacked_cans()]).graph
    labels = np.arange(len(graph.counts)) % 2
    merged = graph.merge_parts(labels)
    across = np.ix_(labels == 0, labels == 1)
    assert np.allclose(merged.moments[1], graph.moments[labels == 1].sum(axis=0))
    assert np.array_equal(merged.lows[0], graph.lows[labels == 0].min(axis=0))
    assert merged.distances[1, 0] == graph.distances[across].min()
    assert np.allclose(merged.chords[0, 1], graph.chords[across].sum(axis=(0, 1)))


def test_shipped_model_classifies_training_script_pairs():
    examples = [generate_example(seed, []) for seed in (9000, 9001)]
    features, targets, _ = collect_pairs(examples, None, np.random.default_rng(0))
    assert 5 < targets.sum() < len(targets) - 5
    assert np.mean((predict_logits(features, load_layers()) > 0) == targets) > 0.85
