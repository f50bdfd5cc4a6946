"""The `pointfill` command. Each public module here defines the function of its own name."""

import atexit
import gc
import logging
import os
import pkgutil
import sys
import threading
from importlib import import_module

import typer

from pointfill.cli._options import join_intrinsics
from pointfill.errors import PointfillError

_STARTUP_SECONDS = 5  # The garbage collector is paused for this long, while libraries load.


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Complete partial 3D scans, in any pose and unit.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            app.command()(getattr(import_module(f"{__name__}.{module.name}"), module.name))
    return app


def print_error(error: Exception) -> None:
    """Print an error as one line."""
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    else:
        message = " ".join(str(error).split())
    typer.echo(f"error: {message}", err=True)


def run() -> None:
    """The command's entry point: `main`, with process-wide settings."""
    # Torch and Numba allocate 400,000 objects as they load. Scanning them for cycles, then and at
    # exit, would take longer than a completion.
    gc.disable()
    timer = threading.Timer(_STARTUP_SECONDS, _enable_garbage_collection)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)
    # Torch's threads then spin only briefly as they wait, and so can share cores with a loader.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # Freeing a block this large raises glibc's mmap and trim thresholds, which avoids page faults
    # on later allocations. The block is never touched.
    bytes(30 << 20)
    logger = logging.getLogger("pointfill")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    main()


def _enable_garbage_collection() -> None:
    """trimesh's objects have reference cycles, so only the collector frees their arrays."""
    gc.collect()
    gc.freeze()
    gc.enable()


def main(arguments: list[str] | None = None) -> None:
    arguments = join_intrinsics(sys.argv[1:] if arguments is None else arguments)
    try:
        build_app()(arguments, prog_name="pointfill")
    except (PointfillError, OSError) as error:
        print_error(error)
        sys.exit(1)
