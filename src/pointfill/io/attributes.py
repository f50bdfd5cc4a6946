"""Attribute values for points that no sensor measured."""

import re

import numpy as np

from pointfill.cloud import Cloud

# Attributes that describe one measurement, and are not inherited. Most are LAS dimensions.
FIXED_VALUES = {
    "observed": 0,
    "synthetic": 1,
    "key_point": 0,
    "withheld": 0,
    "edge_of_flight_line": 0,
    "return_number": 1,
    "number_of_returns": 1,
    "wavepacket_index": 0,
}


def normalize_name(name: str) -> str:
    """Map laspy's `return_number`, PDAL's `ReturnNumber` and CloudCompare's name to one key."""
    return re.sub(r"^scalar|[^a-z0-9]", "", name.lower())


def infer_added_attributes(scan: Cloud, nearest: np.ndarray) -> dict[str, np.ndarray]:
    """Return each attribute for the added points, given the index of the nearest scanned point.

    Values are copied, never blended, so that labels and packed fields stay valid.
    """
    added = {name: values[nearest] for name, values in scan.attributes.items()}
    fixed = {normalize_name(name): value for name, value in FIXED_VALUES.items()}
    for name, values in added.items():
        if normalize_name(name) in fixed and values.dtype.kind in "biuf":
            added[name] = np.full_like(values, fixed[normalize_name(name)])
    return added
