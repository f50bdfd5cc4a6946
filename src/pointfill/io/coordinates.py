"""The sentinel values that writers store instead of a missing measurement."""

from dataclasses import replace

import numpy as np

from pointfill.cloud import Cloud

MIN_NO_DATA_MAGNITUDE = 1e30  # Writers use this, with 9.97e36, or with their type's largest value.
RASTER_NO_DATA = (-9999, -99999, -999999, -32767, -32768)


def mask_no_data(cloud: Cloud) -> Cloud:
    """Return the cloud with NaN for each point that has a no-data value."""
    points = cloud.points
    minimum, maximum = points.min(initial=0), points.max(initial=0)
    if minimum > max(RASTER_NO_DATA) and maximum < MIN_NO_DATA_MAGNITUDE and cloud.grid is None:
        return cloud
    is_missing = (np.abs(points) >= MIN_NO_DATA_MAGNITUDE).any(axis=1)
    for axis in points.T:
        is_sentinel = np.isin(axis, RASTER_NO_DATA)
        # In millimeters these can be real coordinates, and then other values lie near them.
        if (
            is_sentinel.any()
            and not (axis[~is_sentinel & ~is_missing] <= max(RASTER_NO_DATA) / 2).any()
        ):
            is_missing |= is_sentinel & ~is_sentinel.all()
    if cloud.grid and (at_origin := ~points.any(axis=1)).sum() > 1:
        is_missing |= at_origin
    if is_missing.all() or not is_missing.any():
        return cloud
    return replace(cloud, points=np.where(is_missing[:, None], np.nan, points))
