"""HyperPocket (Spurek et al., 2021), HyperPocket(Rec) and HyperCloud."""

from pointfill.models.hyperpocket.config import HyperConfig
from pointfill.models.hyperpocket.hypercloud import HyperCloud
from pointfill.models.hyperpocket.hyperpocket import HyperPocket, HyperPocketRec

__all__ = ["HyperCloud", "HyperConfig", "HyperPocket", "HyperPocketRec"]
