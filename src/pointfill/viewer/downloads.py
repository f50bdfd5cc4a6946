"""The displayed points or solids as a downloadable file."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, cast

import numpy as np

from pointfill import io
from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.geometry.local_frame import LocalFrame
from pointfill.meshing.export import write_trimesh
from pointfill.viewer.settings import FORMATS, ViewerSettings
from pointfill.viewer.state import FileState, get_visible_mask

if TYPE_CHECKING:
    from trimesh import Trimesh


def make_download(state: FileState, settings: ViewerSettings) -> tuple[str, bytes]:
    """The file name and content for the selected objects' visible points or solids."""
    displayed, index = state.get_completion(settings), state.get_object_index(settings)
    if reason := state.get_disabled_reasons(settings, displayed).get("download"):
        raise PointfillError(reason)
    tags = [Path(state.source.name).stem]
    if state.source.labels and index is not None:
        tags.append(f"object {settings.label}")
    tags += ["completed" if tag == "best guess" else tag for tag in displayed.tags]

    mesh = None
    if settings.format.endswith("mesh"):
        from trimesh.util import concatenate

        indices = range(len(state.source.labels)) if index is None else [index]
        mesh = cast("Trimesh", concatenate([displayed.get_solid(i) for i in indices]))
        cloud = Cloud(mesh.vertices)
        tags.append("solid")
    else:
        selected = True if index is None else displayed.object_indices == index
        cloud = displayed.cloud.select(get_visible_mask(displayed, settings) & selected)
        if displayed.is_complete and settings.scanned != settings.added:
            tags.append("scanned only" if settings.scanned else "added only")
        if displayed.confidence is not None and settings.added and settings.confidence:
            tags.append(f"confidence {100 * settings.confidence:.0f}")
    if settings.upright:
        frame = state.get_display_frame(settings.up).frame
        cloud = _transform_upright(cloud, frame, settings.floor_offset * frame.size)
        tags.append("upright")

    suffix = FORMATS[settings.format]
    with TemporaryDirectory() as directory:
        path = Path(directory) / f"download{suffix}"
        if mesh is None:
            io.write(path, cloud)
        else:
            mesh = mesh.copy()
            mesh.vertices = cloud.points
            write_trimesh(path, mesh, displayed.cloud.unit)
        name = "-".join([tags[0], *(tag.replace(" ", "-") for tag in tags[1:])])
        return name + suffix, path.read_bytes()


def _transform_upright(cloud: Cloud, frame: LocalFrame, floor_offset: float) -> Cloud:
    """The cloud in the axes of `frame`, unscaled, with the floor at z = 0.

    Its `pose` marks it as being in a world frame, where a reader expects Z to be up.
    """
    pose = np.column_stack([frame.axes, [0, 0, floor_offset] - frame.axes @ frame.origin])
    upright = cloud.apply_pose(pose)
    return replace(upright, sensor=None if cloud.sensor is None else upright.sensor, metadata={})
