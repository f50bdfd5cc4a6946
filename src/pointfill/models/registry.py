"""Architectures by name. A checkpoint names one of these, and never code to import."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from pointfill.errors import PointfillError

if TYPE_CHECKING:
    from pointfill.models.base import Model

# "module:Class" is imported on first use, so that one model does not load the others.
ARCHITECTURES: dict[str, "str | type[Model]"] = {
    "pocketfield": "pointfill.models.pocketfield:Pocketfield",
    "hyperpocket": "pointfill.models.hyperpocket:HyperPocket",
    "hyperpocket-rec": "pointfill.models.hyperpocket:HyperPocketRec",
    "hypercloud": "pointfill.models.hyperpocket:HyperCloud",
    "mspcn": "pointfill.models.mspcn:Mspcn",
    "autoencoder": "pointfill.models.mspcn.auxiliary:AutoEncoder",
    "classifier": "pointfill.models.mspcn.auxiliary:Classifier",
    "sampler": "pointfill.models.mspcn.auxiliary:Sampler",
    "folding": "pointfill.models.baselines.folding:Folding",
    "atlasnet": "pointfill.models.baselines.folding:AtlasNet",
    "topnet": "pointfill.models.baselines.topnet:TopNet",
}


def register_model[ModelClass: "type[Model]"](name: str) -> Callable[[ModelClass], ModelClass]:
    """A class decorator that makes a `Model` known to recipes and checkpoints by `name`."""

    def register(cls: ModelClass) -> ModelClass:
        if isinstance(ARCHITECTURES.get(name), str):
            raise PointfillError(f"{name!r} is a built-in architecture; choose another name")
        ARCHITECTURES[name] = cls
        return cls

    return register


def get_model_class(name: str) -> "type[Model]":
    if name not in ARCHITECTURES:
        raise PointfillError(
            f"unknown architecture {name!r}; choose from {', '.join(ARCHITECTURES)}, "
            "or first import the code that registers it"
        )
    entry = ARCHITECTURES[name]
    return resolve_name(entry) if isinstance(entry, str) else entry
