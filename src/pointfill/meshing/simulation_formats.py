"""A rigid-body world as MJCF for MuJoCo, or as a URDF for each body."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from pointfill import io
from pointfill.geometry.boxes import Box
from pointfill.meshing.mesh import Mesh

MAX_PARTS = 48
_MJCF_FILE = "scene.xml"
_ENVIRONMENT = "environment"
_DEFAULT_COLOR = (180, 180, 185)
_ENVIRONMENT_RGBA = (0.82, 0.83, 0.85, 1)
_INERTIA_ENTRIES = {
    "ixx": (0, 0),
    "iyy": (1, 1),
    "izz": (2, 2),
    "ixy": (0, 1),
    "ixz": (0, 2),
    "iyz": (1, 2),
}
"""In the order of MJCF's `fullinertia`."""


class Body(NamedTuple):
    """A free body. Its meshes are relative to its center of mass, along the world's axes."""

    name: str
    center_of_mass: np.ndarray
    mass: float
    inertia: np.ndarray
    visual: Mesh
    colors: np.ndarray | None
    parts: list[Mesh]

    @property
    def rgba(self) -> np.ndarray:
        color = _DEFAULT_COLOR if self.colors is None else self.colors.mean(axis=0)
        return np.append(color, 255) / 255


class World(NamedTuple):
    """What a simulator loads, in meters.

    Attributes:
        ground: (a, b, c, d) the plane under all bodies, with a unit normal that points up.
        gravity: (3,) in m/s².
        scan_to_world: (4, 4) from the scan's coordinates and unit to the world's.
    """

    bodies: list[Body]
    static_boxes: list[Box]
    ground: np.ndarray
    gravity: np.ndarray
    scan_to_world: np.ndarray


def list_world_files(kind: str, names: Sequence[str]) -> list[str]:
    """Every relative path that `save_world` may write for bodies with these `names`."""
    stems = _make_stems(names)
    meshes = [_format_mesh_path(stem) for stem in stems]
    if kind == "mjcf":
        return [_MJCF_FILE, *meshes]
    parts = [_format_mesh_path(stem, index) for stem in stems for index in range(MAX_PARTS)]
    return [*(f"{stem}.urdf" for stem in (*stems, _ENVIRONMENT)), *meshes, *parts]


def save_world(directory: Path, kind: str, world: World) -> list[str]:
    """Write `world` into an empty `directory`, and return the relative paths, XML files first."""
    names = [body.name for body in world.bodies]
    stems = _make_stems(names)
    # XML cannot hold control characters, and MuJoCo reserves the body name `world`.
    printable = ["".join(filter(str.isprintable, name)) or "object" for name in names]
    bodies = {
        stem: body._replace(name=name)
        for stem, body, name in zip(
            stems, world.bodies, _make_unique(printable, "world"), strict=True
        )
    }
    if kind == "mjcf":
        documents = {_MJCF_FILE: _build_mjcf(world, bodies)}
    else:
        documents = {f"{stem}.urdf": _build_urdf(world, stem, b) for stem, b in bodies.items()}
        if world.static_boxes:
            documents[f"{_ENVIRONMENT}.urdf"] = _build_environment_urdf(world)
    files = list(documents)
    for file, root in documents.items():
        ElementTree.indent(root)
        (directory / file).write_bytes(ElementTree.tostring(root, "utf-8") + b"\n")
    for stem, body in bodies.items():
        files.append(_format_mesh_path(stem))
        io.write_mesh(directory / files[-1], *body.visual, body.colors)
        for index, part in enumerate(body.parts if kind == "urdf" else []):
            files.append(_format_mesh_path(stem, index))
            io.write_mesh(directory / files[-1], *part)
    return files


def _make_stems(names: Sequence[str]) -> list[str]:
    """Unique file stems that every file system and simulator accepts."""
    stems = [re.sub(r"[^A-Za-z0-9_-]", "_", str(name))[:100] or "object" for name in names]
    return _make_unique(stems, _ENVIRONMENT)


def _make_unique(names: Sequence[str], reserved: str) -> list[str]:
    used, unique = {reserved}, []
    for name in names:
        while name.casefold() in used:
            name += "_"
        used.add(name.casefold())
        unique.append(name)
    return unique


def _format_mesh_path(stem: str, part_index: int | None = None) -> str:
    return f"sim/{stem}.obj" if part_index is None else f"sim/{stem}.part{part_index}.obj"


def _format_numbers(values: Any, digits: int = 12) -> str:
    return " ".join(f"{value:.{digits}g}" for value in np.ravel(values))


