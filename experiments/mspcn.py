"""The experiments of MSPCN's paper."""

from experiments.measurements import (
    ACCURACY,
    CLUMPING,
    NOISE_FILTER,
    make_baseline_rows,
    score_accuracy,
)
from experiments.recipes import STAGE_SIZES, STRATEGIES
from experiments.tables import Claim, Experiment, ModelRow

_OTHER_DECODERS = {"FC": "fc", "Folding": "folding", "TopNet": "topnet"}
_BY_STAGES = {f"{n} stages": f"mspcn{n}-mvcs-ae" for n in STAGE_SIZES}
_WITHOUT_ATTENTION = {f"{n} stages, no attention": f"mspcn{n}-no-attention" for n in STAGE_SIZES}
_BY_STRATEGY = {strategy.upper(): f"mspcn2-{strategy}" for strategy in STRATEGIES}
_CLASSIFIER_LABELS = ("MVCS-CLS", "MCS-CLS", "LCS-CLS")
_CD = "cd_l1_x1e3"
_PUBLISHED = {
    "mspcn2-gt": 9.61,
    "mspcn2-vd": 9.58,
    "mspcn2-mcs-ae": 10.47,
    "mspcn2-lcs-ae": 9.97,
    "mspcn2-mvcs-ae": 9.50,
    "mspcn2-lcs-cls": 10.20,
    "mspcn2-mcs-cls": 10.60,
    "mspcn2-mvcs-cls": 9.61,
    "mspcn3-mvcs-ae": 9.48,
    "mspcn4-mvcs-ae": 9.39,
    "mspcn2-no-attention": 9.61,
    "mspcn3-no-attention": 9.50,
    "mspcn4-no-attention": 9.45,
    "fc": 9.80,
    "folding": 9.96,
    "pcn": 9.64,
    "topnet": 9.63,
}


def _make_table(
    title: str, recipes: dict[str, str], claims: list[Claim], is_main: bool = False
) -> Experiment:
    rows = {label: ModelRow(recipe, ACCURACY) for label, recipe in recipes.items()}
    published = {
        label: _PUBLISHED[recipe] for label, recipe in recipes.items() if recipe in _PUBLISHED
    }
    return Experiment(
        title, rows | make_baseline_rows(score_accuracy), claims, {_CD: published}, is_main
    )


def _make_claim(better: str, worse: str, text: str = "") -> Claim:
    return Claim(text or f"{better} beats {worse}", _CD, better, worse)


EXPERIMENTS = {
    "mspcn-pcn": _make_table(
        "MSPCN, Table 3: the lead over PCN",
        {"PCN": "pcn", "MSPCN": "mspcn4-mvcs-ae"},
        [_make_claim("MSPCN", "PCN")],
        is_main=True,
    ),
    "mspcn-table2": _make_table(
        "MSPCN, Table 2: the number of stages",
        _BY_STAGES,
        [_make_claim(f"{n} stages", f"{n - 1} stages", f"{n} stages beat {n - 1}") for n in (3, 4)],
        is_main=True,
    ),
    "mspcn-table1": _make_table(
        "MSPCN, Table 1: supervision of two stages",
        {label: name for label, name in _BY_STRATEGY.items() if label not in _CLASSIFIER_LABELS},
        [
            _make_claim("MVCS-AE", "GT"),
            _make_claim("MVCS-AE", "VD"),
            _make_claim("VD", "GT"),
            _make_claim("GT", "MCS-AE"),
            _make_claim("GT", "LCS-AE"),
        ],
        is_main=True,
    ),
    "mspcn-classifier": _make_table(
        "MSPCN, Table 1: critical sets from a classifier",
        {label: _BY_STRATEGY[label] for label in ("GT", "MVCS-AE", *_CLASSIFIER_LABELS)},
        [
            _make_claim("MVCS-AE", "MVCS-CLS"),
            _make_claim("GT", "MCS-CLS"),
            _make_claim("GT", "LCS-CLS"),
        ],
    ),
    "mspcn-table3": _make_table(
        "MSPCN, Table 3: other decoders",
        _OTHER_DECODERS | {"MSPCN": "mspcn4-mvcs-ae"},
        [_make_claim("MSPCN", decoder) for decoder in _OTHER_DECODERS],
    ),
    "mspcn-table4": _make_table(
        "MSPCN, Table 4: the attention unit",
        _BY_STAGES | _WITHOUT_ATTENTION,
        [_make_claim(row, f"{row}, no attention", f"Attention helps {row}") for row in _BY_STAGES],
    ),
    "mspcn-noise": Experiment(
        "MSPCN, Figure 8: attention against noise",
        {"MSPCN": ModelRow("mspcn4-mvcs-ae", NOISE_FILTER)},
        [
            Claim("Noise gets lower weights than by chance", "noise_removed_percent", 25, "MSPCN"),
            Claim("Low weights filter most of the noise", "noise_removed_percent", 50, "MSPCN"),
        ],
    ),
    "mspcn-units": Experiment(
        "MSPCN, Figure 9: folding beside PU-Net",
        {
            "folding": ModelRow("mspcn4-mvcs-ae", CLUMPING),
            "PU-Net": ModelRow("mspcn4-punet", CLUMPING),
        },
        [Claim("Folding spreads points more evenly than PU-Net", "clumping", "folding", "PU-Net")],
    ),
}
