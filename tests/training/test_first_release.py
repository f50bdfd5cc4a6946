"""What version 0.1.0 stored still opens.

That version wrote everything in `first_release.zip`: a set of two boxes, a two-step run of each
shipped recipe with the narrow layers of `settings.json`, and in `gave.npz` those models' outputs.
Large tensors were rounded to powers of two as they were saved, so that they compress.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from pointfill import load_model
from pointfill.cli import main
from pointfill.models.migration import migrate_tensor_names
from pointfill.structures import Observation
from pointfill.training import train
from pointfill.training.settings import load_recipe


@pytest.fixture
def release_directory(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("first_release.zip"), tmp_path)
    return tmp_path


@pytest.fixture
def expected_outputs(release_directory):
    with np.load(release_directory / "gave.npz") as arrays:
        return {name: torch.from_numpy(values) for name, values in arrays.items()}


@pytest.mark.parametrize("name", ["hyperpocket", "mspcn"])
@torch.no_grad()
def test_load_model_reproduces_first_release_point_models(
    name, release_directory, expected_outputs
):
    model = load_model(release_directory / name)
    scan = expected_outputs["scan"][None, : model.config.scan_points]
    actual = model.sample(scan, 32, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(actual, expected_outputs[name], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("support", [None, np.float32([0, 0, 1, 0.3])])
@torch.no_grad()
def test_load_model_reproduces_first_release_pocketfield(
    support, release_directory, expected_outputs
):
    model = load_model(release_directory / "pocketfield")
    assert len(model.state_dict()) > len(
        load_file(release_directory / "pocketfield/model.safetensors")
    )
    encoding = model.encode_scan(
        Observation(
            expected_outputs["scan"].numpy(), expected_outputs["sensor"].numpy(), (), support
        )
    )
    queries = {
        "query_points": expected_outputs["places"],
        "query_visibility": expected_outputs["place_sight"],
    }
    field = model.field(model.decoder(encoding.encoder_features), queries)
    actual = {
        "codes": model.draw_codes(encoding, 1, 0.0),
        "inside": field.inside,
        "vector": field.vector,
    }
    torch.testing.assert_close(
        actual, {name: expected_outputs[name] for name in actual}, atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("name", ["pocketfield", "hyperpocket", "mspcn"])
def test_train_resumes_first_release_run_with_optimizer_state(name, release_directory, capsys):
    overrides = json.loads((release_directory / "settings.json").read_text())[name]
    recipe = load_recipe(name, overrides)
    before = load_file(release_directory / name / "state.safetensors")
    assert train(
        recipe, release_directory / "data", release_directory / name, max_steps=3, cpu=True
    )
    stdout, after = (
        capsys.readouterr().out,
        load_file(release_directory / name / "state.safetensors"),
    )
    assert "resumed at step 2" in stdout and "finished at step 3" in stdout
    assert "data changed" not in stdout and "scored again" in stdout
    assert ("views.scenes changed from 0.0 to 0.5" in stdout) == (name == "pocketfield")
    before = migrate_tensor_names(before, load_model(release_directory / name))
    counts = [after[key] - before[key] for key in before if key.endswith("/step")]
    assert counts and set(map(float, counts)) == {1}


def test_train_accepts_first_release_custom_model(release_directory, monkeypatch):
    monkeypatch.chdir(release_directory)
    monkeypatch.setattr("sys.path", sys.path.copy())
    monkeypatch.setattr("pointfill.models.registry.ARCHITECTURES", {})
    command = "train released_example:RECIPE --data data -o run --max-steps 2 --workers 0 --cpu"
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--set", "validation_samples=2"])
    assert type(load_model("run")).__module__ == "released_example"
