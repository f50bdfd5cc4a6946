"""A file as it was read: its points, its objects, and which way is up in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pointfill import io
from pointfill.cloud import Cloud, get_added_mask
from pointfill.errors import PointfillError
from pointfill.geometry.planes import parse_direction
from pointfill.geometry.vertical import estimate_upright_axes
from pointfill.inference.views import merge_views
from pointfill.io.files import DEPTH_SUFFIXES
from pointfill.ops.runtime import inference_context
from pointfill.scene.frames import Frame, load_frames
from pointfill.scene.keyframes import select_keyframes
from pointfill.segmentation import SceneLayout, SegmentationOptions, segment_scene
from pointfill.viewer.saved_scene import SavedObject, read_saved_scene


@dataclass(frozen=True, kw_only=True)
class ViewOptions:
    """The keywords of `read`, `complete`, `complete_scene` and `complete_mesh` that the page takes.

    Attributes:
        merge: Whether the files are registered views of one object.
    """

    intrinsics: Any = None
    depth_scale: float | None = None
    unit: str | None = None
    color: Any = None
    mask: Any = None
    masks: Any = None
    max_depth: float | None = None
    sensor: Any = None
    up: Any = None
    labels: str | None = None
    plane: Any = None
    pose: Any = None
    workspace: Any = None
    merge: bool = False
    one_object: bool = False
    seed: int = 0
    faces: int | None = None
    flat_base: bool = False
    coverage: float | None = None
    gripper_width: float | None = None

    @property
    def describes_scene(self) -> bool:
        return any(
            option is not None for option in (self.masks, self.labels, self.plane, self.workspace)
        )


@dataclass(frozen=True, eq=False)
class Source:
    """A scan, several views, a scene or a saved completion.

    Attributes:
        cloud: All its finite points.
        views: What a model is given: one scan, or several views. They hold no added points.
        layout: The floor and the objects, if it is a scene.
        stored_labels: (N,) each point's label, or -1, if it is a saved scene.
        saved_objects: Each object's entry in that scene's `scene.json`, if there is one.
    """

    name: str
    cloud: Cloud
    views: list[Cloud]
    layout: SceneLayout | None
    options: ViewOptions
    stored_labels: np.ndarray | None = None
    saved_objects: Sequence[SavedObject] = ()

    @cached_property
    def has_added_points(self) -> bool:
        return bool(get_added_mask(self.cloud).any())

    @property
    def floor(self) -> np.ndarray | None:
        return None if self.layout is None else self.layout.floor

    @property
    def labels(self) -> list[str]:
        """The names of a scene's objects."""
        return [str(segment.label) for segment in self.layout.segments] if self.layout else []

    @cached_property
    def object_indices(self) -> np.ndarray:
        """(N,) each point's object, as an index into `labels`; -1 on the background."""
        if self.layout is None:
            return np.zeros(len(self.cloud), int)
        object_indices = np.full(len(self.cloud), -1)
        scanned = np.flatnonzero(~get_added_mask(self.cloud))
        stored = self.stored_labels
        for index, segment in enumerate(self.layout.segments):
            indices = scanned[self.layout.finite_indices[index]]
            object_indices[indices if stored is None else stored == segment.label] = index
        return object_indices

    @cached_property
    def axes(self) -> np.ndarray:
        """(3, 3) rows that point right, up and to the scanned side."""
        try:
            return estimate_upright_axes(self.cloud)
        except PointfillError:  # Too few points to tell.
            return np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])

    @cached_property
    def up(self) -> np.ndarray:
        """(3,) the floor's normal; without a floor, the vertical that was given or found."""
        if self.floor is not None:
            return self.floor[:3]
        return self.axes[1] if self.options.up is None else parse_direction(self.options.up, "up")