def _add_element(parent: Element, tag: str, **attributes: Any) -> Element:
    texts = {k: v if isinstance(v, str) else _format_numbers(v) for k, v in attributes.items()}
    return ElementTree.SubElement(parent, tag, texts)


def _build_mjcf(world: World, bodies: dict[str, Body]) -> Element:
    root = Element("mujoco", model="scene")
    _add_element(root, "option", gravity=world.gravity)
    matrix = _format_numbers(world.scan_to_world, 17)
    _add_element(_add_element(root, "custom"), "numeric", name="scan_to_world", data=matrix)
    assets, worldbody = _add_element(root, "asset"), _add_element(root, "worldbody")

    vertices = np.vstack([body.visual.vertices + body.center_of_mass for body in world.bodies])
    up, center = world.ground[:3], (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    center -= (center @ up + world.ground[3]) * up
    radius = 1.5 * np.abs(vertices - center).max()
    _add_element(worldbody, "light", pos=center + 4 * radius * up, dir=-up, directional="true")
    size = [radius, radius, radius / 10]
    _add_element(worldbody, "geom", name="table", type="plane", size=size, pos=center, zaxis=up)
    for index, box in enumerate(world.static_boxes):
        shape = {"size": box.sides / 2, "pos": box.centre, "xyaxes": box.axes[:2]}
        name = f"{_ENVIRONMENT}-{index}"
        _add_element(worldbody, "geom", name=name, type="box", rgba=_ENVIRONMENT_RGBA, **shape)

    for stem, body in bodies.items():
        element = _add_element(worldbody, "body", name=body.name, pos=body.center_of_mass)
        _add_element(element, "freejoint")
        inertia = [body.inertia[entry] for entry in _INERTIA_ENTRIES.values()]
        _add_element(element, "inertial", pos=[0, 0, 0], mass=body.mass, fullinertia=inertia)
        _add_element(assets, "mesh", name=stem, file=_format_mesh_path(stem))
        visual = {"contype": 0, "conaffinity": 0, "group": 2, "rgba": body.rgba}
        _add_element(element, "geom", type="mesh", mesh=stem, **visual)
        for index, part in enumerate(body.parts):
            _add_element(assets, "mesh", name=f"{stem}.part{index}", vertex=part.vertices)
            _add_element(element, "geom", type="mesh", mesh=f"{stem}.part{index}", group=3)
    return root


def _create_robot(world: World, name: str) -> tuple[Element, Element]:
    """A robot and its only link. The link's frame is the world's, so it loads at the origin."""
    root = Element("robot", name=name)
    root.append(ElementTree.Comment(f" scan_to_world: {_format_numbers(world.scan_to_world, 17)} "))
    return root, _add_element(root, "link", name=name)


def _add_link_element(link: Element, tag: str, xyz: np.ndarray, rpy: Any = (0, 0, 0)) -> Element:
    element = _add_element(link, tag)
    _add_element(element, "origin", xyz=xyz, rpy=rpy)
    return element


def _build_urdf(world: World, stem: str, body: Body) -> Element:
    root, link = _create_robot(world, body.name)

    def add_mesh(tag: str, file: str) -> Element:
        element = _add_link_element(link, tag, body.center_of_mass)
        _add_element(_add_element(element, "geometry"), "mesh", filename=file)
        return element

    inertial = _add_link_element(link, "inertial", body.center_of_mass)
    _add_element(inertial, "mass", value=body.mass)
    inertia = {name: body.inertia[entry] for name, entry in _INERTIA_ENTRIES.items()}
    _add_element(inertial, "inertia", **inertia)
    visual = add_mesh("visual", _format_mesh_path(stem))
    _add_element(_add_element(visual, "material", name=stem), "color", rgba=body.rgba)
    for index in range(len(body.parts)):
        add_mesh("collision", _format_mesh_path(stem, index))
    return root


def _build_environment_urdf(world: World) -> Element:
    from trimesh.transformations import euler_from_matrix

    root, link = _create_robot(world, _ENVIRONMENT)
    inertial = _add_element(link, "inertial")
    _add_element(inertial, "mass", value=0)  # PyBullet treats a massless base as fixed.
    _add_element(inertial, "inertia", **dict.fromkeys(_INERTIA_ENTRIES, 0))
    for tag in "visual", "collision":
        for box in world.static_boxes:
            element = _add_link_element(link, tag, box.centre, euler_from_matrix(box.axes.T))
            _add_element(_add_element(element, "geometry"), "box", size=box.sides)
    return root
