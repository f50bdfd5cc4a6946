"""A recipe for each public benchmark: a paper's model at its full size, in the dataset's frame."""

from dataclasses import replace
from typing import Any

from pointfill.training.recipe import Recipe
from pointfill.training.recipes import hyperpocket, mspcn

_MSPCN, _PAPER = mspcn.RECIPES["mspcn-paper"], hyperpocket.PAPER
_EPN = {"airplane": (350, 0.1), "chair": (400, 0.13), "table": (140, 0.065)}
"""The release's epochs and Appendix C's sigma for each of 3D-EPN's models."""


def _replace_config(recipe: Recipe, description: str, **settings: Any) -> Recipe:
    return replace(recipe, description=description, config=replace(recipe.config, **settings))


def _make_mspcn_recipe(description: str, *stages: int) -> Recipe:
    points = stages[-1]
    return _replace_config(
        _MSPCN, description, stages=stages, whole_points=points, critical_candidates=points
    )


def _make_multimodal_recipe(data: str, epochs: int, sigma: float, **settings: Any) -> Recipe:
    return _replace_config(
        replace(_PAPER, batch_size=64, epochs=epochs, **settings),
        f"HyperPocket on {data}, as in its Table 2",
        sigma=sigma,
        prior_anneal_fraction=hyperpocket.SPHERE_EPOCHS / epochs,
    )


RECIPES = {
    "paper-pcn": _replace_config(_MSPCN, "MSPCN on PCN's dataset, as in its Table 3"),
    "paper-completion3d": _replace_config(
        hyperpocket.RECIPES["hyperpocket-rec-paper"],
        "HyperPocket(Rec) on Completion3D, as in its Table 1",
    ),
    **{
        f"paper-3d-epn-{name}": _make_multimodal_recipe(
            f"3D-EPN's {name}s", *settings, category=name
        )
        for name, settings in _EPN.items()
    },
    "paper-3d-epn": replace(
        _make_multimodal_recipe("3D-EPN", *_EPN["airplane"]),
        description="One HyperPocket for all of 3D-EPN, with the airplanes' settings",
    ),
    "paper-partnet": _make_multimodal_recipe(
        "PartNet", *_EPN["airplane"], views=replace(_PAPER.views, plane_cuts=0.0)
    ),
    "paper-missingshapenet": _replace_config(
        _PAPER, "HyperPocket on MissingShapeNet, as in its Table 3"
    ),
    "paper-missingshapenet-rec": replace(
        _PAPER,
        architecture="hyperpocket-rec",
        description="HyperPocket(Rec) on MissingShapeNet, as in its Table 3",
    ),
    "paper-shapenet55": _make_mspcn_recipe(
        "MSPCN for ShapeNet-55/34's 8,192 points", 128, 512, 2048, 8192
    ),
    "paper-mvp": _make_mspcn_recipe("MSPCN for MVP's 2,048 points", 128, 512, 2048),
    "paper-kitti": replace(_MSPCN, description="MSPCN for KITTI, from PCN's cars", category="car"),
}
