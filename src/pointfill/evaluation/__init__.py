"""Score models, and other programs' outputs, under the field's protocols."""

from pointfill.evaluation.calibration import calibrate_envelopes
from pointfill.evaluation.methods import Method, ModelMethod, OutputFolder
from pointfill.evaluation.protocols import PROTOCOLS, Protocol
from pointfill.evaluation.report import Report
from pointfill.evaluation.run import evaluate
from pointfill.evaluation.suite import Suite, open_suite

__all__ = [
    "PROTOCOLS",
    "Method",
    "ModelMethod",
    "OutputFolder",
    "Protocol",
    "Report",
    "Suite",
    "calibrate_envelopes",
    "evaluate",
    "open_suite",
]
