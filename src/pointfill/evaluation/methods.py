"""What can be evaluated: models, other programs' files, and the two baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from pointfill.cloud import Cloud
from pointfill.data.benchmarks import Case
from pointfill.data.benchmarks.base import pad_to_min_points
from pointfill.errors import PointfillError
from pointfill.evaluation.directories import CloudDirectory, read_cloud
from pointfill.evaluation.scan_scores import VOXEL_SIZE, downsample_points
from pointfill.evaluation.score_cache import compute_digest
from pointfill.inference.model_loading import ModelLike, resolve_model
from pointfill.inference.object_scan import ObjectScan
from pointfill.inference.pipeline import (
    CompletionOptions,
    PreparedScene,
    SceneCompletion,
    complete_scenes,
    prepare_scene,
)
from pointfill.meshing.envelope import compute_min_threshold


@dataclass(frozen=True)
class Request:
    """What a protocol asks of a method for one case.

    Attributes:
        points: The size of a network's output alone; None asks for the scan with added points.
        variants: How many completions to draw; None asks for the most likely one.
    """

    case: Case
    scan: Cloud
    points: int | None
    variants: int | None
    seed: int


class Method:
    """A source of completions, which gets one row in the report."""

    name: str
    thread_safe = False
    """Whether several threads may complete their cases at once."""

    def fingerprint(self) -> str:
        """Return a cache key for `resume` that changes whenever the completions would."""
        return self.name

    def check(self, cases: Sequence[Case], varied: bool) -> None:
        """Raise an error, before any work, for cases that cannot be completed."""

    def complete(self, request: Request) -> list[np.ndarray]:
        """(N, 3) completions in the scan's coordinates; a single one where all would be alike."""
        raise NotImplementedError


class ModelMethod(Method):
    """A model, run as `complete`, `variants` or `complete_scene` would run it."""

    thread_safe = True

    def __init__(
        self,
        model: ModelLike,
        name: str | None = None,
        *,
        temperature: float = 1.0,
        device: str | None = None,
    ) -> None:
        self.name = name or (str(model) if isinstance(model, str | Path) else type(model).__name__)
        self.model, self.temperature = resolve_model(model, device), temperature

    def fingerprint(self) -> str:
        weights = (weight.float().numpy(force=True) for weight in self.model.state_dict().values())
        return compute_digest(self.model.config, self.temperature, *weights)

    def complete(self, request: Request) -> list[np.ndarray]:
        return [result.cloud.points for result in self._run_pipeline(request)]

    def compute_envelope_score(self, case: Case, seed: int) -> float:
        """Return the minimum threshold whose envelope covers the ground truth of `case`."""
        assert case.truth
        (result,) = self._run_pipeline(Request(case, case.scan(), None, None, seed))
        return compute_min_threshold(result.completions[0], case.truth())

    def _run_pipeline(self, request: Request) -> list[SceneCompletion]:
        model, context, raw = self.model, request.case.context, request.points is not None
        scan = (
            Cloud(pad_to_min_points(request.scan.points)) if raw and not context else request.scan
        )
        variant_count = request.variants if model.generative else None
        count, temperature = (variant_count, self.temperature) if variant_count else (1, 0.0)
        try:
            options = CompletionOptions(
                count, temperature, request.points, request.seed, None, raw, True
            )
            if context:
                points, views, support = context()
                object_scan = ObjectScan.from_cloud(
                    scan, kind=model.config.frame, input_points=points, views=views, support=support
                )
                prepared = PreparedScene(scan, [object_scan])
            else:
                prepared = prepare_scene(scan, model, options)
            return complete_scenes([prepared], model, options)[0]
        except PointfillError as error:
            raise PointfillError(f"{self.name} on {request.case.name}: {error}") from error


class OutputFolder(Method):
    """Another program's completions, as `NAME.ply`, or `NAME-0.ply` and so on for variants."""

    thread_safe = True

    def __init__(self, folder: str | Path, name: str | None = None) -> None:
        self.name, self.clouds = name or str(folder), CloudDirectory(Path(folder))

    def fingerprint(self) -> str:
        files = ((path, path.stat()) for paths in self.clouds.paths.values() for path in paths)
        return compute_digest(
            [
                (str(path), file_status.st_size, file_status.st_mtime_ns)
                for path, file_status in files
            ]
        )

    def _find_paths(self, name: str, uses_variants: bool) -> list[Path]:
        numbered = takewhile(self.clouds.__contains__, (f"{name}-{index}" for index in count()))
        return [
            self.clouds.find_path(stem) for stem in (uses_variants and list(numbered)) or [name]
        ]

    def check(self, cases: Sequence[Case], varied: bool) -> None:
        for case in cases:
            self._find_paths(case.name, varied)

    def complete(self, request: Request) -> list[np.ndarray]:
        paths = self._find_paths(request.case.name, bool(request.variants))[: request.variants]
        return [read_cloud(path).points for path in paths]


class IdentityBaseline(Method):
    """The scan itself."""

    name, thread_safe = "doing nothing", True

    def complete(self, request: Request) -> list[np.ndarray]:
        return [request.scan.points]


class NoiseBaseline(Method):
    """The scan plus 10% more points, with Gaussian noise of 10% of the scan's size.

    It has no shape prior, so its gain over the scan alone measures a metric's bias.
    """

    name, thread_safe = "adding noise", True

    def complete(self, request: Request) -> list[np.ndarray]:
        scan, rng = request.scan.points, np.random.default_rng(request.seed)
        size = float(np.ptp(scan, axis=0).max()) or 1.0
        uniform = downsample_points(scan, VOXEL_SIZE * size)
        centers = rng.choice(uniform, (request.variants or 1, max(1, len(uniform) // 10)))
        return [np.concatenate([scan, noise]) for noise in rng.normal(centers, size / 10)]
