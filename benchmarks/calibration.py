"""Calibrate pocketfield weights for shipping: their confidence, and then their envelopes.

    python -m benchmarks.calibration RUN --data DATA -o OUT [--start pocketfield --fraction 1]

The confidence is fitted by Platt scaling, and the envelopes by conformal prediction, on simulated
scenes of the validation shapes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

import pointfill
from pointfill.data import open_source
from pointfill.evaluation import Suite, calibrate_envelopes, open_suite
from pointfill.evaluation.scan_scores import NEAR_THRESHOLD
from pointfill.evaluation.simulated import SCENE_VIEWS
from pointfill.geometry.local_frame import LocalFrame
from pointfill.inference.object_scan import ObjectScan
from pointfill.inference.pipeline import predict_objects
from pointfill.models import find_model
from pointfill.models.base import Model
from pointfill.models.checkpoint import read_info, save_model

_POINTS_PER_SAMPLE = 500
_SCANNED_CATEGORIES, _SCANNED_SCENE_COUNT = ("household", "figure"), 4


def interpolate_weights(model: Model, start: Model, fraction: float) -> None:
    """Set the weights to `fraction` of the way from `start`'s to their own (WiSE-FT)."""
    old, new = start.state_dict(), model.state_dict()
    model.load_state_dict({name: old[name].lerp(new[name], fraction) for name in new})


def collect_outcomes(model: Model, data: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the logits of added points' confidence, and whether each point is correct."""
    source = open_source(data, "val", replace(SCENE_VIEWS, surroundings=1.0))
    rng, logits, is_correct = np.random.default_rng(0), [], []
    for _ in range(count):
        sample = source.draw(rng)
        cloud = pointfill.Cloud(sample.scan.points, sensor=sample.scan.sensor)
        scan = ObjectScan(cloud, LocalFrame(np.zeros(3), np.eye(3), 1.0), sample.scan)
        completed = predict_objects(model, [scan])[0][0].build_cloud()
        if len(completed) > len(cloud):
            added = completed.select(rng.integers(len(cloud), len(completed), _POINTS_PER_SAMPLE))
            logits.append(logit(added.attributes["confidence"].clip(1e-4, 1 - 1e-4)))
            squared = pointfill.ops.nearest(added.points, sample.whole.astype(float))[0]
            is_correct.append(squared < (NEAR_THRESHOLD * np.ptp(sample.whole, axis=0).max()) ** 2)
    return np.concatenate(logits), np.concatenate(is_correct)


def fit_platt_scaling(logits: np.ndarray, is_correct: np.ndarray) -> tuple[float, float]:
    """Return the config's `calibration`, and print its reliability by quartile."""
    signs = np.where(is_correct, -1, 1)
    shift, power = minimize(
        lambda line: np.logaddexp(0, signs * (line[0] + line[1] * logits)).mean(), [0, 1]
    ).x
    for quartile in np.array_split(np.argsort(logits), 4):
        predicted = expit(shift + power * logits[quartile]).mean()
        print(f"confidence {predicted:.2f}: {is_correct[quartile].mean():.2f} are correct")
    return round(float(np.exp(shift)), 2), round(float(power), 2)


def open_calibration_suite(data: Path) -> Suite:
    """Simulate one scene of each shape, and more of the scanned ones, which are few."""
    suite = open_suite(data, "scenes", split="val")
    repeats = [
        case
        for seed in range(1, _SCANNED_SCENE_COUNT)
        for case in open_suite(data, "scenes", split="val", seed=seed).cases
        if case.category in _SCANNED_CATEGORIES
    ]
    return replace(suite, cases=suite.cases + repeats)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("run", help="a run's directory or a checkpoint")
    parser.add_argument("--data", type=Path, required=True, help="a prepared set")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--start", default="pocketfield", help="the run's initial weights")
    parser.add_argument("--fraction", type=float, default=1.0, help="of the way from --start")
    parser.add_argument("--samples", type=int, default=150, help="for the confidence")
    options = parser.parse_args()

    model = pointfill.load_model(options.run)
    interpolate_weights(model, pointfill.load_model(options.start), options.fraction)
    model.config = replace(model.config, calibration=(1.0, 1.0))
    calibration = fit_platt_scaling(*collect_outcomes(model, options.data, options.samples))
    print(f"calibration: {calibration}")
    config = replace(model.config, calibration=calibration)
    info = replace(read_info(find_model(options.run)), config=config)
    save_model(options.out, model.state_dict(), info, half=True)
    calibrate_envelopes(options.out, open_calibration_suite(options.data), options.out)
    thresholds = read_info(options.out).config.envelope_thresholds
    print(f"envelope thresholds at 0.5, 0.6 and so on: {thresholds[::10]}")


if __name__ == "__main__":
    main()
