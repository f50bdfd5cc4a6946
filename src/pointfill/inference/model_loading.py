"""Resolve a model argument to a network that is ready for inference."""

import copy
from functools import cache
from pathlib import Path

import torch

from pointfill.errors import PointfillError
from pointfill.models import list_shipped_models, load_model
from pointfill.models.base import Model

type ModelLike = Model | str | Path


def resolve_model(model: ModelLike, device: str | torch.device | None = None) -> Model:
    """Return the model for a name, a path or a module, on `device` and in evaluation mode."""
    if isinstance(model, str) and model in list_shipped_models():
        return _load_shipped_model(model, str(device or "cpu"))
    if isinstance(model, str | Path):
        model = load_model(model)
    if not isinstance(model, Model):
        raise PointfillError(
            f"model must be a Model, its name or its path, got a {type(model).__name__}"
        )
    model = model if device is None else _move_to_device(model, device)
    if any(module.training for module in model.modules()):
        # Another thread may be training it, so inference uses a copy that shares its weights.
        shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}
        model = copy.deepcopy(model, shared).eval()
    return model


def require_generative_model(model: Model) -> Model:
    """Return the model, or raise if its variants would all be identical."""
    if not model.generative:
        names = [name for name in list_shipped_models() if resolve_model(name).generative]
        raise PointfillError(
            f"{type(model).__name__} gives one completion; for variants use {' or '.join(names)}"
        )
    return model


@cache
def _load_shipped_model(name: str, device: str) -> Model:
    return _move_to_device(load_model(name), device)


@torch.inference_mode(False)
def _move_to_device(model: Model, device: str | torch.device) -> Model:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise PointfillError(f"device {str(device)!r} cannot be used: {reason}") from error
    return model.to(device)
