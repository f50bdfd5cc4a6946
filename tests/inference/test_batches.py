from itertools import count, islice

import numpy as np
import pytest
import torch
from scan_fixtures import SENSOR, render_view

import pointfill
from pointfill import Cloud, PointfillError


@pytest.fixture(scope="module")
def scans():
    """A plain view, one with its sensor, half a view, and a complete shape without a sensor."""
    chair, table = render_view("chair", pixel=0.02), render_view("table", pixel=0.02)
    half = chair.points[chair.points[:, 1] > 0]
    return [chair.points, Cloud(table.points, sensor=SENSOR), half, table.shape.surface[:3000]]


@pytest.fixture(scope="module")
def separate_results(scans):
    return [pointfill.complete(scan) for scan in scans]


def test_complete_many_matches_complete(scans, separate_results):
    for result, expected in zip(pointfill.complete_many(scans), separate_results, strict=True):
        np.testing.assert_allclose(result.points, expected.points, atol=1e-5)


def test_complete_many_batches_forward_passes_and_differs_only_by_rounding(scans, separate_results):
    model, sizes = pointfill.load_model("pocketfield"), []
    model.decoder.register_forward_hook(lambda _, inputs, out: sizes.append(len(out.planes)))
    results = list(pointfill.complete_many([*scans[:2], np.eye(3), *scans[2:]], model, batch=5))
    assert sizes == [4] and isinstance(results.pop(2), PointfillError)
    for result, expected in zip(results, separate_results, strict=True):
        assert len(result) == pytest.approx(len(expected), rel=0.01)
        assert min(pointfill.metrics.precision_recall(result, expected, 0.015)) > 0.99


@pytest.mark.parametrize("batch", [1, 2])
def test_complete_many_yields_error_that_names_file(scans, tmp_path, batch):
    pointfill.write(tmp_path / "few.ply", np.eye(3))
    inputs = [tmp_path / "absent.ply", scans[0], tmp_path / "few.ply", {"no": "scan"}]
    absent, completion, few, invalid = pointfill.complete_many(inputs, "mspcn", batch=batch)
    assert len(completion) > len(scans[0])
    assert all(isinstance(each, PointfillError) for each in (absent, few, invalid))
    assert str(absent).count("absent.ply") == str(few).count("few.ply") == 1


def test_complete_many_copies_reused_buffers_of_endless_stream(scans):
    def stream_frames():
        frame = np.empty_like(scans[0])
        for index in count():
            frame[:] = scans[0] + index
            yield frame

    threads, results = (
        torch.get_num_threads(),
        pointfill.complete_many(stream_frames(), "hyperpocket"),
    )
    for index, completion in enumerate(islice(results, 3)):
        np.testing.assert_array_equal(completion.points[: len(scans[0])], scans[0] + index)
    results.close()
    assert torch.get_num_threads() == threads


def test_complete_many_yields_nothing_for_empty_input():
    assert not list(pointfill.complete_many([]))


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("scan.ply", {}, "list of scans"),
        (np.eye(30, 3), {}, "list of scans"),
        ([], {"batch": 0}, "batch size"),
        ([], {"points": -1}, "number of points"),
    ],
)
def test_complete_many_rejects_invalid_arguments_eagerly(inputs, options, message):
    with pytest.raises(PointfillError, match=message):
        pointfill.complete_many(inputs, **options)
