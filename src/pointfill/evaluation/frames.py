"""Depth frames with masks and the truth of each masked object, as test cases."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pointfill.cloud import Cloud
from pointfill.data.benchmarks.case import SceneContext
from pointfill.errors import PointfillError
from pointfill.io import read
from pointfill.io.error_context import make_file_error
from pointfill.segmentation import ObjectSegment, SceneLayout, SegmentationOptions, segment_scene

_IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
_CAMERA_STEMS = ("camera", "intrinsics", "scene_camera")


@dataclass(frozen=True, eq=False)  # Hashed by identity, so reopening bypasses the cache.
class DepthFrame:
    """The files of one frame, read as `pointfill scene` reads them."""

    depth: Path
    masks: Path
    camera: Path

    def _find_segment(self, label: int) -> ObjectSegment:
        for segment in _segment_frame(self).segments:
            if segment.label == label:
                return segment
        raise make_file_error(
            self.masks, f"label {label} has a ground truth, but too few measured pixels"
        )

    def read_scan(self, label: int) -> Cloud:
        return _segment_frame(self).cloud.select(self._find_segment(label).indices)

    def read_context(self, label: int) -> SceneContext:
        segment = self._find_segment(label)
        return SceneContext(segment.input_points, segment.views, segment.support)


@lru_cache(8)
def _segment_frame(frame: DepthFrame) -> SceneLayout:
    cloud = read(frame.depth, intrinsics=frame.camera)
    return segment_scene([cloud], SegmentationOptions(masks=[frame.masks]))


def find_frame_directories(directory: Path) -> Iterator[Path]:
    """Yield the directories, up to three levels deep, that contain a depth image and `truth/`."""
    for depth in range(4):
        for truth in sorted(directory.glob("*/" * depth + "truth")):
            if _find_image(truth.parent, "depth"):
                yield truth.parent


def open_frame(directory: Path, root: Path) -> DepthFrame:
    """The frame in `directory`. One camera's file may serve all the frames under `root`."""
    ancestors = [
        ancestor for ancestor in (directory, *directory.parents) if ancestor.is_relative_to(root)
    ]
    cameras = [
        path
        for ancestor in ancestors
        for name in _CAMERA_STEMS
        for path in ancestor.glob(f"{name}.*")
    ]
    depth, masks = (
        _find_image(directory, "depth"),
        _find_image(directory, "masks") or _find_image(directory, "mask"),
    )
    if not (depth and masks and cameras):
        raise PointfillError(f"{directory} lacks {'camera.json' if masks else 'masks.png'}")
    return DepthFrame(depth, masks, cameras[0])


def _find_image(directory: Path, stem: str) -> Path | None:
    return next(
        filter(Path.is_file, (directory / (stem + suffix) for suffix in _IMAGE_SUFFIXES)), None
    )
