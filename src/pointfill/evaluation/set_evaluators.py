"""Metrics that compare completions with a set of shapes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from pointfill import metrics
from pointfill.data.benchmarks import Case
from pointfill.data.benchmarks.base import resample_points
from pointfill.data.benchmarks.missing_shapenet import GROUND_TRUTH_POINT_COUNT
from pointfill.data.benchmarks.pcn import Pcn
from pointfill.errors import PointfillError
from pointfill.evaluation.evaluators import Evaluator, EvaluatorOptions, Score, Trial
from pointfill.structures import take_rows

VARIANT_COUNT = 10


def to_cloud_set(clouds: Sequence[np.ndarray], device: str) -> torch.Tensor:
    """Stack clouds to (S, N, 3) on `device`, subsampled to the size of the smallest."""
    min_count = min(map(len, clouds))
    resampled = np.stack(
        [
            cloud if len(cloud) == min_count else resample_points(cloud, min_count)
            for cloud in clouds
        ]
    )
    return torch.as_tensor(resampled, dtype=torch.float32, device=device)


class CategoryEvaluator(Evaluator):
    """Compares a case's variants with all the test shapes of its category."""

    uses_variants = True

    def __init__(self, cases: Sequence[Case], options: EvaluatorOptions) -> None:
        super().__init__(cases, options)
        self.members: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            self.members[case.category].append(case)
        # Cases are sorted by category, so concurrent threads span at most two.
        self.references = lru_cache(2)(
            lambda category: to_cloud_set(
                [self.load_reference(case) for case in self.members[category]], self.device
            )
        )

    def load_reference(self, case: Case) -> np.ndarray:
        assert case.truth
        return case.truth()


class MultimodalEvaluator(CategoryEvaluator):
    """Wu et al.'s quality, diversity and fidelity.

    A case's MMD is the distance from its truth to the nearest completion of any input.
    """

    columns = ("mmd_x1e3", "tmd_x1e2", "uhd_x1e2")

    def get_variant_count(self, case: Case) -> int:
        return VARIANT_COUNT

    def score(self, trial: Trial) -> Score:
        variants = to_cloud_set(trial.completions, self.device)
        uhd = np.mean([metrics.uhd(trial.scan, cloud) for cloud in trial.completions])
        values = {
            "tmd_x1e2": 100 * metrics.tmd(variants) if len(variants) > 1 else 0.0,
            "uhd_x1e2": 100 * float(uhd),
        }
        distances = metrics.pairwise(variants, self.references(trial.case.category))
        return Score(values, distances.amin(0).cpu().numpy())

    def add_set_metrics(self, scores: Sequence[Score]) -> None:
        scores_by_case = dict(zip(self.cases, scores, strict=True))
        for members in self.members.values():
            nearest = np.array([scores_by_case[case].distances for case in members]).min(axis=0)
            for case, distance in zip(members, nearest, strict=True):
                scores_by_case[case].metrics["mmd_x1e3"] = 1e3 * float(distance)


class MissingHalfEvaluator(CategoryEvaluator):
    """HyperPocket's Table 3: one input's generated halves against its category's missing ones."""

    def __init__(self, cases: Sequence[Case], options: EvaluatorOptions) -> None:
        super().__init__(cases, options)
        if not all(case.missing for case in cases):
            raise PointfillError(
                "the missingshapenet protocol needs that dataset, or a prepared set"
            )
        self.emd = options.emd
        self.columns = ["mmd_cd_x1e3", "cov_cd_percent", "jsd_x1e2"]
        self.columns += ["mmd_emd_x1e2", "cov_emd_percent"] if self.emd else []

    def load_reference(self, case: Case) -> np.ndarray:
        assert case.missing
        return case.missing()

    def get_variant_count(self, case: Case) -> int:
        return len(self.members[case.category])

    def score(self, trial: Trial) -> Score:
        references = self.references(trial.case.category)
        count, axis = references.shape[1], trial.case.cut_axis
        halves = to_cloud_set(
            [_select_missing_side(cloud, count, axis) for cloud in trial.completions], self.device
        )
        coverage, distance = metrics.cov_mmd(halves, references)
        values = {
            "mmd_cd_x1e3": 1e3 * distance,
            "cov_cd_percent": 100 * coverage,
            "jsd_x1e2": 100 * metrics.jsd(halves, references),
        }
        if self.emd:
            coverage, distance = metrics.cov_mmd(halves, references, "emd")
            values |= {"mmd_emd_x1e2": 100 * distance, "cov_emd_percent": 100 * coverage}
        return Score(values)


def _select_missing_side(completion: np.ndarray, count: int, axis: int) -> np.ndarray:
    completion = resample_points(completion, min(len(completion), GROUND_TRUTH_POINT_COUNT))
    return take_rows(completion[np.argsort(completion[:, axis], kind="stable")], count)


class KittiEvaluator(Evaluator):
    """Fidelity, consistency, and, where PCN's cars are given, MMD."""

    needs_truth = False

    def __init__(self, cases: Sequence[Case], options: EvaluatorOptions) -> None:
        super().__init__(cases, options)
        self.cars = (
            to_cloud_set(_load_pcn_cars(Path(options.reference)), self.device)
            if options.reference
            else None
        )
        self.columns = ["fidelity_x1e3", "consistency_x1e3"]
        self.columns += [] if self.cars is None else ["mmd_x1e3"]

    def score(self, trial: Trial) -> Score:
        (completion,) = trial.completions
        values = {"fidelity_x1e3": metrics.fidelity(trial.scan, completion)}
        if trial.previous_completion is not None:
            values["consistency_x1e3"] = metrics.chamfer_l2(trial.previous_completion, completion)
        if self.cars is not None:
            values["mmd_x1e3"] = metrics.kitti_mmd(
                to_cloud_set([completion], self.device), self.cars
            )
        return Score({column: 1e3 * float(value) for column, value in values.items()})


def _load_pcn_cars(directory: Path) -> list[np.ndarray]:
    """The complete cars of every split that is there."""
    present = [
        split for split in ("train", "val", "test") if any(directory.glob(f"{split}*/complete"))
    ]
    splits = [Pcn(directory, split, categories=["car"]) for split in present or ["train"]]
    return [split.read_ground_truth(name) for split in splits for name in split.shapes]
