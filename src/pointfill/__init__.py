"""Complete partial 3D scans, in any pose and unit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pointfill import metrics, ops
    from pointfill.cloud import Cloud
    from pointfill.errors import PointfillError
    from pointfill.inference.batches import complete_many
    from pointfill.inference.pipeline import complete, variants
    from pointfill.io import from_depth, read, write
    from pointfill.meshing import complete_mesh, repair
    from pointfill.models import load_model, register_model
    from pointfill.robotics import SceneTracker
    from pointfill.scene import adapt, complete_scene, interpolate, stitch

__all__ = [
    "Cloud",
    "PointfillError",
    "SceneTracker",
    "adapt",
    "complete",
    "complete_many",
    "complete_mesh",
    "complete_scene",
    "from_depth",
    "interpolate",
    "load_model",
    "metrics",
    "ops",
    "read",
    "register_model",
    "repair",
    "stitch",
    "variants",
    "write",
]

# Names load on first use, so that reading a file or printing help does not import torch.
_LAZY_IMPORTS = {
    "Cloud": "cloud",
    "PointfillError": "errors",
    "SceneTracker": "robotics",
    "adapt": "scene",
    "complete": "inference.pipeline",
    "complete_many": "inference.batches",
    "complete_mesh": "meshing",
    "complete_scene": "scene",
    "from_depth": "io",
    "interpolate": "scene",
    "load_model": "models",
    "read": "io",
    "register_model": "models",
    "repair": "meshing",
    "stitch": "scene",
    "variants": "inference.pipeline",
    "write": "io",
}
_LAZY_MODULES = ("io", "meshing", "metrics", "ops", "pytorch3d", "scene")


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"pointfill.{name}")
    if name in _LAZY_IMPORTS:
        return getattr(import_module(f"pointfill.{_LAZY_IMPORTS[name]}"), name)
    raise AttributeError(f"module 'pointfill' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
