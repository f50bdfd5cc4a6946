import numpy as np
import pytest
import torch
from hypothesis import given, settings
from scan_fixtures import SENSOR, render_view, similarity_transforms
from scipy.spatial import KDTree

import pointfill
from pointfill import Cloud, PointfillError
from pointfill.inference.object_scan import MAX_ADDED_POINTS
from pointfill.models import list_shipped_models

for_each_model = pytest.mark.parametrize("model", list_shipped_models())


def get_added_points(cloud):
    return cloud.points[~cloud.attributes["observed"]]


def compute_distances(points, targets):
    return KDTree(targets).query(points)[0]


def measure_neighbor_distance(points):
    return np.median(KDTree(points).query(points, 9)[0][:, -1])


@for_each_model
@settings(max_examples=5)
@given(transform=similarity_transforms())
def test_complete_is_equivariant_to_similarity_transforms(model, transform):
    scan = render_view("office-chair").points
    completion = get_added_points(pointfill.complete(scan, model))
    moved = transform.apply_inverse(get_added_points(pointfill.complete(transform(scan), model)))
    assert len(moved) == pytest.approx(len(completion), rel=0.03)
    assert (
        compute_distances(moved, completion).mean() + compute_distances(completion, moved).mean()
    ) / 2 < 0.01


@for_each_model
def test_complete_reduces_chamfer_distance(model):
    ratios = []
    for kind in ("sofa", "bin", "car"):
        view = render_view(kind)
        before, after = (
            compute_distances(cloud, view.shape.surface).mean()
            + compute_distances(view.shape.surface, cloud).mean()
            for cloud in (view.points, pointfill.complete(view.points, model).points)
        )
        ratios.append(after / before)
    assert np.mean(ratios) < 0.8


@for_each_model
def test_complete_preserves_scanned_points_and_attributes(model):
    rng = np.random.default_rng(0)
    points = render_view("sofa").points + np.array([512_345, 5_412_345, 310])
    points = np.concatenate([points, points[:5], [[np.nan, 0, 0], [0, 0, 0], [np.inf, 0, 0]]])
    attributes = {
        "color": rng.integers(256, size=points.shape, dtype=np.uint8),
        "label": np.full(len(points), 7, np.int16),
        "normal": np.zeros(points.shape, np.float32),
    }
    completion = pointfill.complete(Cloud(points, attributes, crs="a system"), model)
    finite = np.isfinite(points).all(axis=1)
    count = finite.sum()
    assert (
        np.array_equal(completion.points[:count], points[finite]) and completion.crs == "a system"
    )
    assert np.array_equal(completion.attributes["observed"], np.arange(len(completion)) < count)
    for name, values in attributes.items():
        assert np.array_equal(completion.attributes[name][:count], values[finite])
        assert completion.attributes[name].dtype == values.dtype
    assert (completion.attributes["label"] == 7).all()
    assert np.allclose(
        np.linalg.norm(completion.attributes["normal"][count:], axis=1), 1, atol=1e-5
    )
    assert np.abs(get_added_points(completion) - points[0]).max() < 2


@for_each_model
@pytest.mark.parametrize("pixel", [0.005, 0.02])
def test_complete_matches_scan_density(model, pixel):
    scan = render_view("sofa", pixel=pixel).points
    ratio = measure_neighbor_distance(
        get_added_points(pointfill.complete(scan, model))
    ) / measure_neighbor_distance(scan)
    assert 0.7 < ratio < 1.4


def test_complete_limits_added_point_count():
    assert (
        len(get_added_points(pointfill.complete(render_view("sofa", pixel=0.0015).points)))
        == MAX_ADDED_POINTS
    )


@for_each_model
@pytest.mark.parametrize("count", [1, 777, 50_000])
def test_complete_adds_exact_point_count(model, count):
    scan = render_view("chair").points
    assert (
        len(get_added_points(pointfill.complete(scan, model, points=count, sensor=SENSOR))) == count
    )
    raw = pointfill.complete(scan, model, points=count, raw=True)
    assert len(raw) == count and not raw.attributes["observed"].any()


@for_each_model
def test_complete_is_deterministic_for_array_and_tensor(model):
    scan = render_view("table").points
    first, second = (pointfill.complete(s, model, seed=3) for s in (scan, torch.tensor(scan)))
    assert np.array_equal(first.points, second.points)


@for_each_model
def test_complete_adds_no_points_in_free_space(model):
    scan = render_view("shelves").points
    new = get_added_points(pointfill.complete(scan, model, sensor=SENSOR))
    ranges, new_ranges = (np.linalg.norm(p - SENSOR, axis=1) for p in (scan, new))
    rays = KDTree((scan - SENSOR) / ranges[:, None])
    angles, nearest = rays.query((new - SENSOR) / new_ranges[:, None])
    is_on_ray = angles < 0.002
    assert is_on_ray.sum() > 100
    assert (new_ranges > ranges[nearest] - 0.03)[is_on_ray].mean() > 0.995


@pytest.mark.parametrize("model", ["pocketfield", "hyperpocket"])
def test_variants_differ_mainly_in_missing_region(model):
    surface = render_view("sofa").shape.surface
    cut_normal = np.array([0.8, -0.5, 0.3])
    half = surface[surface @ cut_normal > np.median(surface @ cut_normal)][:4000]
    samples = [sample.points for sample in pointfill.variants(half, 4, model, raw=True)]
    differences = [
        (
            compute_distances(sample, samples[0]),
            sample @ cut_normal - np.median(surface @ cut_normal),
        )
        for sample in samples[1:]
    ]
    missing = np.mean([distances[height < -0.1].mean() for distances, height in differences])
    seen = np.mean([distances[height > 0.1].mean() for distances, height in differences])
    assert missing > 0.015 and missing > 1.3 * seen


def test_variants_rejects_deterministic_model():
    with pytest.raises(PointfillError, match="hyperpocket or pocketfield"):
        pointfill.variants(render_view("chair").points, 2, "mspcn")


@pytest.mark.parametrize("sides", [(1, 1, 0), (1, 0, 0), (1, 1, 1)])
def test_complete_accepts_sparse_degenerate_scan(sides):
    completion = pointfill.complete(np.random.default_rng(0).random((50, 3)) * sides)
    assert np.isfinite(completion.points).all() and completion.attributes["observed"].sum() == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": 0}, "number of points"),
        ({"points": 10**9}, "number of points"),
        ({"seed": -1}, "seed"),
        ({"sensor": (0, np.nan, 0)}, "sensor"),
        ({"model": "nothing"}, "no such file"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_complete_names_invalid_option(options, message):
    with pytest.raises(PointfillError, match=message):
        pointfill.complete(render_view("chair").points, **options)


def test_complete_keeps_sensor_confidence_apart_from_probabilities():
    points = render_view("sofa", pixel=0.02).points
    levels = (np.arange(len(points)) % 3).astype(np.uint8)
    completion = pointfill.complete(Cloud(points, {"confidence": levels}, unit="mm"))
    existing, probability = (
        completion.attributes[name] for name in ("confidence", "completion_confidence")
    )
    assert existing.dtype == np.uint8 and np.array_equal(existing[: len(points)], levels)
    assert (probability[: len(points)] == 1).all() and 0 < probability[len(points) :].mean() < 1
    assert completion.unit == "mm"


def test_complete_reuses_confidence_column_of_earlier_result():
    first = pointfill.complete(render_view("sofa", pixel=0.02).points)
    second = pointfill.complete(first, points=10)
    assert set(second.attributes) == {"observed", "confidence"}
    assert np.array_equal(second.attributes["confidence"][:-10], first.attributes["confidence"])
