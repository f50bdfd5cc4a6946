"""The command pauses the garbage collector only while it starts."""

import subprocess
import sys

import pytest

SCRIPT = """
import gc, threading, weakref
from pointfill import cli

def main():
    {}
    class Mesh: ...
    mesh = Mesh()
    mesh.visual, alive = mesh, weakref.ref(mesh)
    del mesh
    later = [[] for _ in range(20_000)]
    print(alive() is None)

cli.main, cli._STARTUP_SECONDS = main, {}
cli.run()
"""


@pytest.mark.parametrize(
    ("step", "seconds", "is_freed"),
    [
        ("pass", 999, False),
        ("[thread.join() for thread in threading.enumerate()[1:]]", 0, True),
        ("from pointfill.data.workers import initialize_child_process as f; f()", 999, True),
    ],
    ids=["starting", "later", "in a worker"],
)
def test_run_enables_garbage_collection_after_startup(step, seconds, is_freed):
    command = [sys.executable, "-c", SCRIPT.format(step, seconds)]
    assert subprocess.check_output(command, text=True).strip() == str(is_freed)
