"""Datasets, and the scan simulator that makes training samples from them."""

from pathlib import Path

from pointfill.data.benchmarks import find_benchmark, make_unknown_dataset_error, split_categories
from pointfill.data.benchmarks.slicing import prepare_missing_shapenet
from pointfill.data.preparation import prepare
from pointfill.data.prepared import PreparedSource
from pointfill.data.settings import ViewSettings
from pointfill.data.store import INDEX_FILE
from pointfill.structures import FrameKind, SampleSource

__all__ = ["ViewSettings", "open_source", "prepare", "prepare_missing_shapenet"]


def open_source(
    path: str | Path, split: str, views: ViewSettings | None = None, frame: FrameKind = "scan"
) -> SampleSource:
    """Open one split of a prepared dataset or a benchmark, with samples in the given kind of frame.

    `DIRECTORY@chair,table` keeps only those categories.
    """
    directory, categories = split_categories(path)
    if (directory / INDEX_FILE).exists():
        return PreparedSource(directory, split, views or ViewSettings(), frame, categories)
    if benchmark := find_benchmark(directory):
        return benchmark(directory, split, views, frame, categories)
    raise make_unknown_dataset_error(directory)
