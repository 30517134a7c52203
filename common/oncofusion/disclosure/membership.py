"""How well someone who holds a patient's measurements can tell that the patient took part.

That person is taken to hold the rows of twice as many candidates as the site has patients, and to
solve the sums for who is in them. A candidate shows as far as their leverage: the share of the
equations that bear on them. tests/disclosure measures such an attack beside this figure.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from oncofusion.disclosure.sketches import Detail
from oncofusion.disclosure.sums import carriers_of
from oncofusion.record import Array

HIGH_RISK = 0.8  # an AUC from which an operator must decide in person
_NOISE_PER_SITE = 0.05  # from the other sites' secret weights, as a share of the signal
_SKETCH_EFFICIENCY = 0.25  # measured: how much of what a sketch holds the attacks can use
_RESOLVED_DEGREE = 5  # of the polynomials in a kernel that outlast the secure sum's rounding
_MARKERS_AT_ONCE = 4096


def auc_from_totals(
    tables: Sequence[Array], cells: Array, sites: int, minimum: int, kernel_features: int = 0
) -> float:
    """`tables` are [patients, markers]. Sums split the patients by their `cells`."""
    index = np.unique(cells, return_inverse=True)[1]
    in_cell = (index == np.arange(index.max() + 1)[:, None]).astype(np.float32)
    equations = _from_a_kernel(tables, kernel_features)
    for table in tables:
        for start in range(0, table.shape[1], _MARKERS_AT_ONCE):
            carries = carriers_of(table[:, start : start + _MARKERS_AT_ONCE])[0].astype(np.float32)
            carriers = in_cell @ carries
            shares = (carriers.sum(axis=0) >= minimum) / (2 * carriers.clip(minimum))
            equations += (carries @ shares.T)[np.arange(len(index)), index]
    leverage = equations.clip(max=1) / (1 + _NOISE_PER_SITE * sites)
    return float(ndtr(np.sqrt(2 * leverage / (1 - leverage))).mean())


def _from_a_kernel(tables: Sequence[Array], features: int) -> Array:
    """Each feature is one more equation, if the markers are enough to make so many differ."""
    markers = sum(table.shape[1] for table in tables)
    distinct = min(features, math.comb(markers + _RESOLVED_DEGREE, markers))
    rows = np.nan_to_num(np.hstack([table[:, :_MARKERS_AT_ONCE] for table in tables]))
    _, index, alike = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    return min(1, distinct / (2 * len(alike))) / alike[index.ravel()]


def auc_from_sketches(patients: int, markers: int, minimum: int) -> float:
    """For a study that sums nothing."""
    detail = Detail.allowed(patients, markers, minimum)
    signal = _SKETCH_EFFICIENCY * markers * detail.groups * detail.share / patients
    return float(ndtr(np.sqrt(signal)))
