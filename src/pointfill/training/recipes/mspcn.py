"""MSPCN with each supervision strategy, and its baselines.

A name without `-paper` is the `small` preset.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, get_args

from pointfill.data.settings import ViewSettings
from pointfill.models.baselines.folding import FoldingConfig
from pointfill.models.baselines.topnet import TopNetConfig
from pointfill.models.dense import DenseConfig
from pointfill.models.mspcn import MspcnConfig
from pointfill.models.mspcn.auxiliary import AuxiliaryConfig
from pointfill.models.mspcn.config import Supervision
from pointfill.models.mspcn.critical import AUXILIARY_MODEL_NAMES
from pointfill.training.recipe import Helper, Optimizer, Recipe, Schedule

_TASKS = {"ae": "autoencoder", "cls": "classifier"}
_MAX_CATEGORIES = 64


@dataclass(frozen=True)
class _Preset:
    """MSPCN's base recipe, the autoencoder's, and the latter's fraction of the steps."""

    main: Recipe
    auxiliary: Recipe
    step_fraction: float

    def make_mspcn(self, description: str, task: str = "ae", **settings: Any) -> Recipe:
        """The main recipe with `settings`, and the auxiliary models that its strategy needs."""
        config = replace(self.main.config, **settings)
        assert isinstance(config, MspcnConfig)
        auxiliary = replace(self.auxiliary, architecture=_TASKS[task])
        if task == "cls":
            # Section 4.1 gives the classifier half of the auto-encoder's epochs.
            auxiliary = replace(
                _replace_config(auxiliary, outputs=_MAX_CATEGORIES), epochs=auxiliary.epochs // 2
            )
        requires = {"task": Helper(recipe=auxiliary, share=self.step_fraction)}
        if config.supervision == "lcs":
            sampler = replace(
                _replace_config(self.auxiliary, outputs=config.stages[-2]),
                architecture="sampler",
                epochs=auxiliary.epochs,
                requires={"task": Helper(recipe=auxiliary, share=1.0)},
            )
            requires = {"sampler": Helper(recipe=sampler, share=self.step_fraction)}
        elif config.supervision not in AUXILIARY_MODEL_NAMES:
            requires = {}
        return replace(self.main, description=description, config=config, requires=requires)

    def make_baseline(
        self, architecture: str, description: str, config_class: type, **settings: Any
    ) -> Recipe:
        """Another decoder behind the same encoder without attention, trained the same way."""
        shared = {
            field.name: getattr(self.main.config, field.name) for field in fields(DenseConfig)
        }
        config = config_class(**shared | {"attention": False} | settings)
        return replace(self.main, architecture=architecture, description=description, config=config)


def _replace_config(recipe: Recipe, **settings: Any) -> Recipe:
    return replace(recipe, config=replace(recipe.config, **settings))


_MUON = Optimizer(
    kind="muon", learning_rate=2e-3, betas=(0.9, 0.99), muon_rate=0.008, weight_decay=0.01
)
_SMALL = _Preset(
    Recipe(
        architecture="mspcn",
        config=MspcnConfig(
            scan_points=512,
            whole_points=8192,
            box_units=True,
            octaves=3,
            first_widths=(32, 32),
            second_widths=(64, 256),
            standardise=True,
            attention_radius=0.2,
            attention_neighbors=8,
            attention_widths=(16, 16),
            stages=(256, 1024, 4096, 16384),
            decoder_widths=(256, 256),
            smooth=True,
            unit_widths=(64, 32, 16),
            critical_candidates=8192,
            stage_share=0.24,
            knee=0.02,
            bfloat16=False,
            most_stretch=2.0,
            noisy_scan_fraction=0.3,
            noise_weight=0.1,
        ),
        views=ViewSettings(occluded=0.1, balance=0.5),
        batch_size=32,
        reuse=8,
        optimizer=_MUON,
        steps=12_000,
        validation_samples=48,
    ),
    Recipe(
        architecture="autoencoder",
        config=AuxiliaryConfig(
            frame="dataset",
            scan_points=512,
            whole_points=512,
            octaves=3,
            first_widths=(32, 32),
            second_widths=(64, 256),
            standardise=True,
            decoder_widths=(256,),
            outputs=256,
            bfloat16=False,
        ),
        views=ViewSettings(complete=1.0),
        batch_size=32,
        reuse=8,
        optimizer=_MUON,
    ),
    step_fraction=0.03,
)

