"""tests/training has the tests on files that earlier releases wrote."""

import torch
from safetensors import safe_open
from torch import nn

from pointfill.models import get_model_class, list_shipped_models
from pointfill.models.checkpoint import read_info
from pointfill.models.config_parsing import parse_config_json
from pointfill.models.migration import migrate_config_keys, migrate_tensor_names


def test_migrate_tensor_names_renames_weights_and_optimizer_state_once():
    info = read_info(list_shipped_models()["pocketfield"])
    model = get_model_class(info.architecture)(info.config)
    names = {
        "encoder.attention.0.attend.1.weight": "encoder.attention.0.qkv.weight",
        "average/decoder.in_space.1.out.bias": "average/decoder.volume_stage.1.proj.bias",
        "adam/doubt_sensor.bias/exp_avg": "adam/sensor_error_head.bias/exp_avg",
        "muon/encoder.stem.weight/momentum": "muon/encoder.stem.weight/momentum",
    }
    migrated = migrate_tensor_names(dict.fromkeys(names, torch.ones(1)), model)
    assert list(migrated) == list(migrate_tensor_names(migrated, model)) == list(names.values())


def test_migration_keeps_names_that_a_custom_model_has():
    model = nn.ModuleDict({"out": nn.Linear(1, 1), "proj": nn.Linear(1, 1)})
    assert migrate_tensor_names(model.state_dict(), model).keys() == model.state_dict().keys()
    stored = {"config.scan_code": 1, "hollowing": 2}
    expected = {"config.scan_code_size": 1, "hollowing": 2}
    assert migrate_config_keys(stored, expected) == expected


def test_shipped_configs_parse_equally_with_and_without_validation():
    for path in list_shipped_models().values():
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
        validated = parse_config_json(metadata["architecture"], metadata["config"])
        assert validated == read_info(path).config
