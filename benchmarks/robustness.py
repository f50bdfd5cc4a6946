"""Pocketfield's confidence, variants and robustness: `python -m benchmarks.robustness DIRECTORY`.

It holds scan/NAME.ply and truth/NAME.ply. Lengths are fractions of the truth's longest side.
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np

import pointfill
from pointfill.evaluation.scan_scores import (
    NEAR_THRESHOLD,
    compute_nearest_distances,
    score_completion,
)
from pointfill.models import DEFAULT_MODEL
from pointfill.models.base import Model


def select_added_points(cloud: pointfill.Cloud) -> pointfill.Cloud:
    return cloud.select(~cloud.attributes["observed"])


def measure_robustness(model: Model, scan: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    rng, size = np.random.default_rng(0), np.ptp(truth, axis=0).max()

    def measure_precision(points: np.ndarray) -> float:
        """Score the points added to a degraded scan, away from the original one."""
        new = select_added_points(pointfill.complete(points, model)).points
        return score_completion(scan, np.concatenate([scan, new]), truth)["precision"]

    shuffled, count = rng.permutation(scan), len(scan) // 20
    outliers = rng.uniform(scan.min(axis=0) - 0.1 * size, scan.max(axis=0) + 0.1 * size, (count, 3))
    new = select_added_points(pointfill.complete(scan, model))
    is_wrong = (compute_nearest_distances(new.points, truth) > NEAR_THRESHOLD * size)[
        np.argsort(new.attributes["confidence"])
    ]
    return {
        "precision": measure_precision(scan),
        "precision with 5% outliers": measure_precision(
            np.concatenate([shuffled[count:], outliers])
        ),
        "precision with 500 points": measure_precision(shuffled[:500]),
        "errors among the less confident half": is_wrong[: len(is_wrong) // 2].mean(),
        "errors among the more confident half": is_wrong[len(is_wrong) // 2 :].mean(),
        "points added to the truth, as a fraction of it": len(pointfill.complete(truth, model))
        / len(truth)
        - 1,
    }


def measure_diversity(model: Model, scan: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    samples, size = pointfill.variants(scan, 10, model), np.ptp(truth, axis=0).max()
    scores = [score_completion(scan, sample.points, truth)["cd"] for sample in samples]
    parts = [part.points for sample in samples if len(part := select_added_points(sample))]
    pair_distances = [
        compute_nearest_distances(a, b).mean() + compute_nearest_distances(b, a).mean()
        for a, b in combinations(parts, 2)
    ]
    most_likely = pointfill.complete(scan, model).points
    return {
        "cd of the best guess": score_completion(scan, most_likely, truth)["cd"],
        "mean cd of ten variants": np.mean(scores),
        "lowest cd of ten variants": min(scores),
        "cd between their added points": 50 * np.mean(pair_distances) / size,
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.robustness", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--variants", action="store_true", help="measure variants instead")
    options = parser.parse_args()
    model, measure = (
        pointfill.load_model(options.model),
        measure_diversity if options.variants else measure_robustness,
    )
    rows = [
        measure(
            model,
            *(pointfill.read(p).points for p in (path, options.directory / "truth" / path.name)),
        )
        for path in sorted(options.directory.glob("scan/*.ply"))
    ]
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(f"{name}: mean {np.nanmean(values):.3f}, median {np.nanmedian(values):.3f}")


if __name__ == "__main__":
    main()
