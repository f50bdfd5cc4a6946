import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from pointfill.data import ViewSettings, open_source
from pointfill.models.base import collate_examples
from pointfill.models.pocketfield import PocketfieldConfig
from pointfill.models.pocketfield.scan_grid import BOX_FRACTION, INT8_SCALE
from pointfill.models.pocketfield.targets import augment_batch, make_example_list, make_targets

CONFIG = PocketfieldConfig(scan_points=2048, queries=512)


@pytest.fixture(scope="module", params=[False, True], ids=["original", "shuffled"])
def examples(request, dataset):
    source = open_source(dataset, "train", ViewSettings(occluded=0.5, merged=0), "scan")
    rng = np.random.default_rng(0)
    original = collate_examples([make_targets(source.draw(rng), CONFIG, rng) for _ in range(24)])
    torch.manual_seed(0)
    batch = augment_batch(original) if request.param else original
    assert torch.equal(batch["scan"], original["scan"]) != request.param
    return [{name: values[row].numpy() for name, values in batch.items()} for row in range(24)]


def compute_half_sides(example):
    """The grid's half sides, as fractions of the box's longest side."""
    return np.exp((example["axes"][:, 0] - 1) / 2) / (2 * BOX_FRACTION)


def test_target_vectors_end_on_surface(examples):
    for example in examples:
        surface_points = (
            example["query_points"] * compute_half_sides(example) + example["vectors"] / 100
        )
        distances = KDTree(example["whole"] * compute_half_sides(example)).query(surface_points)[0]
        assert np.median(distances) < 0.012


def test_visibility_volume_matches_query_visibility(examples):
    side = CONFIG.resolution // 2
    for example in examples:
        cells = ((example["query_points"] + 1) * side / 2).astype(int).clip(0, side - 1)
        looked_up = example["visibility"].reshape(-1, side, side, side)[:, *cells.T] / INT8_SCALE
        assert np.median(np.abs(looked_up - example["query_visibility"]).sum(axis=0)) < 0.3


def test_target_margins_match_grid_coordinates(examples):
    in_scan_box = [example for example in examples if example["has_extent"]]
    assert max(example["margins"].max() for example in in_scan_box) > 0.2
    for example in in_scan_box:
        scan, ground_truth = (
            example[name] * compute_half_sides(example) for name in ("scan", "whole")
        )
        overhangs = np.stack(
            [scan.min(0) - ground_truth.min(0), ground_truth.max(0) - scan.max(0)], axis=1
        )
        np.testing.assert_allclose(example["margins"], overhangs.clip(0), atol=0.08)


def test_make_example_list_adds_an_expanded_box_to_the_scan_box(dataset):
    source, rng = open_source(dataset, "train", ViewSettings(occluded=1)), np.random.default_rng(0)
    example_lists = [make_example_list(source.draw(rng), CONFIG, rng) for _ in range(12)]
    has_extent = {tuple(bool(e["has_extent"]) for e in examples) for examples in example_lists}
    assert has_extent == {(True,), (True, False)}
