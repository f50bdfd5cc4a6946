"""The state of one model's run: its initialization, resumption and checkpoints."""

import json
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from pointfill.errors import PointfillError
from pointfill.evaluation.score_cache import compute_digest
from pointfill.models import get_model_class
from pointfill.models.base import Model
from pointfill.models.checkpoint import (
    ModelInfo,
    check_state_dict,
    read_info,
    read_weights,
    save_model,
)
from pointfill.models.config_parsing import parse_config_json
from pointfill.models.migration import migrate_config_keys, migrate_tensor_names
from pointfill.structures import SampleSource
from pointfill.training.hardware import Hardware
from pointfill.training.learner import Learner, select_prefixed
from pointfill.training.recipe import Recipe
from pointfill.training.run_directory import RunDirectory, RunRecord
from pointfill.training.settings import flatten_settings

_SCORE_SETTINGS = ("data", "views.", "config.", "validation_samples", "draws_per_shape")
"""Prefixes of the settings whose change invalidates earlier validation scores."""


class RunState:
    """The learner and the record, new or from `directory`. The constructor writes nothing.

    Args:
        data_name: The dataset's name in the origin of the weights.
        initial_weights: The checkpoint that a new run starts from, if any.
        finetune_lr_scale: Scales the learning rates of a run that started from trained weights.

    Attributes:
        changes: A description of each setting that differs from the stored run's.
        is_score_stale: Whether the best score so far was measured on different samples.
    """

    def __init__(
        self,
        recipe: Recipe,
        directory: RunDirectory,
        hardware: Hardware,
        source: SampleSource,
        data_name: str,
        initial_weights: Path | None,
        finetune_lr_scale: float,
    ) -> None:
        self.recipe, self.directory, self.hardware = recipe, directory, hardware
        self._data_description = f"{data_name} ({len(source)} shapes)"
        hardware.set_seed(recipe.seed)
        self.model = _build_model(recipe).to(hardware.device)
        self.record = record = directory.read_record() or RunRecord()
        settings = _round_trip_json(flatten_settings(recipe)) | {"data": _digest_shapes(source)}
        stored_settings = (
            migrate_config_keys(record.settings, settings) if record.step else settings
        )
        # A setting that is newer than the record had what is now its default.
        self.changes = _describe_changes(
            _round_trip_json(flatten_settings(recipe, defaults=True)) | stored_settings, settings
        )
        self.is_score_stale = any(
            key.startswith(_SCORE_SETTINGS)
            for key in {*self.changes, *(settings - stored_settings.keys())}
        )
        record.settings = settings
        if initial_weights and not record.step:
            self._load_initial_weights(initial_weights)
        self.learner = Learner(
            self.model, recipe, hardware, finetune_lr_scale if record.parent_origin else 1.0
        )
        if record.step:
            self._load_checkpoint()

    def _load_initial_weights(self, path: Path) -> None:
        info = read_info(path)
        if info.architecture != self.recipe.architecture:
            raise PointfillError(
                f"{path}: holds a {info.architecture}, but the recipe trains a "
                f"{self.recipe.architecture}"
            )
        self.model.load_state_dict(
            self._migrate_and_check(path, read_weights(path), "the recipe's config")
        )
        self.record.license, self.record.parent_origin = info.licence, info.origin or path.name

    def _load_checkpoint(self) -> None:
        for key in "architecture", "config.frame":
            if key in self.changes:
                raise PointfillError(
                    f"{self.directory.path}: holds a run of another model "
                    f"({key} {self.changes[key]}); train into another directory"
                )
        tensors = migrate_tensor_names(self.directory.read_tensors(), self.model)
        for part in "weights", "average":
            weights = self._migrate_and_check(
                self.directory.state, select_prefixed(tensors, part), "this recipe"
            )
            tensors |= {f"{part}/{name}": value for name, value in weights.items()}
        self.learner.load_state(tensors)

    def _migrate_and_check(
        self, path: Path, weights: dict[str, Tensor], expected_by: str
    ) -> dict[str, Tensor]:
        weights = self.model.migrate(weights)
        check_state_dict(path, self.model, weights, expected_by)
        return weights

    def open_cache(self) -> Path:
        """Return the model's cache directory for this dataset and config."""
        key = compute_digest([self.record.settings["data"], flatten_settings(self.recipe.config)])[
            :12
        ]
        return self.directory.open_cache(key, remove_stale=self.hardware.is_main_process)

    def save_checkpoint(self) -> None:
        if self.hardware.is_main_process:
            self.directory.write_state(self.record, self.learner.export_state())
        self.save_weights(self.directory.latest_weights)
        if self.record.best_score is None:
            self.save_weights(self.directory.best_weights)

    def save_weights(self, path: Path) -> None:
        record = self.record
        origin = f"Trained for {record.step} steps on {self._data_description}."
        info = ModelInfo(
            architecture=self.recipe.architecture,
            config=self.recipe.config,
            licence=record.license,
            origin=f"{origin} Started from: {record.parent_origin}"
            if record.parent_origin
            else origin,
        )
        if self.hardware.is_main_process:
            save_model(path, self.learner.ema_weights, info)


def _build_model(recipe: Recipe) -> Model:
    # Fail now if the trained checkpoint's config could not be loaded.
    parse_config_json(recipe.architecture, json.dumps(asdict(recipe.config)))
    try:
        return get_model_class(recipe.architecture)(recipe.config)
    except (RuntimeError, ValueError, ArithmeticError) as error:
        raise PointfillError(f"cannot build this {recipe.architecture}: {error}") from error


def _digest_shapes(source: SampleSource) -> str:
    """Identify a dataset by its content, so that it may be moved to another machine."""
    shapes = range(0, len(source), max(1, len(source) // 256))
    points = [source.surface(shape)[:4].tobytes() for shape in shapes]
    return f"{len(source)} shapes, {compute_digest(points)[:12]}"


def _round_trip_json(settings: dict) -> dict:
    return json.loads(json.dumps(settings))


def _describe_changes(old: dict, new: dict) -> dict[str, str]:
    return {
        key: f"from {old[key]} to {value}"
        for key, value in new.items()
        if old.get(key, value) != value and not key.endswith("description")
    }
