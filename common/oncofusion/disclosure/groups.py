"""The two rules that the others build on: withhold a small count, and merge small cells."""

import numpy as np

from oncofusion.record import Array


def withheld(count: int, minimum: int) -> int | None:
    """None for a few patients. That there are none says nothing of anyone."""
    return None if 0 < count < minimum else count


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
