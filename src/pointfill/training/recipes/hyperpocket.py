"""HyperPocket, HyperPocket(Rec) and HyperCloud. A name without `-paper` is the `small` preset."""

from dataclasses import replace

from pointfill.data.settings import ViewSettings
from pointfill.models.hyperpocket import HyperConfig
from pointfill.training.recipe import Optimizer, Recipe, Schedule

_SMALL_CONFIG = HyperConfig(
    scan_points=384,
    whole_points=1024,
    missing_points=128,
    output_points=512,
    box_units=True,
    octaves=3,
    encoder_widths=(64, 64, 256),
    missing_widths=(32, 64),
    pooled_width=256,
    standardise=True,
    scan_code_size=192,
    missing_code_size=8,
    hyper_widths=(256, 192),
    target_widths=(32, 64, 64),
    prior="sphere",
    knee=0.02,
    reach=1.5,
    chamfer_weight=100.0,
    kl_weight=0.015,
    kl_warmup=0.3,
    free_bits=0.6,
    best_guesses=0.44,
    zero_latent_recall_weight=0.1,
    code_gain=3.0,
    most_stretch=1.7,
)
SMALL = Recipe(
    architecture="hyperpocket",
    description="HyperPocket for a CPU: variants of a scan in any pose",
    config=_SMALL_CONFIG,
    views=ViewSettings(plane_cuts=0.45, occluded=0.1, balance=0.5),
    batch_size=32,
    reuse=8,
    optimizer=Optimizer(
        kind="muon", learning_rate=3e-3, betas=(0.9, 0.99), muon_rate=0.008, weight_decay=0.01
    ),
    steps=11_000,
    validation_samples=192,
)

CHAIR = replace(
    SMALL,
    description="HyperPocket for chairs, mostly without their legs; start it from hyperpocket",
    config=replace(
        _SMALL_CONFIG,
        reach=1.0,
        kl_weight=0.02,
        kl_warmup=0.0,
        free_bits=0.5,
        best_guesses=0.2,
        zero_latent_recall_weight=0.3,
    ),
    views=ViewSettings(
        bottom_cuts=0.65,
        bottom_crops=0.25,
        plane_cuts=0.5,
        varied_cuts=True,
        occluded=0.5,
        stretch=0.25,
    ),
    reuse=16,
    optimizer=replace(SMALL.optimizer, tuning=0.7),
    steps=20_000,
)

SPHERE_EPOCHS = 100
"""The target network's input has moved from the ball to the sphere after so many epochs."""
_MISSING_SHAPENET_EPOCHS = 230

# Appendix C, with the loss and the settings of the release for MissingShapeNet.
_PAPER_CONFIG = HyperConfig(
    frame="dataset",
    prior_anneal_fraction=SPHERE_EPOCHS / _MISSING_SHAPENET_EPOCHS,
    kl="released",
    kl_warmup=0.0,
    free_bits=0.0,
    sigma=0.05,
    bfloat16=True,
)
PAPER = Recipe(
    architecture="hyperpocket",
    description="HyperPocket at the paper's size, on plane cuts in the dataset's pose",
    config=_PAPER_CONFIG,
    views=ViewSettings(plane_cuts=1.0, stretch=0.0, mirror=0.0, balance=0.0),
    batch_size=5,
    optimizer=Optimizer(learning_rate=1e-4, betas=(0.9, 0.999), clip=0.0),
    schedule=Schedule(warmup=0.0, decay=0.0),
    average=0.0,
    steps=0,
    epochs=_MISSING_SHAPENET_EPOCHS,
    draws_per_shape=4,
    validation_samples=0,
)

RECIPES = {
    "hyperpocket": SMALL,
    "hyperpocket-chair": CHAIR,
    "hyperpocket-paper": PAPER,
    "hyperpocket-rec": replace(
        SMALL,
        architecture="hyperpocket-rec",
        description="HyperPocket(Rec) for a CPU: one completion, without a latent code",
        config=replace(_SMALL_CONFIG, reach=_SMALL_CONFIG.zero_latent_recall_weight),
    ),
    "hyperpocket-rec-paper": replace(
        PAPER,
        architecture="hyperpocket-rec",
        description="HyperPocket(Rec) at the paper's size, as trained for Completion3D",
        config=HyperConfig(frame="dataset", scan_points=2048, prior_anneal_fraction=1.0),
        views=replace(PAPER.views, plane_cuts=0.0),
        batch_size=66,
        schedule=Schedule(kind="steps", warmup=0.0, periods=100 / 41, factor=0.01),
        epochs=100,
        draws_per_shape=1,
    ),
    "hypercloud": replace(
        SMALL,
        architecture="hypercloud",
        description="HyperCloud for a CPU: reconstructs complete shapes and generates new ones",
        config=replace(_SMALL_CONFIG, frame="dataset", scan_code_size=32, box_units=False),
        views=ViewSettings(complete=1.0),
    ),
    "hypercloud-paper": replace(
        PAPER,
        architecture="hypercloud",
        description="HyperCloud at the size of HyperPocket's paper",
        config=replace(_PAPER_CONFIG, scan_points=2048, sigma=1.0, bfloat16=False),
        views=replace(PAPER.views, plane_cuts=0.0, complete=1.0),
    ),
}
