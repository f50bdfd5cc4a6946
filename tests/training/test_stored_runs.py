"""Runs that earlier releases stored keep all their tensors, and resume.

Commit 955ed82 wrote `second_release.zip`: a two-step run of each shipped recipe, with the narrow
layers of `settings.json`. Each tensor was then filled with repeats of its first 16 values, so that
it compresses. `test_first_release.py` describes the other archive.
"""

import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from safetensors.torch import load_file

from pointfill.data import open_source
from pointfill.training import train
from pointfill.training.hardware import Hardware
from pointfill.training.run_directory import RunDirectory
from pointfill.training.settings import load_recipe
from pointfill.training.state import RunState

MODELS = ["pocketfield", "hyperpocket", "mspcn"]


def unpack_run(archive, name, directory):
    shutil.unpack_archive(Path(__file__).with_name(archive), directory)
    return load_recipe(name, json.loads((directory / "settings.json").read_text())[name])


def group_by_parameter(tensors):
    """Count each parameter's weight, average and optimizer state as one item, without its name."""
    groups = defaultdict(set)
    for key, tensor in tensors.items():
        kind, name, *state_name = key.split("/")
        groups[name].add((kind, *state_name, tensor.contiguous().numpy().tobytes()))
    return Counter(map(frozenset, groups.values()))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("archive", ["first_release.zip", "second_release.zip"])
def test_run_state_keeps_weights_average_and_optimizer_together(archive, name, dataset, tmp_path):
    recipe, directory = unpack_run(archive, name, tmp_path), RunDirectory(tmp_path / name)
    source = open_source(dataset, "train")
    state = RunState(recipe, directory, Hardware(cpu=True), source, "data", None, 1.0)
    stored = load_file(directory.state)
    assert any(key.startswith(("adam/", "muon/")) for key in stored)
    assert group_by_parameter(stored) <= group_by_parameter(state.learner.export_state())
    assert state.record.startup_seconds > 0 and "train/loss" in state.record.metrics


@pytest.mark.parametrize("name", MODELS)
def test_run_of_second_release_resumes(name, dataset, tmp_path, capsys):
    recipe = unpack_run("second_release.zip", name, tmp_path)
    assert train(recipe, dataset, tmp_path / name, max_steps=3, cpu=True)
    stdout = capsys.readouterr().out
    assert "resumed at step 2" in stdout and "finished at step 3" in stdout
    assert ": config." not in stdout
    state = load_file(tmp_path / name / "state.safetensors")
    assert max(float(tensor) for key, tensor in state.items() if key.endswith("/step")) == 3
