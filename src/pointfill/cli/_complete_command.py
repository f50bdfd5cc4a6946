"""The implementation of `pointfill complete`, for one or many files."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from pointfill import io
from pointfill.cli import print_error
from pointfill.cli._options import require_option
from pointfill.cli._progress import show_progress
from pointfill.cli._results import ResultWriter
from pointfill.cloud import Cloud
from pointfill.errors import PointfillError
from pointfill.io.files import DEPTH_CAPABLE_SUFFIXES
from pointfill.io.outputs import OutputValidator

if TYPE_CHECKING:
    from trimesh import Trimesh

    from pointfill.drawing.image_grid import Cell
    from pointfill.inference.batches import BatchRunner
    from pointfill.inference.pipeline import SceneCompletion

_MAX_PREVIEWED_SCANS = 12
_READ_OPTIONS = "intrinsics", "depth_scale", "mask", "color", "max_depth", "unit"


class _ScanOutput(NamedTuple):
    """The outputs for one scan. `clouds` and `meshes` have an entry for each variant.

    Attributes:
        object_count: 0 unless the scan is a scene.
    """

    object_count: int
    unit: str | None
    clouds: list[Cloud]
    meshes: "list[Trimesh] | None"
    preview: "list[list[Cell]] | None"


class CompleteCommand:
    """Validates `options`, which are the command's arguments, and then runs."""

    def __init__(self, options: SimpleNamespace) -> None:
        self._options = options
        _check_option_combinations(options)
        read_options = self._get_options(*_READ_OPTIONS).values()
        side_files = {path.resolve() for path in read_options if isinstance(path, Path)}
        self._scans = [file for path in options.scans for file in _list_scans(path, side_files)]
        validator = OutputValidator([*self._scans, options.model, *side_files])
        validator.check(image=options.preview)
        self._sources = self._scans[:1] if options.merge else self._scans
        mesh = options.mesh or options.sphere_mesh or _has_solid_options(options)
        self._writer = ResultWriter(
            self._sources, options.out, options.output_format, options.variants, mesh, validator
        )
        self._previews: list[list[list[Cell]]] = []
        self._has_depth_images = any(map(_may_be_depth_image, self._scans))

    def _get_options(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self._options, name) for name in names}

    def run(self) -> bool:
        """Complete every scan, continuing after errors, and return whether all succeeded."""
        failure_count, total = 0, len(self._sources)
        jobs = zip(self._iterate_outputs(), self._sources, self._writer.stems, strict=True)
        with show_progress("completing", total > 1 and sys.stdout.isatty()) as on_progress:
            for done, (output, path, stem) in enumerate(jobs, 1):
                try:
                    self._write_output(path, stem, output)
                except (PointfillError, OSError) as error:
                    print_error(error)
                    failure_count += 1
                on_progress(done, total)
        if self._previews:
            from pointfill.drawing.preview import draw_previews

            draw_previews(self._options.preview, self._previews[:_MAX_PREVIEWED_SCANS])
        if failure_count and total > 1:
            print(f"{failure_count} of {total} scans failed", file=sys.stderr)
        return not failure_count

    def _write_output(self, path: Path, stem: str, output: _ScanOutput | PointfillError) -> None:
        if isinstance(output, PointfillError):
            raise output
        if count := output.object_count:
            print(
                f"{path}: a scene with {count} object{'s' * (count != 1)}, each completed "
                "separately; `pointfill scene` writes a file for each, and --one-object treats "
                "the scan as one object"
            )
        if output.meshes is None:
            self._writer.write_clouds(path, stem, output.clouds)
        else:
            self._writer.write_meshes(path, stem, output.meshes, output.unit)
        if output.preview:
            self._previews.append(output.preview)

    def _read_scan(self, path: Path) -> Cloud:
        options = self._get_options(*_READ_OPTIONS)
        if self._has_depth_images and not _may_be_depth_image(path):
            del options["intrinsics"], options["depth_scale"]
        return io.read(path, **options)

    def _iterate_outputs(self) -> Iterator[_ScanOutput | PointfillError]:
        scans: Iterator[Any] = io.read_ahead(self._read_scan, self._scans)
        if self._options.merge:
            scans = iter([(self._scans[0], list(map(self._read_scan, self._scans)))])
        # The model is loaded late, so that an unreadable file is reported without importing torch.
        for path, scan in scans:
            if isinstance(scan, PointfillError):
                yield scan
            else:
                from pointfill.cli._precompile import precompile_kernels

                with precompile_kernels():
                    self._runner = self._create_runner()
                remaining = chain([(path, scan)], scans)
                yield from self._runner.run(remaining, len(self._sources), self._build_output)

    def _create_runner(self) -> "BatchRunner":
        from pointfill.inference.batches import BatchRunner
        from pointfill.inference.model_loading import require_generative_model, resolve_model
        from pointfill.inference.pipeline import CompletionOptions

        options = self._options
        keywords = self._get_options("points", "seed", "sensor", "raw", "one_object", "align")
        if options.variants is not None:
            temperature = 1.0 if options.temperature is None else options.temperature
            keywords |= {"count": options.variants, "temperature": temperature}
        completion_options = CompletionOptions(**keywords)
        model = resolve_model(options.model, options.device)
        if options.variants is not None:
            require_generative_model(model)
        if options.sphere_mesh:
            from pointfill.scene.sphere_mesh import SphereMapper

            model = SphereMapper(model)
        return BatchRunner(model, completion_options, options.batch)

    def _build_output(self, results: "list[SceneCompletion]") -> _ScanOutput:
        """Runs in the thread that completed the scan."""
        meshes = list(map(self._build_mesh, results)) if self._writer.mesh else None
        has_preview = self._options.preview and len(self._previews) < _MAX_PREVIEWED_SCANS
        clouds = [result.cloud for result in results] if has_preview or not meshes else []
        prepared, preview = results[0].prepared, None
        if has_preview:
            from pointfill.drawing.preview import build_preview_rows

            # A mesh that is placed for printing is no longer in the scan's frame.
            is_in_scan_frame = self._options.print_height is None
            preview = build_preview_rows(
                prepared.scan, clouds, meshes if is_in_scan_frame else None
            )
        object_count = len(prepared.objects) if prepared.layout else 0
        return _ScanOutput(object_count, prepared.scan.unit, clouds, meshes, preview)

    def _build_mesh(self, result: "SceneCompletion") -> "Trimesh":
        from trimesh.util import concatenate

        from pointfill.meshing import mesh_of_parts

        if self._options.sphere_mesh:
            mapper: Any = self._runner.model
            spheres = [mapper.build_mesh(each).to_trimesh() for each in result.completions]
            return cast("Trimesh", concatenate(spheres))
        return mesh_of_parts(
            result.completions, **self._get_options("faces", "flat_base", "up", "print_height")
        )


def _has_solid_options(options: SimpleNamespace) -> bool:
    return options.faces is not None or options.flat_base or options.print_height is not None


def _check_option_combinations(options: SimpleNamespace) -> None:
    """Raise for an option that would have no effect."""
    if options.sphere_mesh and _has_solid_options(options):
        raise PointfillError("--sphere-mesh excludes --faces, --flat-base and --print-height")
    require_option("--variants", options.variants, temperature=options.temperature)
    has_base = options.flat_base or options.print_height
    require_option("--flat-base or --print-height", has_base, up=options.up)
    require_option("--merge", options.merge, align=options.align)


def _may_be_depth_image(path: Path) -> bool:
    return path.suffix.lower() in DEPTH_CAPABLE_SUFFIXES


def _list_scans(path: Path, excluded: set[Path]) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in io.READABLE
        and not file.name.startswith(".")
        and file.is_file()
        and file.resolve() not in excluded
    )
    if not files:
        raise PointfillError(f"{path}: this directory holds no scans")
    return files
