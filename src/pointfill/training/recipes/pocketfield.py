"""Recipes for the default model."""

from dataclasses import replace

from pointfill.data.generated import GENERIC_GENERATORS
from pointfill.data.settings import SMALL_CATEGORY, ViewSettings
from pointfill.models.pocketfield.config import PocketfieldConfig
from pointfill.training.recipe import Optimizer, Recipe, Schedule

_CATEGORY_WEIGHTS = {  # Among lone scans, and among scenes.
    # Scanned objects.
    "household": (7.0, 28.0),
    "figure": (5.0, 4.0),
    # Procedural shapes that fit on a table.
    "tabletop": (6.0, 31.0),
    "revolution": (1.5, 5.0),
    "extrusion": (0.5, 2.0),
    "assembly": (2.0, 7.0),
    "sculpture": (4.0, 3.0),
    # Mostly large shapes. The unlisted categories are furniture and vehicles.
    "other": (12.0, 11.0),
    "generated": (31.0, 5.0),
    "recombined": (18.0, 2.0),
    "*": (13.0, 2.0),
}

_CPU_RECIPE = Recipe(
    architecture="pocketfield",
    config=PocketfieldConfig(boldness=0.2, calibration=(0.22, 0.93)),
    description="The default model: a field on planes and a volume, in a predicted box",
    views=ViewSettings(
        scenes=0.5,
        occluded=0.36,
        plane_cuts=0.03,
        complete=0.03,
        merged=0.05,
        rough=0.35,
        sparse=0.1,
        stretch=0.35,
        balance=0.4,
        varied_cuts=True,
        piles=0.12,
        totes=0.1,
        shelves=0.04,
        flying_pixels=0.25,
        small_categories=("household", "figure", SMALL_CATEGORY, *GENERIC_GENERATORS),
    ),
    optimizer=Optimizer(
        kind="muon",
        learning_rate=1.5e-3,
        betas=(0.9, 0.98),
        muon_rate=0.006,
        weight_decay=0.1,
        tuning=0.02,
        pairs_boost=8.0,
    ),
    validation_samples=192,
)

RECIPES = {
    "pocketfield": _CPU_RECIPE,
    "pocketfield-scenes": replace(
        _CPU_RECIPE,
        description="Fine-tunes on depth cameras and clutter, with distillation against forgetting",
        views=replace(_CPU_RECIPE.views, scenes=0.68, surroundings=0.82, occluded=0.6),
        optimizer=replace(_CPU_RECIPE.optimizer, tuning=0.2, pairs_boost=1.0, weight_decay=0.0),
        schedule=Schedule(warmup=0.015, decay=0.75),
        average=0.99,
        teacher=True,
        validation_samples=96,
    ),
    "pocketfield-gpu": replace(
        _CPU_RECIPE,
        description="The same model on a GPU, with scanned objects in a third of the scenes",
        views=replace(
            _CPU_RECIPE.views,
            scenes=0.55,
            surroundings=0.84,
            occluded=0.42,
            plane_cuts=0.07,
            category_weights={name: lone for name, (lone, _) in _CATEGORY_WEIGHTS.items()},
            scene_category_weights={name: scene for name, (_, scene) in _CATEGORY_WEIGHTS.items()},
        ),
        optimizer=replace(_CPU_RECIPE.optimizer, tuning=0.7, pairs_boost=1.0),
        schedule=Schedule(warmup=0.02, decay=0.8),
        batch_size=128,
        replay_pool=32_000,
        average=0.998,
        steps=20_000,
        validation_samples=256,
        compile=True,
    ),
}
