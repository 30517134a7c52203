"""A marker's distribution, as the means of groups of neighbouring values."""

import numpy as np

from oncofusion.protocol.exchanges.describe import Sketch
from oncofusion.record import Array


def sketched_patients(everyone: Array, reported: Array, minimum: int) -> Array:
    """Sketches have no split by class, so a withheld class joins where they would be too small."""
    usual = everyone & reported
    return usual if usual.sum() >= 2 * minimum else everyone


def sketch(values: Array, most_groups: int, minimum: int) -> Sketch:
    """Cut each column of [patients, markers] into groups of neighbouring values.

    The few most extreme values are first pulled in, since one outlier would show through a mean.
    Likewise, a few values that share a group with a tie, such as zero, take the tie's value.
    A marker with too few values for two groups gets none.
    """
    observed = np.count_nonzero(~np.isnan(values), axis=0)[:, None]
    groups = np.minimum(observed // minimum, most_groups)
    if not (groups >= 2).any():
        nothing = np.zeros((values.shape[1], most_groups))
        return Sketch(means=nothing, sizes=nothing)
    ordered = np.sort(values.T, axis=1)
    ends = np.column_stack([np.full(len(observed), minimum // 2), observed - 1 - minimum // 2])
    low, high = np.take_along_axis(ordered, ends.clip(0), axis=1).T
    edges = np.minimum(np.arange(most_groups + 1), groups) * observed // groups.clip(1)
    edges *= groups >= 2

    def by_group(addends: Array) -> Array:
        running = np.pad(np.nancumsum(addends, axis=1, dtype=np.float64), ((0, 0), (1, 0)))
        return np.diff(np.take_along_axis(running, edges, axis=1))

    sizes = np.diff(edges)
    means = by_group(ordered.clip(low[:, None], high[:, None])) / sizes.clip(1)
    if (tied := _in_ties(ordered, minimum)).any():
        ties = by_group(tied)
        exposed = (ties > 0) & (sizes - ties < minimum)
        means[exposed] = by_group(ordered * tied)[exposed] / ties[exposed]
    return Sketch(means=means, sizes=sizes)


def _in_ties(ordered: Array, length: int) -> Array:
    """Where each sorted row has a run of at least `length` equal values."""
    starts = ordered[:, : 1 - length] == ordered[:, length - 1 :]
    tied = np.zeros(ordered.shape, bool)
    for offset in range(length):
        tied[:, offset : offset + starts.shape[1]] |= starts
    return tied
