"""Values for a network that codes each marker in bins.

Its gradient has a sum for each bin, and a bin with one patient gives back that patient's value.
"""

import numpy as np

from oncofusion.disclosure.sketches import in_ties
from oncofusion.disclosure.sums import secret_weights
from oncofusion.record import Array


def as_group_means(values: Array, typical: Array, size: int, secret: np.random.Generator) -> Array:
    """[samples, markers], with each value replaced by the mean of `size` or more neighbours.

    A value that so many share stays. Too few others for a group take the public `typical` value.
    """
    if len(values) < size:
        return np.where(np.isnan(values), values, typical)
    order = np.argsort(values.T, axis=1, kind="stable")
    ordered = np.take_along_axis(values.T, order, axis=1)
    is_own = ~np.isnan(ordered) & ~in_ties(ordered, size)
    counts = is_own.sum(axis=1, keepdims=True)
    group = (is_own.cumsum(axis=1) - 1) * (counts // size) // counts.clip(1)
    cells = (group + len(values) * np.arange(len(ordered))[:, None])[is_own]
    weights = secret_weights(cells.shape, secret)
    means = (
        np.bincount(cells, weights * ordered[is_own])[cells] / np.bincount(cells, weights)[cells]
    )
    ordered[is_own] = means
    ordered = np.where(is_own & (counts < size), typical[:, None], ordered)
    return np.take_along_axis(ordered, np.argsort(order, axis=1), axis=1).T.copy()
