"""Pair each frame of a scene with its masks, labels and pose, and validate their counts."""

import os
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NamedTuple

import numpy as np

from pointfill.cloud import Cloud, as_rigid_transform
from pointfill.errors import PointfillError
from pointfill.inference.views import is_view_list
from pointfill.io import as_cloud, read_poses, require_lengths


class Frame(NamedTuple):
    """A posed cloud, with its entries of `complete_scene`'s `masks` and `labels`, or None."""

    cloud: Cloud
    masks: Any = None
    labels: Any = None


def load_frames(
    scene: Any, masks: Any = None, labels: Any = None, poses: Any = None
) -> Iterator[Frame]:
    """Read frames one at a time, in the first one's unit. The arguments are `complete_scene`'s."""
    is_sequence = is_view_list(scene) or isinstance(scene, Iterator)
    is_sequence |= isinstance(scene, list | tuple) and not scene
    sources = scene if is_sequence else [scene]
    per_frame = {}
    if masks is not None:
        per_frame["masks"] = _list_per_frame(masks, 2) if is_sequence else [masks]
    if labels is not None and not isinstance(labels, str):
        per_frame["labels"] = _list_per_frame(labels, 1) if is_sequence else [labels]
    if poses is not None:
        per_frame["poses"] = _parse_poses(poses)
    if isinstance(sources, Sized):
        _check_counts(len(sources), per_frame)

    frame_count, unit, remaining = 0, None, iter(sources)
    for index, source in enumerate(remaining):
        frame_count = index + 1
        if any(len(values) < frame_count for values in per_frame.values()):
            frame_count += sum(1 for _ in remaining)
            break
        entries = {name: values[index] for name, values in per_frame.items()}
        cloud = as_cloud(source)
        require_lengths(cloud)
        if "poses" in entries:
            cloud = cloud.apply_pose(entries.pop("poses"))
        unit = unit or cloud.unit
        yield Frame(cloud.convert_unit(unit) if unit and cloud.unit else cloud, **entries)
    _check_counts(frame_count, per_frame)


def _list_per_frame(value: Any, frame_ndim: int) -> list[Any]:
    """Return one entry per frame. A file, or an array of `frame_ndim` dimensions, is one entry."""
    is_single = isinstance(value, str | os.PathLike) or getattr(value, "ndim", None) == frame_ndim
    return [value] if is_single or not isinstance(value, Iterable) else list(value)


def _parse_poses(poses: Any) -> list[np.ndarray]:
    if isinstance(poses, str | os.PathLike):
        return list(read_poses(poses))
    matrices = _list_per_frame(poses, 2)
    return [
        as_rigid_transform(matrix, f"pose {number} of {len(matrices)}")
        for number, matrix in enumerate(matrices, 1)
    ]


def _check_counts(frame_count: int, per_frame: dict[str, list[Any]]) -> None:
    if not frame_count:
        raise PointfillError("scene must hold at least one frame, got none")
    for name, values in per_frame.items():
        if len(values) != frame_count:
            raise PointfillError(
                f"{name} must have one entry for each frame, got {len(values)} for "
                f"{frame_count} frame{'s' * (frame_count != 1)}"
            )
