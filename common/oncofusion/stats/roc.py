"""Areas under the ROC and precision-recall curves."""

import numpy as np

from oncofusion.record import Array
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Figure, Tally


def placements(scores: Array, is_cancer: bool, other_class: Distribution) -> Array:
    """For each sample, the share of the other class that it is rightly ordered against."""
    below = other_class.share_below(scores.astype(np.float32))
    return below if is_cancer else 1 - below


def area_under_roc(cancers: Distribution, controls: Distribution) -> float:
    return min(1.0, float(cancers.weights @ controls.share_below(cancers.points)) / cancers.total)


def delong(value: float, cancers: Tally, controls: Tally) -> Figure:
    """An AUROC with DeLong's variance, from tallies of placement values.

    Repeat samples are clustered by patient (Obuchowski, 1997).
    """
    variance = sum(
        tally.variance * tally.patients / max(1, tally.patients - 1)
        for tally in (cancers, controls)
    )
    return Figure(value=value, variance=variance, patients=min(cancers.patients, controls.patients))


def exact_auroc(scores: Array, cancer: Array, patient: Array) -> Figure:
    return _mean_placement(_exact_placements(scores, cancer), cancer, patient)


def paired_difference(
    first: Array, second: Array, cancer: Array, patient: Array
) -> tuple[float, float]:
    """The AUROC of `first` minus that of `second` on the same samples, and DeLong's variance."""
    difference = _exact_placements(first, cancer) - _exact_placements(second, cancer)
    halved = _mean_placement((difference + 1) / 2, cancer, patient)  # a tally needs [0, 1]
    return 2 * halved.value - 1, 4 * halved.variance


def _exact_placements(scores: Array, cancer: Array) -> Array:
    values = np.empty(len(scores))
    for label in (False, True):
        own = cancer == label
        values[own] = placements(scores[own], label, Distribution.of(scores[~own]))
    return values


def _mean_placement(values: Array, cancer: Array, patient: Array) -> Figure:
    cancers, controls = (Tally.of(values[own], patient[own]) for own in (cancer == 1, cancer == 0))
    return delong(cancers.mean, cancers, controls)


def average_precision(cancers: Distribution, controls: Distribution, patients: int) -> Figure:
    """AUPRC. Its variance is binomial in the cancer patients (Boyd et al., 2013)."""
    true, false = (
        part.total * (1 - part.share_below(cancers.points, ties=0)) for part in (cancers, controls)
    )
    value = min(1.0, float(cancers.weights @ (true / (true + false))) / cancers.total)
    return Figure(value=value, variance=value * (1 - value) / patients, patients=patients)


def roc_curve(cancers: Distribution, controls: Distribution) -> tuple[Array, Array]:
    """False-positive rates and sensitivities, both rising from 0 to 1."""
    cuts = np.append(np.union1d(cancers.points, controls.points)[::-1], -np.inf)
    return controls.share_above(cuts), cancers.share_above(cuts)
