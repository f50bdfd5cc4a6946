"""Completion3D's submission."""

from pathlib import Path

from pointfill.data.benchmarks.base import resample_points
from pointfill.data.benchmarks.completion3d import Completion3D, write_submission
from pointfill.errors import PointfillError
from pointfill.evaluation.methods import Method
from pointfill.evaluation.run import request_completions
from pointfill.evaluation.suite import open_suite


def create_submission(method: Method, data: str | Path, path: str | Path, seed: int = 0) -> int:
    """Complete all of the test split into the zip that the server takes, and count the clouds."""
    Completion3D(Path(data), "test")  # Raises an error with the expected layout for other data.
    suite = open_suite(data, Completion3D.name, split="test", seed=seed)
    method.check(suite.cases, varied=False)
    completions = []
    for case in suite.cases:
        (points,) = request_completions(suite, method, case, case.scan())
        if not len(points):
            raise PointfillError(f"{method.name} gave no points for {case.name}")
        completions.append(
            (case.name, resample_points(points, suite.protocol.points or len(points)))
        )
    write_submission(Path(path), completions)
    return len(completions)
