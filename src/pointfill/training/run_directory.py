"""The files of a training run."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter, ValidationError
from torch import Tensor

from pointfill.errors import PointfillError
from pointfill.io.atomic import atomic_path
from pointfill.models import RUN_WEIGHTS
from pointfill.models.checkpoint import open_tensors, read_tensors, write_tensors
from pointfill.training.budget import Budget

FORMAT = "pointfill-run"
VERSION = 1


@dataclass(kw_only=True)
class RunRecord:
    """A run's progress. An alias is the key under which every release has stored the field.

    Attributes:
        settings: The recipe's settings by their dotted names, and `data`, a digest of the dataset.
        budget: The budget that the command gave, if any.
        step: The number of steps taken.
        seconds: Wall-clock time over all resumes.
        startup_seconds: `seconds` at the end of the first step.
        validated_step: `step` at the last validation.
        validated_seconds: `seconds` at the last validation.
        validation_duration: The duration of that validation, in seconds.
        best_score: The lowest validation score.
        best_step: The step of that score.
        license: The license of the weights from which the run started.
        parent_origin: The origin of those weights.
        metrics: The last logged values.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    step: int = 0
    seconds: float = 0.0
    startup_seconds: Annotated[float, Field(alias="start_up")] = 0.0
    validated_step: int = 0
    validated_seconds: float = 0.0
    validation_duration: Annotated[float, Field(alias="validation_cost")] = 0.0
    best_score: float | None = None
    best_step: int = 0
    license: Annotated[str, Field(alias="licence")] = ""
    parent_origin: Annotated[str, Field(alias="parent")] = ""
    metrics: Annotated[dict[str, float], Field(alias="figures")] = field(default_factory=dict)


_RECORD_ADAPTER = TypeAdapter(RunRecord)


class RunDirectory:
    """Resuming needs only one file, `state`, so a kill cannot leave a run inconsistent."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / "state.safetensors"
        self.best_weights = path / RUN_WEIGHTS
        self.latest_weights = path / "latest.safetensors"
        self.summary = path / "summary.json"
        self.preview = path / "validation.png"
        self.tensorboard = path / "tensorboard"

    def get_auxiliary_directory(self, name: str) -> "RunDirectory":
        return RunDirectory(self.path / "helpers" / name)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other trainers. The operating system releases the lock if this process dies."""
        is_new, lock_file = not self.path.exists(), self.path / ".lock"
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise PointfillError(f"{self.path}: another process is training here") from None
        try:
            # `atomic_path` leaves these files when its process is killed.
            for partial_file in self.path.rglob(".partial-*.safetensors"):
                partial_file.unlink()
            yield
        finally:
            lock.release()
            if is_new and set(self.path.iterdir()) <= {lock_file}:  # The run was refused.
                shutil.rmtree(self.path)

    def open_cache(self, key: str, remove_stale: bool) -> Path:
        """Create and return the model's cache for `key`. `remove_stale` deletes other keys'."""
        directory = self.path / "cache" / f"pointfill-{key}"
        if remove_stale:
            for stale in set(directory.parent.glob("pointfill-*")) - {directory}:
                shutil.rmtree(stale)
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def read_record(self) -> RunRecord | None:
        """Return the record of the last checkpoint, or None for a new run."""
        if not self.state.exists():
            for weights in self.best_weights, self.latest_weights:
                if weights.exists():
                    raise PointfillError(
                        f"{weights}: would be overwritten, and there is no {self.state.name} to "
                        "resume from; train into another directory, with --from to start from it"
                    )
            return None
        with open_tensors(self.state, FORMAT, VERSION) as file:
            try:
                return _RECORD_ADAPTER.validate_json(file.metadata().get("record", ""))
            except ValidationError as error:
                raise PointfillError(f"{self.state}: its record is damaged") from error

    def read_tensors(self) -> dict[str, Tensor]:
        return read_tensors(self.state, FORMAT, VERSION)

    def write_state(self, record: RunRecord, tensors: Mapping[str, Tensor]) -> None:
        text = json.dumps(_RECORD_ADAPTER.dump_python(record, by_alias=True), indent=2)
        write_tensors(
            self.state, tensors, {"format": FORMAT, "version": str(VERSION), "record": text}
        )
        with atomic_path(self.summary) as temporary:
            temporary.write_text(text, encoding="utf-8")
