"""OBJ, OFF, STL, GLB and 3MF, through trimesh."""

import json
import re
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io import limits
from pointfill.io.columns import Columns
from pointfill.io.flatten import SIGNATURE
from pointfill.io.precision import compute_rounded_center, is_negligible
from pointfill.io.surface import NO_FACES, check_faces

UNITS_OF_3MF = {
    "micron": "um",
    "millimeter": "mm",
    "centimeter": "cm",
    "inch": "in",
    "foot": "ft",
    "meter": "m",
}
# A 3MF must declare a unit. No printable part is under 5 mm, and few scanned objects exceed 5 m.
MAX_EXTENT_IN_METERS = 5.0
STL_HEADER_BYTES = 80
STL_TRIANGLE_BYTES = 50
STL_OFFSET_TAG = b"pointfill 1 offset "


def read_mesh(
    path: Path, colors: bool = False, unit: str | None = None
) -> tuple[Cloud, np.ndarray]:
    """Return the vertices and triangles. `unit` overrides the one that the file declares."""
    import trimesh

    limits.MESH_BYTES.check(path.stat().st_size)
    file_type, data = path.suffix.lower()[1:], path.read_bytes()
    offset = _check_stl(data) if file_type == "stl" else None
    comment = ""
    if file_type == "3mf":
        with zipfile.ZipFile(path) as archive:
            limits.MESH_BYTES.check(sum(m.file_size for m in archive.infolist()))
            comment = archive.comment.decode(errors="replace")
    if file_type in ("obj", "off"):
        data = path.read_text("utf-8-sig", "replace").encode()
    if file_type == "obj" and re.search(rb"^[ \t]*f\s[^\n#]*-", data, re.MULTILINE):
        data = _resolve_negative_indices(data)
    if file_type == "glb":
        _check_glb(data)
    scene = trimesh.load_scene(
        BytesIO(data),
        file_type,
        resolver=trimesh.resolvers.FilePathResolver(str(path)) if colors else None,
        process=False,
        skip_materials=not colors,
        # With materials, keeping the order would repeat every vertex for each of them.
        maintain_order=b"usemtl" not in data,
    )
    vertices, faces = merge_scene_parts(scene, colors)
    if file_type == "obj" and len(faces) == 0:  # trimesh finds normals only through faces.
        normals = re.findall(rb"^vn\s+(\S+)\s+(\S+)\s+(\S+)", data, re.MULTILINE)
        if len(normals) == len(vertices):
            vertices.attributes["normal"] = np.array(normals, float)
    if file_type == "off":
        _check_off(data, len(faces))
    if file_type == "stl" or (file_type == "obj" and b"usemtl" in data):
        vertices, faces = _merge_duplicate_vertices(vertices, faces)
    if offset is not None:
        vertices.points += offset
    # pointfill's bare signature marks a file whose unit was unknown when it was written.
    is_unit_known = scene.metadata.get("comment", comment) != SIGNATURE
    declared_unit = {"glb": "m", "3mf": UNITS_OF_3MF.get(scene.units or "", "mm")}.get(file_type)
    vertices.unit = unit or (declared_unit if is_unit_known else None)
    if file_type == "3mf" and is_unit_known and declared_unit not in ("m", "mm"):
        vertices = vertices.convert_unit("mm")  # Slicers assume this unit in a derived STL.
    return vertices, faces


