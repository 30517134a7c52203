"""Trees leave a site as they are, so every leaf must hold a group."""

import numpy as np

from oncofusion.record import Array


def can_be_a_leaf(patients: int, minimum: int) -> bool:
    return patients >= minimum


def can_be_split(patients: int, minimum: int) -> bool:
    return patients >= 2 * minimum


def permitted_cut(bins: Array, wanted: float, minimum: int) -> float | None:
    """The last bin on the left, as near to `wanted` as leaves a group on each side, if any does."""
    if not can_be_split(len(bins), minimum):
        return None
    ordered = np.sort(bins).astype(int)
    lowest = ordered[minimum - 1]
    highest = ordered[-minimum] - 1
    return float(np.floor(np.clip(wanted, lowest, highest))) if lowest <= highest else None
