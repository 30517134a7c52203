"""The rules that the others build on: withhold or round a count, and merge small cells."""

import numpy as np

from oncofusion.record import Array

DEFAULT_MINIMUM = 5
LEAST_MINIMUM = 3  # in a group of two, either patient could work out the other


def reported_classes(cancer: Array, minimum: int) -> Array:
    """For controls and for cancers: whether the site's patients of that class make a group."""
    return np.bincount(cancer, minlength=2) >= minimum


def minimum_across_classes(minimum: int, some_have_both_labels: bool) -> int:
    """A patient with both labels counts in each class, so groups across classes must be larger."""
    return 2 * minimum if some_have_both_labels else minimum


def in_whole_groups(counts: Array, minimum: int) -> Array:
    """Rounded down."""
    return counts // minimum * minimum


def withheld(count: int, minimum: int) -> int | None:
    """None for a few patients. That there are none says nothing of anyone."""
    return None if 0 < count < minimum else count


def named_by_a_group(values: Array, unlisted: float, minimum: int) -> Array:
    """For each column of [patients, markers]: whether a group has a value that files list."""
    return np.count_nonzero(~np.isnan(values) & (values != unlisted), axis=0) >= minimum


def merged_runs(counts: Array, minimum: int) -> Array:
    """[..., cells] of patients to the run of neighbouring cells that each joins, numbered from 0.

    A run closes once it holds a group, unless that would leave less than a group after it.
    """
    run = np.zeros(counts.shape, np.intp)
    held = counts[..., 0].copy()
    left = counts.sum(axis=-1) - held
    for cell in range(1, counts.shape[-1]):
        closes = (held >= minimum) & (left >= minimum)
        run[..., cell] = run[..., cell - 1] + closes
        held = held * ~closes + counts[..., cell]
        left = left - counts[..., cell]
    return run