def merge_scene_parts(scene: Any, colors: bool) -> tuple[Cloud, np.ndarray]:
    """Return the vertices and faces of all parts of a trimesh scene, with their transforms."""
    instances = [scene.graph[node] for node in scene.graph.nodes_geometry]
    limits.POINTS.check(sum(len(scene.geometry[name].vertices) for _, name in instances))
    clouds, faces, count = [], [NO_FACES], 0
    for pose, name in instances:
        cloud, triangles = convert_trimesh_geometry(scene.geometry[name], colors)
        if not np.array_equal(pose, np.eye(4)):
            cloud.points = cloud.points @ pose[:3, :3].T + pose[:3, 3]
            if "normal" in cloud.attributes:
                rotated = cloud.attributes["normal"] @ np.linalg.pinv(pose[:3, :3])
                cloud.attributes["normal"] = rotated / np.linalg.norm(rotated, axis=1)[:, None]
        is_mirrored = np.linalg.det(pose) < 0  # A reflection reverses the winding.
        clouds.append(cloud)
        faces.append((triangles[:, ::-1] if is_mirrored else triangles) + count)
        count += len(cloud)
    if count == 0:
        raise PointfillError("the file contains no vertices")
    defaults: Columns = {"color": np.full(3, 128, np.uint8), "normal": np.zeros(3)}
    attributes = {
        name: np.concatenate(
            [c.attributes.get(name, np.broadcast_to(default, (len(c), 3))) for c in clouds]
        )
        for name, default in defaults.items()
        if any(name in cloud.attributes for cloud in clouds)
    }
    return Cloud(np.concatenate([c.points for c in clouds]), attributes), np.concatenate(faces)


def convert_trimesh_geometry(geometry: Any, colors: bool) -> tuple[Cloud, np.ndarray]:
    """Return the vertices and faces of one trimesh mesh or cloud."""
    cloud = Cloud(np.array(geometry.vertices))
    faces = np.array(getattr(geometry, "faces", NO_FACES), np.int64).reshape(-1, 3)
    check_faces(faces, len(cloud))
    if not colors:
        return cloud, faces
    visual = getattr(geometry, "visual", None)
    if getattr(visual, "kind", None) == "texture" and _has_image(geometry.visual.material):
        visual = geometry.visual.to_color()
    if visual is not None and visual.kind in ("vertex", "face"):
        rgba = np.asarray(visual.vertex_colors)
        if rgba.shape == (len(cloud), 4):
            cloud.attributes["color"] = rgba[:, :3].copy()
    # trimesh computes normals on demand; only its cache tells whether the file gave them.
    if "vertex_normals" in geometry._cache:
        cloud.attributes["normal"] = np.array(geometry.vertex_normals)
    return cloud, faces


def _has_image(material: Any) -> bool:
    """Return whether there is a texture, other than trimesh's 2 x 2 placeholder."""
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    return image is not None and max(image.size) > 2


def _resolve_negative_indices(obj: bytes) -> bytes:
    """Make indices absolute: OBJ counts back from the face's line, and trimesh from the end."""
    counts = {b"v": 0, b"vt": 0, b"vn": 0}
    lines = re.sub(rb"\\\r?\n", b" ", obj).splitlines()
    for line_index, line in enumerate(lines):
        key, *corners = line.partition(b"#")[0].split() or [b""]
        if key in counts:
            counts[key] += 1
        elif key == b"f":
            for corner_index, corner in enumerate(corners):
                indices = corner.split(b"/")
                for i, count in zip(range(len(indices)), counts.values(), strict=False):
                    if indices[i].startswith(b"-"):
                        if (index := count + 1 + int(indices[i])) < 1:
                            raise PointfillError(
                                f"line {line_index + 1}: a negative index precedes the first vertex"
                            )
                        indices[i] = b"%d" % index
                corners[corner_index] = b"/".join(indices)
            lines[line_index] = b" ".join([key, *corners])
    return b"\n".join(lines)


def _check_glb(data: bytes) -> None:
    """Refuse compressed geometry, for which trimesh would return zeros."""
    if data.startswith(b"glTF"):
        document = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
        has_all_buffers = all(
            "bufferView" in accessor for accessor in document.get("accessors", ())
        )
        used = document.get("extensionsRequired", []) + (
            [] if has_all_buffers else document.get("extensionsUsed", [])
        )
        for name in ("Draco", "meshopt"):
            if any(name.lower() in extension for extension in used):
                raise PointfillError(
                    f"the geometry is compressed with {name}; export it again without compression"
                )


