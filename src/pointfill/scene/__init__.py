"""Whole scenes, adaptation to constraints, and stitching."""

from pointfill.geometry.boxes import Box
from pointfill.inference.constraints import (
    AgreeWithScan,
    Constraint,
    FitBox,
    PaperCost,
    StandOnFloor,
    StayInFront,
    StayOutOf,
    StayOutOfSight,
)
from pointfill.scene.adaptation import Step, adapt
from pointfill.scene.completion import complete_scene
from pointfill.scene.files import write_scene
from pointfill.scene.result import Scene
from pointfill.scene.stitching import interpolate, stitch

__all__ = [
    "AgreeWithScan",
    "Box",
    "Constraint",
    "FitBox",
    "PaperCost",
    "Scene",
    "StandOnFloor",
    "StayInFront",
    "StayOutOf",
    "StayOutOfSight",
    "Step",
    "adapt",
    "complete_scene",
    "interpolate",
    "stitch",
    "write_scene",
]
