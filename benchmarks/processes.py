"""Commands run as separate processes."""

import os
import subprocess
import sys
import tempfile
from functools import partial


def run_python(*arguments: object, fresh_cache: bool = False) -> str:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if fresh_cache else {})
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.run(
            command, env=environment, check=True, capture_output=True, text=True
        )
    return process.stdout


def measure_peak_memory(*arguments: object) -> str:
    """Measured from a small parent, since a child starts with the peak of its parent."""
    script = (
        "import resource, subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    unit = 1 if sys.platform == "darwin" else 1024
    return f"{int(run_python('-c', script, *arguments).split()[-1]) * unit / 1e9:.2f} GB peak"


run_command = partial(run_python, "-m", "pointfill")
IMPORT_TORCH_BASELINE = {"import torch": partial(run_python, "-c", "import torch")}
