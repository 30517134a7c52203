"""How well someone who holds a patient's measurements can tell that the patient took part.

That person is taken to hold the rows of twice as many candidates as the site has patients, and to
solve the sums for who is in them. A candidate shows as far as their leverage: the share of the
equations that bear on them. tests/disclosure measures such an attack beside this figure.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from oncofusion.disclosure.sketches import Detail
from oncofusion.disclosure.sums import carriers_of
from oncofusion.record import Array

HIGH_RISK = 0.8  # an AUC from which an operator must decide in person
_NOISE_PER_SITE = 0.05  # from the other sites' secret weights, as a share of the signal
_SKETCH_EFFICIENCY = 0.25  # measured: how much of what a sketch holds the attacks can use
_MARKERS_FOR_KERNEL = 10  # measured: with so many, the attack gets half of what a kernel could show
_MARKERS_AT_ONCE = 4096


def auc_from_totals(
    tables: Sequence[Array], cells: Array, sites: int, minimum: int, kernel_features: int = 0
) -> float:
    """`tables` are [patients, markers]. Sums split the patients by their `cells`."""
    index = np.unique(cells, return_inverse=True)[1]
    in_cell = (index == np.arange(index.max() + 1)[:, None]).astype(np.float32)
    equations, carried = np.zeros((2, len(cells)))
    for table in tables:
        for start in range(0, table.shape[1], _MARKERS_AT_ONCE):
            carries = carriers_of(table[:, start : start + _MARKERS_AT_ONCE])[0].astype(np.float32)
            carriers = in_cell @ carries
            shares = (carriers.sum(axis=0) >= minimum) / (2 * carriers.clip(minimum))
            equations += (carries @ shares.T)[np.arange(len(index)), index]
            carried += (carries * (carriers >= minimum)[index]).sum(axis=1)
    # A kernel's features are further equations, as far as a patient's markers make theirs differ.
    equations += (
        min(1, kernel_features / (2 * len(cells))) * carried / (carried + _MARKERS_FOR_KERNEL)
    )
    leverage = equations.clip(max=1) / (1 + _NOISE_PER_SITE * sites)
    return float(ndtr(np.sqrt(2 * leverage / (1 - leverage))).mean())


def auc_from_sketches(patients: int, markers: int, minimum: int) -> float:
    """For a study that sums nothing."""
    detail = Detail.allowed(patients, markers, minimum)
    signal = _SKETCH_EFFICIENCY * markers * detail.groups * detail.share / patients
    return float(ndtr(np.sqrt(signal)))
