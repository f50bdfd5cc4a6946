"""Tracking of completed objects over a stream of frames."""

from pointfill.robotics.tracker import SceneTracker

__all__ = ["SceneTracker"]
