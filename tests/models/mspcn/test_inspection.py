import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from pointfill import load_model
from pointfill.data import open_source
from pointfill.data.settings import ViewSettings
from pointfill.errors import PointfillError
from pointfill.models.mspcn import Mspcn, MspcnConfig
from pointfill.models.mspcn.auxiliary import AutoEncoder, AuxiliaryConfig
from pointfill.models.mspcn.inspection import attention_weights, draw_critical_sets, draw_stages
from pointfill.models.mspcn.noise import replace_with_noise

SIZES = {"first_widths": (8, 8), "second_widths": (16, 24), "decoder_widths": (16,)}


@pytest.fixture(scope="module")
def mspcn():
    return load_model("mspcn")


@pytest.fixture(scope="module")
def samples(dataset):
    source = open_source(dataset, "test", ViewSettings(lidar=0.0), "scan")
    return [source.draw(np.random.default_rng(shape), shape) for shape in range(len(source))]


def test_replace_with_noise_replaces_exact_fraction_inside_box():
    points = np.random.default_rng(0).normal(size=(200, 3))
    noisy, is_inlier = replace_with_noise(points, 0.25, np.random.default_rng(0))
    assert is_inlier.sum() == 150
    np.testing.assert_array_equal((noisy == points).all(axis=1), is_inlier)
    assert (noisy >= points.min(0)).all() and (noisy <= points.max(0)).all()


def test_attention_weights_rank_noise_last_in_any_pose(mspcn, samples):
    rng, inlier_fractions = np.random.default_rng(0), []
    for sample in samples:
        noisy, is_inlier = replace_with_noise(sample.scan.points[:2048], 0.25, rng)
        posed = 1000 * Rotation.from_rotvec(rng.normal(size=3)).apply(noisy) + 5e6
        inlier_fractions.append(
            is_inlier[np.argsort(-attention_weights(posed, mspcn))[: is_inlier.sum()]].mean()
        )
    assert np.mean(inlier_fractions) >= 0.9


def test_attention_weights_are_nan_only_for_non_finite_points(mspcn, samples):
    points = samples[0].scan.points[:100].copy()
    points[7] = np.nan
    weights = attention_weights(points, mspcn)
    assert np.isnan(weights[7])
    assert (np.delete(weights, 7) > 0).all()


def test_attention_weights_rejects_model_without_attention(samples):
    for model in load_model("hyperpocket"), Mspcn(MspcnConfig(**SIZES, attention=False)):
        with pytest.raises(PointfillError, match="attention unit"):
            attention_weights(samples[0].scan.points, model)


def test_draw_stages_and_critical_sets_fill_every_cell(mspcn, samples, tmp_path):
    autoencoder = AutoEncoder(AuxiliaryConfig(**SIZES)).eval()
    draw_stages(tmp_path / "7.png", samples[0].scan.points, mspcn, size=64)
    draw_critical_sets(tmp_path / "4.png", samples[0].whole, autoencoder, size=64)
    for cells in 7, 4:
        pixels = np.asarray(Image.open(tmp_path / f"{cells}.png").convert("L"))[-64:]
        assert pixels.shape[1] == 64 * cells
        assert all((cell < 200).any() for cell in np.split(pixels, cells, axis=1))
