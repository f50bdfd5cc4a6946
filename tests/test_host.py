"""The library does not change the global state of the program that calls it."""

import json
import os
import subprocess
import sys

import host_program
import pytest


@pytest.fixture(scope="module")
def failures():
    """One fresh interpreter serves every check, since importing torch takes longer than they do."""
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment |= {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2", "MKL_DYNAMIC": "false"}
    command = [sys.executable, host_program.__file__]
    stdout = subprocess.check_output(command, env=environment, timeout=600)
    return json.loads(stdout.splitlines()[-1])


@pytest.mark.parametrize("name", host_program.CHECKS)
def test_library_preserves_host_state(name, failures):
    if failures[name]:
        pytest.fail(failures[name], pytrace=False)
