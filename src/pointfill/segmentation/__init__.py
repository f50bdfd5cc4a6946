"""Segmentation of frames into a floor, walls, objects and their environment."""

from pointfill.segmentation.layout import ObjectSegment, SceneLayout, SkippedObject
from pointfill.segmentation.options import SegmentationOptions
from pointfill.segmentation.pipeline import segment_scene

__all__ = [
    "ObjectSegment",
    "SceneLayout",
    "SegmentationOptions",
    "SkippedObject",
    "segment_scene",
]
