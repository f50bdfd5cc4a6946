from pathlib import Path

import pointfill
from pointfill.geometry.local_frame import normalize_scan
from pointfill.models.pocketfield import surface

CHAIR = Path(__file__).parents[3] / "examples" / "chair.ply"


def test_extract_surface_points_handles_no_uncertain_points(monkeypatch):
    monkeypatch.setattr(surface, "_SMOOTHING_PROBABILITY", 0.0)
    completion = pointfill.complete(CHAIR)
    assert (~completion.attributes["observed"]).sum() > 1000


def test_sample_bounds_enclose_scan_and_depend_on_seed():
    _, scan = normalize_scan(pointfill.read(CHAIR).points)
    ((prediction,),) = pointfill.load_model().predict([scan], 2048, 1, 0.0, 0)
    bounds = prediction.field.sample_bounds(16, 0)
    assert bounds.shape == (16, 2, 3)
    assert (bounds[:, 0] <= scan.points.min(0)).all() and (bounds[:, 1] >= scan.points.max(0)).all()
    assert (prediction.field.sample_bounds(16, 0) == bounds).all()
    assert (prediction.field.sample_bounds(16, 1) != bounds).any()
