"""Untrained models that take no time."""

import torch

from pointfill.models import get_model_class
from pointfill.models.checkpoint import ModelInfo, save_model
from pointfill.models.hyperpocket import HyperConfig


def save_tiny_model(path, architecture="hyperpocket", frame="dataset"):
    config = HyperConfig(
        frame=frame,
        scan_points=64,
        missing_points=64,
        encoder_widths=(8,),
        missing_widths=(8,),
        pooled_width=8,
        scan_code_size=4,
        missing_code_size=2,
        hyper_widths=(8,),
        target_widths=(8,),
    )
    torch.manual_seed(0)
    weights = get_model_class(architecture)(config).state_dict()
    save_model(path, weights, ModelInfo(architecture=architecture, config=config))
    return path
