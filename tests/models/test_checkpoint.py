import json
import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Literal

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from training.toys import Toy, ToyConfig

from pointfill import PointfillError, load_model, register_model
from pointfill.models import list_shipped_models
from pointfill.models.allocation_limit import AllocationLimit
from pointfill.models.checkpoint import ModelInfo, export_model, read_info, save_model
from pointfill.models.config_parsing import validate_value

INFO = ModelInfo(architecture="toy", config=ToyConfig(frame="dataset"), licence="MIT", origin="é")


@pytest.fixture
def saved(tmp_path):
    save_model(tmp_path / "toy.safetensors", Toy(INFO.config).state_dict(), INFO)
    return tmp_path / "toy.safetensors"


def get_load_error(path):
    with pytest.raises(PointfillError) as caught:
        load_model(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


def rewrite_checkpoint(path, tensors=(), **changes):
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    copies = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(copies | dict(tensors), path, metadata | changes)


def test_load_model_restores_saved_weights_and_config(saved):
    random_state = torch.get_rng_state()
    model = load_model(saved)
    assert read_info(saved) == INFO and model.config == INFO.config and not model.training
    torch.testing.assert_close(dict(model.state_dict()), load_file(saved), rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_save_model_accepts_tied_and_strided_weights(tmp_path):
    model = Toy(INFO.config)
    model.late.weight = model.body[4].weight
    model.head.weight.data = torch.randn(16, 3).T
    save_model(tmp_path / "tied", model.state_dict(), INFO)
    torch.testing.assert_close(load_model(tmp_path / "tied").state_dict(), model.state_dict())


def test_export_model_writes_half_precision(saved, tmp_path):
    small = tmp_path / "small.safetensors"
    export_model(saved, small, licence="CC-BY-4.0")
    assert load_file(small)["head.weight"].dtype == torch.float16
    assert (read_info(small).licence, read_info(small).origin) == ("CC-BY-4.0", "é")
    assert torch.equal(load_model(small).head.weight, load_model(saved).head.weight.half().float())
    with pytest.raises(PointfillError, match="overwrite"):
        export_model(saved, saved)


def test_export_model_rejects_half_precision_overflow(saved, tmp_path):
    rewrite_checkpoint(saved, {"head.bias": torch.full((3,), 1e6)})
    with pytest.raises(PointfillError, match=r"head\.bias"):
        export_model(saved, tmp_path / "small.safetensors")
    assert list(tmp_path.iterdir()) == [saved]


def test_load_model_rejects_damaged_and_foreign_files(saved):
    original = saved.read_bytes()
    for content in b"", original[:20], original[:-1], b"\xff" * 64, pickle.dumps({"weight": [1.0]}):
        saved.write_bytes(content)
        assert "not a safetensors file" in get_load_error(saved)
    save_file({"weight": torch.ones(1)}, saved)
    assert "not a pointfill-model file" in get_load_error(saved)
    assert "no such file" in get_load_error(saved.with_name("absent"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": "2"}, "version '2'"),
        ({"architecture": "os:system"}, "unknown architecture"),
        ({"config": "{"}, "config is damaged"),
        ({"config": "[" * 10**5}, "config is damaged"),
        ({"config": "[]"}, "config = []"),
        ({"config": '{"color": 1}'}, "unknown setting config.color"),
        ({"config": '{"width": "wide"}'}, "config.width = 'wide'"),
        ({"config": '{"frame": "other"}'}, "config.frame = 'other'"),
        ({"config": '{"scan_points": 1000000000}'}, "config.scan_points must be at most"),
        ({"config": '{"width": NaN}'}, "config.width = nan"),
        ({"config": '{"scan_points": 0}'}, "must be positive, got 0"),
        ({"config": '{"width": -1}'}, "cannot build"),
        ({"config": '{"width": 17}'}, "do not fit"),
        ({"config": '{"width": 200000}'}, "far larger"),
        ({"config": '{"layers": 200000}'}, "far larger"),
        ({"tensors": {"head.bias": torch.tensor([0, torch.nan, 1]).half()}}, "not finite"),
        ({"tensors": {"head.bias": torch.tensor([0, -torch.inf, 1])}}, "not finite"),
        ({"tensors": {"head.bias": torch.ones(3, dtype=torch.complex64)}}, "unsupported type"),
        ({"tensors": {"extra": torch.ones(3)}}, "extra is [3]"),
    ],
)
def test_load_model_rejects_invalid_metadata_and_tensors(saved, changes, cause):
    rewrite_checkpoint(saved, **changes)
    assert cause in get_load_error(saved)


@pytest.mark.parametrize(
    "build",
    [
        lambda n: torch.zeros(size=(n, n, n)),
        lambda n: torch.full((n, n, n), 1.0),
        lambda n: torch.eye(n * n),
        lambda n: torch.ones(n).repeat(n, n),
        lambda n: torch.ones(n * n, 1) * torch.ones(n * n),
        lambda n: torch.stack(torch.meshgrid([torch.ones(n)] * 5, indexing="ij")),
    ],
)
def test_allocation_limit_allows_only_small_constants(build):
    with AllocationLimit(tensor_count=1, element_count=1):
        assert build(4).numel() > 4
        with pytest.raises(PointfillError, match="far larger"):
            build(2000)


def test_validate_value_builds_nested_dataclasses():
    @dataclass
    class Inner:
        kind: Literal["a", "b"] = "a"

    @dataclass
    class Outer:
        sizes: tuple[tuple[int, float], ...] = ()
        inner: Inner | None = None
        table: dict[str, list[int]] = field(default_factory=dict)

    text = '{"sizes": [[1, 0.5]], "inner": {"kind": "b"}, "table": {"x": [1]}}'
    assert validate_value(Outer, json.loads(text), "config") == Outer(
        ((1, 0.5),), Inner("b"), {"x": [1]}
    )


def test_register_model_rejects_built_in_name():
    with pytest.raises(PointfillError, match="built-in"):
        register_model("pocketfield")(Toy)


def test_load_model_imports_no_slow_module_for_shipped_weights():
    # Numba imports the bare `scipy`, which is quick, to check its version.
    slow = {"pydantic", "accelerate", "torch._dynamo", "sympy", "scipy.linalg", "scipy.sparse"}
    code = (
        f"import sys, pointfill; [pointfill.load_model(n) for n in {list(list_shipped_models())}]; "
        f"import pointfill.models.checkpoint; print(set(sys.modules) & {slow})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
