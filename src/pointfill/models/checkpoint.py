"""Weights on disk: safetensors, with the architecture, config and origin in the metadata."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pointfill.errors import PointfillError
from pointfill.io.atomic import atomic_path
from pointfill.models import list_shipped_models
from pointfill.models.allocation_limit import AllocationLimit
from pointfill.models.base import Model, ModelConfig
from pointfill.models.config_parsing import parse_config_json
from pointfill.models.registry import get_model_class
from pointfill.ops.runtime import inference_context

FORMAT = "pointfill-model"
VERSION = 1
_DTYPES = {
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
}


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A checkpoint's metadata.

    Attributes:
        architecture: A name in the model registry.
        config: An instance of that architecture's `config_class`; it holds the frame.
        licence: The terms on which the weights may be used.
        origin: How and on what they were trained.
    """

    architecture: str
    config: ModelConfig
    licence: str = ""
    origin: str = ""


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    """Write a safetensors file atomically, unless a value is not finite."""
    untied, storages = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        # Safetensors rejects tensors that have the same storage.
        untied[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    _check_values(path, untied)
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(untied, metadata))


def _check_values(path: Path, tensors: Mapping[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if tensor.dtype not in _DTYPES:
            raise PointfillError(f"{path}: {name} has the unsupported type {tensor.dtype}")
        # A NaN propagates to the minimum and maximum, which need no temporary tensor.
        extremes = tensor.aminmax() if tensor.is_floating_point() and tensor.numel() else ()
        if not all(map(math.isfinite, extremes)):
            raise PointfillError(f"{path}: {name} holds values that are not finite")


@contextmanager
def open_tensors(path: Path, file_format: str, version: int) -> Iterator[Any]:
    """Open a safetensors file whose metadata names this format and version."""
    if not path.is_file():
        raise PointfillError(f"{path}: no such file")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != file_format:
                raise PointfillError(f"{path}: not a {file_format} file")
            if metadata.get("version") != str(version):
                raise PointfillError(
                    f"{path}: format version {metadata.get('version')!r}, "
                    f"but this pointfill reads version {version}"
                )
            yield file
    except SafetensorError as error:
        raise PointfillError(f"{path}: damaged, or not a safetensors file ({error})") from error


def save_model(
    path: str | Path, weights: Mapping[str, Tensor], info: ModelInfo, *, half: bool = False
) -> None:
    """Write a model's `state_dict`, in half precision if asked."""
    if half:
        weights = {name: w.half() if w.is_floating_point() else w for name, w in weights.items()}
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "architecture": info.architecture,
        "config": json.dumps(asdict(info.config)),
        "frame": info.config.frame,
        "licence": info.licence,
        "origin": info.origin,
    }
    write_tensors(Path(path), weights, metadata)


def read_info(path: str | Path) -> ModelInfo:
    """Read a checkpoint's metadata without its weights."""
    with open_tensors(Path(path), FORMAT, VERSION) as file:
        metadata = file.metadata()
    try:
        architecture = metadata.get("architecture", "")
        trusted = Path(path) in list_shipped_models().values()
        config = parse_config_json(architecture, metadata.get("config", ""), trusted=trusted)
    except PointfillError as error:
        raise PointfillError(f"{path}: {error}") from error
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise PointfillError(f"{path}: its config is damaged ({error})") from error
    return ModelInfo(
        architecture=architecture,
        config=config,
        licence=metadata.get("licence", ""),
        origin=metadata.get("origin", ""),
    )


def read_tensors(path: Path, file_format: str, version: int) -> dict[str, Tensor]:
    with open_tensors(path, file_format, version) as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    _check_values(path, tensors)
    return tensors


def read_weights(path: str | Path) -> dict[str, Tensor]:
    return read_tensors(Path(path), FORMAT, VERSION)


def check_state_dict(
    path: str | Path, model: Model, weights: Mapping[str, Tensor], model_description: str
) -> None:
    """Raise an error that names the first weight whose name or shape differs from `model`'s."""
    expected = {name: list(value.shape) for name, value in model.state_dict().items()}
    actual = {name: list(value.shape) for name, value in weights.items()}
    for name in expected | actual:
        if expected.get(name) != actual.get(name):
            raise PointfillError(
                f"{path}: the weights do not fit {model_description}: {name} is "
                f"{actual.get(name, 'absent')} and should be {expected.get(name, 'absent')}"
            )


@inference_context()
def read_model(path: str | Path) -> Model:
    """Load a checkpoint in float32 on the CPU, in evaluation mode."""
    info, weights = read_info(path), read_weights(path)
    cls = get_model_class(info.architecture)
    limit = AllocationLimit(len(weights), sum(weight.numel() for weight in weights.values()))
    try:
        # The random initialization is discarded, and must not advance the caller's generator.
        with torch.random.fork_rng(devices=()), limit:
            model = cls(info.config)
    except Exception as error:  # A constructor can fail in any way on an invalid config.
        raise PointfillError(f"{path}: cannot build a {info.architecture}: {error}") from error
    weights = model.migrate(weights)
    check_state_dict(path, model, weights, "their own config")
    model.load_state_dict(weights)
    return model.float().eval()


def export_model(
    source: Path, target: Path, licence: str | None = None, origin: str | None = None
) -> None:
    """Copy a checkpoint in half precision, for shipping, with a license and an origin."""
    if target.exists() and target.samefile(source):
        raise PointfillError(f"{target}: would overwrite the weights that it is made from")
    info = read_info(source)
    info = replace(info, licence=licence or info.licence, origin=origin or info.origin)
    save_model(target, read_model(source).state_dict(), info, half=True)
