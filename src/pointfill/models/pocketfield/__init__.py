"""Pocketfield: a triplane field inside a predicted box."""

from pointfill.models.pocketfield.config import PocketfieldConfig
from pointfill.models.pocketfield.model import Pocketfield

__all__ = ["Pocketfield", "PocketfieldConfig"]