# Section 4: 50 epochs of 28,974 shapes in batches of 16, and a decay every 50,000 steps.
_PAPER_MAIN = Recipe(
    architecture="mspcn",
    config=MspcnConfig(frame="dataset"),
    views=ViewSettings(
        occluded=0.0, lidar=0.0, merged=0.0, rough=0.0, noise=0.0, stretch=0.0, mirror=0.0
    ),
    batch_size=16,
    optimizer=Optimizer(learning_rate=7e-4, clip=0.0),
    schedule=Schedule(kind="steps", warmup=0.0, periods=50 * (28_974 // 16) / 50_000, factor=0.7),
    average=0.0,
    steps=0,
    epochs=50,
)
_PAPER = _Preset(
    _PAPER_MAIN,
    replace(
        _PAPER_MAIN,
        architecture="autoencoder",
        config=AuxiliaryConfig(frame="dataset"),
        views=replace(_PAPER_MAIN.views, complete=1.0),
        epochs=500,
    ),
    step_fraction=0.1,
)

_TWO_STAGES: dict[str, Any] = {"stages": (1024, 16384), "uniform_stages": 0}
_PLAIN: dict[str, Any] = {
    "attention": False,
    "supervision": "gt",
    "stage_share": 0.0,
    "noisy_scan_fraction": 0.0,
}


def _build_strategy_recipes() -> dict[str, Recipe]:
    """Table 1. As there, the paper's size has two stages."""
    recipes = {}
    for strategy in get_args(Supervision):
        for task in _TASKS if strategy in AUXILIARY_MODEL_NAMES else ["ae"]:
            name = f"{strategy}-{task}" if strategy in AUXILIARY_MODEL_NAMES else strategy
            supervised = f"supervised by {name.upper()}"
            if name != "mvcs-ae":
                recipes[f"mspcn-{name}"] = _SMALL.make_mspcn(
                    f"MSPCN for a CPU, {supervised}", task, supervision=strategy
                )
            recipes[f"mspcn-{name}-paper"] = _PAPER.make_mspcn(
                f"MSPCN's two stages, {supervised}", task, supervision=strategy, **_TWO_STAGES
            )
    return recipes


RECIPES = {
    "mspcn": _SMALL.make_mspcn("MSPCN for a CPU: one dense completion of a scan in any pose"),
    "mspcn-gpu": replace(
        _SMALL.make_mspcn(
            "A wider MSPCN for scans in any pose, as shipped",
            scan_points=1024,
            first_widths=(64, 64),
            second_widths=(192, 512),
            decoder_widths=(512, 512),
            unit_widths=(192, 96, 32),
            stage_share=0.1,
        ),
        views=ViewSettings(occluded=0.1, rough=0.45, sparse=0.05, balance=0.5),
        batch_size=64,
        reuse=12,
        reuse_gap=16,
    ),
    "mspcn-paper": _PAPER.make_mspcn(
        "MSPCN at the paper's size: four stages, supervised by MVCS-AE"
    ),
    "mspcn-3-paper": _PAPER.make_mspcn(
        "MSPCN's three stages", stages=(1024, 4096, 16384), uniform_stages=0
    ),
    "mspcn-5-paper": _PAPER.make_mspcn(
        "MSPCN with five stages", stages=(64, 256, 1024, 4096, 16384), uniform_stages=2
    ),
    "mspcn-punet": _SMALL.make_mspcn("MSPCN for a CPU, with PU-Net units", unit="punet"),
    "mspcn-punet-paper": _PAPER.make_mspcn("MSPCN's four stages, with PU-Net units", unit="punet"),
    **_build_strategy_recipes(),
    "fc": _SMALL.make_mspcn(
        "FC for a CPU", stages=(2048,), smooth=False, whole_points=2048, **_PLAIN
    ),
    "fc-paper": _PAPER.make_mspcn("FC, as in MSPCN's Table 3", stages=(16384,), **_PLAIN),
    "pcn": _SMALL.make_mspcn("PCN for a CPU", stages=(256, 2304), whole_points=2048, **_PLAIN),
    "pcn-paper": _PAPER.make_mspcn(
        "PCN, as in MSPCN's Table 3", stages=(1024, 16384), stage_weights=(1.0, 1.0), **_PLAIN
    ),
    "folding": _SMALL.make_baseline(
        "folding",
        "Folding for a CPU",
        FoldingConfig,
        output_points=2025,
        whole_points=2048,
        fold_widths=(64, 64),
    ),
    "folding-paper": _PAPER.make_baseline(
        "folding", "Folding, as in MSPCN's Table 3", FoldingConfig
    ),
    "topnet": _SMALL.make_baseline(
        "topnet",
        "TopNet for a CPU",
        TopNetConfig,
        children=(2, 4, 4, 4, 4, 4),
        whole_points=2048,
        level_widths=(64, 64),
    ),
    "topnet-paper": _PAPER.make_baseline("topnet", "TopNet, as in MSPCN's Table 3", TopNetConfig),
    "atlasnet": _SMALL.make_baseline(
        "atlasnet",
        "AtlasNet for a CPU",
        FoldingConfig,
        output_points=2048,
        whole_points=2048,
        fold_widths=(64, 64),
        patches=8,
    ),
    "atlasnet-paper": _PAPER.make_baseline(
        "atlasnet",
        "AtlasNet with 16 patches",
        FoldingConfig,
        fold_widths=(1024, 512, 256),
        patches=16,
    ),
}
