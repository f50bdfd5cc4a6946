"""Distances between clouds, and between sets of clouds. docs/metrics.md defines each."""

from pointfill.metrics.clouds import (
    chamfer_l1,
    chamfer_l2,
    dcd,
    emd,
    f_score,
    fidelity,
    hausdorff,
    precision_recall,
    uhd,
)
from pointfill.metrics.sets import consistency, cov_mmd, jsd, kitti_mmd, mmd, pairwise, tmd

__all__ = [
    "chamfer_l1",
    "chamfer_l2",
    "consistency",
    "cov_mmd",
    "dcd",
    "emd",
    "f_score",
    "fidelity",
    "hausdorff",
    "jsd",
    "kitti_mmd",
    "mmd",
    "pairwise",
    "precision_recall",
    "tmd",
    "uhd",
]