@inference_context()
def read_sources(paths: Sequence[str | Path], options: ViewOptions) -> list[Source]:
    """One source for each file, or one for all if they are views or frames."""
    if not paths:
        raise PointfillError(f"paths must hold at least one file, got {paths!r}")
    if options.describes_scene and (options.merge or options.one_object):
        raise PointfillError(
            "masks, labels, plane and workspace describe a scene, and cannot be used with "
            f"merge={options.merge}, one_object={options.one_object}"
        )
    if options.merge and options.sensor is not None and len(paths) > 1:
        raise PointfillError(f"sensor must be None when views are merged, got {options.sensor}")
    if options.up is not None:
        parse_direction(options.up, "up")
    files = [Path(path) for path in paths]
    # Beside depth images, which the image options are for, there may be ordinary clouds.
    images = [file for file in files if file.suffix.lower() in {*DEPTH_SUFFIXES, ".npy", ".npz"}]
    cloud_options = options
    if images and options.intrinsics is not None:
        cloud_options = replace(
            options, intrinsics=None, color=None, mask=None, masks=None, max_depth=None
        )
    file_options = [options if file in images else cloud_options for file in files]
    clouds = list(map(_read_scan, files, file_options))
    name = f"{files[0].stem}-and-{len(files) - 1}-more" if len(files) > 1 else files[0].stem
    name += files[0].suffix
    if options.merge:
        views = [frame.cloud for frame in load_frames(clouds, poses=options.pose)]
        return [Source(name, merge_views(views)[0], views, None, options)]
    if len(files) > 1 and (options.pose is not None or isinstance(options.masks, list)):
        layout = _segment_frames(load_frames(clouds, options.masks, poses=options.pose), options)
        return [Source(name, layout.cloud.finite(), layout.frames, layout, options)]
    return list(map(_build_source, files, clouds, file_options))


def _read_scan(path: Path, options: ViewOptions) -> Cloud:
    names = ("intrinsics", "depth_scale", "mask", "color", "max_depth", "unit")
    cloud = io.read(path, **{name: getattr(options, name) for name in names})
    if not np.isfinite(cloud.points).all(axis=1).any():
        raise PointfillError(f"{path}: it holds no finite points")
    return cloud if options.sensor is None else replace(cloud, sensor=options.sensor)


def _build_source(path: Path, cloud: Cloud, options: ViewOptions) -> Source:
    if options.pose is not None:
        (cloud,) = (frame.cloud for frame in load_frames(cloud, poses=options.pose))
    scan, cloud = cloud, cloud.finite()
    added, stored, layout = get_added_mask(cloud), _get_stored_object_indices(cloud), None
    if added.any():
        scan = cloud.select(~added)
        for name in ("observed", "object"):
            scan.attributes.pop(name, None)
    try:
        if stored is not None:
            return _build_saved_source(path, cloud, scan, stored, options)
        if not options.one_object:
            layout = _segment_frames([Frame(scan, options.masks)], options)
    except PointfillError as error:
        # Any other file is still displayed, and completing it reports the error.
        if options.describes_scene:
            raise PointfillError(f"{path}: {error}") from error
    is_scene = layout is not None and not layout.is_single_object
    return Source(path.name, cloud, [scan], layout if is_scene else None, options)


def _build_saved_source(
    path: Path, cloud: Cloud, scan: Cloud, object_indices: np.ndarray, options: ViewOptions
) -> Source:
    """A completed scene, with the labels and the floor of its `scene.json` if it has one."""
    labels, floor, objects = object_indices + 1, None, {}
    if saved := read_saved_scene(path, object_indices):
        floor, objects = saved.floor, {each.label: each for each in saved.objects}
        labels = np.array([each.label for each in saved.objects])[object_indices.clip(0)]
    labels = np.where(object_indices < 0, -1, labels)
    scanned_labels = labels[~get_added_mask(cloud)]
    layout = segment_scene([scan], SegmentationOptions(labels=[scanned_labels], plane=floor))
    saved_objects = [objects[segment.label] for segment in layout.segments] if objects else []
    return Source(path.name, cloud, [scan], layout, options, labels, saved_objects)


def _segment_frames(frames: Iterable[Frame], options: ViewOptions) -> SceneLayout:
    """As `complete_scene` does, except that a single frame may be just one object."""
    frames = select_keyframes(frames, options.workspace)
    segmentation_options = SegmentationOptions(
        masks=None if options.masks is None else [frame.masks for frame in frames],
        labels=options.labels,
        up=options.up,
        plane=options.plane,
        workspace=options.workspace,
        allow_single_object=len(frames) == 1 and not options.describes_scene,
    )
    return segment_scene([frame.cloud for frame in frames], segmentation_options)


def _get_stored_object_indices(cloud: Cloud) -> np.ndarray | None:
    """The attribute `object` of a completed scene, or None."""
    object_indices = cloud.attributes.get("object")
    is_index_column = (
        object_indices is not None and object_indices.ndim == 1 and object_indices.dtype.kind == "i"
    )
    return object_indices if is_index_column and get_added_mask(cloud).any() else None
