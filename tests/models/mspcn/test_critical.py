from dataclasses import replace

import numpy as np
import pytest
import torch

from pointfill.data import open_source
from pointfill.data.settings import ViewSettings
from pointfill.errors import PointfillError
from pointfill.models.mspcn import Mspcn, MspcnConfig, cache
from pointfill.models.mspcn.auxiliary import (
    AutoEncoder,
    AuxiliaryConfig,
    Classifier,
    Sampler,
    find_max_pool_indices,
)
from pointfill.models.mspcn.critical import (
    compute_critical_indices,
    match_to_surface,
    mix_critical_points,
)

SIZES = {"first_widths": (8, 8), "second_widths": (16, 24), "decoder_widths": (16,)}
CONFIG = MspcnConfig(**SIZES, stages=(16, 64, 256, 512), unit_widths=(8,), critical_candidates=2048)
SURFACE = np.random.default_rng(0).random((1000, 3), np.float32)


def make_auxiliary_model(model_class=AutoEncoder, seed=0):
    torch.manual_seed(seed)
    return model_class(AuxiliaryConfig(**SIZES, scan_points=64, outputs=256)).eval()


def make_collinear_points(*coordinates):
    return np.array([[x, 0, 0] for x in coordinates], np.float32)


def test_mix_critical_points_matches_worked_example():
    # Uniform points at 0, 10, 20 and 30. The critical points at 13 and 9 both match 10, and 9
    # is closer, so 13 is dropped. 27 matches 30. Nothing matches 0 or 20.
    surface = make_collinear_points(0, 10, 20, 30, 13, 9, 27)
    for critical in [4, 5, 6], [6, 5, 4]:
        mixed = mix_critical_points(surface, np.array(critical), np.arange(4))
        assert surface[mixed, 0].tolist() == [0, 9, 20, 27]


def test_mix_critical_points_keeps_point_in_both_sets():
    mixed = mix_critical_points(
        make_collinear_points(0, 10, 11), np.array([2, 1]), np.array([0, 1])
    )
    assert mixed.tolist() == [0, 1]


def test_match_to_surface_replaces_duplicates_with_far_points():
    surface = make_collinear_points(0, 1, 2, 3, 9)
    assert match_to_surface(surface, make_collinear_points(1.1, 0.9, 2.2), 3).tolist() == [1, 2, 4]


@torch.no_grad()
def test_max_pool_indices_reproduce_global_feature():
    network = make_auxiliary_model()
    # With the first max-pool's part switched off, only the last one reads the points.
    network.encoder.pointnet2.global_projection.weight.zero_()
    indices = find_max_pool_indices(network, SURFACE)
    assert len(indices) <= 24
    features = [
        network.encoder(torch.from_numpy(p)[None]).feature for p in (SURFACE, SURFACE[indices])
    ]
    torch.testing.assert_close(*features)


@pytest.mark.parametrize(
    ("strategy", "model_class"),
    [("vd", None), ("mvcs", AutoEncoder), ("mvcs", Classifier), ("lcs", Sampler)],
)
def test_critical_indices_have_stage_sizes_and_are_deterministic(strategy, model_class):
    config, network = (
        replace(CONFIG, supervision=strategy),
        model_class and make_auxiliary_model(model_class),
    )
    sets, again = (compute_critical_indices(SURFACE, config, network) for _ in range(2))
    assert [len(set(indices)) for indices in sets] == [16, 64, 256]
    assert all(map(np.array_equal, sets, again))


def test_critical_indices_are_uniform_only_in_first_stage():
    network = make_auxiliary_model()
    vd = compute_critical_indices(SURFACE, replace(CONFIG, supervision="vd"), None)
    mcs = compute_critical_indices(SURFACE, replace(CONFIG, supervision="mcs"), network)
    mvcs = compute_critical_indices(SURFACE, CONFIG, network)
    selected = find_max_pool_indices(network, SURFACE)
    assert vd[0].tolist() == mcs[0].tolist() == mvcs[0].tolist()
    assert mcs[1].tolist() == mcs[2].tolist() == selected.tolist()
    assert set() < set(mvcs[2]) - set(vd[2]) <= set(selected)


@pytest.fixture
def source(dataset):
    return open_source(dataset, "train", ViewSettings(yaw=True), "scan")


@pytest.mark.parametrize("strategy", ["mvcs", "mcs"])
def test_critical_sets_follow_shape_under_augmentation(strategy, source, tmp_path):
    config, network = replace(CONFIG, supervision=strategy), make_auxiliary_model()
    model, rng = Mspcn(config), np.random.default_rng(0)
    model.before_training(source, {"task": network}, tmp_path)
    for shape in 0, 5:
        sample, surface = source.draw(rng, shape), source.surface(shape)
        example = model.example(sample, rng)
        affine = np.c_[surface, np.ones(len(surface))]
        moved = affine @ np.linalg.lstsq(affine, sample.whole)[0]
        indices = compute_critical_indices(surface, config, network)[1]
        assert example["count2"] == len(indices)
        np.testing.assert_allclose(example["critical2"][: len(indices)], moved[indices], atol=1e-4)


def test_critical_sets_are_cached_per_auxiliary_model(source, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        cache,
        "compute_critical_indices",
        lambda *a: calls.append(1) or compute_critical_indices(*a),
    )
    for seed, passes in (0, 1), (0, 1), (1, 2):
        Mspcn(CONFIG).before_training(source, {"task": make_auxiliary_model(seed=seed)}, tmp_path)
        assert len(calls) == passes * len(source)


def test_before_training_names_missing_auxiliary_model(source, tmp_path):
    with pytest.raises(PointfillError, match="needs the auxiliary model 'sampler'"):
        Mspcn(replace(CONFIG, supervision="lcs")).before_training(source, {}, tmp_path)