def _check_stl(data: bytes) -> np.ndarray | None:
    """Refuse a truncated STL, of which trimesh would return a part, and find its offset."""
    start = STL_HEADER_BYTES + 4
    size = start + STL_TRIANGLE_BYTES * int.from_bytes(data[STL_HEADER_BYTES:start], "little")
    if size != len(data) and b"endsolid" not in data[-1024:].lower():
        if b"facet" in data[:1024].lower():
            raise PointfillError("truncated: it has no 'endsolid' line")
        limits.check_available_bytes(size, len(data))
    if not data.startswith(STL_OFFSET_TAG):
        return None
    return np.array(data[len(STL_OFFSET_TAG) : STL_HEADER_BYTES].split(), float)


def _check_off(data: bytes, triangles: int) -> None:
    counts = re.search(rb"OFF\s*\d+\s+(\d+)", re.sub(rb"#.*", b"", data[:4096]))
    if counts and int(counts[1]) > triangles:
        raise PointfillError(f"truncated: it holds {triangles:,} of {int(counts[1]):,} faces")


def _merge_duplicate_vertices(vertices: Cloud, faces: np.ndarray) -> tuple[Cloud, np.ndarray]:
    """Keep the first of the vertices that have one position, in their order."""
    keys = np.ascontiguousarray(vertices.points).view("V24")[:, 0]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    kept = np.sort(first)
    return vertices.select(kept), np.searchsorted(kept, first)[group][faces]


def write_mesh(path: Path, suffix: str, vertices: Cloud, faces: np.ndarray) -> np.ndarray:
    """Write an OBJ, STL, GLB or 3MF, and return the offset that float32 coordinates needed."""
    if vertices.unit and suffix == ".glb":
        vertices = vertices.convert_unit("m")
    elif vertices.unit not in (None, "m") and suffix == ".3mf":
        vertices = vertices.convert_unit("mm")
    points, colors, offset = vertices.points, vertices.attributes.get("color"), np.zeros(3)
    if (
        suffix == ".obj"
    ):  # trimesh prints a fixed number of decimals, which loses precision in small units.
        table = points if colors is None else np.hstack([points, (colors / 255).round(4)])
        with path.open("w") as file:
            file.write(f"# {SIGNATURE}\n")
            file.writelines(f"v {' '.join(map(repr, row))}\n" for row in table.tolist())
            file.writelines(f"f {a} {b} {c}\n" for a, b, c in (faces + 1).tolist())
        return offset

    import trimesh

    if not is_negligible(points, points.astype(np.float32)):
        offset = compute_rounded_center(points)
    mesh = trimesh.Trimesh(points - offset, faces, vertex_colors=colors, process=False)
    comment = f"{SIGNATURE}, in {vertices.unit}" if vertices.unit else SIGNATURE
    scene = trimesh.Scene(metadata={"comment": comment})
    scene.add_geometry(mesh, transform=trimesh.transformations.translation_matrix(offset))
    if suffix == ".glb":
        path.write_bytes(trimesh.exchange.gltf.export_glb(scene))
    elif suffix == ".3mf":
        is_small = np.ptp(points, axis=0).max() < MAX_EXTENT_IN_METERS
        is_in_meters = vertices.unit == "m" if vertices.unit else is_small
        _write_3mf(path, scene, "meter" if is_in_meters else "millimeter", comment)
    else:
        header = STL_OFFSET_TAG + " ".join(map(repr, offset.tolist())).encode()
        if len(header) > STL_HEADER_BYTES:
            raise PointfillError(
                f"the offset {offset.tolist()} does not fit an STL header; write a PLY"
            )
        body = trimesh.exchange.stl.export_stl(mesh)[STL_HEADER_BYTES:]
        path.write_bytes(header.ljust(STL_HEADER_BYTES) + body)
    return offset


def _write_3mf(path: Path, scene: Any, unit_name: str, comment: str) -> None:
    """Write trimesh's export, which always declares millimeters, with the given unit."""
    with (
        zipfile.ZipFile(BytesIO(scene.export(file_type="3mf", compression=0))) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=5) as archive,
    ):
        archive.comment = comment.encode()
        declaration = f'unit="{unit_name}"'.encode()
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(b'unit="millimeter"', declaration, 1))
