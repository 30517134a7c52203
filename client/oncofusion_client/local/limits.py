"""A site's detection limits, from the numbers that its flagged cells print."""

import math

import numpy as np

from oncofusion.preprocessing.measurements import ABOVE, BELOW, MEASURED, UNKNOWN_LIMIT
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.record import Array

_LEAST_SHARE = 0.01  # of a site's samples


def printed_limits(values: Array, censoring: Array, minimum: int) -> tuple[Array, Array]:
    """The strictest lower and upper limits that a group of cells reaches.

    A few cells are no assay run. They could hide a whole marker, or print one patient's value.
    """
    group = max(minimum, math.ceil(_LEAST_SHARE * len(values)))
    limits = np.full((2, values.shape[1]), -NO_LIMIT, np.float32)
    for marker in np.flatnonzero(censoring.any(axis=0)):
        column = values[:, marker]
        for own, side in zip(limits, (BELOW, ABOVE), strict=True):
            printed = -side * column[(censoring[:, marker] == side) & (column != UNKNOWN_LIMIT)]
            printed = printed[~np.isnan(printed)]
            if len(printed) >= group:
                own[marker] = np.partition(printed, -group)[-group]
    return limits[0], -limits[1]


def at_limits(values: Array, censoring: Array, lower: Array, upper: Array) -> Array:
    """For describing a marker. With no limit, `<LOD` is 0 for a concentration, and else unknown."""
    if censoring.any():
        has_negatives = ((values < 0) & (censoring == MEASURED)).any(axis=0)
        floor = np.where((values == UNKNOWN_LIMIT) & ~has_negatives, 0, np.float32(np.nan))
        values = np.where(censoring == BELOW, np.where(lower > -NO_LIMIT, lower, floor), values)
        values = np.where(censoring == ABOVE, np.where(upper < NO_LIMIT, upper, np.nan), values)
    return values.clip(lower, upper)
