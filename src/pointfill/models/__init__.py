"""Completion models, by name or from a checkpoint."""

from pathlib import Path
from typing import TYPE_CHECKING

from pointfill.errors import PointfillError
from pointfill.models.registry import get_model_class, register_model

if TYPE_CHECKING:
    from pointfill.models.base import Model

__all__ = [
    "DEFAULT_MODEL",
    "SPHERE_MODEL",
    "find_model",
    "get_model_class",
    "list_shipped_models",
    "load_model",
    "register_model",
]

DEFAULT_MODEL = "pocketfield"
SPHERE_MODEL = "hyperpocket"
"""The default hypernetwork for sphere meshes."""
RUN_WEIGHTS = "model.safetensors"
"""The file name of the best weights in a run directory."""


def list_shipped_models() -> dict[str, Path]:
    """Return the paths of the package's checkpoints, by model name."""
    directory = Path(__file__).with_name("weights")
    return {path.stem: path for path in sorted(directory.glob("*.safetensors"))}


def find_model(name: str | Path) -> Path:
    """Resolve a shipped model's name, a file or a run directory to a checkpoint's path."""
    shipped = list_shipped_models()
    if isinstance(name, str) and name in shipped:
        return shipped[name]
    path = Path(name) / RUN_WEIGHTS if Path(name).is_dir() else Path(name)
    if not path.is_file():
        raise PointfillError(f"{path}: no such file, nor a shipped model ({', '.join(shipped)})")
    return path


def load_model(name: str | Path = DEFAULT_MODEL) -> "Model":
    """Load a shipped model, a checkpoint or a run's best weights, on the CPU for inference."""
    from pointfill.models.checkpoint import read_model

    return read_model(find_model(name))
