"""The training runs. Tables refer to them by name, so a run that several use is trained once."""

from dataclasses import replace
from typing import Any

from experiments.data import MIXED_SCANS, PLANE_CUTS, TRUTH_POINT_COUNT
from pointfill.training import Helper, Recipe
from pointfill.training.recipes import get_builtin_recipes

OUTPUT_POINT_COUNT = 512
STAGE_SIZES = {2: (32, 512), 3: (32, 128, 512), 4: (8, 32, 128, 512)}
"""Each is 1/32 of the paper's."""
STRATEGIES = ("gt", "vd", "mcs-ae", "lcs-ae", "mvcs-ae", "lcs-cls", "mcs-cls", "mvcs-cls")

_BUILTIN = get_builtin_recipes()
_TRAINING: dict[str, Any] = {
    "batch_size": 12,
    "reuse": 1,
    "average": 0.99,
    "validation_samples": 96,
    "precision": "float32",
    "optimizer": _BUILTIN["mspcn"].optimizer,
    "schedule": _BUILTIN["mspcn"].schedule,
}
_COMMON_CONFIG: dict[str, Any] = {
    "frame": "dataset",
    "box_units": False,
    "scan_points": 128,
    "whole_points": OUTPUT_POINT_COUNT,
    # Neither paper filters its output.
    "most_stretch": 0.0,
}
_DENSE_CONFIG: dict[str, Any] = {"second_widths": (64, 128), "knee": 0.0}
_CASCADE_CONFIG: dict[str, Any] = {
    "decoder_widths": (128,),
    "unit_widths": (32,),
    # The grid has to span the spacing of 32 points, where the paper's first stage has 1,024.
    "grid_span": 0.2,
    "critical_candidates": TRUTH_POINT_COUNT,
    # The paper trains the attention unit without noise.
    "noisy_scan_fraction": 0.0,
    "noise_weight": 0.0,
}
_AUXILIARY_STEP_FRACTION = 0.15
_RELEASE_FRACTION = 0.2
"""The fraction of a run after which all stages train together, whatever their number."""


def _make_recipe(base: str, **config: Any) -> Recipe:
    """The built-in recipe `base` with the shared training settings and changes to its config."""
    recipe = _BUILTIN[base]
    return replace(
        recipe,
        config=replace(recipe.config, **_COMMON_CONFIG | config),
        views=MIXED_SCANS,
        requires=_shrink_auxiliary_models(recipe, _AUXILIARY_STEP_FRACTION),
        **_TRAINING,
    )


def _shrink_auxiliary_models(recipe: Recipe, step_fraction: float) -> dict[str, Helper]:
    """The recipe's auxiliary models, scaled down to the size of the first stage."""
    size, auxiliary_models = STAGE_SIZES[2][0], {}
    for name, auxiliary in recipe.requires.items():
        config = replace(
            auxiliary.recipe.config,
            scan_points=128,
            whole_points=256,
            second_widths=(64, 2 * size),
            decoder_widths=(128,),
            outputs=size if name == "sampler" else 4 * size,
        )
        requires = _shrink_auxiliary_models(auxiliary.recipe, 1.0)
        # An auxiliary model reads only the complete shape, so it can share the cached samples.
        small = replace(
            auxiliary.recipe, config=config, requires=requires, views=MIXED_SCANS, **_TRAINING
        )
        auxiliary_models[name] = Helper(small, step_fraction)
    return auxiliary_models


def _make_dense_recipe(base: str, **config: Any) -> Recipe:
    return _make_recipe(base, **_DENSE_CONFIG | config)


def _make_mspcn_recipe(stage_count: int, strategy: str = "mvcs-ae", **config: Any) -> Recipe:
    # A stage of 32 points gets the same span, whether it is the first or the second.
    grid_span = _CASCADE_CONFIG["grid_span"] * (2 if stage_count == 4 else 1)
    return _make_dense_recipe(
        "mspcn" if strategy == "mvcs-ae" else f"mspcn-{strategy}",
        stages=STAGE_SIZES[stage_count],
        uniform_stages=int(stage_count == 4),
        stage_share=_RELEASE_FRACTION / stage_count,
        **_CASCADE_CONFIG | {"grid_span": grid_span} | config,
    )


def _make_hypernetwork_recipe(base: str, **config: Any) -> Recipe:
    """With one loss for every sample, where the built-in recipes train a best guess apart."""
    defaults = {
        "encoder_widths": (32, 64, 128),
        "pooled_width": 128,
        "scan_code_size": 64,
        "hyper_widths": (128, 64),
        "target_widths": (32, 32, 32),
        "output_points": OUTPUT_POINT_COUNT,
        "best_guesses": 0.0,
        "reach": _BUILTIN["hyperpocket"].config.reach,
    }
    return _make_recipe(base, **defaults | config)


RECIPES = {
    **{f"mspcn2-{strategy}": _make_mspcn_recipe(2, strategy) for strategy in STRATEGIES},
    **{f"mspcn{count}-mvcs-ae": _make_mspcn_recipe(count) for count in (3, 4)},
    **{f"mspcn{n}-no-attention": _make_mspcn_recipe(n, attention=False) for n in STAGE_SIZES},
    "mspcn4-punet": _make_mspcn_recipe(4, unit="punet"),
    "fc": _make_dense_recipe("fc", stages=(OUTPUT_POINT_COUNT,), **_CASCADE_CONFIG),
    "pcn": _make_dense_recipe("pcn", stages=STAGE_SIZES[2], **_CASCADE_CONFIG),
    "folding": _make_dense_recipe("folding", output_points=OUTPUT_POINT_COUNT),
    "atlasnet": _make_dense_recipe("atlasnet", output_points=OUTPUT_POINT_COUNT),
    "topnet": _make_dense_recipe("topnet", children=(2, 4, 4, 4, 4)),
    "rec": _make_hypernetwork_recipe(
        "hyperpocket-rec", knee=0.0, chamfer_weight=0.05 / _TRAINING["batch_size"]
    ),
    "hyperpocket": _make_hypernetwork_recipe("hyperpocket"),
    "rec-cuts": replace(_make_hypernetwork_recipe("hyperpocket-rec"), views=PLANE_CUTS),
    "hyperpocket-cuts": replace(_make_hypernetwork_recipe("hyperpocket"), views=PLANE_CUTS),
}


def replace_seed(recipe: Recipe, seed: int) -> Recipe:
    """The recipe and its auxiliary models with `seed`."""
    requires = {
        name: Helper(replace_seed(auxiliary.recipe, seed), auxiliary.share)
        for name, auxiliary in recipe.requires.items()
    }
    return replace(recipe, seed=seed, requires=requires)
