"""MSPCN (Zhang et al., 2020), and the auxiliary models that find its critical sets."""

from pointfill.models.mspcn.config import MspcnConfig
from pointfill.models.mspcn.model import Mspcn

__all__ = ["Mspcn", "MspcnConfig"]
