"""Contrast the classes within site and batch, so that neither can pass for cancer.

Training adds an offset to each patient's logit: the log odds of cancer in their stratum. Nothing is
then left for a model to gain by recognising the stratum. Scoring adds none.
"""

import numpy as np
from scipy.special import expit, logit

from oncofusion.preprocessing.recipe import Intercepts
from oncofusion.record import Array

# Of the information on cancer, which is the sum of p (1 - p) over the patients.
_LEAST_SHARE = 0.25
_AMPLE_INFORMATION = 25  # that of 50 cancers and 50 controls
_SWEEPS = 10  # over the attributes, each of which is fitted in turn


def smoothed_share(sizes: Array) -> Array:
    """Of cancers, from [..., 2] controls and cancers. It is never quite 0 or 1."""
    return sizes.clip(0.1)[..., 1] / sizes.clip(0.1).sum(axis=-1)


def can_contrast(sizes: Array) -> bool:
    """Whether strata of [strata, 2] controls and cancers leave enough to learn from."""
    within, overall = (
        (own.prod(axis=-1) / own.sum(axis=-1).clip(1)).sum() for own in (sizes, sizes.sum(axis=0))
    )
    return bool(within >= min(_AMPLE_INFORMATION, _LEAST_SHARE * overall))


def offsets(
    cancer: Array, weights: Array, strata: list[Array], intercepts: Intercepts, minimum: int
) -> Array:
    """For one site's samples. The `weights` of each patient's add up to 1.

    `strata` numbers the samples by each attribute. Their effects add, as in a logistic regression,
    since their combinations would hold too few patients.
    """
    whole = np.bincount(cancer, weights, 2)
    if whole.round(6).min() < minimum:
        return np.full(len(cancer), logit(intercepts.shared_prevalence), np.float32)
    own = logit(smoothed_share(whole))
    odds = np.full(len(cancer), own)
    merged = [_merged(stratum, cancer, weights, minimum) for stratum in strata]
    for stratum in merged * _SWEEPS:
        chances = expit(odds)
        expected = [np.bincount(stratum, weights * part) for part in (1 - chances, chances)]
        found = _sizes(stratum, cancer, weights)
        odds += (logit(smoothed_share(found)) - logit(smoothed_share(np.transpose(expected))))[
            stratum
        ]
    shift = 0 if intercepts.by_site else logit(intercepts.shared_prevalence) - own
    return (odds + shift).astype(np.float32)


def _sizes(stratum: Array, cancer: Array, weights: Array) -> Array:
    return np.transpose([np.bincount(stratum, weights * (cancer == label)) for label in (0, 1)])


def _merged(stratum: Array, cancer: Array, weights: Array, minimum: int) -> Array:
    """Small strata share an intercept. So do those of one class, if little else would be left."""
    sizes = _sizes(stratum, cancer, weights)
    has_own = sizes.sum(axis=1).round(6) >= minimum
    if not can_contrast(sizes[has_own]):
        has_own &= sizes.all(axis=1)
    return np.where(has_own[stratum], stratum, len(sizes))
