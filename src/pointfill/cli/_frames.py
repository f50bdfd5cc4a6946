"""The frames that the arguments of `pointfill scene` denote."""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from pointfill import io
from pointfill.cli._options import require_option
from pointfill.cloud import Cloud
from pointfill.errors import PointfillError

MAX_BAG_FRAMES = 120
"""Of a longer bag, so many evenly spaced frames are decoded as candidates for keyframes."""


def read_frames(
    paths: Sequence[Path],
    colors: Sequence[Path] | None,
    topic: str | None,
    world_frame: str | None,
    max_bag_frames: int | None,
    **options: Any,
) -> Iterator[Cloud]:
    """Read the first frame at once, so that a bad file is reported early, and the rest lazily.

    Args:
        options: Keywords that `io.read` and `io.read_bag` share.
    """
    bag = next(filter(io.is_bag, paths), None)
    require_option("a bag", bag, topic=topic, world_frame=world_frame)
    if bag and len(paths) > 1:
        raise PointfillError(f"{bag}: a bag must be the only input, got {len(paths)} inputs")
    if bag and colors:
        raise PointfillError(f"{bag}: --color applies to depth images, not to a bag")
    if colors and len(colors) != len(paths):
        raise PointfillError(
            f"--color must be given once for each of the {len(paths)} frames, got {len(colors)}"
        )
    if bag:
        frames = io.read_bag(bag, topic, world_frame, max_frames=max_bag_frames, **options)
    else:
        pairs = zip(paths, colors or repeat(None), strict=False)
        frames = (io.read(path, color=color, **options) for path, color in pairs)
    return chain([next(frames)], frames)
