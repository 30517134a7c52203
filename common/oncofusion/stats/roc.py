"""Areas under the ROC and precision-recall curves."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np

from oncofusion.record import Array
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Effect, Figure, Tally

_REPLICATES = 300  # a standard error is then right to about 4%
_CELLS_AT_ONCE = 2**17
_NOBODY = 1e-9  # in place of a count of zero, which would divide


def placements(scores: Array, is_cancer: bool, other_class: Distribution) -> Array:
    """For each sample, the share of the other class that it is rightly ordered against."""
    below = other_class.share_below(scores.astype(np.float32))
    return below if is_cancer else 1 - below


def area_under_roc(cancers: Distribution, controls: Distribution) -> float:
    return min(1.0, float(cancers.weights @ controls.share_below(cancers.points)) / cancers.total)


def area_from_counts(controls: Array, cancers: Array) -> Array:
    """Both are [..., bins], on the same rising bins. It is 0.5 where either class is empty."""
    control_shares = controls / controls.sum(axis=-1, keepdims=True).clip(_NOBODY)
    cancer_shares = cancers / cancers.sum(axis=-1, keepdims=True).clip(_NOBODY)
    below = control_shares.cumsum(axis=-1) - control_shares / 2  # a tie counts as half
    return np.asarray(0.5 + (cancer_shares * (below - 0.5)).sum(axis=-1) * controls.any(axis=-1))


def rank_sum_z(area: Array | float, controls: Array | float, cancers: Array | float) -> Array:
    """How many standard errors an AUROC lies from chance, by the Mann-Whitney test."""
    precision = 12 * controls * cancers / (controls + cancers + 1)
    return np.asarray(np.abs(area - 0.5) * np.sqrt(precision))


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
    return _mean_placement(exact_placements(scores, cancer), cancer, patient)


def auroc_within(scores: Array, cancer: Array, patient: Array, stratum: Array) -> Figure | None:
    """Over the pairs of a cancer and a control from one stratum. A stratum of -1 is unknown."""
    known = (stratum == number for number in np.unique(stratum[stratum >= 0]))
    strata = [rows for rows in known if np.ptp(cancer[rows])]
    if not strata:
        return None
    pairs = np.array([np.bincount(cancer[rows]).prod() for rows in strata])
    shares = pairs / pairs.sum()
    figures = [exact_auroc(scores[rows], cancer[rows], patient[rows]) for rows in strata]
    counted = np.any(strata, axis=0)
    value = min(1.0, shares @ [figure.value for figure in figures])
    # DeLong's variance cannot see how a stratum's only cancer or control might have differed.
    of_one = value * (1 - value) * (pairs + 2) / (3 * pairs)
    variances = np.where(
        [own.patients > 1 for own in figures], [own.variance for own in figures], of_one
    )
    return Figure(
        value=value,
        variance=shares**2 @ variances,
        patients=min(len(np.unique(patient[counted & (cancer == label)])) for label in (0, 1)),
    )


def combined_areas(
    scores: Sequence[Array], weights: Sequence[float], cancer: Array, patient: Array
) -> Effect:
    """A weighted sum of several AUROCs on the same samples, with DeLong's variance."""
    return mean_effect(
        sum(
            weight * exact_placements(part, cancer)
            for weight, part in zip(weights, scores, strict=True)
        ),
        cancer,
        patient,
    )


def mean_effect(values: Any, cancer: Array, patient: Array) -> Effect:
    """Of a sum or difference of placement values."""
    low = values.min()
    span = np.ptp(values) or 1.0  # a tally needs [0, 1]
    scaled = _mean_placement((values - low) / span, cancer, patient)
    return Effect(
        value=low + span * scaled.value,
        variance=span**2 * scaled.variance,
        patients=scaled.patients,
    )


def exact_placements(scores: Array, cancer: Array) -> Array:
    values = np.empty(len(scores))
    for label in (False, True):
        own = cancer == label
        values[own] = placements(scores[own], label, Distribution.of(scores[~own]))
    return values


def _mean_placement(values: Array, cancer: Array, patient: Array) -> Figure:
    cancers, controls = (Tally.of(values[own], patient[own]) for own in (cancer == 1, cancer == 0))
    return delong(cancers.mean, cancers, controls)


def bootstrap_precision(
    scores: Array, cancer: Array, patient: Array, rng: np.random.Generator
) -> Figure:
    """AUPRC, with its variance over patients redrawn within each class. No replicate is kept."""
    order = np.argsort(-scores, kind="stable")
    is_cancer = cancer[order] == 1
    ends_of_ties = np.searchsorted(-scores[order], -scores[order][is_cancer], "right") - 1
    # A patient with both labels is drawn in each class.
    keys, member = np.unique(patient + cancer * (patient.max() + 1), return_inverse=True)
    cancers = int(np.count_nonzero(keys > patient.max()))

    def areas(times_drawn: Array) -> Array:
        """Of [replicates, patients]."""
        weights = times_drawn[:, member[order]]
        true = (weights * is_cancer).cumsum(axis=1)[:, ends_of_ties]
        called = weights.cumsum(axis=1)[:, ends_of_ties]
        return np.average(true / called.clip(1), axis=1, weights=weights[:, is_cancer])

    def draw(replicates: int, size: int) -> Array:
        drawn = rng.integers(size, size=(replicates, size)) + size * np.arange(replicates)[:, None]
        return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)

    at_once = max(1, _CELLS_AT_ONCE // len(scores))
    replicates = [
        areas(np.hstack([draw(len(batch), len(keys) - cancers), draw(len(batch), cancers)]))
        for batch in batched(range(_REPLICATES), at_once, strict=False)
    ]
    value = min(1.0, areas(np.ones((1, len(keys)))).item())
    return Figure(
        value=value, variance=np.var(np.concatenate(replicates), ddof=1), patients=cancers
    )


def average_precision(cancers: Distribution, controls: Distribution, patients: int) -> Figure:
    """AUPRC. Its variance is binomial in the cancer patients (Boyd et al., 2013)."""
    true, false = (
        part.total * (1 - part.share_below(cancers.points, ties=0)) for part in (cancers, controls)
    )
    value = min(1.0, float(cancers.weights @ (true / (true + false))) / cancers.total)
    return Figure(value=value, variance=value * (1 - value) / patients, patients=patients)


def roc_curve(cancers: Distribution, controls: Distribution) -> tuple[Array, Array]:
    """False-positive rates and sensitivities, both rising from 0 to 1."""
    cuts = np.concatenate([np.union1d(cancers.points, controls.points)[::-1], [-np.inf]])
    return controls.share_above(cuts), cancers.share_above(cuts)
