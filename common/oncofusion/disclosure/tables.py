"""Tables of counts in which no cell shows fewer patients than a group."""

import numpy as np

from oncofusion.disclosure.groups import merged_runs
from oncofusion.record import Array

_FEW_GROUPS = 4  # too few for a histogram to have a shape


def released_histograms(
    counts: Array, centres: Array, means: Array, thinning: Array, minimum: int
) -> Array:
    """[..., bins] of standard scores, whose `means` are [..., 1]."""
    # A merged run may thin out towards the tails, so that it does not push quantiles outward.
    taper = np.exp(-thinning * np.abs(centres))
    # A class of few runs would then look like any other, so it follows a curve round its mean.
    is_small = counts.sum(axis=-1, keepdims=True) < _FEW_GROUPS * minimum
    shape = np.where(is_small, np.exp(-np.square(centres - means) / 2), taper)
    return with_small_bins_merged(counts, shape, minimum)


def with_small_bins_merged(counts: Array, shape: Array, minimum: int) -> Array:
    """[..., bins]. Neighbouring bins share their counts until they hold a group.

    A run with a well-filled bin, such as a tie, gives that bin all its count. Any other spreads it
    in proportion to `shape`. A histogram of less than a group is empty.
    """
    histograms = np.arange(counts[..., 0].size).reshape(*counts.shape[:-1], 1)
    run = (merged_runs(counts, minimum) + histograms * counts.shape[-1]).ravel()
    filled = counts.ravel() * (counts.ravel() >= minimum)
    weights = np.where(np.bincount(run, filled)[run] > 0, filled, shape.ravel())
    shares = np.bincount(run, counts.ravel()) / np.bincount(run, weights).clip(1e-300)
    is_group = counts.sum(axis=-1, keepdims=True) >= minimum
    return (shares[run] * weights).reshape(counts.shape) * is_group


def with_small_cells_pooled(counts: Array, expected: Array, minimum: int) -> Array:
    """[..., cells]. Small cells share one count, in proportion to what is `expected` of each.

    If even their total is too small to show, it goes to the fullest cell.
    """
    small = counts < minimum
    shared = (counts * small).sum(axis=-1, keepdims=True)
    weights = expected * small
    fullest = (np.arange(counts.shape[-1]) == counts.argmax(axis=-1)[..., None]) & ~small
    weights = np.where(shared >= minimum, weights, fullest)
    return counts * ~small + shared * weights / weights.sum(axis=-1, keepdims=True).clip(1e-300)
