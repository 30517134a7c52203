"""The public grid on which sites count scores, so that their counts can be added."""

import numpy as np

from oncofusion.record import Array
from oncofusion.stats.distribution import Distribution

BINS = 4096
# On the logit scale: steps of 0.003 around zero, which widen towards the ends at about 550.
_EDGES = np.sinh(np.linspace(-7, 7, BINS + 1)).astype(np.float32)
_CENTRES = (_EDGES[:-1] + _EDGES[1:]) / 2


def bin_of(scores: Array | float) -> Array:
    """A bin includes its upper edge."""
    return np.asarray(np.searchsorted(_EDGES[1:-1], scores))


def counts_of(scores: Array) -> Array:
    return np.bincount(bin_of(scores), minlength=BINS)


def on_grid(scores: Array) -> Array:
    return _CENTRES[bin_of(scores)]


def upper_edge(score: float) -> float:
    """No score of the same bin lies above this."""
    return float(_EDGES[1:][bin_of(score)])


def distribution_of(counts: Array) -> Distribution | None:
    filled = counts > 0
    return Distribution(points=_CENTRES[filled], weights=counts[filled]) if filled.any() else None
