"""What `scene.json` says about the objects in the `scene.ply` beside it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pointfill import io
from pointfill.geometry.boxes import Box
from pointfill.grasping import Grasp, GraspList
from pointfill.meshing.mesh import Mesh
from pointfill.scene.files import FORMAT

if TYPE_CHECKING:
    from trimesh import Trimesh


class SavedObject(NamedTuple):
    """An entry of `objects`. What the scene was written without is None."""

    label: int | float
    box: Box
    solid: "Trimesh | None"
    envelope: "Trimesh | None"
    grasps: GraspList | None


class SavedScene(NamedTuple):
    floor: np.ndarray | None
    objects: list[SavedObject]


def read_saved_scene(path: Path, object_indices: np.ndarray) -> SavedScene | None:
    """None unless the directory of the cloud at `path` has a `scene.json` that describes it.

    Args:
        object_indices: The cloud's attribute `object`.
    """
    try:
        document = json.loads(path.with_name("scene.json").read_bytes())
        counts = [entry["scanned"] + entry["added"] for entry in document["objects"]]
        actual_counts = np.bincount(object_indices[object_indices >= 0]).tolist()
        if document["format"] != FORMAT or counts != actual_counts:
            return None
        floor = None if document["floor"] is None else np.array(document["floor"], float)
        return SavedScene(floor, [_read_object(path, entry) for entry in document["objects"]])
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _read_object(path: Path, entry: dict[str, Any]) -> SavedObject:
    def read_mesh(key: str) -> "Trimesh | None":
        if key not in entry:
            return None
        vertices, faces = io.read_colored_mesh(path.with_name(entry[key]))
        return Mesh(vertices.points, faces).to_trimesh(vertices.attributes.get("color"))

    box = Box(*(np.array(entry["box"][key], float) for key in ("centre", "axes", "sides")))
    grasps = None
    if "grasps" in entry:
        grasps = GraspList(
            (Grasp(np.array(g["pose"], float), g["width"], g["score"]) for g in entry["grasps"]),
            entry["no_grasp_reason"],
        )
    return SavedObject(entry["label"], box, read_mesh("mesh"), read_mesh("envelope"), grasps)
