"""A completed scene as a directory of files."""

import json
import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointfill import io, meshing
from pointfill.drawing.label_image import save_label_image
from pointfill.drawing.scene import draw_scene
from pointfill.errors import PointfillError
from pointfill.grasping import DEFAULT_GRIPPER_WIDTH, GraspList, get_hand_lines
from pointfill.io.outputs import OutputValidator, ResultTransaction
from pointfill.meshing.export import write_trimesh
from pointfill.meshing.simulation import build_world
from pointfill.meshing.simulation_formats import World, list_world_files, save_world
from pointfill.scene.result import Scene

if TYPE_CHECKING:
    from trimesh import Trimesh

FORMAT, VERSION = "pointfill-scene", 1
_logger = logging.getLogger(__name__)

type _Writers = dict[str, Callable[[Path], object]]
"""For each file name, the function that writes the file to a given path."""


def write_scene(
    folder: str | Path,
    scene: Scene,
    *,
    mesh: bool = False,
    faces: int | None = None,
    sim: str | None = None,
    density: float = meshing.DENSITY,
    coverage: float | None = None,
    grasps: int | None = None,
    gripper_width: float = DEFAULT_GRIPPER_WIDTH,
    inputs: Iterable[object] = (),
    guard: Callable[..., None] = lambda *paths: None,
) -> None:
    """Write `scene.json` and the files that it names, all of them or none.

    An earlier scene in `folder` is replaced. If that would replace or remove an input, a file
    that pointfill did not write, or one that has changed since, nothing is written.

    Args:
        mesh: Also write each solid as `object-<n>-mesh.ply`. `faces`, `sim`, `coverage` and
            `grasps` imply it.
        faces: The maximum number of triangles in a mesh.
        sim: `mjcf` or `urdf`, for a simulator's files.
        density: The objects' density in the simulator, in kg/m³.
        coverage: Also write envelopes of this coverage, as `object-<n>-envelope.ply`.
        grasps: Also plan this many grasps for each object, with `gripper_width` in meters.
        inputs: Paths to protect, besides those that the scene was read from.
        guard: Is called with every path that may be written or removed, before any is.
    """
    if sim is not None:
        meshing.check_simulation(sim, density)
        if not scene.labels:
            raise PointfillError(f"sim={sim!r} needs at least one object, and the scene has none")
    names = [f"object-{index}" for index in range(len(scene.objects))]
    meshes = None
    if mesh or any(option is not None for option in (faces, sim, coverage, grasps)):
        meshes = scene.meshes if faces is None else scene.make_meshes(faces)
    envelopes = [] if coverage is None else scene.compute_envelopes(coverage)
    grasp_lists = [] if grasps is None else scene.plan_grasps(grasps, gripper_width)

    writers: _Writers = {"scene.ply": partial(io.write, cloud=scene.cloud)}
    document = _describe_scene(scene, writers) | {"simulation": sim}
    document["objects"] = entries = [
        _describe_object(scene, index, name, writers) for index, name in enumerate(names)
    ]
    for name, entry, solid in zip(names, entries, meshes or [], strict=False):
        entry["mesh"] = _add_mesh(writers, f"{name}-mesh.ply", solid, scene.unit)
        entry |= meshing.describe_solid(solid)
    for name, entry, envelope in zip(names, entries, envelopes, strict=False):
        entry["envelope"] = _add_mesh(writers, f"{name}-envelope.ply", envelope, scene.unit)
        entry["envelope_offset"] = envelope.metadata["offset"]
    for entry, grasp_list in zip(entries, grasp_lists, strict=False):
        entry["grasps"], entry["no_grasp_reason"] = list(map(vars, grasp_list)), grasp_list.reason
        if not grasp_list:
            _logger.warning("label %s has no grasp: %s", entry["label"], grasp_list.reason)
    writers["scene.png"] = partial(_draw_scene_image, scene, meshes, envelopes, grasp_lists)
    text = json.dumps(document, indent=2, default=lambda array: array.tolist()) + "\n"
    writers["scene.json"] = lambda path: path.write_text(text, "utf-8")

    transaction = ResultTransaction(folder, "scene", OutputValidator([*scene.input_paths, *inputs]))
    guard(*transaction.check([*writers, *(list_world_files(sim, names) if sim else [])]))
    world = _build_scene_world(scene, meshes, names, density) if sim and meshes else None
    with transaction.stage() as staging:
        for file, write in writers.items():
            write(staging / file)
        if sim and world:
            save_world(staging, sim, world)


def _add_mesh(writers: _Writers, file: str, mesh: "Trimesh", unit: str | None) -> str:
    writers[file] = partial(write_trimesh, mesh=mesh, unit=unit)
    return file


def _describe_scene(scene: Scene, writers: _Writers) -> dict[str, Any]:
    """The top-level keys of `scene.json`. The files that they name are added to `writers`."""
    layout, unit = scene.layout, scene.unit
    frames = []
    for index, (frame, labels) in enumerate(zip(layout.frames, scene.label_images, strict=True)):
        file = None
        if labels is not None:
            file = f"labels-{index}.png" if index else "labels.png"
            writers[file] = partial(save_label_image, labels=labels)
        frames.append({"sensor": frame.sensor, "pose": frame.pose, "labels": file})
    environment = scene.environment
    return {
        "format": FORMAT,
        "version": VERSION,
        "unit": unit,
        "floor": scene.floor,
        "walls": scene.walls,
        "sensor": layout.frames[0].sensor,
        "frames": frames,
        "environment": (
            None
            if environment is None
            else _add_mesh(writers, "environment.ply", environment, unit)
        ),
        "skipped": [skipped._asdict() for skipped in scene.skipped],
    }


def _describe_object(scene: Scene, index: int, name: str, writers: _Writers) -> dict[str, Any]:
    """An entry of `objects`. Its cloud is added to `writers`."""
    segment, cloud = scene.layout.segments[index], scene.objects[index]
    writers[f"{name}.ply"] = partial(io.write, cloud=cloud)
    return {
        "file": f"{name}.ply",
        "label": segment.label,
        "scanned": len(segment.indices),
        "added": len(cloud) - len(segment.indices),
        "box": vars(scene.boxes[index]),
        "support": segment.support,
        "supported_by": segment.supported_by,
    }


def _draw_scene_image(
    scene: Scene,
    meshes: "list[Trimesh] | None",
    envelopes: "list[Trimesh]",
    grasp_lists: list[GraspList],
    path: Path,
) -> None:
    frame = scene.layout.frames[0]
    hands = [get_hand_lines(each[0], frame.meters_per_unit or 1) for each in grasp_lists if each]
    draw_scene(
        path,
        scene.scan,
        scene.objects,
        scene.indices,
        scene.floor,
        meshes,
        labels=scene.labels,
        sensor=frame.sensor,
        envelopes=envelopes,
        gripper_outlines=[segment for hand in hands for segment in hand],
    )


def _build_scene_world(
    scene: Scene, meshes: "list[Trimesh]", names: list[str], density: float
) -> World:
    return build_world(
        meshes,
        names,
        scene.ground,
        density,
        meters_per_unit=scene.layout.frames[0].meters_per_unit,
        environment=scene.environment,
        supports=[s.support if s.supported_by is None else None for s in scene.layout.segments],
        keep_frame=scene.is_posed,
    )
