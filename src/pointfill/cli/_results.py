"""Writing completions, as clouds or as meshes, to the paths that `-o` denotes."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pointfill import io
from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io.outputs import OutputValidator, ResultTransaction

if TYPE_CHECKING:
    from trimesh import Trimesh

# Marks `-o` as a file, even of an unknown format. `run-0.5` and `out.v2` are directories.
_FILE_SUFFIX = re.compile(r"\.(?!v\d+$)(?=.*[a-z])[a-z\d]{2,6}", re.IGNORECASE)


class ResultWriter:
    """The paths and the format of each scan's results, validated before any work is done.

    Args:
        count: The number of results for each scan, or None for one result without an index.
        mesh: Whether to write meshes. A format that holds only meshes implies it.
    """

    def __init__(
        self,
        scans: Sequence[Path],
        out: str,
        output_format: str | None,
        count: int | None,
        mesh: bool,
        validator: OutputValidator,
    ) -> None:
        self._directory, self.stems = Path(out), _make_unique_stems(scans)
        self._count, self._validator, self._has_explicit_path = count, validator, False
        self._suffix = output_format and "." + output_format.lower().lstrip(".")
        is_directory = out.endswith(("/", "\\")) or self._directory.is_dir()
        if _FILE_SUFFIX.fullmatch(self._directory.suffix) and not is_directory:
            self._set_output_file(Path(out))
        elif self._directory.is_file():
            raise PointfillError(f"{out}: this is a file of no known format, not a directory")
        suffix = (self._suffix or ".ply").lower()
        self.mesh = mesh or suffix in io.MESH_WRITABLE - io.WRITABLE
        kind, suffixes = ("mesh", io.MESH_WRITABLE) if self.mesh else ("cloud", io.WRITABLE)
        if suffix not in suffixes:
            raise PointfillError(
                f"{out}: a {kind} cannot be written as {suffix}; choose from "
                f"{' '.join(sorted(suffixes))}, or end a directory's name with /"
            )

    def _set_output_file(self, file: Path) -> None:
        if len(self.stems) > 1:
            raise PointfillError(f"{file}: {len(self.stems)} scans need a directory, not one file")
        if self._suffix and self._suffix != file.suffix.lower():
            raise PointfillError(f"{file}: its suffix disagrees with --format {self._suffix[1:]}")
        self._directory, self.stems, self._suffix = file.parent, [file.stem], file.suffix
        self._has_explicit_path = self._count is None
        if self._has_explicit_path:
            self._validator.check(file)

    def write_clouds(self, scan: Path, stem: str, clouds: Sequence[Cloud]) -> None:
        suffix = self._suffix or (scan.suffix if io.can_hold(scan.suffix, clouds[0]) else ".ply")
        for path, cloud in zip(self._list_paths(stem, suffix), clouds, strict=True):
            lost = self._write_file(path, partial(io.write, cloud=cloud))
            scanned_count = int(cloud.attributes["observed"].astype(bool).sum())
            added_count = len(cloud) - scanned_count
            print(f"{path}: {scanned_count:,} scanned and {added_count:,} added points")
            if lost:
                print(f"{path}: this format cannot hold {', '.join(lost)}", file=sys.stderr)

    def write_meshes(
        self, scan: Path, stem: str, meshes: "Iterable[Trimesh]", unit: str | None
    ) -> None:
        from pointfill.meshing.export import write_trimesh
        from pointfill.meshing.properties import compute_mass_properties

        suffix = self._suffix or (
            scan.suffix if scan.suffix.lower() in io.MESH_WRITABLE else ".ply"
        )
        for path, mesh in zip(self._list_paths(stem, suffix), meshes, strict=True):
            offset = self._write_file(path, partial(write_trimesh, mesh=mesh, unit=unit))
            mesh_unit = mesh.metadata.get("unit", unit)
            volume = (
                f"{compute_mass_properties(mesh)[0]:.4g}{f' {mesh_unit}^3' if mesh_unit else ''}"
            )
            print(f"{path}: a closed mesh of {len(mesh.faces):,} triangles, volume {volume}")
            if offset.any():
                numbers = " ".join(map(repr, offset.tolist()))
                print(f"{path}: its float32 vertices are relative to the stored offset {numbers}")

    def _list_paths(self, stem: str, suffix: str) -> list[Path]:
        """One scan's output paths. Raise if any of them cannot be written."""
        indices = [""] if self._count is None else [f"-{index}" for index in range(self._count)]
        paths = [self._directory / f"{stem}{index}{suffix}" for index in indices]
        if not self._has_explicit_path:
            for path in paths:
                self._create_transaction(path).check([path.name])
        return paths

    def _write_file[T](self, path: Path, write: Callable[[Path], T]) -> T:
        if self._has_explicit_path:
            return write(path)
        with self._create_transaction(path).stage() as staging:
            return write(staging / path.name)

    def _create_transaction(self, path: Path) -> ResultTransaction:
        return ResultTransaction(path.parent, path.name, self._validator)


def _make_unique_stems(paths: Sequence[Path]) -> list[str]:
    """Each path's stem, with `_2`, `_3` and so on after those that repeat in any letter case.

    A COPC file's stem loses its `.copc`, since no result is a COPC file.
    """
    originals = [
        path.name[: -len(io.COPC)] if path.name[1:].lower().endswith(io.COPC) else path.stem
        for path in paths
    ]
    reserved, used, stems = {stem.casefold() for stem in originals}, set(), []
    for original in originals:
        stem, number = original, 1
        while stem.casefold() in used or (number > 1 and stem.casefold() in reserved):
            number += 1
            stem = f"{original}_{number}"
        used.add(stem.casefold())
        stems.append(stem)
    return stems
