"""The current names of the layers and config keys that earlier releases stored.

A name is changed only where the result is one that the model has, so migration is idempotent and
leaves the names of users' own models alone.
"""

import re
from collections.abc import Container, Mapping

from torch import Tensor, nn

_RENAMED_LAYERS = {
    # The layers that the papers' models share.
    "first": "pointnet1",
    "second": "pointnet2",
    "standardise": "norm",
    "of_cloud": "global_projection",
    "of_features": "feature_projection",
    "of_grid": "grid_projection",
    "of_offset": "offset_projection",
    "of_point": "point_projection",
    "rest": "mlp",
    "common": "bias",
    # Pocketfield's blocks.
    "attend.0": "norm1",
    "attend.1": "qkv",
    "feed.0": "norm2",
    "feed.1": "mlp.0",
    "feed.3": "mlp.2",
    "out": "proj",
    "near": "conv",
    "along": "conv_x",
    "across": "conv_yz",
    "lines": "axis_projection",
    "lift": "planes_to_volume",
    "tell": "volume_to_planes",
    # Pocketfield's backbone and heads.
    "at_half": "half_stage",
    "at_quarter": "quarter_stage",
    "in_space": "volume_stage",
    "place": "pixel_embedding",
    "positions": "position_embedding",
    "settings": "condition_projections",
    "shadows": "visibility_projection",
    "sides": "side_pooling",
    "sharpen": "output_conv",
    "narrow": "bottleneck",
    "alone": "marginal_head",
    "doubt_sensor": "sensor_error_head",
}
_LAYER_PATTERN = re.compile(rf"(?<![^.])({'|'.join(map(re.escape, _RENAMED_LAYERS))})(?![^.])")

_RENAMED_CONFIG_KEYS = {
    "attention_neighbours": "attention_neighbors",
    "best_guess_reach": "zero_latent_recall_weight",
    "guess_weight": "precision_weight",
    "hollowing": "prior_anneal_fraction",
    "missing_code": "missing_code_size",
    "missing_gap": "missing_distance",
    "most_noise": "max_noise_fraction",
    "nearness_weight": "proximity_weight",
    "noisy_share": "noisy_scan_fraction",
    "scan_code": "scan_code_size",
}


def migrate_tensor_names(tensors: Mapping[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """Return `tensors` under the current names of `model`'s layers.

    A key is a `state_dict` name, or has one between slashes, as the keys of a run's weights and
    optimizer state do: `average/NAME`, `adam/NAME/exp_avg`.
    """
    expected_names = model.state_dict().keys()

    def rename(name: str) -> str:
        renamed = _LAYER_PATTERN.sub(lambda match: _RENAMED_LAYERS[match[0]], name)
        return renamed if renamed in expected_names and name not in expected_names else name

    return {"/".join(map(rename, key.split("/"))): tensor for key, tensor in tensors.items()}


def migrate_config_keys[T](stored: Mapping[str, T], expected_keys: Container[str]) -> dict[str, T]:
    """Return `stored` under the current config keys, which may end a dotted path."""

    def rename(key: str) -> str:
        path, dot, field = key.rpartition(".")
        renamed = path + dot + _RENAMED_CONFIG_KEYS.get(field, field)
        return renamed if renamed in expected_keys and key not in expected_keys else key

    return {rename(key): value for key, value in stored.items()}
