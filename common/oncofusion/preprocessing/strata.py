"""Contrast the classes within site and batch, so that neither can pass for cancer.

Training adds an offset to each patient's logit: the log odds of cancer in their stratum. Nothing is
then left for a model to gain by recognising the stratum. Scoring adds none.
"""

import numpy as np
from scipy.special import logit

from oncofusion.preprocessing.recipe import Intercepts
from oncofusion.record import Array

# Of the information on cancer, which is the sum of p (1 - p) over the patients.
_LEAST_SHARE = 0.25
_AMPLE_INFORMATION = 25  # that of 50 cancers and 50 controls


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
    cancer: Array, weights: Array, stratum: Array, intercepts: Intercepts, minimum: int
) -> Array:
    """For one site's samples. The `weights` of each patient's add up to 1."""
    sizes = np.zeros((stratum.max(initial=0) + 1, 2))
    np.add.at(sizes, (stratum, cancer), weights)
    whole = sizes.sum(axis=0)
    has_both = whole.round(6).min() >= minimum
    has_own = sizes.sum(axis=1).round(6) >= minimum
    if not can_contrast(sizes[has_own]):
        has_own &= sizes.all(axis=1)  # strata of one class then share an intercept
    sizes[~has_own] = sizes[~has_own].sum(axis=0)
    within_site = logit(smoothed_share(sizes))[stratum] - logit(smoothed_share(whole))
    share = (
        smoothed_share(whole) if has_both and intercepts.by_site else intercepts.shared_prevalence
    )
    return (logit(share) + within_site * has_both).astype(np.float32)
