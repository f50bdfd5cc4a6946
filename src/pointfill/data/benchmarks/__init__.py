"""Readers for the public completion benchmarks, in their distributed layouts."""

from pathlib import Path

from pointfill.data.benchmarks.base import Benchmark
from pointfill.data.benchmarks.case import Case
from pointfill.data.benchmarks.completion3d import Completion3D
from pointfill.data.benchmarks.epn import Epn
from pointfill.data.benchmarks.kitti import KittiCars
from pointfill.data.benchmarks.missing_shapenet import MissingShapeNet
from pointfill.data.benchmarks.mvp import Mvp
from pointfill.data.benchmarks.partnet import PartNet
from pointfill.data.benchmarks.pcn import Pcn
from pointfill.data.benchmarks.shapenet55 import ShapeNet55
from pointfill.errors import PointfillError

__all__ = [
    "BENCHMARKS",
    "Benchmark",
    "Case",
    "find_benchmark",
    "make_unknown_dataset_error",
    "split_categories",
]

# PCN comes before Completion3D, whose `partial` directories it has too.
BENCHMARKS: dict[str, type[Benchmark]] = {
    kind.name: kind
    for kind in (Pcn, Completion3D, Epn, PartNet, MissingShapeNet, ShapeNet55, Mvp, KittiCars)
}


def find_benchmark(directory: Path) -> type[Benchmark] | None:
    return next((kind for kind in BENCHMARKS.values() if kind.is_in_directory(directory)), None)


def split_categories(path: str | Path) -> tuple[Path, list[str]]:
    """Split `DIRECTORY@chair,table` into the directory and the categories, unless it exists."""
    path = Path(path)
    name, at, categories = path.name.rpartition("@")
    if at and name and not path.exists():
        return path.with_name(name), categories.split(",")
    return path, []


def make_unknown_dataset_error(directory: Path) -> PointfillError:
    if not directory.is_dir():
        return PointfillError(f"{directory} is not a prepared dataset: there is no such directory")
    marker_patterns = "; ".join(
        f"{kind.title} has {kind.marker_patterns[0]}" for kind in BENCHMARKS.values()
    )
    return PointfillError(
        f"{directory} is not a prepared dataset; make one with: pointfill prepare MESHES -o DATA. "
        f"Nor is it a benchmark: {marker_patterns}"
    )
