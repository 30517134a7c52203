"""Tallies that may leave: of a group of patients, and rounded where they could single one out."""

import math

import numpy as np

from oncofusion.record import Array
from oncofusion.stats.estimates import Figure, Tally

_COARSEST_SUM_STEP = 0.25
_SUM_STEPS = 400  # so that a mean moves by at most 1/800


def group_tally(values: Array, patient: Array, minimum: int) -> Tally | None:
    """None for too few patients. With repeat samples, the exact variance could show whose."""
    if len(np.unique(patient)) < minimum:
        return None
    tally = Tally.of(values, patient)
    return tally if tally.n == tally.patients else with_rounded_variance(tally)


def tally_of_known(values: Array, minimum: int) -> Tally | None:
    """Of a value per patient. Unknown values count as the mean, so that their number is hidden."""
    known = values[~np.isnan(values)]
    if len(known) < minimum:
        return None
    filled = np.nan_to_num(values, nan=known.mean())
    return with_rounded_variance(Tally.of(filled, np.arange(len(values))))


def tally_in_whole_groups(flags: Array, minimum: int) -> Tally | None:
    """Likewise for values of 0 or 1, whose sum goes to the nearest multiple of a group."""
    if not (found := tally_of_known(flags, minimum)):
        return None
    patients = np.arange(found.patients)
    return Tally.of(patients < round(found.y / minimum) * minimum, patients)


def rounded(variance: float) -> float:
    """To the nearest quarter power of two, which moves an interval's width by under 5%."""
    return variance and 2 ** (round(4 * math.log2(variance)) / 4)


def with_rounded_variance(tally: Tally) -> Tally:
    """An exact sum of squares, beside the sum, can give away the most extreme patient."""
    return _standing_for(tally, tally.y, rounded(tally.variance))


def with_rounded_sum(tally: Tally) -> Tally:
    """For placements, whose exact shortfall from 1 may be one patient's rank."""
    step = min(_COARSEST_SUM_STEP, tally.n / _SUM_STEPS)
    total = min(tally.n, round(tally.y / step) * step)
    return _standing_for(tally, total, with_rounded_variance(tally).variance)


def _standing_for(tally: Tally, total: float, variance: float) -> Tally:
    """A tally of as many patients and samples, which holds nothing but this sum and variance."""
    samples = tally.n
    patients = tally.patients
    return Tally(
        patients=patients,
        n=samples,
        y=total,
        nn=samples * samples / patients,
        ny=samples * total / patients,
        yy=variance * samples * samples + total * total / patients,
    )


def with_few_digits(figure: Figure) -> Figure:
    """An exact AUROC within strata could place the lone patient of a stratum."""
    return figure.changed(
        value=round(figure.value, 2 + (figure.patients >= 100)), variance=rounded(figure.variance)
    )
