"""The experiments of HyperPocket's paper."""

from experiments.measurements import (
    ACCURACY,
    CUT_DISTANCES,
    RETRIEVAL,
    make_baseline_rows,
    make_measurement,
    score_accuracy,
    score_missing_halves,
    score_variants,
)
from experiments.tables import Claim, Experiment, ModelRow

_DECODERS = {
    "Rec": "rec",
    "AtlasNet": "atlasnet",
    "PCN": "pcn",
    "Folding": "folding",
    "TopNet": "topnet",
}
_CD, _UNIT_SIGMA, _KNN = "cd_l2_x1e3", "sigma 1", "nearest latent"

EXPERIMENTS = {
    "hyperpocket-table1": Experiment(
        "HyperPocket, Table 1: reconstruction",
        {label: ModelRow(recipe, ACCURACY) for label, recipe in _DECODERS.items()}
        | make_baseline_rows(score_accuracy),
        [
            Claim("Rec is comparable to AtlasNet: at most 5% worse", _CD, "Rec", "AtlasNet", 0.05),
            Claim("Rec beats PCN", _CD, "Rec", "PCN"),
            Claim("Rec beats Folding", _CD, "Rec", "Folding"),
            Claim("TopNet beats Rec", _CD, "TopNet", "Rec"),
        ],
        {_CD: {"Rec": 1.791, "AtlasNet": 1.777, "PCN": 1.822, "TopNet": 1.425}},
    ),
    "hyperpocket-table2": Experiment(
        "HyperPocket, Table 2: quality, diversity and fidelity",
        {
            f"sigma {s}": ModelRow("hyperpocket", make_measurement(score_variants, s))
            for s in (0.25, 0.5, 1, 2)
        }
        | {_KNN: ModelRow("hyperpocket", RETRIEVAL)}
        | make_baseline_rows(score_variants),
        [
            Claim("HyperPocket is more diverse than retrieval", "tmd_x1e2", _KNN, _UNIT_SIGMA),
            Claim("Retrieval has the better MMD", "mmd_x1e3", _KNN, _UNIT_SIGMA),
            Claim("Retrieval has the better UHD", "uhd_x1e2", _KNN, _UNIT_SIGMA),
        ],
        {
            "mmd_x1e3": {_KNN: 1.54, _UNIT_SIGMA: 3.05},
            "tmd_x1e2": {_KNN: 2.21, _UNIT_SIGMA: 4.30},
            "uhd_x1e2": {_KNN: 10.40, _UNIT_SIGMA: 13.24},
        },
    ),
    "hyperpocket-table3": Experiment(
        "HyperPocket, Table 3: generating the missing half",
        {
            "Rec": ModelRow("rec-cuts", make_measurement(score_missing_halves)),
            "HyperPocket": ModelRow("hyperpocket-cuts", make_measurement(score_missing_halves)),
        }
        | make_baseline_rows(score_missing_halves),
        [
            Claim("HyperPocket beats Rec on JSD", "jsd_x1e2", "HyperPocket", "Rec"),
            Claim("HyperPocket beats Rec on MMD-CD", "mmd_cd_x1e3", "HyperPocket", "Rec"),
            Claim("HyperPocket beats Rec on COV-CD", "cov_cd_percent", "Rec", "HyperPocket"),
        ],
        {
            "jsd_x1e2": {"Rec": 5.07, "HyperPocket": 3.62},
            "mmd_cd_x1e3": {"Rec": 13.26, "HyperPocket": 8.11},
            "cov_cd_percent": {"Rec": 0.91, "HyperPocket": 7.28},
        },
        is_main=True,
    ),
    "hyperpocket-figure6": Experiment(
        "HyperPocket, Figure 6: two cuts of one object",
        {
            space: ModelRow("hyperpocket-cuts", measurement)
            for space, measurement in CUT_DISTANCES.items()
        },
        [Claim("Two cuts are nearer as weights than as codes", "between_cuts", "weights", "codes")],
    ),
}
